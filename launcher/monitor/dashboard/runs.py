"""The workspace's runs at one moment."""

import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from sarto.jobs.reporting.chapter import Chart, LiveChart
from sarto.jobs.stages.kinds import CHAPTERS
from sarto.jobs.store.run import Run
from sarto.launcher.monitor.status.snapshot import StageStatus, Status, take_status
from sarto.launcher.monitor.status.sweeps import (
    SweepStatus,
    describe_score,
    describe_settings,
    describe_trial,
    metric_title,
    trial_state,
)
from sarto.launcher.monitor.status.view import StageRow, describe_spreads, stage_rows
from sarto.launcher.workspace.runs import Workspace

RUN_STATES = ("failed", "running", "waiting", "unknown", "stopped", "done")
"""Most worth a look first."""
_CHARTS_KEPT = 192
_drawn: dict[object, Chart] = {}
# matplotlib's style is global to the process.
_matplotlib = threading.Lock()


@dataclass(frozen=True)
class Watched:
    """A run and its status. What only its own page needs is read when that is first asked for."""

    run: Run
    status: Status
    # The pages word a trial as the terminal does.
    metric_title, trial_state = staticmethod(metric_title), staticmethod(trial_state)
    describe_score, describe_settings = staticmethod(describe_score), staticmethod(describe_settings)
    describe_trial = staticmethod(describe_trial)

    @property
    def name(self) -> str:
        """Its folder's, since a copied run keeps the name in its recipe."""
        return str(self.run.folder.relative_to(self.run.store.path.parent))

    @property
    def counts(self) -> Counter[str]:
        return Counter(stage["state"] for stage in self.status["stages"])

    @property
    def has_report(self) -> bool:
        return (self.run.folder / "report.html").is_file()

    @property
    def leads(self) -> list[StageStatus]:
        """The stages that say most about the run: one that needs the user, and one that is under way."""
        stages = sorted(self.status["stages"], key=lambda stage: not stage["silent_for"])
        first = {stage["state"]: stage for stage in reversed(stages)}
        current = [first[state] for state in ("running", "waiting", "unknown") if state in first]
        return [first[state] for state in ("failed", "stopped") if state in first][:1] + current[:1]

    def rows(self, unfolded: bool) -> list[StageRow]:
        return stage_rows(self.status["stages"], unfolded)

    @property
    def sweeps(self) -> dict[str, SweepStatus]:
        """Each sweep's trials so far, by its stage's name."""
        return {stage["name"]: stage["sweep"] for stage in self.status["stages"] if stage["sweep"]}

    @property
    def spreads(self) -> list[str]:
        return describe_spreads(self.status)

    @cached_property
    def curves(self) -> tuple[list[Chart], list[str]]:
        """Charts so far, drawn as in the report, and why any are missing."""
        drawn, problems = [], []
        for live in _live_charts(self.run):
            try:
                if state := tuple(filter(None, map(_state, live.files))):
                    drawn.append(_draw(live, (self.run.folder, live.name, state)))
            except (OSError, ValueError) as error:
                problems.append(f"The curves of {live.name} cannot be read: {error}")
        return drawn, problems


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


def _live_charts(run: Run) -> Iterable[LiveChart]:
    """A chart can need its own variant's recipe. One that several variants share comes once."""
    if not run.vary:
        return (live for chapter in CHAPTERS for live in chapter.live_charts(run))
    charts: dict[object, LiveChart] = {}
    for variant in run.variants():
        for live in _live_charts(variant):
            draw = partial(_captioned, f"Variant {variant.folder.name}.", live)
            charts.setdefault(live.files, LiveChart(live.name, live.files, draw))
    return charts.values()


def _captioned(start: str, live: LiveChart) -> Chart:
    chart = live.draw()
    return replace(chart, caption=f"{start} {chart.caption}")


def _state(file: Path) -> tuple[Path, int, int] | None:
    with suppress(FileNotFoundError):
        if (facts := file.stat()).st_size:
            return file, facts.st_size, facts.st_mtime_ns
    return None


def _draw(live: LiveChart, key: object) -> Chart:
    """The chart that was used longest ago makes room."""
    with _matplotlib:
        _drawn[key] = chart = _drawn.pop(key, None) or live.draw()
        if len(_drawn) > _CHARTS_KEPT:
            del _drawn[next(iter(_drawn))]
        return chart
