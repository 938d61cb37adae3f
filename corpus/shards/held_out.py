"""Which sentences of a domain are held out. Each shard can apply the choice on its own."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from sarto.corpus.tokens.order import scramble

_ENOUGH_DOCUMENTS = 20
_BINS = 1 << 16


@dataclass(frozen=True)
class ByDocument:
    """Documents are shuffled into bins. Those in the first bins are held out, unless they are too long."""

    unit: ClassVar[Literal["document"]] = "document"
    bins: int
    too_long: tuple[int, ...]

    def picks(self, documents: np.ndarray, first: int) -> np.ndarray:
        """Which of a run of candidates are held out, given their documents and the first one's number."""
        return (_bin(documents) < self.bins) & ~np.isin(documents, self.too_long)


@dataclass(frozen=True)
class BySentence:
    """The candidates are cut into `wanted` equal stretches, and one is drawn from each."""

    unit: ClassVar[Literal["sentence"]] = "sentence"
    wanted: int
    candidates: int

    def picks(self, documents: np.ndarray, first: int) -> np.ndarray:
        if not self.wanted:
            return np.zeros(len(documents), dtype=bool)
        numbers = first + np.arange(len(documents))
        stretch = numbers * self.wanted // self.candidates
        start, stop = (-(-edge * self.candidates // self.wanted) for edge in (stretch, stretch + 1))
        return numbers == start + (scramble(stretch) >> 1).astype(np.int64) % (stop - start)


Choice = ByDocument | BySentence


def choose(documents: Iterable[np.ndarray], candidates: int, wanted: int) -> Choice:
    """Hold out about `wanted` of the candidate sentences. `documents` gives their document ids, in runs.

    Whole documents are taken if enough of them fit in `wanted`, and are a fair part of the domain.
    """
    wanted = max(0, min(wanted, candidates - 1))
    if not wanted:
        return BySentence(0, candidates)
    sentences = np.zeros(_BINS)
    too_long: list[int] = []
    fitting = 0
    for ids, sizes in document_sizes(documents):
        fits = sizes <= wanted
        fitting += int(fits.sum())
        too_long += ids[~fits].tolist()
        sentences += np.bincount(_bin(ids[fits]), weights=sizes[fits], minlength=_BINS)
    running = np.cumsum(sentences)
    last = int(np.abs(running - wanted).argmin())
    enough = fitting >= _ENOUGH_DOCUMENTS and running[-1] >= candidates / 10
    if enough and wanted / 2 <= running[last] < running[-1]:
        return ByDocument(last + 1, tuple(too_long))
    return BySentence(wanted, candidates)


def document_sizes(runs: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Document ids, each once, with how often each occurs. A document may span runs."""
    ids = sizes = np.empty(0, dtype=np.int64)
    for run in filter(len, runs):
        starts = np.flatnonzero(np.diff(run, prepend=-1))
        next_ids, next_sizes = run[starts], np.diff(starts, append=len(run))
        if len(ids) and ids[-1] == next_ids[0]:
            next_sizes[0] += sizes[-1]
            ids, sizes = ids[:-1], sizes[:-1]
        yield ids, sizes
        ids, sizes = next_ids, next_sizes
    yield ids, sizes


def concentration(runs: Iterable[np.ndarray]) -> tuple[int, int]:
    """Given sentences' document ids: how many documents there are, and the fewest that have half of them."""
    sizes = np.sort(np.concatenate([sizes for _, sizes in document_sizes(runs)]))[::-1]
    return len(sizes), int((np.cumsum(sizes) - sizes < sizes.sum() / 2).sum())


def _bin(documents: np.ndarray) -> np.ndarray:
    return (scramble(documents) % _BINS).astype(np.int64)
