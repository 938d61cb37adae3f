"""Texts as hashed words and n-grams, with no Python loop over them.

A word is a run of letters, marks and digits, or one Chinese or Japanese character. Case, Latin and Greek
accents and punctuation do not count, so `L'attivita'` and `l’attività` are the same two words.
"""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from more_itertools import sliced

from sarto.corpus.text.scanning import unsliced
from sarto.corpus.tokens.order import scramble

BASE = np.uint64(0x9FB21C651E98DF25)
"""A sequence's hash is a polynomial in this, modulo 2**64."""

_ROWS_AT_ONCE = 512  # Few enough to stay in the processor's cache.
_UNSPACED = range(0x3040, 0xA000)
_ACCENTED = range(0xC0, 0x400), range(0x1E00, 0x2000)


@dataclass(frozen=True)
class Words:
    """Several texts' words, laid end to end."""

    hashes: np.ndarray
    bounds: np.ndarray
    """Where each text's words begin, and then where the last one's end."""

    def ngrams(self, n: int) -> np.ndarray:
        """The hash of the `n` words from each word on. They run on from one text into the next."""
        count = max(0, len(self.hashes) - n + 1)
        grams = self.hashes[:count].copy()
        for step in range(1, n):
            grams *= BASE
            grams += self.hashes[step : step + count]
        return grams


def hash_words(batches: Iterable[pa.StringArray]) -> Words:
    hashes, counts = [np.empty(0, dtype=np.uint64)], [np.zeros(1, dtype=np.int64)]
    for texts in (part for batch in batches for part in sliced(batch, _ROWS_AT_ONCE)):
        codes = np.frombuffer(str(unsliced(texts)[0].data, "utf-8").encode("utf-32-le"), dtype=np.uint32)
        letters = _folded().take(codes, mode="clip")
        ends = np.cumsum(pc.utf8_length(texts).to_numpy())
        opens = letters != 0
        joins = opens & ((letters < _UNSPACED.start) | (letters >= _UNSPACED.stop))
        continues = np.append(joins[:-1] & joins[1:], False)
        continues[ends - 1] = False
        opens[1:] &= ~continues[:-1]
        starts = np.flatnonzero(opens)
        # Each letter is weighted by its place among all, and each word's sum is then shifted to one place.
        rising, falling = _powers(max(18, len(letters).bit_length()))
        sums = np.add.reduceat(letters * rising[: len(letters)], starts)
        hashes.append(scramble(sums * falling[starts]))
        counts.append(np.diff(np.searchsorted(starts, ends), prepend=0))
    return Words(np.concatenate(hashes), np.cumsum(np.concatenate(counts)))


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for each, laid end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


@lru_cache(maxsize=1)
def _powers(bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Rising and falling. The two at any one place multiply to 1."""
    rising = np.cumprod(np.full(1 << bits, BASE))
    return rising, rising[::-1] * np.uint64(pow(int(BASE), -len(rising) - 1, 2**64))


@cache
def _folded() -> np.ndarray:
    """What each code point counts as: 0 if it is no part of a word, as the last one is not."""

    def fold(character: str) -> int:
        if unicodedata.category(character)[0] not in "LMN":
            return 0
        if any(ord(character) in block for block in _ACCENTED):
            character = unicodedata.normalize("NFD", character)[0]
        return ord(character.lower()[0])

    return np.array([fold(chr(code)) for code in range(0x20000)], dtype=np.uint32)
