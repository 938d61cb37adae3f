"""The languages of a corpus, and their words that say nothing of a domain."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import pyarrow as pa
import stopwordsiso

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
_ITALIAN_NUMBER = re.compile(
    r"(uno|due|tre|quattro|cinque|sei|sette|otto|nove|dieci|(un|do|tre|quattor|quin|se)dici|dici(assette|otto"
    r"|annove)|(vent|trent|quarant|cinquant|sessant|settant|ottant|novant|cent)(uno|otto|ottanta)|venti"
    r"|(tren|quaran|cinquan|sessan|settan|ottan|novan)ta|cento|mille|mila)+"
)


def fold(word: str) -> str:
    """Lower case, less the accent of a last Latin letter, which writers often get wrong."""
    lower = word.lower()
    base = unicodedata.normalize("NFD", lower[-1:])[:1]
    return lower[:-1] + base if base.isascii() else lower


def function_words(language: str) -> set[str]:
    """Folded."""
    listed = stopwordsiso.stopwords(language)
    if language == "it":
        listed = (listed | set(_ITALIAN_FORMAL.split())) - set(_ITALIAN_CONTENT.split())
    elif language == "en":  # Its list there is four times as long, with `research` and `information`.
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        listed = ENGLISH_STOP_WORDS
    return {fold(word) for word in listed}


def is_number(word: str, languages: Sequence[str]) -> bool:
    """Whether a word spells out a number. Italian writes each as one word, so no list can hold them."""
    return "it" in languages and _ITALIAN_NUMBER.fullmatch(fold(word)) is not None


def detect_languages(domains: Iterable[pa.Table]) -> list[str]:
    """The languages of some domains, each given as a table of words and their counts."""
    lists = {language: function_words(language) for language in sorted(stopwordsiso.langs())}
    found = set()
    for table in domains:
        counts: Counter[str] = Counter()
        for row in table.sort_by([("count", "descending")])[:_COMMON_WORDS].to_pylist():
            counts[fold(row["word"])] += row["count"]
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
