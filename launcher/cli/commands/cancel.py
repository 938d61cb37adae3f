"""`sarto cancel`."""

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, RunArgument, WorkspaceOption


def cancel(run: RunArgument, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Stop a run's jobs. They save first, and `sarto run` continues from there."""
    from sarto.launcher.submit.cancelling import cancel_run
    from sarto.launcher.terminal import say
    from sarto.launcher.workspace.runs import Workspace

    lines = cancel_run(Workspace(workspace).find_run(run))
    say("\n".join(lines) or "Nothing of this run is queued or running.")
