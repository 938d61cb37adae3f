"""`sarto queue`: everyone's jobs on the cluster."""

import gc
import json
import time
from collections.abc import Callable
from typing import Annotated, Any

import typer

from sarto.configs.errors import InputError, SartoError
from sarto.launcher.cli.commands.options import JsonOption, WatchOption
from sarto.launcher.terminal import out, say


def queue(
    user: Annotated[list[str] | None, typer.Option("--user", "-u", help="Only these users' jobs.")] = None,
    account: Annotated[
        list[str] | None, typer.Option("--account", "-A", help="Only these accounts'.")
    ] = None,
    partition: Annotated[
        list[str] | None, typer.Option("--partition", "-p", help="Only these partitions.")
    ] = None,
    state: Annotated[list[str] | None, typer.Option("--state", "-t", help="Such as running or PD.")] = None,
    since: Annotated[
        str, typer.Option(help="The period of accounting, such as 12h or 30d; 0 for none.")
    ] = "1d",
    limit: Annotated[int, typer.Option(min=1, help="Rows in each table. JSON has them all.")] = 15,
    as_json: JsonOption = False,
    watch: WatchOption = False,
) -> None:
    """Show the cluster's queue.

    It says who runs what, why jobs wait, what is free, and what was used.
    """
    from sarto.configs.schema.values import parse_duration
    from sarto.launcher.monitor.queue.filters import parse_filter
    from sarto.launcher.monitor.queue.snapshot import failure_of, take_snapshot

    wanted = parse_filter(user or (), account or (), partition or (), state or ())
    try:
        seconds = 0 if since == "0" else parse_duration(since)
    except ValueError as error:
        raise InputError(f"--since: {error}.") from None

    if not watch:
        # A long queue is a million small objects with no cycles. Searching them takes a quarter of the time.
        gc.disable()
    snapshot = take_snapshot(wanted, seconds)
    failure = failure_of(snapshot)
    if failure and failure["cause"] == "missing" and not as_json:
        raise SartoError(failure["message"])
    if watch:
        _watch(lambda: take_snapshot(wanted, seconds), limit, as_json)
    _show(snapshot, limit, as_json)
    gc.freeze()  # Python would search them all once more as it exits.
    raise typer.Exit(1 if failure else 0)


def _show(snapshot: dict[str, Any], limit: int, as_json: bool) -> None:
    from sarto.launcher.monitor.queue.view import messages, render

    if as_json:
        print(json.dumps(snapshot, check_circular=False), flush=True)
    else:
        out.print(render(snapshot, out.width, limit))
    for message in messages(snapshot):
        say(message, style="yellow")


def _watch(take: Callable[[], dict[str, Any]], limit: int, as_json: bool) -> None:
    """A terminal's view is redrawn in place. A pipe gets one view, or one line of JSON, after another."""
    from rich.live import Live

    from sarto.launcher.monitor.queue.answers import QUEUE_SECONDS
    from sarto.launcher.monitor.queue.view import render_screen

    try:
        while as_json or not out.is_terminal:
            _show(take(), limit, as_json)
            time.sleep(QUEUE_SECONDS)
        with Live(console=out, screen=True, auto_refresh=False) as live:
            while True:
                live.update(render_screen(take(), out, limit), refresh=True)
                time.sleep(QUEUE_SECONDS)
    except KeyboardInterrupt:
        raise typer.Exit from None
