"""The order of training sequences, as a function of seed, epoch and position.

No permutation is ever stored, so any position costs the same, in a corpus of any size. The arithmetic is all
here, as NumPy's generators may change between releases and a resumed run must not.
"""

import hashlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from sarto.configs.errors import InputError, suggest

_ROUNDS = 8


class Order:
    """`Order(sequences.domains, seed, weights)`. Its length is that of an epoch.

    A domain of weight 2 comes twice in an epoch. One of weight 0.5 gives half of its sequences to one epoch
    and the other half to the next. Without weights, an epoch holds every sequence exactly once.
    """

    def __init__(
        self, domains: Mapping[str, range], seed: int, weights: Mapping[str, float] | None = None
    ) -> None:
        weights = weights or {}
        for name in weights:
            if name not in domains:
                raise InputError(f"domain_weights: there is no domain '{name}'. {suggest(name, domains)}")
        self._seed = seed
        self._domains = {name: span for name, span in domains.items() if span}
        self.counts = {
            name: max(1, round(len(span) * weights.get(name, 1))) for name, span in self._domains.items()
        }
        """How many sequences of each domain an epoch holds."""

    def __len__(self) -> int:
        return sum(self.counts.values())

    def indices(self, epoch: int, start: int, stop: int) -> np.ndarray:
        """The sequences at an epoch's positions from `start` up to `stop`, or to its end if sooner."""
        slots = permute(np.arange(start, min(stop, len(self))), len(self), f"{self._seed} epoch {epoch}")
        indices = np.empty_like(slots)
        first = 0
        for name, span in self._domains.items():
            count = self.counts[name]
            here = (first <= slots) & (slots < first + count)
            drawn = (slots[here] - first + epoch * count % len(span)) % len(span)
            if count % len(span):  # A part of a domain must not be one stretch of it.
                drawn = permute(drawn, len(span), f"{self._seed} domain {name}")
            indices[here] = span.start + drawn
            first += count
        return indices


def scramble(values: np.ndarray) -> np.ndarray:
    """Well-mixed 64-bit numbers from any integers, one to one: the last step of SplitMix64."""
    mixed = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> 31)


def permute(positions: ArrayLike, size: int, key: str) -> np.ndarray:
    """Where the shuffle of `range(size)` that `key` names sends these positions.

    A Feistel network shuffles the next power of four. What lands beyond `size` is sent through it again.
    """
    values = np.array(positions, dtype=np.uint64)
    if (values >= size).any():
        raise IndexError(f"a position lies outside range({size})")
    round_keys = np.frombuffer(hashlib.shake_128(key.encode()).digest(8 * _ROUNDS), dtype="<u8")
    half = max(2, ((size - 1).bit_length() + 1) // 2)
    mask = np.uint64((1 << half) - 1)
    outside = np.arange(len(values))
    while len(outside):
        left: np.ndarray = values[outside] >> half
        right: np.ndarray = values[outside] & mask
        for round_key in round_keys:
            left, right = right, left ^ (scramble(right ^ round_key) & mask)
        values[outside] = left << half | right
        outside = outside[values[outside] >= size]
    return values.astype(np.int64)
