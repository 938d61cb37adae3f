"""Sentences' ids into training sequences."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Layout:
    """A sequence is `start`, then a sentence and `separator`; with `join`, as many of those as fit."""

    start: int
    separator: int
    max_length: int
    join: bool

    @property
    def room(self) -> int:
        """The most tokens of one sentence that a sequence holds."""
        return self.max_length - 2

    def arrange(self, ids: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sequences and their lengths, from sentences and theirs. Both are laid end to end.

        A sentence is cut only if it is too long for a sequence of its own. One without tokens is passed over.
        """
        pieces = self._pieces(lengths[lengths > 0])
        bounds = np.concatenate([[0], np.cumsum(pieces + 1)])
        firsts = self._fill(bounds) if self.join else np.arange(len(pieces))

        opens = np.zeros(len(pieces), dtype=np.int64)
        opens[firsts] = 1
        ends = np.cumsum(opens + pieces + 1)
        starts = (ends - pieces - 2)[firsts]
        out = np.empty(bounds[-1] + len(firsts), dtype=ids.dtype)
        is_text = np.ones(len(out), dtype=bool)
        is_text[starts] = is_text[ends - 1] = False
        out[starts], out[ends - 1], out[is_text] = self.start, self.separator, ids
        return out, np.diff(starts, append=len(out))

    def _pieces(self, lengths: np.ndarray) -> np.ndarray:
        counts = -(-lengths // self.room)
        pieces = np.full(counts.sum(), self.room)
        pieces[np.cumsum(counts) - 1] = lengths - (counts - 1) * self.room
        return pieces

    def _fill(self, bounds: np.ndarray) -> np.ndarray:
        """The first piece of each sequence, when each takes all that fit."""
        following = (np.searchsorted(bounds, bounds + self.max_length - 1, side="right") - 1).tolist()
        firsts, piece = [], 0
        while piece < len(bounds) - 1:
            firsts.append(piece)
            piece = following[piece]
        return np.array(firsts, dtype=np.int64)
