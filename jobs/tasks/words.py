"""The units that a tagger labels.

Corpora disagree on what a word is: `dell'` or `dell` and `'`, `D.Lgs.` or four words. So a tagger cuts both
its training words and raw text by one rule, and meets the same units in use as it did in training.
"""

import regex

_LETTER = r"[^\W\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# A run of letters and digits, or else one visible character. Scripts that are written without spaces go
# character by character, since an entity can start anywhere in them.
_UNIT = regex.compile(rf"(?![\p{{M}}\p{{Cf}}])(?!.\ufe0f){_LETTER}+|(?![\s\p{{Cc}}\p{{Cf}}])\X")


def unit_spans(text: str) -> list[tuple[int, int]]:
    """Where each unit starts and ends, in characters."""
    return [match.span() for match in _UNIT.finditer(text)]


def units_of(word: str) -> list[str]:
    """At least one, so that every word gets a tag."""
    return _UNIT.findall(word) or [word]
