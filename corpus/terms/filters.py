"""Which of the scored words are no terms, whatever the encoder."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import pyarrow as pa
import stopwordsiso

_SHORTEST = 3
_LONGEST_ABBREVIATION = 6
# A language is taken to be present when its function words make up this share of a domain's words.
_LANGUAGE_SHARE = 0.05
_COMMON_WORDS = 2000
_ROMAN = re.compile(r"M{0,3}(C[MD]|D?C{0,3})(X[CL]|L?X{0,3})(I[XV]|V?I{0,3})|x{0,3}(i[xv]|v?i{0,3})")

# Pronouns, prepositions, conjunctions and modal verbs of formal writing, which the published lists lack.
_MORE_FUNCTION_WORDS = {
    "it": """alcun alcune allorché allorquando almeno altra altresì anziché benché ciascun debba debbano
        debbono devono entrambe entro essa esso finché laddove medesima medesime medesimi nonché onde
        ove ovvero possano possono presso pur purché qual qualora qualsiasi qualsivoglia quegli sebbene
        seppure stessi taluna talune taluni taluno tramite""",
}


def fold(word: str) -> str:
    """Lower case, less the accent of a last Latin letter, which writers often get wrong."""
    lower = word.lower()
    base = unicodedata.normalize("NFD", lower[-1:])[:1]
    return lower[:-1] + base if base.isascii() else lower


def function_words(language: str) -> set[str]:
    listed = stopwordsiso.stopwords(language) | set(_MORE_FUNCTION_WORDS.get(language, "").split())
    return {fold(word) for word in listed}


def detect_languages(domains: Iterable[pa.Table]) -> list[str]:
    """The languages of some domains, each given as a table of words and their counts."""
    lists = {language: function_words(language) for language in sorted(stopwordsiso.langs())}
    found = set()
    for table in domains:
        counts: Counter[str] = Counter()
        for row in table.sort_by([("count", "descending")])[:_COMMON_WORDS].to_pylist():
            counts[fold(row["word"])] += row["count"]
        least = max(1, _LANGUAGE_SHARE * table["count"].to_numpy().sum())
        # Related languages share short words, so each one must explain what those before it did not.
        while True:
            covered = {name: sum(counts[word] for word in words) for name, words in lists.items()}
            best = max(covered, key=covered.__getitem__)
            if covered[best] < least:
                break
            found.add(best)
            for word in lists[best]:
                del counts[word]
    return sorted(found)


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
        if _ROMAN.fullmatch(word):
            return "number"
        if 2 * broken[lower] >= uses[lower]:
            return "fragment"
        if accented[lower] >= 10 * (uses[lower] - broken[lower]):
            return "lacks its accent"
        if len(word) <= _LONGEST_ABBREVIATION and dotted >= 0.8 * count:
            return "abbreviation"
        return None

    return list(map(reason, words, counts, dots))
