"""The `sarto` command."""

import io
import sys
from typing import Annotated

import typer

from sarto.configs.errors import SartoError
from sarto.jobs.runtime.failure import describe
from sarto.jobs.runtime.garbage import collect_less_often
from sarto.launcher.cli.commands import (
    cluster,
    comparing,
    exporting,
    inspect,
    models,
    preparing,
    running,
    sandbox,
    submitting,
    tracking,
    watching,
)
from sarto.launcher.terminal import say

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    *(running.run, preparing.init, preparing.doctor, watching.status, watching.logs, running.cancel),
    *(watching.report, models.predict, models.evaluate, exporting.export, models.fill_mask, inspect.inspect),
    *(submitting.submit, comparing.compare, tracking.track),
    *(cluster.queue, cluster.nodes, cluster.jobs, cluster.why, cluster.usage),
    *(watching.dashboard, running.gc, preparing.schema),
):
    app.command()(command)
app.add_typer(sandbox.app, name="sandbox")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sarto {version('sarto')}")
        raise typer.Exit


@app.callback()
def _sarto(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fit a pretrained text encoder to your own data, on a Slurm cluster or on this machine."""


def main() -> None:
    collect_less_often()
    # A terminal that cannot show a user's script gets escapes, not a traceback.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="sarto")
    except SartoError as error:
        say(f"error: {error}", style="red")
        sys.exit(error.exit_status)
    except OSError as error:
        say(f"error: {describe(error)[1]}", style="red")
        sys.exit(1)
