"""What an encoder is given. It stays on the host, so that planning a pass never waits for a GPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

IGNORED = -100
"""The target of a place that is computed but adds nothing to the loss."""


@dataclass(frozen=True)
class Batch:
    """The sequences of one forward pass, each with its special tokens, laid end to end."""

    ids: np.ndarray
    lengths: np.ndarray
    places: np.ndarray
    """Where in `ids` an output is wanted."""
    segments: np.ndarray | None = field(default=None, kw_only=True)
    """Each token's `token_type_id`. None is all zero. A model without token types ignores them."""


@dataclass(frozen=True)
class MaskedBatch(Batch):
    targets: np.ndarray

    @property
    def masked(self) -> int:
        return int((self.targets != IGNORED).sum())


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def batch_of(
    sequences: Sequence[Sequence[int]],
    reads: Sequence[Sequence[int]],
    segments: Sequence[Sequence[int]] | None = None,
) -> Batch:
    """`reads` has the wanted positions of each sequence, and `segments` the segment of each of its tokens."""
    lengths = np.array([len(ids) for ids in sequences])
    places = [start + np.asarray(own, int) for start, own in zip(starts_of(lengths), reads, strict=True)]
    joined = None if segments is None else np.concatenate(segments).astype(np.int64)
    return Batch(np.concatenate(sequences), lengths, np.concatenate(places), segments=joined)


def like_sizes(
    items: np.ndarray, sizes: np.ndarray, most_padding: int, most_in_all: float = math.inf
) -> list[list[int]]:
    """Largest first, a group takes items until it is too large or holds too much padding."""
    groups: list[list[int]] = []
    largest = padding = 0
    for item in items[np.argsort(-sizes[items], kind="stable")].tolist():
        padding += largest - int(sizes[item])
        if not groups or padding > most_padding or largest * (len(groups[-1]) + 1) > most_in_all:
            groups.append([])
            largest, padding = int(sizes[item]), 0
        groups[-1].append(item)
    return groups


def padded_rows(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that fill a rectangle, each sequence repeating its last, and which of them are real."""
    columns = np.arange(counts.max())
    return (starts[:, None] + np.minimum(columns, counts[:, None] - 1)).ravel(), columns < counts[:, None]
