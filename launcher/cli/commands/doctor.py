"""`sarto doctor`."""

from typing import Annotated

import typer

from sarto.launcher.cli.commands.options import DEFAULT_WORKSPACE, SiteOption, WorkspaceOption


def doctor(
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[site.KEY=VALUE]...", help="Changes to the site.")
    ] = None,
    site: SiteOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Check that a site will work, with a small real job."""
    from sarto.configs.errors import InputError
    from sarto.configs.loading.load import SITE_PREFIX, load_site
    from sarto.launcher.site.doctor import examine
    from sarto.launcher.workspace.runs import Workspace

    if stray := [assignment for assignment in overrides or () if not assignment.startswith(SITE_PREFIX)]:
        raise InputError(f"{stray[0]!r} is not a change to the site. Write site.KEY=VALUE, or use --site.")
    examine(load_site(site, overrides or ()), Workspace(workspace))
