"""A model's `scores.json`, and a task's part of `results.json`. docs/results.md describes the keys."""

from pathlib import Path
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar

from sarto.configs.task_kinds import ChosenMetric

T = TypeVar("T")
Metric = Literal[
    ChosenMetric,
    "micro_precision",
    "micro_recall",
    "macro_precision",
    "macro_recall",
    "token_micro_f1",
    "token_macro_f1",
]
PARTS: tuple[Literal["precision", "recall", "f1"], ...] = ("precision", "recall", "f1")


class ClassScores(TypedDict):
    label: str
    precision: float
    recall: float
    f1: float
    support: int


class Scored(TypedDict, Generic[T], total=False):
    """Scores, or their spreads. Which keys there are is up to the kind of task."""

    rows: int
    accuracy: T
    weighted_f1: T
    macro_f1: T
    micro_f1: T
    micro_precision: T
    micro_recall: T
    macro_precision: T
    macro_recall: T
    token_micro_f1: T
    token_macro_f1: T
    pearson: T
    spearman: T
    mae: T
    rmse: T
    classes: list[ClassScores]
    """A gold label that the model does not know comes after those that it knows."""
    confusion: list[list[int]]
    seen_in_train: int
    unseen: "Scored[T] | None"
    """The same on the rows whose text is not in train, where some are and some are not."""
    without_thresholds: "Scored[T]"
    """From `sarto evaluate`, for a model that has tuned ones."""


class Difference(TypedDict):
    difference: float
    interval: list[float]


class Spread(TypedDict):
    mean: float
    sd: float | None
    interval: NotRequired[list[float]]
    versus_baseline: NotRequired[Difference]


Scores = Scored[float]
OverSeeds = Scored[Spread]


class SeedResult(TypedDict):
    stage: str
    seed: int | None
    best_epoch: int | None
    scores: dict[str, Scores]


class MemberResult(TypedDict):
    stage: str
    weight: float | None


class ModelResult(TypedDict):
    """A group's seeds on one encoder, or an ensemble."""

    name: str
    model: str
    group: NotRequired[str]
    encoder: NotRequired[str | None]
    ensemble: NotRequired[str]
    settings: dict[str, Any]
    members: NotRequired[list[MemberResult]]
    planned: int
    complete: bool
    picked_on_dev: list[str]
    picked_out_of_fold: NotRequired[list[str]]
    refit: bool
    runs: list[SeedResult]
    scores: dict[str, OverSeeds]


class SplitSize(TypedDict):
    rows: int
    labelled: bool
    seen_in_train: int


class Majority(TypedDict):
    label: str | list[str] | float
    scores: dict[str, dict[Metric, float]]


class TaskResult(TypedDict):
    kind: str
    labels: list[str]
    metric: Metric
    splits: dict[str, SplitSize]
    warnings: list[str]
    baseline: str | None
    majority: Majority | None
    models: list[ModelResult]


def predictions_file(model: Path, split: str, suffix: str = "jsonl") -> Path:
    return model / "predictions" / f"{split}.{suffix}"
