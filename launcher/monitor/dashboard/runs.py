"""The workspace's runs at one moment."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sarto.jobs.reporting.chapter import Chart
from sarto.jobs.stages.search.report import sweeps_so_far
from sarto.jobs.store.run import Run
from sarto.launcher.monitor.dashboard.curves import draw_curves
from sarto.launcher.monitor.status.snapshot import StageStatus, Status, take_status
from sarto.launcher.workspace.runs import Workspace

RUN_STATES = ("failed", "running", "waiting", "unknown", "stopped", "done")
"""Most worth a look first."""


@dataclass(frozen=True)
class Watched:
    """A run and its status. What only its own page needs is read when that is first asked for."""

    run: Run
    status: Status
    _drawing: threading.Lock = field(default_factory=threading.Lock)

    @property
    def name(self) -> str:
        """Its folder's, since a copied run keeps the name in its recipe."""
        return self.run.folder.name

    @property
    def counts(self) -> Counter[str]:
        return Counter(stage["state"] for stage in self.status["stages"])

    @property
    def has_report(self) -> bool:
        return (self.run.folder / "report.html").is_file()

    @property
    def leads(self) -> list[StageStatus]:
        """The stages that say most about the run: the first that failed, and one that is under way or due."""
        stages = sorted(self.status["stages"], key=lambda stage: not stage["silent_for"])
        first = {stage["state"]: stage for stage in reversed(stages)}
        current = [first[state] for state in ("running", "waiting", "unknown", "stopped") if state in first]
        return ([first["failed"]] if "failed" in first else []) + current[:1]

    @cached_property
    def sweeps(self) -> Mapping[str, Any]:
        """Each sweep's trials and winner so far, by its stage's name."""
        return sweeps_so_far(self.run)

    def curves(self) -> tuple[list[Chart], list[str]]:
        """Charts, and why any are missing."""
        with self._drawing:
            return self._curves

    @cached_property
    def _curves(self) -> tuple[list[Chart], list[str]]:
        return draw_curves(self.run)


@dataclass(frozen=True)
class Runs:
    at: float
    by_name: dict[str, Watched]
    unreadable: dict[str, str]
    """Why, by the run's name."""

    @property
    def notes(self) -> list[str]:
        notes = [watched.status["note"] for watched in self.by_name.values() if watched.status["note"]]
        return [*dict.fromkeys(notes), *self.unreadable.values()]


def read_runs(workspace: Workspace) -> Runs:
    at, (runs, unreadable) = time.time(), workspace.read_runs()
    watched = [Watched(run, status) for run, status in zip(runs, take_status(runs), strict=True)]
    watched.sort(key=lambda one: RUN_STATES.index(one.status["state"]))
    return Runs(at, {one.name: one for one in watched}, unreadable)
