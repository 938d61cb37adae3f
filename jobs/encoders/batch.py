"""What an encoder is given. It stays on the host, so that planning a pass never waits for a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class MaskedBatch(Batch):
    targets: np.ndarray

    @property
    def masked(self) -> int:
        return int((self.targets != IGNORED).sum())


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def batch_of(sequences: Sequence[Sequence[int]], reads: Sequence[Sequence[int]]) -> Batch:
    """`reads` has the wanted positions of each sequence."""
    lengths = np.array([len(ids) for ids in sequences])
    places = [start + np.asarray(own, int) for start, own in zip(starts_of(lengths), reads, strict=True)]
    return Batch(np.concatenate(sequences), lengths, np.concatenate(places))
