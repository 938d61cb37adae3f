import pytest

from sarto.corpus.text.trim import trim


@pytest.mark.parametrize(
    ("text", "limit", "trimmed"),
    [
        ("one two three", None, "one two three"),
        ("one two ", 8, "one two "),
        ("one two three", 7, "one two"),
        ("one two three", 6, "one"),
        ("one\n two three", 6, "one"),
        ("unbroken", 3, "unb"),
        ("     one two", 4, "one"),
    ],
)
def test_trimming_keeps_whole_words(text, limit, trimmed):
    assert trim(text, limit) == trimmed
