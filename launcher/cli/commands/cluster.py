"""`sarto queue`, `nodes`, `jobs`, `why` and `usage`: the whole cluster, with everyone's jobs."""

import gc
import json
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sarto.configs.errors import InputError, SartoError
from sarto.launcher.cli.commands.options import JsonOption, WatchOption
from sarto.launcher.terminal import out, say

if TYPE_CHECKING:
    from sarto.launcher.monitor.queue.answers import Answers
    from sarto.launcher.monitor.sheet import Sheet

FORMAT = 1

Users = Annotated[list[str] | None, typer.Option("--user", "-u", help="Only these users' jobs.")]
Accounts = Annotated[list[str] | None, typer.Option("--account", "-A", help="Only these accounts' jobs.")]
Partitions = Annotated[list[str] | None, typer.Option("--partition", "-p", help="Only these partitions.")]
Since = Annotated[
    str, typer.Option(help="The period's start: a time ago, such as 30d, or a date, such as 2026-03-01.")
]
Until = Annotated[str | None, typer.Option(help="The period's end, in the same forms. By default, now.")]
Limit = Annotated[int, typer.Option(min=1, help="Rows in each table. JSON and CSV have them all.")]
Page = Annotated[int, typer.Option(min=1, help="Which page of each table to show.")]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV.")]


def queue(
    user: Users = None,
    account: Accounts = None,
    partition: Partitions = None,
    state: Annotated[
        list[str] | None, typer.Option("--state", "-t", help="Such as running, PD or held.")
    ] = None,
    since: Annotated[
        str, typer.Option(help="The period of accounting, such as 12h or 30d; 0 for none.")
    ] = "1d",
    limit: Limit = 15,
    page: Page = 1,
    as_json: JsonOption = False,
    watch: WatchOption = False,
) -> None:
    """Show the cluster's queue.

    It says who runs what, why jobs wait, what is free, and what was used.
    """
    from sarto.configs.units import parse_duration
    from sarto.launcher.monitor.queue.filters import parse_filter
    from sarto.launcher.monitor.queue.snapshot import failure_of, take_snapshot

    wanted = parse_filter(user or (), account or (), partition or (), state or ())
    try:
        seconds = 0 if since == "0" else parse_duration(since)
    except ValueError as error:
        raise InputError(f"--since: {error}.") from None

    if not watch:
        _stop_collecting()
    snapshot = take_snapshot(wanted, seconds)
    failure = failure_of(snapshot)
    if failure and failure["cause"] == "missing" and not as_json:
        raise SartoError(failure["message"])
    if watch:
        _watch_queue(lambda: take_snapshot(wanted, seconds), limit, page, as_json)
    _show_queue(snapshot, limit, page, as_json)
    raise typer.Exit(1 if failure else 0)


def nodes(
    partition: Partitions = None, limit: Limit = 50, page: Page = 1, as_json: JsonOption = False
) -> None:
    """Show what a new job can have of each node: CPUs, memory and GPUs."""
    from sarto.launcher.monitor.queue.answers import ask_slurm
    from sarto.launcher.monitor.queue.filters import parse_filter
    from sarto.launcher.monitor.queue.nodes import describe_nodes, nodes_sheet

    answers = ask_slurm(None, jobs=False)
    if answers.partitions.error:
        raise answers.partitions.error
    found = describe_nodes(answers, parse_filter(partitions=partition or ()))
    if as_json:
        _print_json(answers, nodes=found)
    _show(nodes_sheet(found, answers), limit, page, quiet=as_json)


