"""The pages. Each is whole HTML from the server, which its script fetches again to stay live."""

import time
from functools import partial

import jinja2
import markupsafe
import prometheus_client
from flask import Flask, Response, abort, render_template, request, send_file
from werkzeug.exceptions import HTTPException
from werkzeug.routing import BaseConverter

from sarto.configs.errors import InputError, SartoError
from sarto.jobs.runtime.job import jobs_of
from sarto.launcher.monitor.dashboard import cluster
from sarto.launcher.monitor.dashboard.access import Tokens, admit
from sarto.launcher.monitor.dashboard.latest import Latest
from sarto.launcher.monitor.dashboard.metrics import Metrics
from sarto.launcher.monitor.dashboard.runs import Runs, Watched, read_runs
from sarto.launcher.monitor.sheet import memory, moment, span
from sarto.launcher.monitor.status.logs import log_files, read_tails
from sarto.launcher.monitor.status.view import explain_failures, stage_line
from sarto.launcher.report.page import TEMPLATES, visible
from sarto.launcher.terminal import plain
from sarto.launcher.workspace.runs import Workspace

SECONDS = 10

_CLOSED = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; img-src data:"
_POLICY = f"{_CLOSED}; script-src 'self'; style-src 'self'; connect-src 'self'; form-action 'self'"
# Others may be able to write to a workspace, so a report gets neither scripts nor this origin.
_REPORT_POLICY = f"{_CLOSED}; style-src 'unsafe-inline'; form-action 'none'; sandbox"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _RunName(BaseConverter):
    regex, part_isolating = r"[^/]+(?:/variants/\d+)?", False


def create_app(workspace: Workspace, tokens: Tokens, seconds: float = SECONDS) -> Flask:
    app = Flask(__name__)
    app.url_map.converters["run"] = _RunName
    app.jinja_options = {"undefined": jinja2.StrictUndefined, "trim_blocks": True, "finalize": visible}
    app.jinja_env.globals.update(
        workspace=workspace.path, poll=seconds / 2, stage_line=stage_line, now=time.time
    )
    app.jinja_env.filters.update(
        clock=lambda at: time.strftime("%H:%M:%S %Z", time.localtime(at)),
        lines=_lines,
        memory=memory,
        moment=moment,
        span=span,
    )
    app.before_request(partial(admit, tokens))
    app.after_request(_with_headers)
    for kind in (HTTPException, SartoError, OSError):
        app.register_error_handler(kind, _explain)
    _add_views(app, workspace, seconds)
    return app


def _add_views(app: Flask, workspace: Workspace, seconds: float) -> None:
    """Runs and the queue are read at most once in `seconds`, whoever asks."""
    latest_runs = Latest(partial(read_runs, workspace), seconds)
    latest_queue = Latest(cluster.read_queue, seconds)
    cluster.add_views(app, partial(Latest, seconds=seconds))

    @app.get("/")
    def overview() -> str:
        runs, queue = latest_runs.get(), latest_queue.peek()
        # Either can be the reading before, so the page is as old as the older.
        at = min(runs.at, queue.at) if queue else runs.at
        return render_template("overview.html", at=at, runs=runs, queue=queue)

    @app.get("/runs/<run:name>")
    def run(name: str) -> str:
        watched = find(name, runs := latest_runs.get())
        failures = explain_failures(watched.status)
        return render_template("run.html", at=runs.at, watched=watched, failures=failures)

    @app.get("/runs/<run:name>/report")
    def report(name: str) -> Response:
        watched = find(name, latest_runs.get())
        if not watched.has_report:
            abort(404, f"{name} has no report yet. `sarto report {name}` writes one of what exists.")
        response = send_file(watched.run.folder / "report.html")
        response.headers["Content-Security-Policy"] = _REPORT_POLICY
        return response

    @app.get("/runs/<run:name>/logs/<path:stage>")
    def log(name: str, stage: str) -> str:
        watched = find(name, runs := latest_runs.get())
        run, stages = watched.run, zip(watched.run.stages, watched.status["stages"], strict=True)
        found, status = next((pair for pair in stages if pair[0].name == stage), (None, None))
        if found is None:
            abort(404, f"{name} has no stage '{stage}'.")
        # A trial's name becomes a file's, so only those of the sweep are let through.
        sweep = watched.sweeps.get(stage)
        trials = [f"trial-{trial['number']}" for trial in sweep["trials"]] if sweep else []
        rank, trial = request.args.get("rank", type=int), request.args.get("trial")
        if trial is not None and trial not in trials:
            abort(404, f"{stage} has no trial '{trial}'.")
        shapes = [job.orders.shape for job in jobs_of(run.store, found)]
        return render_template(
            "log.html",
            at=runs.at,
            watched=watched,
            stage=status,
            rank=rank,
            trial=trial,
            ranks=max((shape.workers or shape.tasks for shape in shapes), default=1),
            tails=read_tails(log_files(run, found, rank, trial)),
        )

    @app.get("/metrics")
    def metrics() -> Response:
        text = prometheus_client.generate_latest(Metrics(latest_runs.get(), latest_queue.get()))
        return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")

    @app.get("/report.css")
    def report_style() -> Response:
        return send_file(TEMPLATES / "report.css")

    def find(name: str, runs: Runs) -> Watched:
        if name not in runs.by_name:
            abort(404, runs.unreadable.get(name, f"There is no run '{name}' in this workspace."))
        return runs.by_name[name]


def _lines(text: str) -> markupsafe.Markup:
    """For text whose line breaks are meant."""
    return markupsafe.escape(plain(text))


def _with_headers(response: Response) -> Response:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _explain(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.code or 500, error.description
    else:
        status, message = 400 if isinstance(error, InputError) else 500, str(error)
    # Someone who was refused gets no page, since a page names the workspace.
    if isinstance(error, HTTPException) and status in (400, 401):
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        return Response(f"{message}\n", status, headers, mimetype="text/plain")
    return Response(render_template("error.html", at=None, message=message), status)
