"""Where a corpus holds a task's texts.

A text overlaps the corpus where they have 13 words in a row in common, as in GPT-3's analysis. A shorter text
must occur whole, and one of under 8 words must also begin and end with a sentence.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from sarto.corpus.overlap.words import BASE, Words, hash_words, spans
from sarto.corpus.text.cleaning import Form, normalize

_NGRAM = 13
_ANYWHERE = 8
_FILTER_BITS = 24


@dataclass(frozen=True)
class TaskNgrams:
    """The n-grams of some texts."""

    grams: np.ndarray
    """Sorted."""
    owners: np.ndarray
    """The text that each is from."""
    beginnings: np.ndarray
    """The hashes of their first 8 words."""

    @classmethod
    def of(cls, texts: Sequence[str], form: Form) -> Self:
        """The texts are first cleaned as the corpus was."""
        lines = normalize("".join(text.replace("\n", " ") + "\n" for text in texts).encode(), form)[0]
        words = hash_words([pa.array(lines.decode().split("\n")[:-1], pa.string())])
        sizes = np.diff(words.bounds)
        counts = np.where(sizes > 0, np.maximum(1, sizes - _NGRAM + 1), 0)
        starts, owners = spans(words.bounds[:-1], counts), np.repeat(np.arange(len(texts)), counts)
        lengths, grams = np.minimum(sizes[owners], _NGRAM), np.zeros(len(starts), dtype=np.uint64)
        for step in range(_NGRAM):
            longer = lengths > step
            grams[longer] = grams[longer] * BASE + words.hashes[starts[longer] + step]
        order = np.argsort(grams)
        return cls(grams[order], owners[order], words.ngrams(_ANYWHERE)[starts[lengths >= _ANYWHERE]])

    @cached_property
    def _filter(self) -> np.ndarray:
        """Spares nearly all of a corpus's words a search in `grams`."""
        seen = np.zeros(1 << _FILTER_BITS, dtype=bool)
        seen[_slots(self.beginnings)] = seen[_slots(self.grams)] = True
        return seen

    def find(self, sentences: Words) -> tuple[np.ndarray, np.ndarray]:
        """Which of these consecutive sentences overlap a text, and the n-grams that they have of them."""
        bounds = sentences.bounds
        is_edge = np.zeros(bounds[-1] + 1, dtype=bool)
        is_edge[bounds] = True
        anywhere = np.flatnonzero(self._filter.take(_slots(sentences.ngrams(_ANYWHERE))))
        changes, found = np.zeros(len(bounds), dtype=np.int64), [np.empty(0, dtype=np.uint64)]
        for starts, sizes in ((bounds[:-1], range(1, _ANYWHERE)), (anywhere, range(_ANYWHERE, _NGRAM + 1))):
            grams = np.zeros(len(starts), dtype=np.uint64)
            for size in range(1, sizes.stop):
                starts = starts[: np.searchsorted(starts, bounds[-1] - size, side="right")]
                grams = grams[: len(starts)] * BASE + sentences.hashes[starts + size - 1]
                if size in sizes:
                    hits = np.flatnonzero(is_edge[starts + size] | (size >= _ANYWHERE))
                    hits = hits[self._filter[_slots(grams[hits])]]
                    hits = hits[
                        self.grams.take(np.searchsorted(self.grams, grams[hits]), mode="clip") == grams[hits]
                    ]
                    np.add.at(changes, np.searchsorted(bounds, starts[hits], side="right") - 1, 1)
                    np.add.at(changes, np.searchsorted(bounds, starts[hits] + size), -1)
                    found.append(grams[hits])
        return np.cumsum(changes)[:-1] > 0, np.unique(np.concatenate(found))

    def texts_with(self, grams: Iterable[np.ndarray]) -> np.ndarray:
        """The numbers of the texts that have any of these n-grams."""
        return np.unique(self.owners[np.isin(self.grams, np.concatenate(list(grams)))])


def _slots(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> (64 - _FILTER_BITS)).view(np.int64)
