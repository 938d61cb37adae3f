"""Bootstrap intervals that count both sources of luck: which rows were scored, and which seeds were run."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from sarto.jobs.tasks.tallies import Tallies

RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2**22


def resample(models: Mapping[str, Sequence[Tallies]], metrics: Sequence[str]) -> dict[str, np.ndarray]:
    """For each model, given as its seeds' tallies, its mean scores as [resamples, metrics].

    All models are scored on the same resampled rows, so the difference of two results is a paired comparison.
    Each model's seeds are resampled too, by its name, so adding a model changes no other's interval.
    """
    rows = next(iter(models.values()))[0].counts.shape[0]
    random = np.random.default_rng(0)
    scores = {name: np.empty((len(seeds), RESAMPLES, len(metrics))) for name, seeds in models.items()}
    step = max(1, _WEIGHTS_AT_ONCE // rows)
    for start in range(0, RESAMPLES, step):
        draws = (random.integers(rows, size=rows) for _ in range(min(step, RESAMPLES - start)))
        weights = np.column_stack([np.bincount(draw, minlength=rows) for draw in draws]).astype(np.float64)
        for name, seeds in models.items():
            for number, tallies in enumerate(seeds):
                found = tallies.figures(weights)
                scores[name][number, start : start + step] = np.column_stack([found[m] for m in metrics])
    return {name: _over_seeds(name, by_seed) for name, by_seed in scores.items()}


def interval(resampled: np.ndarray) -> list[float]:
    """The central 95%. It is rounded, so that the noise of sums cannot tell two equal models apart."""
    return np.quantile(resampled, [0.025, 0.975]).round(8).tolist()


def _over_seeds(name: str, by_seed: np.ndarray) -> np.ndarray:
    drawn = np.random.default_rng(zlib.crc32(name.encode())).integers(len(by_seed), size=by_seed.shape[:2])
    return by_seed[drawn, np.arange(RESAMPLES)].mean(axis=0)
