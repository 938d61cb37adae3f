"""Which of the scored words are no terms in the corpus's languages, whatever the encoder."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import pyarrow as pa
import stopwordsiso

_SHORTEST = 3
_LONGEST_ABBREVIATION = 6
_ROMAN = re.compile(r"M{0,3}(C[MD]|D?C{0,3})(X[CL]|L?X{0,3})(I[XV]|V?I{0,3})|x{0,3}(i[xv]|v?i{0,3})")
# What numbers the items of a legal text: `aaa)`, `bbis)`, `quinquies`.
_ITEM = re.compile(
    r"([a-z])\1+|[a-z]?(bis|quater|quinquies|sexies|septies|octies|no[nv]ies|[a-z]*decies)|[b-h]ter"
)
_SEAM = re.compile(r"(?<=[a-zà-ÿ]{3})(?=[A-Z][a-z]{2})")

# A language is taken to be present when its function words make up this share of a domain's words.
_LANGUAGE_SHARE = 0.05
_COMMON_WORDS = 2000

# The published Italian list lacks these pronouns, prepositions, conjunctions and modals of formal writing,
_ITALIAN_FORMAL = """alcun alcune allorché allorquando almeno altra altresì anziché benché ciascun debba
debbano debbono devono entrambe entro essa esso finché ivi laddove medesima medesime medesimi nonché onde ove
ovvero possano possono presso pur purché qual qualora qualsiasi qualsivoglia quegli quei sebbene seppure sino
stessi tal taluna talune taluni taluno tramite"""
# and has these words of content.
_ITALIAN_CONTENT = """anni anno anticipo attesa caso citta città concernente conclusione consecutivi
consecutivo consiglio esempio favore forza generale giorni giorno gruppo luogo mesi mezzo minimi momento nome
paese parte persone possedere posteriore posto registrazione relativo scopo seguente successivo tempo titolo
vita"""
# Italian writes each number as one word, so no list can hold them.
_ITALIAN_NUMBER = re.compile(
    r"(uno|due|tre|quattro|cinque|sei|sette|otto|nove|dieci|(un|do|tre|quattor|quin|se)dici|dici(assette|otto"
    r"|annove)|(vent|trent|quarant|cinquant|sessant|settant|ottant|novant|cent)(uno|otto|ottanta)|venti"
    r"|(tren|quaran|cinquan|sessan|settan|ottan|novan)ta|cento|mille|mila)+"
)


def reasons_to_leave_out(table: pa.Table, languages: Sequence[str]) -> list[str | None]:
    """For each row of counts, why its word is no term, or None."""
    words, counts, cuts, dots = (table[name].to_pylist() for name in ("word", "count", "cut", "dotted"))
    stop = set().union(*map(_function_words, languages))
    accented: Counter[str] = Counter()
    for word, count in zip(words, counts, strict=True):
        if not word[-1].isascii() and (bare := _fold(word)) != word.lower():
            accented[bare] += count
    # Letter cases are pooled: a rare `ATTIVITA` is as much a stump as the common `attivita'`.
    uses: Counter[str] = Counter()
    broken: Counter[str] = Counter()
    for word, count, cut in zip(words, counts, cuts, strict=True):
        uses[word.lower()] += count
        broken[word.lower()] += cut

    def reason(word: str, count: int, dotted: int) -> str | None:
        lower = word.lower()
        if _fold(word) in stop:
            return "function word"
        if len(word) < _SHORTEST:
            return "too short"
        spelt_out = "it" in languages and _ITALIAN_NUMBER.fullmatch(_fold(word))
        if spelt_out or _ROMAN.fullmatch(word) or _ITEM.fullmatch(word):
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


def _fold(word: str) -> str:
    """Lower case, less the accent of a last Latin letter, which writers often get wrong."""
    lower = word.lower()
    base = unicodedata.normalize("NFD", lower[-1:])[:1]
    return lower[:-1] + base if base.isascii() else lower


def _function_words(language: str) -> set[str]:
    """Folded."""
    listed = stopwordsiso.stopwords(language)
    if language == "it":
        listed = (listed | set(_ITALIAN_FORMAL.split())) - set(_ITALIAN_CONTENT.split())
    elif language == "en":  # Its list there is four times as long, with `research` and `information`.
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        listed = ENGLISH_STOP_WORDS
    return {_fold(word) for word in listed}


def detect_languages(domains: Iterable[pa.Table]) -> list[str]:
    """The languages of some domains, each given as a table of words and their counts."""
    lists = {language: _function_words(language) for language in sorted(stopwordsiso.langs())}
    found = set()
    for table in domains:
        counts: Counter[str] = Counter()
        for row in table.sort_by([("count", "descending")])[:_COMMON_WORDS].to_pylist():
            counts[_fold(row["word"])] += row["count"]
        least = _LANGUAGE_SHARE * table["count"].to_numpy().sum()
        # It takes three words at least: `bank` alone is no sign of Malay, although it is on that list.
        most = 0.4 * least
        # Related languages share short words, so each one must explain what those before it did not.
        while True:
            covered = {name: sum(min(counts[word], most) for word in words) for name, words in lists.items()}
            best = max(covered, key=covered.__getitem__)
            if covered[best] <= least:
                break
            found.add(best)
            for word in lists[best]:
                del counts[word]
    return sorted(found)
