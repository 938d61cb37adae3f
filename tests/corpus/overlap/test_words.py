import random
import re

import pyarrow as pa
import pytest

from sarto.corpus.overlap.words import hash_words


def words_of(*texts):
    words = hash_words([pa.array(["cut off", *texts]).slice(1)])
    return [
        words.hashes[start:stop].tolist() for start, stop in zip(words.bounds, words.bounds[1:], strict=False)
    ]


def test_equal_words_and_no_others_have_equal_hashes():
    draw = random.Random(0)
    texts = ["".join(draw.choices("abяಕ1  ,—😀", k=draw.randrange(30))) for _ in range(3000)]
    expected = [re.findall(r"\w+", text) for text in texts]
    pairs = {pair for own in zip(expected, words_of(*texts), strict=True) for pair in zip(*own, strict=True)}
    assert len(pairs) == len(dict(pairs)) == len({value for _, value in pairs}) > 1000


@pytest.mark.parametrize(
    ("text", "same", "count"),
    [
        ("L'attivita' «E»", "l’attività è", 3),
        ("日本語です", "日 本 語 で す", 5),
        ("ಕನ್ನಡ ಸೂಪರ್!", "ಕನ್ನಡ, ಸೂಪರ್", 2),
        ("", "…", 0),
    ],
)
def test_case_accents_and_punctuation_do_not_count(text, same, count):
    assert words_of(text) == words_of(same)
    assert len(words_of(text)[0]) == count
