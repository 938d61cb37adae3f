"""What is run on the Ray cluster, and what decides it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sarto.jobs.runtime.monitor import Monitor

OnEpoch = Callable[[int, dict[str, float]], bool]
"""Takes an epoch's number and dev figures, and answers whether to go on."""


@dataclass(frozen=True)
class Trial:
    """A function to call in a Ray worker. After a stop or a lost worker it is called again, to resume."""

    name: str
    run: Callable[[Monitor, OnEpoch], None]
    """It is pickled, so it is a module's function or a `partial` of one. Its paths must be absolute."""
    log: Path
    monitor: Monitor


class Schedule(Protocol):
    """Lives in the first node's task, which asks it what to run and tells it what happened."""

    def next(self) -> Trial | None:
        """A trial for a free slot, or None once all have been handed out."""

    def epoch(self, name: str, epoch: int, figures: dict[str, float]) -> bool:
        """Whether the trial goes on. After False, nothing more is heard of it. An epoch may come twice."""

    def ended(self, name: str, error: BaseException | None) -> None:
        """The trial returned or failed. One that was cut short by a stop request has done neither."""
