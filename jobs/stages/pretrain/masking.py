"""Dynamic masking. A sequence's mask follows from a key and its position, whichever rank computes it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sarto.configs.errors import InputError
from sarto.corpus.tokens.order import scramble
from sarto.jobs.encoders.batch import IGNORED, MaskedBatch, starts_of


@dataclass(frozen=True)
class Masker:
    """Of the chosen tokens, 80% become the mask, 10% a random token and 10% stay. Special tokens all stay."""

    probability: float
    mask_id: int
    special_ids: np.ndarray
    ordinary_ids: np.ndarray

    @classmethod
    def of(cls, tokenizer: Any, vocab_size: int, probability: float) -> Self:
        if tokenizer.mask_token_id is None or tokenizer.mask_token_id >= vocab_size:
            raise InputError(
                "The encoder has no mask token, so it cannot be pretrained. Choose another base."
            )
        special = np.array(tokenizer.all_special_ids)
        ordinary = np.setdiff1d(np.arange(min(len(tokenizer), vocab_size)), special)
        return cls(probability, tokenizer.mask_token_id, special, ordinary)

    def mask(self, sequences: Sequence[np.ndarray], positions: np.ndarray, key: str) -> MaskedBatch:
        """No sequences give a filler without loss: under ZeRO, every rank must make as many passes."""
        if not len(sequences):
            return MaskedBatch(np.full(2, self.mask_id), np.array([2]), np.arange(2), np.full(2, IGNORED))
        ids, lengths = np.concatenate(sequences), np.array([len(sequence) for sequence in sequences])
        salt = np.frombuffer(hashlib.shake_128(key.encode()).digest(8), dtype="<u8")
        starts = starts_of(lengths).astype(np.uint64)
        streams = np.repeat(scramble(positions.astype(np.uint64) ^ salt) - starts, lengths)
        draws = scramble(streams + np.arange(len(ids), dtype=np.uint64))

        places = np.flatnonzero(draws < np.uint64(self.probability * 2**64))
        places = places[~np.isin(ids[places], self.special_ids)]
        targets = ids[places]
        pick, tenth = np.divmod(scramble(draws[places]), 10)
        random_ids = self.ordinary_ids[pick % len(self.ordinary_ids)]
        ids[places] = np.select([tenth < 8, tenth == 8], [self.mask_id, random_ids], targets)
        if len(places) < 2:
            # A pass must reach every weight, and torch.compile would build a size of one anew.
            spare = np.array([0, len(ids) - 1])
            places, targets = np.r_[places, spare], np.r_[targets, IGNORED, IGNORED]
        return MaskedBatch(ids, lengths, places, targets)
