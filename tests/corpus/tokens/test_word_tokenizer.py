import random
import re
from dataclasses import replace

import pyarrow as pa
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from sarto.corpus.tokens import reference, word_tokenizer
from sarto.corpus.tokens.reference import rust_reference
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


def shortcut_for(tokenizer):
    return WordTokenizer(rust_reference(tokenizer.to_str()))


def encode(tokenizer, texts, shortcut=None):
    """The shortcut's count of texts that it could not do, after checking every id against the tokenizer."""
    found, slow = (shortcut or shortcut_for(tokenizer)).encode(pa.array(["cut off", *texts]).slice(1))
    assert found.to_pylist() == [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    return slow


def letters():
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate("abcxy é")}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_next")
    return tokenizer


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-multilingual-cased",
        "FacebookAI/xlm-roberta-base",
        "FacebookAI/roberta-base",
        "answerdotai/ModernBERT-base",
        "albert/albert-base-v2",
    ],
)
def test_ids_equal_the_tokenizers_without_help_from_the_sample(name, monkeypatch):
    monkeypatch.setattr(word_tokenizer, "_CHECK_AT_LEAST", 0)
    monkeypatch.setattr(word_tokenizer, "_CHECK_ONE_IN", 10**9)
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    draw = random.Random(0)
    shortcut = shortcut_for(tokenizer)
    assert encode(tokenizer, PLAIN, shortcut) == 0
    texts = ["".join(draw.choices(AWKWARD, k=draw.randrange(9))) for _ in range(5000)]
    with_odd_spaces = sum(bool(re.search(r"[^\S ]|  | $", text)) for text in texts)
    assert encode(tokenizer, texts, shortcut) == with_odd_spaces

    monkeypatch.setattr(reference, "_PIECE_CHARS", 600)
    unspaced = ["".join(draw.choices(marks, k=4000)) for marks in ("日本語の文章。", "abcdefgh", "a", "ab")]
    encode(tokenizer, ["".join(texts), "\t".join(PLAIN * 200), "x" + " " * 3000 + "y", *unspaced], shortcut)


@pytest.mark.parametrize("text", ["ab xy " * 40_000, "ab  xy " * 40_000, "abxyé" * 40_000], ids=len)
def test_a_long_line_reaches_the_tokenizer_in_pieces(text):
    plain, lengths = rust_reference(letters().to_str()), []

    def measured(texts):
        lengths.extend(map(len, texts))
        return plain.encode(texts)

    encode(letters(), [text], WordTokenizer(replace(plain, encode=measured)))
    assert max(lengths) < 70_000


def test_a_run_with_no_safe_place_to_cut_is_cut_anyway(monkeypatch):
    monkeypatch.setattr(reference, "_PIECE_CHARS", 600)
    monkeypatch.setattr(reference, "_LONGEST_PIECE_CHARS", 3000)
    pairs, lengths = rust_reference(Tokenizer(models.BPE({"a": 0, "aa": 1}, [("a", "a")])).to_str()), []

    def measured(texts):
        lengths.extend(map(len, texts))
        return pairs.encode(texts)

    ids, _ = WordTokenizer(replace(pairs, encode=measured)).encode(pa.array(["a" * 20_000]))
    assert (ids.to_pylist(), max(lengths)) == ([[1] * 10_000], 3256)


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
    monkeypatch.setattr(word_tokenizer, "_CACHE_BYTES", 1)
    shortcut = shortcut_for(letters())
    shortcut.encode(pa.array(["a b c"]))
    assert shortcut.encode(pa.array(["c b"]))[0].to_pylist() == [[2, 5, 1]]
    assert set(shortcut._known) == {"c", " b"}