def jobs(
    text: Annotated[str, typer.Argument(metavar="[TEXT]", help="A job's id, or words in its name.")] = "",
    user: Users = None,
    account: Accounts = None,
    partition: Partitions = None,
    state: Annotated[
        list[str] | None, typer.Option("--state", "-t", help="Such as failed, ended or held.")
    ] = None,
    since: Since = "7d",
    until: Until = None,
    limit: Limit = 50,
    page: Page = 1,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """List waiting, running and ended jobs, or find one by id or name."""
    from sarto.launcher.monitor.queue.filters import parse_filter
    from sarto.launcher.monitor.queue.period import parse_period
    from sarto.launcher.monitor.queue.search import FoundJob, find_jobs, jobs_sheet

    _check_one_format(as_json, as_csv)
    wanted = parse_filter(user or (), account or (), partition or (), state or (), ended=True)
    _stop_collecting()
    found, answers = find_jobs(wanted, text, parse_period(since, until))
    if as_json:
        _print_json(answers, jobs=[job._asdict() for job in found])
    elif as_csv:
        _print_csv(FoundJob._fields, found)
    _show(jobs_sheet(found, answers, limit * page), limit, page, quiet=as_json or as_csv)


def why(
    job: Annotated[str, typer.Argument(metavar="JOB", help="Any user's job, such as 1234 or 1234_5.")],
    as_json: JsonOption = False,
) -> None:
    """Explain why a job waits, or how it ended and what to ask for next time."""
    from sarto.launcher.monitor.why.explanation import explain
    from sarto.launcher.monitor.why.view import why_json, why_sheet

    found = explain(job)
    if as_json:
        print(json.dumps(why_json(found), indent=1))
    sheet = why_sheet(found)
    _show(sheet, max((len(listing.rows) for listing in sheet.listings), default=1), quiet=as_json)


def usage(
    since: Since = "7d",
    until: Until = None,
    by: Annotated[str, typer.Option(help="A row for each user, account or partition.")] = "user",
    user: Users = None,
    account: Accounts = None,
    partition: Partitions = None,
    limit: Limit = 10,
    page: Page = 1,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Sum up a period: hours, efficiency, failures, waits and the most wasteful jobs."""
    from sarto.launcher.monitor.queue.answers import ask_slurm
    from sarto.launcher.monitor.queue.filters import parse_filter
    from sarto.launcher.monitor.queue.period import parse_period
    from sarto.launcher.monitor.usage.view import (
        check_group,
        render_timelines,
        timelines,
        usage_of,
        usage_sheet,
    )

    _check_one_format(as_json, as_csv)
    check_group(by)
    _stop_collecting()
    answers = ask_slurm(parse_period(since, until), jobs=False)
    report = usage_of(answers, parse_filter(user or (), account or (), partition or ()), by)
    if as_json:
        _print_json(answers, **report)
    elif as_csv:
        _print_csv(list(report["total"]), (row.values() for row in report["rows"]))
    _show(usage_sheet(report, answers), limit, page, quiet=as_json or as_csv)
    # A terminal that has no block characters would get their escapes.
    if not (as_json or as_csv or out.options.ascii_only):
        out.print(render_timelines(timelines(report), out.width))


def _stop_collecting() -> None:
    """Many jobs are a million small objects with no cycles. Searching them takes a quarter of the time."""
    gc.disable()


def _check_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise InputError("Choose either --json or --csv.")


def _print_json(answers: "Answers", **values: object) -> None:
    head = {"format": FORMAT, "at": answers.partitions.at, "notes": [vars(note) for note in answers.notes]}
    print(json.dumps(head | values, check_circular=False))


def _print_csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    from sarto.corpus.safe_lines import csv_line

    print(csv_line(header), *map(csv_line, rows), sep="", end="")


def _show(sheet: "Sheet", limit: int, page: int = 1, quiet: bool = False) -> None:
    """With `quiet`, only what is missing is said."""
    from sarto.launcher.monitor.sheet import render_sheet

    if not quiet:
        out.print(render_sheet(sheet, out.width, limit, page))
    for message in sheet.messages:
        say(message, style="yellow")


def _show_queue(snapshot: dict[str, Any], limit: int, page: int, as_json: bool) -> None:
    from sarto.launcher.monitor.queue.view import messages, render

    if as_json:
        print(json.dumps(snapshot, check_circular=False), flush=True)
    else:
        out.print(render(snapshot, out.width, limit, page))
    for message in messages(snapshot):
        say(message, style="yellow")


def _watch_queue(take: Callable[[], dict[str, Any]], limit: int, page: int, as_json: bool) -> None:
    """A terminal's view is redrawn in place. A pipe gets one view, or one line of JSON, after another."""
    from rich.live import Live

    from sarto.launcher.monitor.queue.answers import QUEUE_SECONDS
    from sarto.launcher.monitor.queue.view import render_screen

    try:
        while as_json or not out.is_terminal:
            _show_queue(take(), limit, page, as_json)
            time.sleep(QUEUE_SECONDS)
        with Live(console=out, screen=True, auto_refresh=False) as live:
            while True:
                live.update(render_screen(take(), out, limit, page), refresh=True)
                time.sleep(QUEUE_SECONDS)
    except KeyboardInterrupt:
        raise typer.Exit from None
