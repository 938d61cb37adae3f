"""Seeing a launched run through to its end."""

import time
from typing import Any

from sarto.configs.errors import SartoError
from sarto.configs.records import read_record
from sarto.jobs.store.run import RESULTS, Run
from sarto.launcher.monitor.status.bars import showing_progress
from sarto.launcher.monitor.status.snapshot import UNDER_WAY, take_status
from sarto.launcher.monitor.status.view import explain_failures
from sarto.launcher.submit.cancelling import cancel_run
from sarto.launcher.submit.launch import Launched, interruptible
from sarto.launcher.terminal import say

_LONGEST_PAUSE = 30


def follow(launched: Launched) -> None:
    """Ctrl-C cancels the run. Raises unless it ends done."""
    run = launched.run
    stopped = f"{run.name} was stopped. The same command continues from what was saved."
    try:
        with showing_progress(run, every=1) as look:
            with interruptible():
                launched.backend.attend(launched.drafts, launched.underway.jobs, look)
            started = time.monotonic()
            while look()["state"] in UNDER_WAY:
                # A long wait asks the controller less and less often.
                time.sleep(min(_LONGEST_PAUSE, 1 + (time.monotonic() - started) / 60))
    except KeyboardInterrupt:
        for line in cancel_run(run):
            say(line)
        raise SartoError(stopped) from None
    if (status := take_status([run])[0])["state"] != "done":
        raise SartoError("\n\n".join(explain_failures(status)) or stopped)


def read_results(run: Run) -> Any:
    if not (run.folder / RESULTS).exists():
        raise SartoError(
            f"{run.name} has no results yet. `sarto report {run.name}` gathers what is finished."
        )
    return read_record(run.folder / RESULTS)
