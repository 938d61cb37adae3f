"""Near copies across shards, in bounded memory.

Similar spans share a key. As with exact duplicates, a range of keys is cut from every shard's sketch and
searched on its own. Each span is compared with the first that has its key and with the one before it, so the
work stays linear however often a template is filled in.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa
from more_itertools import ilen, longest_common_prefix

from sarto.configs.atomic import write_atomically
from sarto.corpus.overlap.sketches import SLOTS, SPAN, SPAN_BITS, Level, Sketch, mapped
from sarto.corpus.pool import Pool, pulse
from sarto.corpus.records import EXAMPLES, Excerpt, excerpt
from sarto.corpus.shards.folder import read_batches

KEYS_AT_ONCE = 8_000_000
"""The size of a range. Searching one takes about 50 bytes a key, and more where most are copies."""
_COMPARED_AT_ONCE = 1_000_000
_PAIRS_SEEN_FOR_EXAMPLES = 30
_LEAD_CHARS = 100
_BOOL, _NUMBER = np.dtype(bool), np.dtype("<i8")
_IN_SHARD = (1 << SPAN_BITS) - 1


class _Marked(TypedDict):
    files: list[str]
    examples: list[Excerpt]


@dataclass(frozen=True)
class NearCopies:
    """Those of one shard."""

    path: Path
    examples: list[Excerpt]

    def rows(self) -> np.ndarray:
        return mapped(self.path, _BOOL)


def later_passages(
    sketches: Sequence[Sketch], threshold: float, scratch: Path, pool: Pool
) -> list[NearCopies]:
    """In each shard, the rows of the passages that are like an earlier passage."""
    return _Search(sketches, "passages", threshold, scratch).run(pool)


def similar_sentences(
    sketches: Sequence[Sketch],
    kept: Sequence[Callable[[], np.ndarray]],
    threshold: float,
    scratch: Path,
    pool: Pool,
) -> list[NearCopies]:
    """In each shard, those of the rows that `kept` gives which are like another, earlier or later."""
    jobs = {sketch.text.stem: (sketch, rows) for sketch, rows in zip(sketches, kept, strict=True)}
    pool.run(partial(_select, scratch), jobs, scratch, "selecting")
    return _Search(sketches, "sentences", threshold, scratch).run(pool)


def _select(scratch: Path, job: tuple[Sketch, Callable[[], np.ndarray]]) -> dict[str, list[str]]:
    sketch, kept = job
    write_atomically(sketch.file("kept"), kept()[sketch.spans()["first"]].tobytes())
    return {"files": [str(sketch.file("kept").relative_to(scratch))]}


@dataclass(frozen=True)
class _Search:
    """A span's number in the corpus is its shard's place in `sketches`, then `SPAN_BITS` of its own."""

    sketches: Sequence[Sketch]
    level: Level
    threshold: float
    scratch: Path

    def run(self, pool: Pool) -> list[NearCopies]:
        count = math.ceil(sum(len(sketch.keys(self.level)) for sketch in self.sketches) / KEYS_AT_ONCE)
        ranges = {f"{number:05}": number for number in range(count)}
        found = pool.run(partial(self._compare, count), ranges, self.scratch, f"comparing-{self.level}")
        mark = partial(self._mark, [self.scratch / record["files"][0] for record in found.values()])
        shards = {sketch.text.stem: number for number, sketch in enumerate(self.sketches)}
        marked = pool.run(mark, shards, self.scratch, f"marking-{self.level}")
        return [NearCopies(self.scratch / each["files"][0], each["examples"]) for each in marked.values()]

    def _compare(self, ranges: int, number: int) -> dict[str, list[str]]:
        """List a range's near copies in order, and after them what each is like."""
        members, opens = self._buckets(2**64 * number // ranges, 2**64 * (number + 1) // ranges - 1)
        pairs = [np.empty((2, 0), dtype=_NUMBER)]
        for start in range(0, len(members), _COMPARED_AT_ONCE):
            some = slice(max(0, start - 1), start + _COMPARED_AT_ONCE)
            pairs += self._similar(members[some], opens[some])
            pulse()
        both = np.concatenate(pairs, axis=1)
        if self.level == "sentences":
            both = np.concatenate([both, both[::-1]], axis=1)
        file = f"comparing-{self.level}/{number:05}.pairs"
        write_atomically(self.scratch / file, both[:, np.unique(both[0], return_index=True)[1]].tobytes())
        return {"files": [file]}

    def _buckets(self, lowest: int, highest: int) -> tuple[np.ndarray, np.ndarray]:
        """The spans that share a key, by key and then in reading order, and which come first with theirs."""
        parts = []
        for sketch in self.sketches:
            keys = sketch.keys(self.level)
            start, stop = (
                np.searchsorted(keys, np.uint64(edge | _IN_SHARD), side="right") for edge in (lowest, highest)
            )
            keys = keys[start if lowest else 0 : stop].view(_NUMBER)
            by_sentence = self.level == "sentences"
            parts.append(
                keys[mapped(sketch.file("kept"), _BOOL)[keys & _IN_SHARD]] if by_sentence else keys.copy()
            )
        ends, keys = np.cumsum([len(part) for part in parts]), np.concatenate(parts)
        del parts
        # Sorting keys with their places packed in is several times faster than `argsort`. The high bits that
        # this may push out are the same throughout the range.
        bits = len(keys).bit_length()
        packed = np.sort(keys >> SPAN_BITS << bits | np.arange(len(keys)))
        opens = np.ones(len(keys) + 1, dtype=bool)
        opens[1:-1] = (packed[1:] ^ packed[:-1]) >> bits != 0
        shared = ~(opens[:-1] & opens[1:])
        places = packed[shared] & ((1 << bits) - 1)
        shards = np.searchsorted(ends, places, side="right")
        return shards << SPAN_BITS | keys[places] & _IN_SHARD, opens[:-1][shared]

    def _similar(self, members: np.ndarray, opens: np.ndarray) -> Iterator[np.ndarray]:
        found, places = self._spans(members), np.arange(len(members))
        heads = np.maximum.accumulate(places * opens)
        for others in (heads, np.where(places - 1 > heads, places - 1, places)):
            later = np.flatnonzero(others != places)
            copies, originals = found.take(later), found.take(others[later])
            pairs = np.stack([members[later], members[others[later]]])
            agreeing = np.einsum("ij->i", (copies["signature"] == originals["signature"]).view(np.uint8))
            # A document is no copy of its own longest line.
            apart = (pairs[0] >> SPAN_BITS != pairs[1] >> SPAN_BITS) | (originals["stop"] <= copies["first"])
            yield pairs[:, apart & (agreeing >= round(self.threshold * SLOTS))]

    def _spans(self, numbers: np.ndarray) -> np.ndarray:
        """One shard is mapped at a time."""
        order, found = np.argsort(numbers), np.empty(len(numbers), dtype=f"V{SPAN.itemsize}")
        edges = np.searchsorted(numbers[order], np.arange(len(self.sketches) + 1) << SPAN_BITS)
        for sketch, (start, stop) in zip(self.sketches, pairwise(edges), strict=True):
            if len(own := order[start:stop]):
                found[own] = sketch.spans().view(found.dtype).take(numbers[own] & _IN_SHARD)
        return found.view(SPAN)

    def _mark(self, lists: Sequence[Path], shard: int) -> _Marked:
        sketch, parts = self.sketches[shard], [np.empty((2, 0), dtype=_NUMBER)]
        for path in lists:
            pairs = mapped(path, _NUMBER).reshape(2, -1)
            start, stop = np.searchsorted(pairs[0], [shard << SPAN_BITS, shard + 1 << SPAN_BITS])
            parts.append(pairs[:, start:stop].copy())
        pairs = np.concatenate(parts, axis=1)
        pairs = pairs[:, np.unique(pairs[0], return_index=True)[1]]
        copies, rows = self._spans(pairs[0]), sum(map(len, read_batches(sketch.text)))
        opened, closed = (np.bincount(copies[edge], minlength=rows + 1) for edge in ("first", "stop"))
        path = sketch.file(f"near-{self.level}")
        write_atomically(path, (np.cumsum(opened - closed)[:-1] > 0).tobytes())
        examples = self._examples(pairs) if self.level == "passages" else []
        return {"files": [str(path.relative_to(self.scratch))], "examples": examples}

    def _examples(self, pairs: np.ndarray) -> list[Excerpt]:
        """Each shows where a copy first differs from its original."""
        examples: list[Excerpt] = []
        for pair in pairs.T[:: max(1, pairs.shape[1] // _PAIRS_SEEN_FOR_EXAMPLES)]:
            copy, original = map(self._text, pair >> SPAN_BITS, self._spans(pair))
            if copy != original:
                alike = ilen(longest_common_prefix([copy, original]))
                start = max(0, alike - _LEAD_CHARS)
                examples.append({"text": excerpt(copy, start), "like": excerpt(original, start)})
            if len(examples) == EXAMPLES:
                break
        return examples

    def _text(self, shard: int, span: np.void) -> str:
        texts = pa.Table.from_batches(read_batches(self.sketches[shard].text))["text"]
        return " ".join(texts[int(span["first"]) : int(span["stop"])].to_pylist())
