"""A model's `scores.json`, and a task's part of `results.json`. docs/results.md describes the keys."""

from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar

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
Against = Literal["versus_baseline", "versus_base"]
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


class Evidence(NamedTuple):
    """How much a score rests on."""

    cases: float
    """The rows, labels, entities or words that it counts."""
    unit: float = 1
    """What one bad case can cost. For an error, it is the standard deviation of the gold values."""


class Difference(TypedDict):
    difference: float
    interval: list[float]


class Spread(TypedDict):
    mean: float
    sd: float | None
    interval: NotRequired[list[float]]
    versus_baseline: NotRequired[Difference]
    versus_base: NotRequired[Difference]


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


class BaseResult(TypedDict):
    """What an adapted encoder started from."""

    encoder: str
    model: str | None
    """The row that has it, if the task has one."""
    other_settings: list[str]
    """The training settings in which that row differs."""


class ModelResult(TypedDict):
    """A group's seeds on one encoder, or an ensemble."""

    name: str
    model: str
    group: NotRequired[str]
    encoder: NotRequired[str | None]
    base: NotRequired[BaseResult]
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


class Peaks(TypedDict):
    """Of a group's finished models that could train for several epochs."""

    models: int
    at_last_epoch: int


class TaskResult(TypedDict):
    kind: str
    labels: list[str]
    metric: Metric
    splits: dict[str, SplitSize]
    warnings: list[str]
    baseline: str | None
    majority: Majority | None
    models: list[ModelResult]
    peaks: NotRequired[dict[str, Peaks]]


def predictions_file(model: Path, split: str, suffix: str = "jsonl") -> Path:
    return model / "predictions" / f"{split}.{suffix}"
