"""The `sarto` command."""

import io
import sys
from typing import Annotated

import typer

from sarto.configs.errors import SartoError
from sarto.launcher.cli.commands import (
    cancel,
    dashboard,
    doctor,
    evaluate,
    export,
    fill_mask,
    gc,
    init,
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
app.command()(init.init)
app.command()(doctor.doctor)
app.command()(status.status)
app.command()(logs.logs)
app.command()(cancel.cancel)
app.command()(report.report)
app.command()(predict.predict)
app.command()(evaluate.evaluate)
app.command()(export.export)
app.command()(fill_mask.fill_mask)
app.command()(inspect.inspect)
app.command()(queue.queue)
app.command()(dashboard.dashboard)
app.command()(gc.gc)
app.command()(init.schema)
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
    # A terminal that cannot show a user's script gets escapes, not a traceback.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="sarto")
    except SartoError as error:
        from sarto.launcher.terminal import say

        say(f"error: {error}", style="red")
        sys.exit(error.exit_status)
    except OSError as error:
        from sarto.jobs.runtime.failure import describe
        from sarto.launcher.terminal import say

        say(f"error: {describe(error)[1]}", style="red")
        sys.exit(1)
