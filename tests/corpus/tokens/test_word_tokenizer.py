import random
import re

import pyarrow as pa
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from sarto.corpus.tokens import word_tokenizer
from sarto.corpus.tokens.word_tokenizer import WordTokenizer

PLAIN = ["La delibera, dell'art. 3, è pubblicata.", "ಸೂಪರ್ movie 😀 ന്\u200dന 日本語", "", "word"]
AWKWARD = [
    *"  a.é\t\n\u00a0\u200b\u200d\u0301\u3000\ufeff\ufffd▁´‾😀日",
    "<mask>",
    "[MASK]",
    "</s>",
    "'s",
    " la",
]


def encode(tokenizer, texts):
    """The shortcut's count of texts that it could not do, after checking every id against the tokenizer."""
    found, slow = WordTokenizer(tokenizer).encode(pa.array(["cut off", *texts]).slice(1))
    assert found.to_pylist() == [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    return slow


def letters():
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate("abcxy é")}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_next")
    return tokenizer


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["google-bert/bert-base-multilingual-cased", "FacebookAI/xlm-roberta-base", "FacebookAI/roberta-base"],
)
def test_ids_equal_the_tokenizers_without_help_from_the_sample(name, monkeypatch):
    monkeypatch.setattr(word_tokenizer, "_CHECK_AT_LEAST", 0)
    monkeypatch.setattr(word_tokenizer, "_CHECK_ONE_IN", 10**9)
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    draw = random.Random(0)
    assert encode(tokenizer, PLAIN) == 0
    texts = ["".join(draw.choices(AWKWARD, k=draw.randrange(9))) for _ in range(5000)]
    with_odd_spaces = sum(bool(re.search(r"[^\S ]|  | $", text)) for text in texts)
    assert encode(tokenizer, texts) == with_odd_spaces


def test_the_sample_catches_a_tokenizer_that_looks_across_words():
    tokenizer = letters()
    tokenizer.normalizer = normalizers.Replace("x y", "c")
    assert encode(tokenizer, ["a b", "ax yb"]) == 2


def test_one_word_that_depends_on_its_neighbours_is_caught_among_thousands():
    tokenizer = letters()
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Replace("¤", ""), normalizers.Replace(Regex(" +"), " ")]
    )
    assert encode(tokenizer, ["a b"] * 1001 + ["a ¤ b"] + ["b c"] * 2000) == 1


@pytest.mark.parametrize("token", [AddedToken("x y"), AddedToken("x", rstrip=True)])
def test_added_tokens_that_reach_over_a_space_turn_the_shortcut_off(token):
    tokenizer = letters()
    tokenizer.add_tokens([token])
    assert encode(tokenizer, ["a b"] * 1001 + ["a x y"] + ["b c"] * 2000) == 3002


def test_a_full_cache_starts_again(monkeypatch):
    monkeypatch.setattr(word_tokenizer, "_CACHED_WORDS", 1)
    shortcut = WordTokenizer(letters())
    shortcut.encode(pa.array(["a b c"]))
    assert shortcut.encode(pa.array(["c b"]))[0].to_pylist() == [[2, 5, 1]]
    assert set(shortcut._known) == {"c", " b"}
