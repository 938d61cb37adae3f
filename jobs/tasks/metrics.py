"""Scores of answers against gold ones, as fractions: scikit-learn's for classes, seqeval's for entities."""

import warnings
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from sarto.jobs.tasks.tallies import figures, tally


def default_metric(kind: str) -> str:
    return "micro_f1" if kind == "ner" else "weighted_f1"


def score(kind: str, labels: Sequence[str], gold: Sequence[Any], answers: Sequence[Any]) -> dict[str, Any]:
    """`rows`, `accuracy`, `weighted_f1`, `macro_f1`, `micro_f1` and `classes`, over one row or more.

    Classification adds `confusion`. Entities add micro and macro precision and recall, and their accuracy
    counts words. A gold label that the model does not know is listed after `labels`. A macro average covers
    the classes that occur in `gold` or in `answers`.
    """
    scores = _entities(labels, gold, answers) if kind == "ner" else _classes(labels, gold, answers)
    return {"rows": len(gold), **scores}


def _classes(labels: Sequence[str], gold: Sequence[str], answers: Sequence[str]) -> dict[str, Any]:
    from sklearn import metrics

    names = [*labels, *sorted(set(chain(gold, answers)) - set(labels))]
    number = {name: i for i, name in enumerate(names)}
    true, predicted = (np.array([number[label] for label in column]) for column in (gold, answers))
    every = np.arange(len(names))
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", UserWarning
        )  # It remarks on a file with one class, or few rows a class.
        by_class = metrics.precision_recall_fscore_support(true, predicted, labels=every, zero_division=0)
        return {
            "accuracy": float(metrics.accuracy_score(true, predicted)),
            **{
                f"{average}_f1": float(metrics.f1_score(true, predicted, average=average, zero_division=0))
                for average in ("weighted", "macro", "micro")
            },
            "classes": _by_class(names, *by_class),
            "confusion": metrics.confusion_matrix(true, predicted, labels=every).tolist(),
        }


def _entities(labels: Sequence[str], gold: Sequence[Any], answers: Sequence[Any]) -> dict[str, Any]:
    tallies = tally("ner", labels, gold, answers)
    found = figures(tallies.total())
    by_class = [found.pop(name) for name in ("precision", "recall", "f1", "support")]
    return {
        **{name: float(value) for name, value in found.items()},
        "classes": _by_class(tallies.labels, *by_class),
    }


def _by_class(names: Sequence[str], *columns: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"label": name, "precision": float(p), "recall": float(r), "f1": float(f1), "support": int(support)}
        for name, p, r, f1, support in zip(names, *columns, strict=True)
    ]
