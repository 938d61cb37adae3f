"""What a tracker is and what it is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, Literal, TypeVar

S = TypeVar("S")
TrackedState = Literal["running", "done", "failed", "stopped"]


@dataclass(frozen=True)
class CurvePoint:
    step: int
    figures: dict[str, float]


@dataclass(frozen=True)
class TrackedRun:
    """One run in a tracker: a stage, or one trial of a sweep."""

    id: str
    """The same through every requeue, and for every recipe that shares the stage."""
    name: str
    group: str
    kind: str
    state: TrackedState
    started: float
    ended: float | None
    settings: dict[str, object]
    curves: list[CurvePoint]
    results: dict[str, float]

    def points_after(self, sent: Mapping[str, int]) -> list[CurvePoint]:
        """What lies beyond each metric's last step. A job that resumes from a checkpoint repeats steps."""
        points = (
            CurvePoint(
                point.step, {k: v for k, v in point.figures.items() if k not in sent or point.step > sent[k]}
            )
            for point in self.curves
        )
        return [point for point in points if point.figures]


@dataclass(frozen=True)
class Delivery:
    updated: int
    """How many tracked runs had something new."""
    place: str
    """Where to look."""


@dataclass(frozen=True)
class Tracker(Generic[S]):
    """Only `send` imports the library, and it is called in a process of its own."""

    settings: S

    title: ClassVar[str]
    package: ClassVar[str]
    """The library's module, which is also the name of Sarto's extra and of the site's key."""
    privacy: ClassVar[Mapping[str, str]]
    """Environment variables that keep the library from contacting anyone but the user's tracker."""
    patience: ClassVar[Mapping[str, str]]
    """Variables that bound its wait for a server, unless the user has set them."""

    def send(self, runs: Sequence[TrackedRun], folder: Path) -> Delivery:
        """Send what the tracker does not have yet. `folder` is for this workspace's receipts."""
        raise NotImplementedError
