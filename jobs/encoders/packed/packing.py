"""Sequences laid end to end, so that no work is spent on padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from sarto.jobs.encoders.device import CPU, send


@dataclass(frozen=True)
class Packed:
    """A batch as one row of tokens, in the order given."""

    ids: torch.Tensor
    positions: torch.Tensor
    """Each token's place in its own sequence, from 0."""
    lengths: np.ndarray
    """These stay on the host, so that planning the attention never waits for a GPU."""

    @property
    def starts(self) -> np.ndarray:
        """Where each sequence's first token is."""
        return starts_of(self.lengths)


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def pack(sequences: Sequence[Sequence[int] | np.ndarray], device: torch.device = CPU) -> Packed:
    """Pack sequences of token ids, each with its special tokens."""
    return pack_flat(np.concatenate(sequences), np.array([len(ids) for ids in sequences]), device)


def pack_flat(ids: np.ndarray, lengths: np.ndarray, device: torch.device = CPU) -> Packed:
    """The same for sequences that already lie end to end."""
    lengths = lengths.astype(np.int64)
    positions = np.arange(len(ids)) - np.repeat(starts_of(lengths), lengths)
    return Packed(send(ids.astype(np.int64), device), send(positions, device), lengths)
