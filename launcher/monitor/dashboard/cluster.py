"""The pages about the cluster: its queue, jobs, nodes and usage, and one job's explanation."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlencode

from flask import Flask, Response, render_template, request, url_for

from sarto.configs.errors import InputError, SartoError
from sarto.corpus.safe_lines import csv_line
from sarto.launcher.monitor.dashboard.latest import Latest
from sarto.launcher.monitor.queue.answers import ACCOUNTING_SECONDS, ask_slurm
from sarto.launcher.monitor.queue.filters import Filter, parse_filter
from sarto.launcher.monitor.queue.nodes import describe_nodes, nodes_sheet
from sarto.launcher.monitor.queue.period import Period, parse_period
from sarto.launcher.monitor.queue.search import find_jobs, job_id, jobs_sheet
from sarto.launcher.monitor.queue.snapshot import count_states, take_snapshot
from sarto.launcher.monitor.queue.view import PARTITIONS, queue_sheet
from sarto.launcher.monitor.sheet import WORDS, Sheet, cells_of
from sarto.launcher.monitor.usage.totals import GROUPS, UsageReport
from sarto.launcher.monitor.usage.view import Timeline, check_group, timelines, usage_of, usage_sheet
from sarto.launcher.monitor.why.explanation import explain
from sarto.launcher.monitor.why.view import why_sheet

ROWS = 50
_FILTERS = {"user": "User", "account": "Account", "partition": "Partition"}
_PERIOD = {"since": "Since (7d)", "until": "Until (now)"}
_EVERYTHING = Filter()


@dataclass(frozen=True)
class ClusterReading:
    at: int
    sheet: Sheet
    fresh_for: int = 60
    """After so many seconds, a page says how old it is."""
    snapshot: dict[str, Any] = field(default_factory=dict)
    usage: UsageReport | None = None

    @property
    def jobs(self) -> Counter[str] | None:
        return count_states(self.snapshot)

    @property
    def timelines(self) -> list[Timeline]:
        return timelines(self.usage) if self.usage else []


def read_queue(wanted: Filter = _EVERYTHING, page: int = 1) -> ClusterReading:
    """The tables of `sarto queue`, less that of the partitions, which a page draws as bars."""
    snapshot = take_snapshot(wanted)
    sheet = queue_sheet(snapshot, ROWS * page)
    listings = [listing for listing in sheet.listings if listing.title != PARTITIONS]
    return ClusterReading(snapshot["at"], sheet._replace(listings=listings), snapshot=snapshot)


def _read_nodes(wanted: Filter) -> ClusterReading:
    answers = ask_slurm(None, jobs=False)
    return ClusterReading(answers.partitions.at, nodes_sheet(describe_nodes(answers, wanted), answers))


def _read_jobs(wanted: Filter, text: str, period: Period, page: int) -> ClusterReading:
    found, answers = find_jobs(wanted, text, period)
    return ClusterReading(answers.jobs.at, jobs_sheet(found, answers, ROWS * page))


def _read_usage(wanted: Filter, period: Period, by: str) -> ClusterReading:
    answers = ask_slurm(period, jobs=False)
    report = usage_of(answers, wanted, by)
    return ClusterReading(
        answers.attempts.at, usage_sheet(report, answers), 2 * ACCOUNTING_SECONDS, usage=report
    )


def _read_why(text: str) -> ClusterReading:
    found = explain(text)
    return ClusterReading(found.at, why_sheet(found))


def add_views(app: Flask, share: Callable[[Callable[[], ClusterReading]], Latest[ClusterReading]]) -> None:
    """`share` makes one reading for all who ask the same question."""
    app.jinja_env.globals.update(
        cells_of=cells_of, job_id=job_id, words=WORDS, address=_address, page_size=ROWS
    )

    @lru_cache(maxsize=32)
    def latest(read: Callable[..., ClusterReading], *question: Hashable) -> Latest[ClusterReading]:
        return share(partial(read, *question))

    @app.get("/queue")
    def queue() -> tuple[str, int]:
        fields = _FILTERS | {"state": "State"}
        return _page("queue.html", "Queue", fields, lambda: latest(read_queue, _wanted(), _number()))

    @app.get("/jobs")
    def jobs() -> tuple[str, int]:
        fields = {"search": "Id or name"} | _FILTERS | {"state": "State"} | _PERIOD
        text = request.args.get("search", "")
        return _page(
            "sheet.html",
            "Jobs",
            fields,
            lambda: latest(_read_jobs, _wanted(True), text, _period(), _number()),
        )

    @app.get("/nodes")
    def nodes() -> tuple[str, int]:
        return _page(
            "sheet.html", "Nodes", {"partition": "Partition"}, lambda: latest(_read_nodes, _wanted())
        )

    @app.get("/why")
    def why() -> tuple[str, int]:
        text = request.args.get("job", "").strip()
        return _page(
            "sheet.html", "Job", {"job": "Job id"}, partial(latest, _read_why, text) if text else None
        )

    def latest_usage() -> Latest[ClusterReading]:
        return latest(_read_usage, _wanted(), _period(), check_group(request.args.get("by") or "user"))

    @app.get("/usage")
    def usage() -> tuple[str, int]:
        return _page("usage.html", "Usage", _PERIOD | _FILTERS, latest_usage, groups=GROUPS)

    @app.get("/usage.csv")
    def usage_csv() -> Response:
        report = latest_usage().get().usage
        assert report
        lines = [csv_line(report["total"]), *(csv_line(row.values()) for row in report["rows"])]
        return Response("".join(lines), mimetype="text/csv")


def _page(
    template: str,
    title: str,
    fields: dict[str, str],
    ask: Callable[[], Latest[ClusterReading]] | None,
    **more: object,
) -> tuple[str, int]:
    """Whatever goes wrong, the form stays, with what was typed in it."""
    reading, error, status, number = None, None, 200, 1
    try:
        number = _number()
        reading = ask().peek() if ask else None
    except SartoError as failure:
        error, status = str(failure), 400 if isinstance(failure, InputError) else 503
    values = {"at": reading.at, "fresh_for": reading.fresh_for} if reading else {"at": None}
    waiting = bool(ask) and not reading and not error
    page = render_template(
        template,
        title=title,
        fields=fields,
        reading=reading,
        error=error,
        waiting=waiting,
        number=number,
        **values,
        **more,
    )
    return page, status


def _wanted(ended: bool = False) -> Filter:
    users, accounts, partitions, states = map(request.args.getlist, (*_FILTERS, "state"))
    return parse_filter(users, accounts, partitions, states, ended)


def _period() -> Period:
    return parse_period(request.args.get("since") or "7d", request.args.get("until"))


def _number() -> int:
    text = request.args.get("page", "1")
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise InputError(f"'{text}' is not a page's number. They start at 1.")
    return int(text)


def _address(endpoint: str | None = None, **changes: object) -> str:
    """This page's address, or another's, with the same question but for `changes`."""
    question = {name: ",".join(values) for name, values in request.args.lists() if any(values)}
    return f"{url_for(endpoint or str(request.endpoint))}?{urlencode(question | changes)}"
