"""What each row adds to a score. Scores are functions of the sum, so resampling is a matrix product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from sarto.corpus.labelled.spans import to_spans


@dataclass(frozen=True)
class Tallies:
    labels: list[str]
    counts: sparse.csr_array
    """For each row: hits, answers and gold items, each by label; then its right words, and all its words."""

    def total(self) -> np.ndarray:
        return self.counts.sum(axis=0)


def tally(kind: str, labels: Sequence[str], gold: Sequence[Any], answers: Sequence[Any]) -> Tallies:
    """An entity is a hit only when its type and both of its ends are right."""
    number = {name: i for i, name in enumerate(labels)}
    entries: list[tuple[int, int, int]] = []
    right_and_all = []
    for row, (true, answer) in enumerate(zip(gold, answers, strict=True)):
        if kind == "ner":
            wanted, given = _entities(true), _entities(answer)
            right_and_all.append((sum(a == b for a, b in zip(true, answer, strict=True)), len(true)))
        else:
            wanted, given = {(true, 0, 0)}, {(answer, 0, 0)}
            right_and_all.append((int(true == answer), 1))
        for block, items in enumerate((wanted & given, given, wanted)):
            entries += [(row, block, number.setdefault(item[0], len(number))) for item in sorted(items)]
    rows, blocks, classes = np.array(entries, dtype=np.int64).reshape(-1, 3).T
    by_label = sparse.coo_array(
        (np.ones(len(rows)), (rows, blocks * len(number) + classes)), shape=(len(gold), 3 * len(number))
    )
    return Tallies(list(number), sparse.hstack([by_label, sparse.coo_array(right_and_all)], format="csr"))


def _entities(tags: Sequence[str]) -> set[tuple[str, int, int]]:
    return {(span.label, span.start, span.end) for span in to_spans(tags)}


def figures(totals: np.ndarray) -> dict[str, np.ndarray]:
    """Every score, from sums of `Tallies.counts` along the last axis."""
    hits, given, wanted = np.split(totals[..., :-2], 3, axis=-1)
    by_class = _precision_recall_f1(hits, given, wanted)
    micro = _precision_recall_f1(hits.sum(-1), given.sum(-1), wanted.sum(-1))
    occurring = (given + wanted > 0).sum(-1)
    return {
        "accuracy": _ratio(totals[..., -2], totals[..., -1]),
        "weighted_f1": _ratio((by_class["f1"] * wanted).sum(-1), wanted.sum(-1)),
        **{f"macro_{name}": _ratio(values.sum(-1), occurring) for name, values in by_class.items()},
        **{f"micro_{name}": value for name, value in micro.items()},
        **by_class,
        "support": wanted,
    }


def _precision_recall_f1(hits: np.ndarray, given: np.ndarray, wanted: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "precision": _ratio(hits, given),
        "recall": _ratio(hits, wanted),
        "f1": _ratio(2 * hits, given + wanted),
    }


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)
