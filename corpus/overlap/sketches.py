"""MinHash sketches of one shard's sentences and passages.

A passage is a line, the lines between two blank ones, or a document. The similarity of two texts is the
Jaccard index of their word 5-grams, and each slot of their signatures agrees with that probability.
"""

import os
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
from rensa import RMinHash

from sarto.configs.atomic import write_atomically
from sarto.corpus.overlap.words import BASE, hash_words, spans
from sarto.corpus.pool import pulse
from sarto.corpus.shards.folder import read_batches

Level = Literal["passages", "sentences"]

SLOTS = 64
SPAN = np.dtype([("first", "<u4"), ("stop", "<u4"), ("signature", "u1", SLOTS)])
"""A sentence or a passage: its rows in the shard, and a byte of each slot."""
SPAN_BITS = 24
"""A key is the hash of a band of slots, with the number of its span in these low bits."""

_NGRAM = 5
_SHORTEST_PASSAGE = 10
_LONGEST_WHOLE = 100_000
"""In words. A longer file is often a collection, whose new lines must not go with those that are copies."""
_SPANS_AT_ONCE = 256


@dataclass(frozen=True)
class Sketch:
    """The files beside a staged shard. They hold bare arrays, which are read a few bytes at a time."""

    text: Path

    def file(self, name: str) -> Path:
        return self.text.with_suffix(f".{name}")

    @property
    def files(self) -> list[Path]:
        return [self.file(name) for name in ("spans", "passages", "sentences")]

    def spans(self) -> np.ndarray:
        """In reading order."""
        return mapped(self.file("spans"), SPAN)

    def keys(self, level: Level) -> np.ndarray:
        """Sorted."""
        return mapped(self.file(level), np.dtype("<u8"))


def mapped(path: Path, dtype: np.dtype) -> np.ndarray:
    with pa.memory_map(str(path)) as file:
        return np.frombuffer(file.read_buffer(), dtype)


def band_width(threshold: float) -> int:
    """The most slots to a band with which nine in ten pairs at the threshold still share a whole band."""
    return max(n for n in range(1, 17) if (1 - threshold**n) ** (SLOTS // n) <= 0.1)


def write_sketch(sketch: Sketch, lines: np.ndarray, paragraphs: np.ndarray, threshold: float) -> None:
    """`lines` has each row's line number, and `paragraphs` rises at each blank line."""
    batches = list(read_batches(sketch.text))
    words = hash_words(batch["text"] for batch in batches)
    documents = np.concatenate([batch["document"].to_numpy() for batch in batches])
    paragraphs = paragraphs + np.cumsum(np.diff(documents, prepend=-1) != 0)
    sentences = _runs(np.arange(len(lines)), words.bounds, _NGRAM)
    wholes = (_runs(ids, words.bounds, _SHORTEST_PASSAGE, _LONGEST_WHOLE) for ids in (paragraphs, documents))
    passages = _distinct(_runs(lines, words.bounds, _SHORTEST_PASSAGE), *wholes)

    places = _distinct(sentences, passages)
    table = np.empty(len(places), SPAN)
    table["first"], table["stop"] = np.divmod(places, 2**32)
    starts = words.bounds[table["first"]]
    lengths = words.bounds[table["stop"]] - starts - _NGRAM + 1
    grams, width = words.ngrams(_NGRAM), band_width(threshold)
    keys = np.empty((len(places), SLOTS // width), dtype=np.uint64)
    weights = np.cumprod(np.full(keys.shape[1] * width, BASE))
    for start in range(0, len(places), _SPANS_AT_ONCE):
        some = slice(start, start + _SPANS_AT_ONCE)
        slots = _signatures(grams[spans(starts[some], lengths[some])], lengths[some])
        table["signature"][some] = slots * np.uint32(BASE >> 32) >> 24
        keys[some] = (slots[:, : len(weights)] * weights).reshape(len(slots), -1, width).sum(axis=2)
    pulse()

    keys >>= SPAN_BITS
    keys <<= SPAN_BITS
    keys |= np.arange(len(places), dtype=np.uint64)[:, None]
    write_atomically(sketch.file("spans"), table.tobytes())
    for level, own in (("passages", passages), ("sentences", sentences)):
        write_atomically(sketch.file(level), np.sort(keys[np.searchsorted(places, own)], axis=None).tobytes())


def _runs(ids: np.ndarray, bounds: np.ndarray, fewest: int, most: float = np.inf) -> np.ndarray:
    """The runs of rows with one id that have so many words, each as `first << 32 | stop`."""
    edges = np.append(np.flatnonzero(np.diff(ids, prepend=-1)), len(ids))
    words = np.diff(bounds[edges])
    return (edges[:-1] << 32 | edges[1:])[(fewest <= words) & (words <= most)]


def _distinct(*parts: np.ndarray) -> np.ndarray:
    values = np.sort(np.concatenate(parts))
    return values[np.diff(values, prepend=-1) != 0]


def _signatures(grams: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    os.environ.setdefault("RAYON_NUM_THREADS", "1")  # Each worker has one core.
    offsets = np.append(0, np.cumsum(lengths)).astype(np.uint64)
    rows = RMinHash.digest_matrix_from_flat_token_hashes(grams, offsets, SLOTS, 0).to_rows()
    flat = array("I")
    for row in rows:  # Several times faster than NumPy's own reading of lists.
        flat.fromlist(row)
    return np.frombuffer(flat, dtype=np.uint32).reshape(-1, SLOTS)
