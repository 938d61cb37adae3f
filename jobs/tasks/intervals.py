"""95% intervals of scores and of paired differences. docs/results.md gives the method.

A bootstrap can only redraw what it saw. With no mistake among the rows, every resample is perfect, and its
interval claims certainty. So at the edge of a scale, an interval also covers one made by a formula.
"""

from collections.abc import Mapping, Sequence
from math import hypot, sqrt

from sarto.configs.task_kinds import METRICS, SHARE
from sarto.jobs.tasks.records import Difference, Evidence
from sarto.jobs.tasks.tallies import Resamplable, interval, resample

_Z = 1.959964
_FEW = 6
"""Fewer cases than this prove nothing, even if all point one way: the sign test gives five p = 0.06."""
_NEAR = 0.0005
"""A correlation this near to 1 is printed as 1."""


class Bootstrap:
    """Models, each given as its seeds' tallies, scored on the same resampled rows."""

    def __init__(self, models: Mapping[str, Sequence[Resamplable]], metrics: Sequence[str]) -> None:
        self._models = models
        self._scores = {
            (name, metric): scores[:, column]
            for name, scores in (resample(models, metrics) if models else {}).items()
            for column, metric in enumerate(metrics)
        }

    def evidence(self, name: str, metric: str) -> Evidence:
        return min(seed.evidence(metric) for seed in self._models[name])

    def interval(self, name: str, metric: str, mean: float) -> list[float]:
        return widened(interval(self._scores[name, metric]), metric, mean, self.evidence(name, metric))

    def difference(self, name: str, other: str, metric: str, difference: float) -> Difference:
        """Where few rows tell them apart, each model wins one more made-up row, as in Bonett and Price's."""
        own, others = self._scores[name, metric], self._scores[other, metric]
        ends, spread = interval(own - others), float((own - others).std())
        cases, unit = min(self.evidence(model, metric) for model in (name, other))
        step = unit / cases ** (1 / _power(metric))
        if METRICS.get(metric, SHARE).unit == "share":
            if (spread / step) ** 2 < _FEW:
                centre, half = difference * cases / (cases + 2), _Z * hypot(spread, step, step)
                ends = _covering(ends, max(-1, centre - half), min(1, centre + half))
        elif ends[0] == ends[1] or any(_is_exact(interval(one), metric, unit) for one in (own, others)):
            half = _Z * hypot(spread, step, step)
            ends = _covering(ends, difference - half, difference + half)
        return {"difference": difference, "interval": ends}


def widened(ends: list[float], metric: str, mean: float, evidence: Evidence) -> list[float]:
    """A bootstrap's interval, made wider if the score is at the edge. A second call changes nothing."""
    (cases, unit), scale = evidence, METRICS.get(metric, SHARE).unit
    if scale == "share":
        at_edge = ends[0] == ends[1] or round(cases * min(mean, 1 - mean), 6) < _FEW
        return _covering(ends, *_wilson(mean, cases)) if at_edge else ends
    if not _is_exact(ends, metric, unit):
        return ends
    if scale == "correlation":
        return _covering(ends, *(2 * end - 1 for end in _wilson((1 + mean) / 2, cases)))
    # A share of rows may have gone unseen. They could be exact, or no better than a constant answer.
    unseen, power = _wilson(0, cases)[1], _power(metric)
    low, high = (1 - unseen) * mean**power, mean**power + unseen * unit**power
    return _covering(ends, low ** (1 / power), high ** (1 / power))


def _is_exact(ends: Sequence[float], metric: str, unit: float) -> bool:
    """Whether a regression's interval has no width, or reaches a perfect fit."""
    low, high = ends
    if METRICS[metric].unit == "correlation":
        return low == high or max(-low, high) > 1 - _NEAR
    return low == high or high < _NEAR * unit


def _wilson(share: float, cases: float) -> tuple[float, float]:
    centre = (cases * share + _Z**2 / 2) / (cases + _Z**2)
    half = _Z * sqrt(max(0, cases * share * (1 - share)) + _Z**2 / 4) / (cases + _Z**2)
    return round(centre - half, 12), round(centre + half, 12)


def _power(metric: str) -> int:
    return 2 if metric == "rmse" else 1


def _covering(ends: Sequence[float], low: float, high: float) -> list[float]:
    return [min(ends[0], low), max(ends[1], high)]
