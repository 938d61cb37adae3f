"""Seeing a launched run through to its end, with bars in a terminal and a line for each change elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from sarto.configs.errors import SartoError
from sarto.configs.records import read_record
from sarto.jobs.store.run import RESULTS, Run
from sarto.launcher.monitor.status.causes import RESUME
from sarto.launcher.monitor.status.snapshot import UNDER_WAY, Status, take_status
from sarto.launcher.monitor.status.view import describe_stage, explain_failures
from sarto.launcher.submit.cancelling import cancel_run
from sarto.launcher.submit.launch import Launched, interruptible
from sarto.launcher.terminal import err, one_line, say

_LONGEST_PAUSE = 30
_SECONDS_BETWEEN_LINES = 60
_SHARE_OF_A_CORE = 0.03
"""A run of many stages is read less often, so that following it takes no more than this."""


def follow(launched: Launched) -> None:
    """Ctrl-C cancels the run. Raises unless it ends done."""
    run = launched.run
    try:
        with _showing_progress(run) as look:
            with interruptible():
                launched.backend.attend(launched.drafts, launched.shared, look)
            started = time.monotonic()
            while look()["state"] in UNDER_WAY:
                # A long wait asks the controller less and less often.
                time.sleep(min(_LONGEST_PAUSE, 1 + (time.monotonic() - started) / 60))
    except KeyboardInterrupt:
        for line in cancel_run(run):
            say(line)
        raise SartoError(f"{run.name} was stopped. {RESUME}") from None
    if (status := take_status([run])[0])["state"] != "done":
        raise SartoError(
            "\n\n".join(explain_failures(status)) or f"{run.name} was stopped. {status['advice']}"
        )


def read_results(run: Run) -> Any:
    if not (run.folder / RESULTS).exists():
        raise SartoError(
            f"{run.name} has no results yet. `sarto report {run.name}` gathers what is finished."
        )
    return read_record(run.folder / RESULTS)


@contextmanager
def _showing_progress(run: Run) -> Iterator[Callable[[], Status]]:
    """Gives a function that returns the run's status, taking and showing it anew once a second at most."""
    said: dict[str, tuple[str, float]] = {}
    latest: list[tuple[float, Status]] = []

    def look() -> Status:
        if not latest or time.monotonic() >= latest[0][0]:
            before = time.process_time()
            [status] = take_status([run])
            pause = min(_LONGEST_PAUSE, max(1, (time.process_time() - before) / _SHARE_OF_A_CORE))
            latest[:] = [(time.monotonic() + pause, status)]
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
