"""The thresholds that give a model's stored probabilities their best score."""

from collections.abc import Callable
from itertools import product

import numpy as np
from scipy import ndimage, special

from sarto.jobs.models.stacking import LINKS

Thresholds = tuple[float, ...]
Scorer = Callable[[Thresholds], float]
"""The score with these thresholds. More is better."""

_STEP = 0.1
_LOGITS = np.arange(-100, 101) * _STEP
_SMOOTHING = 0.3  # In logits.
_ROWS_TO_GO_HALFWAY = 10
_CLASS_STEPS = (4, 2, 1, 0.5, 0.25)


def label_thresholds(probabilities: np.ndarray, truth: np.ndarray, score: Scorer) -> Thresholds:
    """For independent labels: 0.5, one threshold for all, or each label's own, whichever scores best.

    A rare label's best F1 is mostly luck. So the counts are smoothed over nearby thresholds, and the fewer
    rows a label has, the nearer it stays to the threshold that all would share.
    """
    logits, wanted = LINKS["sigmoid"].logits(probabilities), truth.sum(axis=0)
    hits, given = _passing(logits, truth), _passing(logits, np.ones_like(truth))
    f1 = 2 * hits / np.maximum(given + wanted, 1)
    macro = _peak(f1.mean(axis=1))
    micro = _peak(2 * hits.sum(axis=1) / np.maximum(given.sum(axis=1) + wanted.sum(), 1))
    own = macro + (np.array(list(map(_peak, f1.T))) - macro) * wanted / (wanted + _ROWS_TO_GO_HALFWAY)
    candidates = (np.broadcast_to(cut, own.shape) for cut in (0, micro, macro, own))
    return max((_rounded(special.expit(cuts)) for cuts in candidates), key=score)


def class_thresholds(columns: int, score: Scorer) -> Thresholds:
    """For rival classes, of which the largest probability over its threshold wins. They sum to 1.

    One class's threshold at a time is moved, in ever smaller steps, for as long as the score rises.
    """
    logs = np.zeros(columns)
    best = score(_rounded(special.softmax(logs)))
    for step in _CLASS_STEPS:
        before = -np.inf
        while best > before:
            before = best
            for column, move in product(range(columns), (-step, step)):
                tried = logs + move * (np.arange(columns) == column)
                if (found := score(_rounded(special.softmax(tried)))) > best:
                    logs, best = tried, found
    return _rounded(special.softmax(logs))


def _passing(logits: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """How many of the counted rows pass each threshold, as [thresholds, labels]."""
    edges = [*_LOGITS, np.inf]
    bins = [np.histogram(z, edges, weights=rows)[0] for z, rows in zip(logits.T, counted.T, strict=True)]
    passing = np.cumsum(np.array(bins, dtype=np.float64).T[::-1], axis=0)[::-1]
    return ndimage.gaussian_filter1d(passing, _SMOOTHING / _STEP, axis=0, mode="nearest")


def _peak(curve: np.ndarray) -> float:
    """Of thresholds that are equally good, the nearest to 0.5."""
    return float(min(_LOGITS[curve >= curve.max() - 1e-9], key=abs))


def _rounded(values: np.ndarray) -> Thresholds:
    return tuple(float(f"{value:.4g}") for value in values)
