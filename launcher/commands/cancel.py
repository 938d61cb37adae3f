"""`sarto cancel`."""

from sarto.launcher.commands.options import DEFAULT_WORKSPACE, RunArgument, WorkspaceOption


def cancel(run: RunArgument, workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Stop a run's jobs. They save first, and `sarto run` continues from there."""
    from sarto.launcher.cancelling import cancel_run
    from sarto.launcher.terminal import say
    from sarto.launcher.workspace import Workspace

    cancelled = cancel_run(Workspace(workspace).find_run(run))
    for job in cancelled.stopped:
        say(f"Cancelled {job.orders.name}")
    for job, other in cancelled.spared.items():
        say(f"Left {job.orders.name} alone: the run '{other}' waits on it.")
    if not cancelled.stopped and not cancelled.spared:
        say("Nothing of this run is queued or running.")
