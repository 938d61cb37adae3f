import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from sarto.jobs.vocabulary.spec import plain_backend
from sarto.jobs.vocabulary.trimming import needed_ids, trimmed

WORDS = st.lists(st.text("abc", min_size=1, max_size=9), min_size=1, max_size=30).map(" ".join)
MARKED = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
LEARNERS = {
    "bpe": (models.BPE, trainers.BpeTrainer, {}),
    "marked bpe": (models.BPE, trainers.BpeTrainer, MARKED),
    "wordpiece": (models.WordPiece, trainers.WordPieceTrainer, {}),
    "unigram": (models.Unigram, trainers.UnigramTrainer, {}),
}


@pytest.mark.parametrize("kind", LEARNERS)
@given(WORDS, WORDS, WORDS)
@settings(deadline=None, max_examples=30)
def test_any_text_keeps_its_tokens_and_any_other_can_be_spelt(kind, learnt_on, text, other):
    model, trainer, marks = LEARNERS[kind]
    old = Tokenizer(model(**marks))
    old.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    every_place = "a b c aaa bbb ccc"
    old.train_from_iterator([learnt_on, every_place], trainer(vocab_size=60, show_progress=False, **marks))
    spec = json.loads(old.to_str())
    old = plain_backend(spec)  # Reading JSON can change a score's last bit, which breaks ties differently.
    new = plain_backend(trimmed(spec, needed_ids(spec, old.encode(text).ids)))
    assert new.encode(text).tokens == old.encode(text).tokens
    spelt = "".join(new.encode(other).tokens)
    assert spelt.replace("##", "").replace("</w>", "") == other.replace(" ", "")


def test_a_character_that_is_only_in_a_longer_piece_stays_within_reach():
    old = Tokenizer(models.Unigram([("<unk>", 0), ("a", -1), ("aж", -2), ("aa", -1.5), ("b", -9)], 0))
    assert needed_ids(json.loads(old.to_str()), [1]) == [0, 1, 2, 4]
