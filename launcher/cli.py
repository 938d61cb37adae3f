"""The `sarto` command."""

import sys
from typing import Annotated

import typer

from sarto.configs.errors import SartoError
from sarto.launcher.commands import (
    cancel,
    evaluate,
    export,
    fill_mask,
    inspect,
    logs,
    predict,
    queue,
    report,
    run,
    sandbox,
    status,
)

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(run.run)
app.command()(status.status)
app.command()(logs.logs)
app.command()(cancel.cancel)
app.command()(queue.queue)
app.command()(report.report)
app.command()(inspect.inspect)
app.command()(fill_mask.fill_mask)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command()(export.export)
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
    try:
        app(prog_name="sarto")
    except SartoError as error:
        from sarto.launcher.terminal import say

        say(f"error: {error}", style="red")
        sys.exit(error.exit_status)
