"""Python's cycle collector, set for processes that import large libraries."""

import atexit
import gc

_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000
"""Python's own 700 costs half a second more as torch and transformers load. A larger number saves no more."""


def collect_less_often() -> None:
    """For Sarto's own processes. A program that imports Sarto keeps its settings."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Python would search every object once more as it exits.
