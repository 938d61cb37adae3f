"""Status in a terminal."""

import time
from collections.abc import Sequence
from itertools import groupby

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from sarto.configs.units import format_bytes, format_roughly
from sarto.jobs.runtime.final_metrics import describe_metrics
from sarto.jobs.runtime.monitor import Progress, describe_progress
from sarto.launcher.monitor.status.causes import RESUME
from sarto.launcher.monitor.status.snapshot import StageStatus, Status
from sarto.launcher.terminal import one_line, plain

STYLES = {"done": "green", "running": "cyan", "waiting": "yellow", "failed": "bold red"}
_SAID_OTHERWISE = (None, "PENDING", "RUNNING", "CANCELLED", "FAILED", "COMPLETED")


def state_text(state: str) -> Text:
    return Text(state, STYLES.get(state, "dim"))


def describe_stage(stage: StageStatus) -> str:
    """What is worth knowing of a stage beside its state."""
    parts = []
    progress = stage["progress"] or {}
    if stage["state"] == "done" and stage["seconds"]:
        parts.append(format_roughly(stage["seconds"]))
    if stage["metrics"]:
        parts.append(describe_metrics(stage["metrics"]))
    if stage["silent_for"]:
        parts.append(f"SILENT for {format_roughly(stage['silent_for'])}")
    if stage["why"] and stage["state"] != "failed":
        parts.append(stage["why"])
    if stage["expected_start"] and stage["expected_start"] > time.time():
        parts.append(f"expected in {format_roughly(stage['expected_start'] - time.time())}")
    if stage["state"] == "running":
        parts.append(describe_progress(progress) or ("" if stage["why"] else "starting"))
        if progress.get("gpu_memory_bytes"):
            parts.append(f"{format_bytes(progress['gpu_memory_bytes'])} on the GPU")
    elif "total" in progress:
        reached = Progress(done=progress["done"], total=progress["total"], unit=progress["unit"])
        parts.append(f"reached {describe_progress(reached)}")
    if stage["checkpoint_age"] is not None:
        parts.append(f"saved {format_roughly(stage['checkpoint_age'])} ago")
    if stage["restarts"] or stage["last_restart"]:
        count = {0: "to restart", 1: "1 restart"}.get(stage["restarts"], f"{stage['restarts']} restarts")
        parts.append(f"{count} ({stage['last_restart']})")
    return "; ".join(filter(None, parts))


def stage_line(stage: StageStatus) -> str:
    """The same, or a failure's first line."""
    return _first_line(stage["why"] or "") if stage["state"] == "failed" else describe_stage(stage)


def _first_line(text: str) -> str:
    return text.split("\n")[0][:160]


def explain_failures(status: Status) -> list[str]:
    """Each cause once, with the stages that it struck and what to do."""
    struck: dict[str, list[str]] = {}
    for stage in status["stages"]:
        if stage["state"] == "failed":
            cause = "\n".join(filter(None, (stage["why"], stage["advice"])))
            struck.setdefault(cause, []).append(stage["name"])
    return [
        f"{', '.join(names)} failed: {cause}\nIts log: sarto logs {status['name']} {names[0]}"
        for cause, names in struck.items()
    ]


def describe_spreads(status: Status) -> list[str]:
    """A line for each script that has finished on several seeds."""
    lines = []
    for name, script in status["scripts"].items():
        means = {metric: spread["mean"] for metric, spread in script["metrics"].items()}
        sds = {metric: spread["sd"] for metric, spread in script["metrics"].items()}
        if script["seeds"] > 1:
            lines.append(f"{name}, over {script['seeds']} seeds: {describe_metrics(means, sds)}")
    return lines


def run_view(status: Status) -> RenderableType:
    numbered = any(stage["job_id"] for stage in status["stages"])
    table = _table("Stage", "State", "Job" * numbered, "")
    # A group's models go under its name, or theirs would leave no room in 80 columns.
    for group, stages in groupby(status["stages"], key=lambda stage: _group(stage["name"])):
        if group:
            table.add_row(group)
        for stage in stages:
            _add_stage(table, stage["name"].replace(f"{group}/", "  ", 1) if group else stage["name"], stage)
    notes = [*describe_spreads(status), *filter(None, [status["note"]])]
    if status["state"] == "stopped":
        notes.append(RESUME)
    heading = Text.assemble((status["name"], "bold"), ": ", state_text(status["state"]))
    return Group(heading, table, *(Text("\n" + plain(note)) for note in (*explain_failures(status), *notes)))


def _group(name: str) -> str:
    return name.rpartition("/")[0] if name.startswith("finetune/") else ""


def _add_stage(table: Table, name: str, stage: StageStatus) -> None:
    unusual = [] if stage["slurm_state"] in _SAID_OTHERWISE else [stage["slurm_state"]]
    detail = one_line("; ".join(filter(None, (*unusual, describe_stage(stage)))))
    style = "bold red" if stage["silent_for"] else ""
    table.add_row(name, state_text(stage["state"]), stage["job_id"] or "", Text(detail, style))
    for trial in (stage["progress"] or {}).get("trials", ()):
        score = "" if trial["score"] is None else f", score {trial['score']:.4f}"
        table.add_row(f"  {trial['name']}", Text(trial["state"], "dim"), "", f"epoch {trial['epoch']}{score}")


def runs_view(statuses: Sequence[Status]) -> RenderableType:
    table = _table("Run", "State", "Stages", "")
    for status in statuses:
        stages = status["stages"]
        done = sum(stage["state"] == "done" for stage in stages)
        leads = [s for state in ("failed", "running", "waiting") for s in stages if s["state"] == state]
        detail = one_line(_first_line(f"{leads[0]['name']}: {stage_line(leads[0])}")) if leads else ""
        table.add_row(status["name"], state_text(status["state"]), f"{done}/{len(stages)}", detail)
    return Group(table, *(Text(plain(note)) for note in {status["note"] for status in statuses} if note))


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings[:-1]:
        table.add_column(heading, no_wrap=True)
    table.add_column(headings[-1], overflow="fold")
    return table
