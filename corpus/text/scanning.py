"""Finding marks in megabytes of UTF-8, and testing what surrounds them, with no Python loop over them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

CONTEXT = 24
"""How many bytes on either side of a position a pattern sees."""

_LETTERS = r"A-Za-zÀ-ÖØ-öø-\x{1fff}\x{3040}-\x{d7ff}"
"""What `\\L` stands for in a pattern's classes. Arrow compiles a pattern at every call, and with Unicode's
exact `\\pL` that takes longer than the matching."""


class Scan:
    """Whole lines of text. Positions are byte offsets into `data`, which has blank lines around the text."""

    def __init__(self, text: bytes) -> None:
        margin = b"\n" * CONTEXT
        self._bytes = b"".join([margin, text, margin])
        self.data = np.frombuffer(self._bytes, dtype=np.uint8)

    def after(self, marks: str) -> np.ndarray:
        """The positions just past each of these characters, ascending."""
        found = [np.empty(0, dtype=np.int64)]
        for mark in map(str.encode, marks):
            # A search for one byte is many times faster, and most marks belong to other scripts.
            if mark[:1] in self._bytes:
                starts = np.flatnonzero(self.data == mark[0])
                found.append(starts[self.holds(starts, mark)] + len(mark))
        return np.sort(np.concatenate(found))

    def holds(self, positions: np.ndarray, mark: bytes) -> np.ndarray:
        """Whether `mark` starts at each position."""
        return np.logical_and.reduce([self.data[positions + i] == byte for i, byte in enumerate(mark)])

    def preceded_by(self, positions: np.ndarray, pattern: str) -> np.ndarray:
        """Whether an RE2 pattern matches up to each position."""
        return self._matches(positions - CONTEXT, f"(?:{pattern})$")

    def followed_by(self, positions: np.ndarray, pattern: str) -> np.ndarray:
        return self._matches(positions, f"^(?:{pattern})")

    def _matches(self, starts: np.ndarray, pattern: str) -> np.ndarray:
        # A window may cut a character at its far end. RE2 matches nothing to such bytes.
        windows = sliding_window_view(self.data, CONTEXT)[starts].reshape(-1)
        return matches(
            slices(windows, np.arange(len(starts) + 1) * CONTEXT), pattern.replace(r"\L", _LETTERS)
        )


def slices(data: np.ndarray, offsets: np.ndarray) -> pa.StringArray:
    """The strings between consecutive offsets, without a copy."""
    bounds = pa.py_buffer(offsets.astype(np.int32))
    return pa.StringArray.from_buffers(len(offsets) - 1, bounds, pa.py_buffer(data))


def unsliced(texts: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `slices`: strings' bytes laid end to end, and their offsets."""
    _, bounds, data = texts.buffers()
    offsets = np.frombuffer(bounds, dtype=np.int32)[texts.offset : texts.offset + len(texts) + 1]
    return np.frombuffer(data, dtype=np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def matches(texts: pa.StringArray, pattern: str) -> np.ndarray:
    """Whether an RE2 pattern occurs in each string."""
    if not len(texts):
        return np.zeros(0, dtype=bool)
    return np.asarray(pc.match_substring_regex(texts, pattern))
