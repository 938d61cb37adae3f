"""`sarto status`, `logs`, `report` and `dashboard`: what runs are doing."""

import gc
import json
import time
from contextlib import suppress
from typing import Annotated

import typer

from sarto.configs.errors import SartoError
from sarto.launcher.cli.commands.options import (
    DEFAULT_WORKSPACE,
    JsonOption,
    RunArgument,
    WatchOption,
    WorkspaceOption,
)
from sarto.launcher.terminal import out, say
from sarto.launcher.workspace.runs import Workspace

_SECONDS_BETWEEN_LOOKS = 10


def status(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's name or folder.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
    watch: WatchOption = False,
    unfolded: Annotated[bool, typer.Option("--all", help="Give every seed and trial its own row.")] = False,
) -> None:
    """List the runs, or show the stages of one."""
    if watch:
        with suppress(KeyboardInterrupt):
            while True:
                _show_status(Workspace(workspace), run, as_json, watch, unfolded)
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        return
    # Searching the modules and a large plan for cycles takes a fifth of the time.
    gc.disable()
    try:
        _show_status(Workspace(workspace), run, as_json, watch, unfolded)
    finally:
        gc.enable()


def _show_status(place: Workspace, run: str | None, as_json: bool, watch: bool, unfolded: bool) -> None:
    from sarto.launcher.monitor.status.snapshot import take_status
    from sarto.launcher.monitor.status.view import run_view, runs_view

    runs, unreadable = ([place.find_run(run)], {}) if run else place.read_runs()
    statuses = take_status(runs)
    if as_json:
        shown = statuses[0] if run else {"runs": statuses}
        print(json.dumps(shown, indent=None if watch else 1), flush=True)
    elif not statuses:
        say(f"There are no runs in {place.path}. Start one with `sarto run`, or pass --workspace.")
    else:
        if watch:
            out.clear()
        out.print(run_view(statuses[0], unfolded) if run else runs_view(statuses))
        if run and runs[0].vary:
            from sarto.launcher.variants.view import variants_view

            out.print("", variants_view(runs[0].vary, take_status(runs[0].variants())))
    for problem in unreadable.values():
        say(f"warning: {problem}", "yellow")


def logs(
    run: RunArgument,
    stage: Annotated[
        str | None, typer.Argument(metavar="[STAGE]", help="By default, the stage that failed or is running.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until it ends.")] = False,
    rank: Annotated[
        int | None, typer.Option(min=0, help="Show the log of this rank or array worker.")
    ] = None,
    trial: Annotated[
        str | None, typer.Option(help="Show the log of this sweep trial, such as trial-7.")
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Print a stage's log, across its restarts."""
    from sarto.launcher.monitor.status.logs import print_logs, telling_stage

    found = Workspace(workspace).find_run(run)
    with suppress(KeyboardInterrupt):
        print_logs(found, found.select(stage) if stage else [telling_stage(found)], rank, trial, follow)


def report(
    run: RunArgument, as_json: JsonOption = False, workspace: WorkspaceOption = DEFAULT_WORKSPACE
) -> None:
    """Print a run's result tables, and write its report.

    An unfinished run's report has the stages that have finished.
    """
    from sarto.configs.records import find_record
    from sarto.jobs.store.run import RESULTS
    from sarto.launcher.report.gather import FORMAT, gather
    from sarto.launcher.report.printing import print_results
    from sarto.launcher.report.write import PAGE, write_report

    found = Workspace(workspace).find_run(run)
    results, earlier = gather(found), find_record(found.folder / RESULTS, FORMAT)
    # Clusters purge old files, and the report may be all that is left of a run.
    keep = earlier if earlier and earlier["complete"] and not results["complete"] else None
    if as_json:
        print(json.dumps(keep or results, indent=1))
    else:
        print_results(keep or results)
    if keep:
        say(f"{results['missing'][0]} is no longer in the store, so the report of the whole run is kept.")
    else:
        try:
            write_report(found, results, found.folder)
        except OSError as error:
            raise SartoError(f"The report cannot be written into {found.folder}: {error.strerror}.") from None
    say(f"Report: {found.folder / PAGE}")


def dashboard(
    port: Annotated[
        int, typer.Option(min=0, max=65535, show_default=False, help="On 127.0.0.1. By default, a free one.")
    ] = 0,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Serve the runs and the queue as a live web page.

    It is read-only, and has /metrics for Prometheus.
    """
    from sarto.launcher.monitor.dashboard.server import serve

    serve(Workspace(workspace), port)
