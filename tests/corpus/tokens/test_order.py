import numpy as np
import pytest

from sarto.configs.errors import InputError
from sarto.corpus.tokens.order import Order

DOMAINS = {"pa": range(600), "banking": range(600, 900), "insurance": range(900, 1000)}


def epoch(order, number):
    return order.indices(number, 0, len(order))


@pytest.mark.parametrize("size", [1, 2, 3, 16, 17, 1000, 4097])
def test_an_epoch_holds_every_sequence_once(size):
    assert sorted(epoch(Order({"all": range(size)}, seed=3), 5)) == list(range(size))


def test_an_epoch_is_the_same_however_it_is_cut():
    order = Order(DOMAINS, seed=1, weights={"pa": 0.3})
    batches = [order.indices(2, start, start + 7) for start in range(0, len(order), 7)]
    assert np.array_equal(np.concatenate(batches), epoch(order, 2))


def test_seeds_and_epochs_give_unrelated_orders():
    orders = [np.arange(1000), *(epoch(Order(DOMAINS, seed), n) for seed in (0, 1) for n in (0, 1))]
    assert np.abs(np.corrcoef(orders) - np.eye(5)).max() < 0.12


def test_weights_repeat_a_domain_or_take_turns_through_it():
    order = Order(DOMAINS, seed=0, weights={"pa": 0.5, "insurance": 2.5})
    first, second = (np.bincount(epoch(order, n), minlength=1000) for n in (0, 1))
    assert len(order) == 300 + 300 + 250
    assert 120 < first[:300].sum() < 180
    assert set(first[900:]) == {2, 3}
    assert (first + second).tolist() == [1] * 600 + [2] * 300 + [5] * 100


def test_a_position_deep_in_a_vast_corpus_needs_none_of_those_before_it():
    order = Order({"all": range(10**13)}, seed=0)
    assert len(set(order.indices(39, 10**13 - 512, 10**13 + 512))) == 512


def test_a_weight_for_an_unknown_domain_is_refused():
    with pytest.raises(InputError, match="Did you mean 'banking'"):
        Order(DOMAINS, seed=0, weights={"bankng": 2})
