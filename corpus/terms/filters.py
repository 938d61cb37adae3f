"""Which of the scored words are no terms, whatever the encoder."""

import re
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from sarto.corpus.terms.languages import fold, function_words, is_number

_SHORTEST = 3
_LONGEST_ABBREVIATION = 6
_ROMAN = re.compile(r"M{0,3}(C[MD]|D?C{0,3})(X[CL]|L?X{0,3})(I[XV]|V?I{0,3})|x{0,3}(i[xv]|v?i{0,3})")
# What numbers the items of a legal text: `aaa)`, `bbis)`, `quinquies`.
_ITEM = re.compile(
    r"([a-z])\1+|[a-z]?(bis|quater|quinquies|sexies|septies|octies|no[nv]ies|[a-z]*decies)|[b-h]ter"
)
_SEAM = re.compile(r"(?<=[a-zà-ÿ]{3})(?=[A-Z][a-z]{2})")


def reasons_to_leave_out(table: pa.Table, languages: Sequence[str]) -> list[str | None]:
    """For each row of counts, why its word is no term, or None."""
    words, counts, cuts, dots = (table[name].to_pylist() for name in ("word", "count", "cut", "dotted"))
    stop = set().union(*map(function_words, languages))
    accented: Counter[str] = Counter()
    for word, count in zip(words, counts, strict=True):
        if not word[-1].isascii() and (bare := fold(word)) != word.lower():
            accented[bare] += count
    # Letter cases are pooled: a rare `ATTIVITA` is as much a stump as the common `attivita'`.
    uses: Counter[str] = Counter()
    broken: Counter[str] = Counter()
    for word, count, cut in zip(words, counts, cuts, strict=True):
        uses[word.lower()] += count
        broken[word.lower()] += cut

    def reason(word: str, count: int, dotted: int) -> str | None:
        lower = word.lower()
        if fold(word) in stop:
            return "function word"
        if len(word) < _SHORTEST:
            return "too short"
        if _ROMAN.fullmatch(word) or _ITEM.fullmatch(word) or is_number(word, languages):
            return "number"
        if len(halves := _SEAM.split(word)) > 1 and all(uses[half.lower()] > 10 * count for half in halves):
            return "words run together"
        if 2 * broken[lower] >= uses[lower]:
            return "fragment"
        if accented[lower] >= 10 * (uses[lower] - broken[lower]):
            return "lacks its accent"
        if len(word) <= _LONGEST_ABBREVIATION and dotted >= 0.8 * count:
            return "abbreviation"
        return None

    return list(map(reason, words, counts, dots))
