import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.ready_sequences import write_sequences
from sarto.configs.schema.pretrain import Pretrain
from sarto.corpus.tokens.order import Order
from sarto.corpus.tokens.sequences import Sequences
from sarto.jobs.encoders.batch import IGNORED
from sarto.jobs.stages.pretrain.batches import Dealer, deal, held_out_sample
from sarto.jobs.stages.pretrain.masking import Masker
from sarto.jobs.stages.pretrain.timetable import Timetable
from tests.tiny_models import tiny_tokenizer

FIRST, LAST, MASK = 0, 1, 2
MASKER = Masker(0.15, MASK, np.arange(3), np.arange(3, 1000))


def unmasked(batch):
    ids, real = batch.ids.copy(), batch.targets != IGNORED
    ids[batch.places[real]] = batch.targets[real]
    return np.split(ids, np.cumsum(batch.lengths)[:-1])


@pytest.mark.parametrize("ranks", [1, 2, 3, 16])
def test_an_epoch_covers_every_sequence_exactly_once_on_any_ranks(tmp_path, ranks):
    texts = [[FIRST, *[3 + number] * (1 + number % 17), LAST] for number in range(103)]
    write_sequences(tmp_path, {"a": texts[:40], "b": texts[40:]})
    sequences = Sequences(tmp_path)
    order = Order(sequences.domains, seed=1)
    timetable = Timetable(Pretrain(corpus="c", batch_size=10, epochs=2), len(order))
    seen = [Counter(), Counter()]
    for step in range(timetable.steps):
        epoch, positions = timetable.batch(step)
        indices = order.indices(epoch, positions.start, positions.stop)
        shares = [
            Dealer(MASKER, r, ranks, 30).share(sequences, indices, positions.start, "") for r in range(ranks)
        ]
        assert len({len(share.micro_batches) for share in shares}) == 1
        for batch in (batch for share in shares for batch in share.micro_batches):
            seen[epoch].update(tuple(ids) for ids in unmasked(batch) if ids[0] == FIRST)
    assert seen == [Counter(map(tuple, texts))] * 2


@given(st.lists(st.integers(2, 512), min_size=1, max_size=300), st.integers(1, 9), st.integers(1, 5000))
@settings(deadline=None)
def test_hands_are_within_the_limit_and_level(lengths, ranks, limit):
    lengths = np.array(lengths)
    hands = deal(lengths, ranks, limit)
    tokens = [lengths[hand].sum() for hand in hands]
    assert sorted(np.concatenate(hands)) == list(range(len(lengths)))
    assert len(hands) % ranks == 0
    assert max(tokens) <= max(limit, lengths.max())
    assert max(tokens) - min(tokens) <= lengths.max()


def test_masks_follow_the_shares_of_bert_and_spare_special_tokens():
    texts = [np.array([FIRST, *range(3, 200), LAST, *range(200, 400), LAST])] * 1000
    batch, original = MASKER.mask(texts, np.arange(1000), "key"), np.concatenate(texts)
    shown = batch.ids[batch.places]
    assert batch.masked / (397 * 1000) == pytest.approx(0.15, abs=0.003)
    assert (shown == MASK).mean() == pytest.approx(0.8, abs=0.01)
    assert (shown == batch.targets).mean() == pytest.approx(0.1, abs=0.01)
    assert shown.min() == MASK
    assert len(set(shown)) > 980
    assert batch.targets.min() > MASK
    assert np.array_equal(batch.targets, original[batch.places])
    assert np.array_equal(np.delete(batch.ids, batch.places), np.delete(original, batch.places))


def test_a_mask_depends_on_key_and_position_and_not_on_its_company():
    text = np.arange(3, 300)

    def last_mask(positions, key):
        return tuple(MASKER.mask([text] * len(positions), np.array(positions), key).ids[-len(text) :])

    assert last_mask([7], "a") == last_mask([1, 2, 7], "a")
    assert len({last_mask([7], "a"), last_mask([8], "a"), last_mask([7], "b")}) == 3


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_whole_words_are_masked_together_and_at_the_rate_asked_for(family):
    tokenizer, text = tiny_tokenizer(family), "Città, la deliberazione dell'atto 267 (nuovo) zuppa"
    encoded = tokenizer(text, return_offsets_mapping=True)
    words = [match.span() for match in re.finditer(r"\w+", text)]
    masker = Masker.of(tokenizer, len(tokenizer), 0.3, whole_words=True)
    batch = masker.mask([np.array(encoded.input_ids)] * 2000, np.arange(2000), "key")
    chosen = np.isin(np.arange(len(batch.ids)), batch.places).reshape(2000, -1)
    assert chosen[:, 1:-1].mean(axis=0) == pytest.approx(0.3, abs=0.04)
    spans = [(start, end) for start, end in encoded.offset_mapping]
    for first, last in words:
        own = [n for n, (start, end) in enumerate(spans) if start < last and end > first]
        with_it = [n for n in range(len(spans)) if np.array_equal(chosen[:, n], chosen[:, own[0]])]
        # A space that is a token by itself goes with its word.
        spelt = [n for n in with_it if tokenizer.decode(encoded.input_ids[n]).strip() or n in own]
        assert spelt == own


@pytest.mark.parametrize(
    ("schedule", "rates"), [("linear", [0.5, 0.4, 0.3, 0.2, 0.1]), ("wsd", [0.5, 0.5, 0.5, 0.3, 0.1])]
)
def test_the_masking_rate_changes_over_the_run_or_over_the_decay(schedule, rates):
    own = {"decay_ratio": 0.6} if schedule == "wsd" else {}
    masks = {"mask_probability": 0.5, "final_mask_probability": 0.1}
    timetable = Timetable(Pretrain(corpus="c", max_steps=5, schedule=schedule, **masks, **own), 100)
    assert [timetable.mask_probability(step) for step in range(5)] == pytest.approx(rates)


def test_the_held_out_sample_is_bounded_and_draws_on_every_domain(tmp_path):
    texts = [[FIRST, *[5] * 8, LAST]] * 500
    write_sequences(tmp_path, {"a": texts}, {"a": texts, "b": texts})
    sample = held_out_sample(Sequences(tmp_path, "held_out"), tokens=400)
    assert len(set(sample)) == 40
    assert sample.min() < 500 <= sample.max()
