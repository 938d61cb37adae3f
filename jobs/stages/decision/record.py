"""`decision.json`: what thresholds and calibration did to a model's scores."""

from typing import TypedDict

from sarto.configs.task_kinds import ChosenMetric

DECISION_FILE = "decision.json"


class Change(TypedDict):
    before: float
    after: float


class TunedThresholds(TypedDict):
    metric: ChosenMetric
    values: dict[str, float]
    """By class, label or tag."""
    scores: dict[str, Change]
    """By split."""
    cross_fitted: float | None
    """If they were tuned on dev: its score when each part gets thresholds tuned on the other parts."""


class Calibration(TypedDict):
    temperature: float
    errors: dict[str, Change]
    """The expected calibration error, by split."""


class DecisionRecord(TypedDict):
    fitted_on: str
    thresholds: TunedThresholds | None
    calibration: Calibration | None
