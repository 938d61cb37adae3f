"""Progress while `run` waits: bars in a terminal, and a line for each change anywhere else."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from sarto.jobs.store.run import Run
from sarto.launcher.monitor.status.snapshot import Status, take_status
from sarto.launcher.monitor.status.view import describe_stage
from sarto.launcher.terminal import err, one_line, say

_SECONDS_BETWEEN_LINES = 60


@contextmanager
def showing_progress(run: Run, every: float) -> Iterator[Callable[[], Status]]:
    """Gives a function that returns the run's status, taking and showing it anew at most so often."""
    said: dict[str, tuple[str, float]] = {}
    latest: list[tuple[float, Status]] = []

    def look() -> Status:
        if not latest or time.monotonic() - latest[0][0] >= every:
            [status] = take_status([run])
            latest[:] = [(time.monotonic(), status)]
            _say_changes(status, said)
            live.update(_bars(status), refresh=True)
        return latest[0][1]

    with Live(console=err, auto_refresh=False, transient=True) as live:
        yield look
        latest.clear()
        look()


def _say_changes(status: Status, said: dict[str, tuple[str, float]]) -> None:
    for stage in status["stages"]:
        name, state = stage["name"], stage["state"]
        before, when = said.setdefault(name, (state if state == "done" else "", 0))
        overdue = state == "running" and time.monotonic() - when > _SECONDS_BETWEEN_LINES
        if (state != before or overdue) and (
            state in ("done", "failed") or (state == "running" and not err.is_terminal)
        ):
            say(f"{state:8}{name}  {describe_stage(stage)}".rstrip())
            said[name] = (state, time.monotonic())


def _bars(status: Status) -> Table:
    table = Table.grid(padding=(0, 2))
    stages = status["stages"]
    running = [stage for stage in stages if stage["state"] == "running"]
    for stage in running or [stage for stage in stages if stage["state"] == "waiting"][:1]:
        progress = stage["progress"] or {}
        bar = ProgressBar(progress.get("total"), progress.get("done", 0), width=14)
        table.add_row(stage["name"], bar, one_line(describe_stage(stage)))
    done = sum(stage["state"] == "done" for stage in stages)
    table.add_row(status["name"], ProgressBar(len(stages), done, width=14), f"{done}/{len(stages)} stages")
    return table
