"""Top-k accuracy, with its interval."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from sarto.jobs.stages.fill_mask.record import TopK

_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(hits: int, count: int) -> list[float]:
    """95%. Unlike the normal approximation, it holds for few questions and for shares near 0 or 1."""
    centre = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return [centre - half if hits else 0.0, centre + half if hits < count else 1.0]


def top_k(ranks: Sequence[int | None], k: int) -> TopK:
    """`ranks` has the place of each right word among its candidates, from 1, or None."""
    if not ranks:
        return TopK(k=k, hits=0, accuracy=None, interval=None)
    hits = sum(rank is not None and rank <= k for rank in ranks)
    return TopK(k=k, hits=hits, accuracy=hits / len(ranks), interval=wilson_interval(hits, len(ranks)))
