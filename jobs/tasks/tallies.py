"""What each row adds to a score. Scores are functions of the sum, so resampling is a matrix product."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
from scipy import sparse

from sarto.jobs.tasks.records import PARTS, ClassScores, Evidence, Scores

Rows = Sequence[Sequence[Any]]

RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2**22


class Resamplable(Protocol):
    """A model's answers on some rows, in a form that is quick to score again and again."""

    def __len__(self) -> int: ...

    def figures(self, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Every score. With `weights` as [rows, resamples], one for each resample."""
        ...

    def evidence(self, metric: str) -> Evidence: ...


@dataclass(frozen=True)
class Tallies:
    labels: list[str]
    counts: sparse.csr_array
    """For each row: hits, answers and gold items, each by label; then its right words, and all its words."""
    by_token: "Tallies | None" = None
    """For entities, the same with each tagged word as an item."""

    def __len__(self) -> int:
        return self.counts.shape[0]

    def scores(self, metrics: Sequence[str]) -> Scores:
        found = self.figures()
        classes = by_class(self.labels, *(found[part] for part in (*PARTS, "support")))
        return cast(Scores, {"rows": len(self), **{m: float(found[m]) for m in metrics}, "classes": classes})

    def figures(self, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
        totals = self.counts.sum(axis=0) if weights is None else (self.counts.T @ weights).T
        hits, given, wanted = np.split(totals[..., :-2], 3, axis=-1)
        each = _precision_recall_f1(hits, given, wanted)
        micro = _precision_recall_f1(hits.sum(-1), given.sum(-1), wanted.sum(-1))
        occurring = (given + wanted > 0).sum(-1)
        tokens = self.by_token.figures(weights) if self.by_token else {}
        return {
            **{f"token_{name}": value for name, value in tokens.items() if name.endswith("cro_f1")},
            "accuracy": _ratio(totals[..., -2], totals[..., -1]),
            "weighted_f1": _ratio((each["f1"] * wanted).sum(-1), wanted.sum(-1)),
            **{f"macro_{name}": _ratio(values.sum(-1), occurring) for name, values in each.items()},
            **{f"micro_{name}": value for name, value in micro.items()},
            **each,
            "support": wanted,
        }

    def evidence(self, metric: str) -> Evidence:
        """A macro average is as uncertain as if each class had the harmonic mean of their sizes."""
        if self.by_token and metric.startswith("token_"):
            return self.by_token.evidence(metric)
        totals = self.counts.sum(axis=0)
        _, given, wanted = np.split(totals[:-2], 3)
        sizes = totals[-1:] if metric == "accuracy" else given if "precision" in metric else wanted
        if not (sizes := sizes[sizes > 0]).size:
            return Evidence(1)
        return Evidence(float(len(sizes) ** 2 / (1 / sizes).sum() if "macro" in metric else sizes.sum()))


def tally(
    labels: Sequence[str], gold: Rows, answers: Rows, items: Callable[[Sequence[Any]], set[Any]]
) -> Tallies:
    """Accuracy counts the parts of a row. Other scores count its `items`, tuples led by a label."""
    number = {name: i for i, name in enumerate(labels)}
    entries: list[tuple[int, int, int]] = []
    right_and_all = []
    for row, (true, answer) in enumerate(zip(gold, answers, strict=True)):
        wanted, given = items(true), items(answer)
        right_and_all.append((sum(a == b for a, b in zip(true, answer, strict=True)), len(true)))
        for block, found in enumerate((wanted & given, given, wanted)):
            entries += [(row, block, number.setdefault(item[0], len(number))) for item in sorted(found)]
    rows, blocks, classes = np.array(entries, dtype=np.int64).reshape(-1, 3).T
    by_label = sparse.coo_array(
        (np.ones(len(rows)), (rows, blocks * len(number) + classes)), shape=(len(gold), 3 * len(number))
    )
    return Tallies(list(number), sparse.hstack([by_label, sparse.coo_array(right_and_all)], format="csr"))


def by_class(labels: Sequence[str], *columns: np.ndarray) -> list[ClassScores]:
    return [
        {"label": name, "precision": float(p), "recall": float(r), "f1": float(f1), "support": int(support)}
        for name, p, r, f1, support in zip(labels, *columns, strict=True)
    ]


def resample(models: Mapping[str, Sequence[Resamplable]], metrics: Sequence[str]) -> dict[str, np.ndarray]:
    """For each model, given as its seeds' tallies, its mean scores as [resamples, metrics].

    The bootstrap counts both sources of luck: which rows were scored, and which seeds were run.
    All models are scored on the same resampled rows, so the difference of two results is a paired comparison.
    Each model's seeds are resampled too, by its name, so adding a model changes no other's interval.
    """
    rows = len(next(iter(models.values()))[0])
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


def _precision_recall_f1(hits: np.ndarray, given: np.ndarray, wanted: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "precision": _ratio(hits, given),
        "recall": _ratio(hits, wanted),
        "f1": _ratio(2 * hits, given + wanted),
    }


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)
