"""`sarto status`."""

import json
import time
from contextlib import suppress
from typing import Annotated

import typer

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, JsonOption, WatchOption, WorkspaceOption

_SECONDS_BETWEEN_LOOKS = 10


def status(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="A run's name or folder.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
    watch: WatchOption = False,
) -> None:
    """List the runs, or show each stage of one."""
    from sarto.launcher.monitor.status.snapshot import take_status
    from sarto.launcher.monitor.status.view import run_view, runs_view
    from sarto.launcher.terminal import out, say
    from sarto.launcher.workspace.runs import Workspace

    place = Workspace(workspace)
    with suppress(KeyboardInterrupt):
        while True:
            runs, unreadable = ([place.find_run(run)], {}) if run else place.read_runs()
            statuses = take_status(runs)
            if as_json:
                print(
                    json.dumps(statuses[0] if run else {"runs": statuses}, indent=None if watch else 1),
                    flush=True,
                )
            elif not statuses:
                say(f"There are no runs in {place.path}. Start one with `sarto run`, or pass --workspace.")
            else:
                if watch:
                    out.clear()
                out.print(run_view(statuses[0]) if run else runs_view(statuses))
            for problem in unreadable.values():
                say(f"warning: {problem}", "yellow")
            if not watch:
                return
            time.sleep(_SECONDS_BETWEEN_LOOKS)
