"""A regression's scores, for rows that count any number of times, as those of a bootstrap's resamples do."""

from collections.abc import Sequence

import numpy as np

from sarto.jobs.tasks.records import Evidence


class PairedValues:
    """Each row's gold value and answer. It is `Resamplable`."""

    def __init__(self, gold: Sequence[float], answers: Sequence[float]) -> None:
        self._gold, self._answers = np.array([gold, answers], dtype=np.float64)

    def __len__(self) -> int:
        return len(self._gold)

    def figures(self, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
        if weights is None:
            return {name: values[0] for name, values in self.figures(np.ones((len(self), 1))).items()}
        shares, errors = weights / weights.sum(axis=0), self._answers - self._gold
        ranks = _ranks(self._gold, weights), _ranks(self._answers, weights)
        # Ranks are exact, so they show a constant where the values' own variance would be rounding noise.
        varies = np.all([(weights * rank**2).any(axis=0) for rank in ranks], axis=0)
        return {
            "pearson": _correlation(self._gold[:, None], self._answers[:, None], shares, varies),
            "spearman": _correlation(*ranks, shares, varies),
            "mae": np.abs(errors) @ shares,
            "rmse": np.sqrt(errors**2 @ shares),
        }

    def evidence(self, metric: str) -> Evidence:
        return Evidence(len(self), (float(self._gold.std()) or 1) if metric in ("mae", "rmse") else 1)


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's rank in each resample, less the mean rank. Equal values share theirs."""
    order = np.argsort(values)
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    equal = np.add.reduceat(weights[order], np.cumsum(counts) - counts)
    return (np.cumsum(equal, axis=0) - (equal + equal.sum(axis=0)) / 2)[places]


def _correlation(x: np.ndarray, y: np.ndarray, shares: np.ndarray, varies: np.ndarray) -> np.ndarray:
    x, y = (values - (shares * values).sum(axis=0) for values in (x, y))
    xy, xx, yy = (np.einsum("ij,ij,ij->j", shares, a, b) for a, b in ((x, y), (x, x), (y, y)))
    return np.divide(xy, np.sqrt(xx * yy), out=np.zeros_like(xy), where=varies).clip(-1, 1)
