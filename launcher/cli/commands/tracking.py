"""`sarto track`."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from sarto.configs.errors import InputError
from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, RunArgument, SiteOption, WorkspaceOption
from sarto.launcher.workspace.runs import Workspace

_SECONDS_BETWEEN_SENDS = 60


def track(
    run: RunArgument,
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[site.KEY=VALUE]...", help="Dotted settings of the site.")
    ] = None,
    site: SiteOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    watch: Annotated[bool, typer.Option("--watch", help="Send every minute until the run ends.")] = False,
) -> None:
    """Send a run's metrics to MLflow or Weights & Biases.

    Only what is new is sent, so it is safe to repeat.
    """
    from sarto.configs.loading.load import SITE_PREFIX, load_site
    from sarto.launcher.monitor.status.snapshot import UNDER_WAY, take_status
    from sarto.launcher.tracking.sending import check_installed, send_metrics, trackers_of

    if stray := [word for word in overrides or () if not word.startswith(SITE_PREFIX)]:
        raise InputError(f"{stray[0]!r} is not a setting of the site, such as site.trackers.mlflow.uri=URL.")
    place = load_site(site, overrides or ())
    if not (trackers := trackers_of(place)):
        raise InputError(
            "The site names no tracker. Add `trackers` to it, or pass site.trackers.mlflow.uri=URL or "
            "site.trackers.wandb.project=NAME."
        )
    for tracker in trackers:
        check_installed(tracker)
    with suppress(KeyboardInterrupt):
        while True:
            found = Workspace(workspace).find_run(run)
            goes_on = watch and take_status([found])[0]["state"] in UNDER_WAY
            sent = send_metrics(found, place)
            if not goes_on:
                raise typer.Exit(0 if sent else 1)
            time.sleep(_SECONDS_BETWEEN_SENDS)
