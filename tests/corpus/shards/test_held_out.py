import numpy as np
import pytest

from sarto.corpus.shards.held_out import choose


def hold_out(sizes, wanted):
    """The choice's unit, each sentence's document and whether it is held out. Documents straddle the runs."""
    documents = np.repeat(np.arange(len(sizes)) * 3, sizes)
    starts = range(0, len(documents), 77)
    choice = choose((documents[start : start + 77] for start in starts), len(documents), wanted)
    return choice.unit, documents, np.concatenate([choice.picks(documents[s : s + 77], s) for s in starts])


def test_whole_documents_are_held_out_but_never_a_huge_one():
    unit, documents, held = hold_out([10] * 300 + [5000] + [20] * 100, wanted=500)
    assert unit == "document"
    assert abs(held.sum() - 500) <= 10
    assert not set(documents[held]) & set(documents[~held])


@pytest.mark.parametrize("sizes", [[10000], [1000] * 10, [250] * 40, [9700] + [3] * 100])
def test_few_or_large_documents_give_sentences_from_all_over(sizes):
    unit, _, held = hold_out(sizes, wanted=100)
    assert unit == "sentence"
    assert held.reshape(100, 100).sum(axis=1).tolist() == [1] * 100
    assert len(set(np.flatnonzero(held) % 100)) > 40


@pytest.mark.parametrize(
    ("sentences", "wanted", "expected"), [(1, 1, 0), (2, 2, 1), (50, 0, 0), (30, 30, 29)]
)
def test_something_is_always_left_to_train_on(sentences, wanted, expected):
    assert hold_out([1] * sentences, wanted)[2].sum() == expected
