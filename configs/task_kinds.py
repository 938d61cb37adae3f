"""The kinds of task and their metrics, as far as recipes and flags know them. jobs/tasks/ has the rest."""

from dataclasses import dataclass
from typing import Literal

KindName = Literal["classification", "multilabel", "regression", "ner"]
ChosenMetric = Literal[
    "weighted_f1", "macro_f1", "micro_f1", "accuracy", "pearson", "spearman", "mae", "rmse"
]


@dataclass(frozen=True)
class Measure:
    """What a metric's values mean."""

    title: str
    unit: Literal["share", "correlation", "error"] = "share"
    """A share is shown in percent. An error has the unit of the task's values, and less is better."""

    def gain(self, value: float) -> float:
        """The value with the sign that makes more better. A second call undoes that."""
        return -value if self.unit == "error" else value

    @property
    def scale(self) -> int:
        """What a value is multiplied by to be shown."""
        return 100 if self.unit == "share" else 1


SHARE = Measure("")
"""Any metric that `METRICS` lacks."""

METRICS = {
    "weighted_f1": Measure("Weighted F1"),
    "macro_f1": Measure("Macro F1"),
    "micro_f1": Measure("Micro F1"),
    "accuracy": Measure("Accuracy"),
    "pearson": Measure("Pearson", "correlation"),
    "spearman": Measure("Spearman", "correlation"),
    "mae": Measure("MAE", "error"),
    "rmse": Measure("RMSE", "error"),
}
"""Those that a recipe can choose and that tables show."""

FIXED_SETTINGS = {
    "regression": {"class_weights": "a regression has no classes to weight"},
    "ner": {
        "model": "the {} model classifies whole texts and cannot tag entities",
        "max_chars": "trimming would lose entities, and long text is read in windows",
        "head": "the pooler reads one token, and a tagger reads every word",
    },
}
"""For a kind of task, the training settings that must keep their default, and why."""

READS_CONTEXT = {"ner"}
_PREDICTS_NUMBERS = {"regression"}


def metrics_for(task_kind: str) -> list[str]:
    """Those that a recipe can choose for a task of this kind."""
    numbers = task_kind in _PREDICTS_NUMBERS
    return [name for name, measure in METRICS.items() if (measure.unit != "share") == numbers]


def unfit_metric(metric: str | None, task_kind: str) -> str | None:
    """Why a task of this kind cannot be scored by the metric, if it cannot."""
    if metric is None or metric in (offered := metrics_for(task_kind)):
        return None
    return f"a {task_kind} task has no `{metric}`. Set `metric` to one of {', '.join(offered)}"
