"""Exact duplicates across shards, in bounded memory.

Each shard has an index: the 128-bit hashes of its distinct sentences, sorted. All copies of a sentence then
fall in one range of hashes, which can be cut from every index and searched on its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from sarto.corpus.pool import Pool
from sarto.corpus.shards.folder import read_batches, write_batches

HASHES_AT_ONCE = 4_000_000
"""The size of a range. Searching one takes about 80 bytes a hash."""


@dataclass(frozen=True)
class Index:
    """A shard's index, and its place among the rows of the whole corpus."""

    path: Path
    first_row: int
    rows: int


def hash_texts(texts: pa.StringArray) -> bytes:
    return b"".join(map(xxhash.xxh3_128_digest, texts.cast(pa.binary()).to_numpy(zero_copy_only=False)))


def write_index(path: Path, hashes: bytes, among: np.ndarray | None = None) -> None:
    """Index a shard, given the hashes of its rows, or of those that are numbered in `among`."""
    high, low = np.frombuffer(hashes, dtype="<u8").reshape(-1, 2).T
    order, first, repeated = _group(high, low)
    rows = order[first]
    numbers = rows if among is None else among[rows]
    _write(path, high=high[rows], low=low[rows], row=numbers.astype(np.uint32), repeated=repeated[first])


def find_copies(indexes: Sequence[Index], scratch: Path, pool: Pool, *, first_too: bool) -> list[Path]:
    """Files that list the rows which repeat an earlier shard's, or with `first_too`, have a copy anywhere."""
    ranges = math.ceil(sum(index.rows for index in indexes) / HASHES_AT_ONCE)
    search = partial(_search_range, indexes, ranges, first_too, scratch)
    found = pool.run(search, {f"{number:05}": number for number in range(ranges)}, scratch, "deduplicating")
    return [scratch / record["files"][0] for record in found.values()]


def _search_range(
    indexes: Sequence[Index], ranges: int, first_too: bool, scratch: Path, number: int
) -> dict[str, list[str]]:
    lowest, highest = np.uint64(2**64 * number // ranges), np.uint64(2**64 * (number + 1) // ranges - 1)
    parts = []
    for index in indexes:
        high, low, row, repeated = _read(index.path)
        cut = slice(np.searchsorted(high, lowest), np.searchsorted(high, highest, side="right"))
        parts.append((high[cut], low[cut], row[cut].astype(np.int64) + index.first_row, repeated[cut].copy()))
    high, low, row, repeated_within = map(np.concatenate, zip(*parts, strict=True))
    order, first, repeated = _group(high, low)
    copies = repeated | repeated_within[order] if first_too else ~first
    file = f"copies/{number:05}.arrow"
    _write(scratch / file, row=np.sort(row[order[copies]]))
    return {"files": [file]}


def originals(index: Index, copies: Sequence[Path]) -> np.ndarray:
    """Which of a shard's rows are neither a repeat within it nor listed by `find_copies`."""
    original = np.zeros(index.rows, dtype=bool)
    original[_read(index.path)[2]] = True
    for path in copies:
        (rows,) = _read(path)
        start, stop = np.searchsorted(rows, [index.first_row, index.first_row + index.rows])
        original[rows[start:stop] - index.first_row] = False
    return original


def _group(high: np.ndarray, low: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A stable order of hashes and, in that order, which come first of their kind and which have an equal."""
    order = np.lexsort((low, high))
    first = np.ones(len(order) + 1, dtype=bool)
    first[1:-1] = (np.diff(high[order]) != 0) | (np.diff(low[order]) != 0)
    return order, first[:-1], ~(first[:-1] & first[1:])


def _write(path: Path, **columns: np.ndarray) -> None:
    batch = pa.record_batch(columns)
    write_batches(path, batch.schema, [batch])


def _read(path: Path) -> list[np.ndarray]:
    (batch,) = read_batches(path)
    return [column.to_numpy(zero_copy_only=False) for column in batch.columns]
