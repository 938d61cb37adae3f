"""From a global batch to one rank's micro-batches."""

import math
from dataclasses import dataclass

import numpy as np

from sarto.corpus.tokens.order import Order
from sarto.corpus.tokens.sequences import Sequences
from sarto.jobs.encoders.batch import MaskedBatch
from sarto.jobs.stages.pretrain.masking import Masker


@dataclass(frozen=True)
class Share:
    """One rank's part of a global batch. All ranks have the same number of micro-batches."""

    micro_batches: list[MaskedBatch]
    batch_tokens: int
    """In the whole global batch."""


@dataclass(frozen=True)
class Dealer:
    """Every rank works out the same deal from the lengths alone, and reads only its own sequences."""

    masker: Masker
    rank: int
    ranks: int
    micro_batch_tokens: int

    def share(self, sequences: Sequences, indices: np.ndarray, first_position: int, key: str) -> Share:
        lengths = sequences.lengths(indices)
        micro_batches = [
            self.masker.mask([sequences[i] for i in indices[hand].tolist()], first_position + hand, key)
            for hand in deal(lengths, self.ranks, self.micro_batch_tokens)[self.rank :: self.ranks]
        ]
        return Share(micro_batches, int(lengths.sum()))


def deal(lengths: np.ndarray, ranks: int, limit: int) -> list[np.ndarray]:
    """Split sequences into hands of about equal tokens, at most `limit` each and as many for each rank.

    They are dealt longest first, back and forth. A hand may be empty; one sequence is never split.
    """
    longest_first = np.argsort(-lengths, kind="stable")
    limit = max(limit, int(lengths.max()))
    rounds = math.ceil(lengths.sum() / (limit * ranks))
    while True:
        count = rounds * ranks
        turn = np.arange(len(lengths)) % (2 * count)
        hands = np.minimum(turn, 2 * count - 1 - turn)
        if np.bincount(hands, lengths[longest_first]).max() <= limit:
            ends = np.cumsum(np.bincount(hands, minlength=count))
            return np.split(longest_first[np.argsort(hands, kind="stable")], ends[:-1])
        rounds += 1 + rounds // 16


def held_out_sample(sequences: Sequences, tokens: int) -> np.ndarray:
    """About that many tokens' worth of sequences, from all domains, and the same whatever the seed."""
    if not len(sequences) or not tokens:
        return np.empty(0, dtype=np.int64)
    return Order(sequences.domains, seed=0).indices(
        0, 0, math.ceil(tokens * len(sequences) / sequences.tokens)
    )
