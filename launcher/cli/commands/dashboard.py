"""`sarto dashboard`."""

from typing import Annotated

import typer

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, WorkspaceOption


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
    from sarto.launcher.workspace.runs import Workspace

    serve(Workspace(workspace), port)
