"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_WORKSPACE = Path("runs")

WorkspaceOption = Annotated[
    Path, typer.Option("--workspace", envvar="SARTO_WORKSPACE", help="The folder of runs and their store.")
]
SiteOption = Annotated[
    str | None, typer.Option("--site", envvar="SARTO_SITE", help="A site file, a site's name, or 'local'.")
]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's name or folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WatchOption = Annotated[bool, typer.Option("--watch", help="Keep the view up to date until Ctrl-C.")]
