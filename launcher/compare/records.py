"""A comparison as JSON. docs/variants.md describes the keys."""

from typing import Any, TypedDict

from sarto.jobs.tasks.records import Difference, Metric


class Hours(TypedDict):
    wall: float
    cpu: float
    gpu: float


class ComparedRun(TypedDict):
    label: str
    """What the other records call it: a variant's number, or else its name."""
    name: str
    missing: list[str]
    settings: dict[str, Any]
    hours: Hours


class Versus(Difference):
    run: str
    model: str


class ComparedScore(TypedDict):
    model: str
    runs: list[str]
    """Several, where they share this very model."""
    seeds: int
    planned: int
    picked_on_dev: list[str]
    mean: float
    sd: float | None
    interval: list[float]
    versus: Versus | None


class ComparedSplit(TypedDict):
    task: str
    split: str
    metric: Metric
    scores: list[ComparedScore]


class ComparedScript(TypedDict):
    script: str
    runs: list[str]
    seeds: int
    metrics: dict[str, float | None]
    sd: dict[str, float | None]


class LossPoint(TypedDict):
    step: float
    held_out_loss: float


class ComparedLoss(TypedDict):
    encoder: str
    runs: list[str]
    scale: int
    """Only losses with the same number can be compared."""
    finished: bool
    curve: list[LossPoint]


class Comparison(TypedDict):
    runs: list[ComparedRun]
    hours: Hours
    splits: list[ComparedSplit]
    scripts: list[ComparedScript]
    losses: list[ComparedLoss]
    warnings: list[str]
