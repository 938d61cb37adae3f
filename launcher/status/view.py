"""Status in a terminal."""

import time
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from sarto.configs.values import format_bytes, format_roughly
from sarto.jobs.monitor import describe_progress
from sarto.launcher.status.snapshot import Status
from sarto.launcher.terminal import one_line, plain

STYLES = {"done": "green", "running": "cyan", "waiting": "yellow", "failed": "bold red"}


def state_text(state: str) -> Text:
    return Text(state, STYLES.get(state, "dim"))


def describe_stage(stage: Status) -> str:
    """What is worth knowing of a stage beside its state."""
    parts = []
    progress = stage["progress"] or {}
    if stage["state"] == "done" and stage["seconds"]:
        parts.append(format_roughly(stage["seconds"]))
    if stage["silent_for"]:
        parts.append(f"SILENT for {format_roughly(stage['silent_for'])}")
    if stage["why"] and stage["state"] != "failed":
        parts.append(stage["why"])
    if stage["expected_start"] and stage["expected_start"] > time.time():
        parts.append(f"expected in {format_roughly(stage['expected_start'] - time.time())}")
    if stage["state"] == "running":
        parts.append(describe_progress(progress) or "starting")
        if progress.get("gpu_memory_bytes"):
            parts.append(f"{format_bytes(progress['gpu_memory_bytes'])} on the GPU")
    elif "total" in progress:
        parts.append(
            "reached " + describe_progress({name: progress[name] for name in ("done", "total", "unit")})
        )
    if stage["checkpoint_age"] is not None:
        parts.append(f"saved {format_roughly(stage['checkpoint_age'])} ago")
    if stage["restarts"] or stage["last_restart"]:
        count = (
            f"{stage['restarts']} restart{'s' * (stage['restarts'] != 1)}"
            if stage["restarts"]
            else "to restart"
        )
        parts.append(f"{count} ({stage['last_restart']})")
    return "; ".join(parts)


def explain_failures(status: Status) -> list[str]:
    """Each cause once, with the stages that it struck and what to do."""
    struck: dict[tuple[str, str | None], list[str]] = {}
    for stage in status["stages"]:
        if stage["state"] == "failed":
            struck.setdefault((stage["why"], stage["advice"]), []).append(stage["name"])
    return [
        "\n".join(
            filter(
                None,
                (
                    f"{', '.join(names)} failed: {why}",
                    advice,
                    f"Its log: sarto logs {status['name']} {names[0]}",
                ),
            )
        )
        for (why, advice), names in struck.items()
    ]


def run_view(status: Status) -> RenderableType:
    table = _table("Stage", "State", "Job", "")
    for stage in status["stages"]:
        unusual = stage["slurm_state"] not in (None, "PENDING", "RUNNING", "CANCELLED", "FAILED", "COMPLETED")
        detail = "; ".join(
            filter(None, (stage["slurm_state"] * unusual if unusual else "", describe_stage(stage)))
        )
        cell = Text(one_line(detail), "bold red" if stage["silent_for"] else "")
        table.add_row(stage["name"], state_text(stage["state"]), stage["job_id"] or "", cell)
        for trial in (stage["progress"] or {}).get("trials", ()):
            score = "" if trial["score"] is None else f", score {trial['score']:.4f}"
            table.add_row(
                f"  {trial['name']}", Text(trial["state"], "dim"), "", f"epoch {trial['epoch']}{score}"
            )
    notes = [status["note"]] if status["note"] else []
    if status["state"] == "stopped":
        notes.append("The same `sarto run` continues from what was saved.")
    heading = Text.assemble((status["name"], "bold"), ": ", state_text(status["state"]))
    return Group(heading, table, *(Text("\n" + plain(note)) for note in (*explain_failures(status), *notes)))


def runs_view(statuses: Sequence[Status]) -> RenderableType:
    table = _table("Run", "State", "Stages", "")
    for status in statuses:
        stages = status["stages"]
        done = sum(stage["state"] == "done" for stage in stages)
        lead = next(
            (s for state in ("failed", "running", "waiting") for s in stages if s["state"] == state), None
        )
        detail = (
            lead and f"{lead['name']}: {lead['why'] if lead['state'] == 'failed' else describe_stage(lead)}"
        )
        table.add_row(
            status["name"],
            state_text(status["state"]),
            f"{done}/{len(stages)}",
            one_line((detail or "").split("\n")[0][:160]),
        )
    return Group(table, *(Text(plain(note)) for note in {status["note"] for status in statuses} if note))


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for position, heading in enumerate(headings):
        table.add_column(heading, overflow="fold", no_wrap=0 < position < len(headings) - 1)
    return table
