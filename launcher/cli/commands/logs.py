"""`sarto logs`."""

from contextlib import suppress
from typing import Annotated

import typer

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, RunArgument, WorkspaceOption


def logs(
    run: RunArgument,
    stage: Annotated[
        str | None, typer.Argument(metavar="[STAGE]", help="By default, one that failed or is running.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until it ends.")] = False,
    rank: Annotated[int | None, typer.Option(min=0, help="This task's or array worker's log.")] = None,
    trial: Annotated[str | None, typer.Option(help="The log of this trial of a sweep.")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Print a stage's log, across its restarts."""
    from sarto.launcher.monitor.status.logs import print_logs, telling_stage
    from sarto.launcher.workspace.runs import Workspace

    found = Workspace(workspace).find_run(run)
    with suppress(KeyboardInterrupt):
        print_logs(found, found.select(stage) if stage else [telling_stage(found)], rank, trial, follow)
