"""Status in a terminal."""

import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from sarto.configs.units import format_bytes, format_roughly
from sarto.jobs.runtime.final_metrics import describe_metrics
from sarto.jobs.runtime.monitor import Progress, describe_progress
from sarto.launcher.monitor.status.causes import RESUME
from sarto.launcher.monitor.status.folding import describe_folded, fold, folded_name
from sarto.launcher.monitor.status.snapshot import UNDER_WAY, StageStatus, State, Status
from sarto.launcher.monitor.status.sweeps import SweepStatus, describe_trial, trial_state
from sarto.launcher.terminal import one_line, plain

STYLES = {"done": "green", "running": "cyan", "waiting": "yellow", "failed": "bold red"}
_SAID_OTHERWISE = (None, "PENDING", "RUNNING", "CANCELLED", "FAILED", "COMPLETED")
_MOST_TRIALS = 12
_MOST_ERRORS = 3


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
    if sweep := stage["sweep"]:
        unscored = Counter(trial["state"] for trial in sweep["trials"] if trial["error"])
        parts += [f"{count} of {len(sweep['trials'])} trials {state}" for state, count in unscored.items()]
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


@dataclass(frozen=True)
class StageRow:
    """One stage, or several seeds or folds that are in the same state for the same reason."""

    stages: Sequence[StageStatus]

    @property
    def first(self) -> StageStatus:
        return self.stages[0]

    @property
    def name(self) -> str:
        return folded_name([stage["name"] for stage in self.stages])

    def describe(self, describe_one: Callable[[StageStatus], str] = stage_line) -> str:
        if len(self.stages) == 1:
            return describe_one(self.first)
        seconds = sum(stage["seconds"] or 0 for stage in self.stages)
        shared = self.first.copy()
        shared.update({"seconds": None, "metrics": None})
        count = describe_folded([stage["name"] for stage in self.stages])
        total = f"{format_roughly(seconds)} in all" if seconds else ""
        return "; ".join(filter(None, (count, total, describe_one(shared))))


def stage_rows(stages: Sequence[StageStatus], unfolded: bool = False) -> list[StageRow]:
    def look(stage: StageStatus) -> Hashable:
        line = None if stage["state"] == "done" else stage_line(stage)
        return stage["name"] if unfolded else (stage["state"], stage["job_id"], stage["slurm_state"], line)

    return [StageRow(alike) for alike in fold(stages, lambda stage: stage["name"], look)]


def explain_failures(status: Status) -> list[str]:
    """Each cause once, with the stages that it struck and what to do."""
    struck: dict[str, list[str]] = {}
    for stage in status["stages"]:
        if stage["state"] == "failed":
            cause = "\n".join(filter(None, (stage["why"], stage["advice"])))
            struck.setdefault(cause, []).append(stage["name"])
    return [
        f"{', '.join(map(folded_name, fold(names, str, bool)))} failed: {cause}\n"
        f"Its log: sarto logs {status['name']} {names[0]}"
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


def run_view(status: Status, unfolded: bool = False) -> RenderableType:
    numbered = any(stage["job_id"] for stage in status["stages"])
    table, rows = _table("Stage", "State", "Job" * numbered, ""), stage_rows(status["stages"], unfolded)
    folded = len(rows) < len(status["stages"])
    # A group's models go under its name, or theirs would leave no room in 80 columns.
    for group, members in groupby(rows, key=lambda row: _group(row.first["name"])):
        if group:
            table.add_row(group)
        for row in members:
            _add_stage(table, row.name.replace(f"{group}/", "  ", 1) if group else row.name, row)
            if sweep := row.first["sweep"]:
                folded |= _add_trials(table, sweep, unfolded)
    notes = [
        f"To list every stage and trial: sarto status {status['name']} --all" * folded,
        *describe_spreads(status),
        *explain_failures(status),
        status["note"],
        status["advice"],
    ]
    heading = Text.assemble((status["name"], "bold"), ": ", state_text(status["state"]), _caveat(status))
    return Group(heading, table, *(Text("\n" + plain(note)) for note in notes if note))


def _caveat(status: Status) -> str:
    return ", but cannot finish" * (status["state"] in UNDER_WAY and bool(_in_state(status, "stopped")))


def _in_state(status: Status, *states: State) -> list[StageStatus]:
    return [stage for state in states for stage in status["stages"] if stage["state"] == state]


def _group(name: str) -> str:
    return name.rpartition("/")[0] if name.startswith("finetune/") else ""


def _add_stage(table: Table, name: str, row: StageRow) -> None:
    stage = row.first
    unusual = [] if stage["slurm_state"] in _SAID_OTHERWISE else [stage["slurm_state"]]
    detail = one_line("; ".join(filter(None, (*unusual, row.describe(describe_stage)))))
    style = "bold red" if stage["silent_for"] else ""
    table.add_row(name, state_text(stage["state"]), stage["job_id"] or "", Text(detail, style))


def _add_trials(table: Table, sweep: SweepStatus, unfolded: bool) -> bool:
    """A long sweep shows its best trial, the unfinished ones and a few errors. Returns whether it is one."""
    trials = shown = sweep["trials"]
    if len(trials) > _MOST_TRIALS and not unfolded:
        errors = [trial for trial in trials if trial["error"]]
        ended = {t["number"] for t in trials if t["state"] in ("finished", "stopped")} - {sweep["best"]}
        ended |= {trial["number"] for trial in errors[_MOST_ERRORS:]}
        shown = [trial for trial in trials if trial["number"] not in ended]
    for trial in shown:
        best = trial["number"] == sweep["best"]
        detail = Text(one_line("best: " * best + describe_trial(sweep, trial)), "bold" * best)
        table.add_row(f"  {trial['name']}", state_text(trial_state(trial)), "", detail)
    if rest := Counter(map(trial_state, trials)) - Counter(map(trial_state, shown)):
        table.add_row(
            f"  {rest.total()} more", "", "", ", ".join(f"{n} {state}" for state, n in rest.items())
        )
    return bool(rest)


def runs_view(statuses: Sequence[Status]) -> RenderableType:
    table = _table("Run", "State", "Stages", "")
    for status in statuses:
        done = f"{len(_in_state(status, 'done'))}/{len(status['stages'])}"
        table.add_row(status["name"], state_text(status["state"]), done, one_line(_lead(status)))
    return Group(table, *(Text(plain(note)) for note in {status["note"] for status in statuses} if note))


def _lead(status: Status) -> str:
    """The stage that says most about a run."""
    leads = _in_state(status, "failed", "stopped", "running", "waiting")
    if not leads:
        return ""
    line = _first_line(f"{leads[0]['name']}: {stage_line(leads[0])}")
    return f"{line}; run it again to continue" if leads[0]["advice"] == RESUME else line


def _table(*headings: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings[:-1]:
        table.add_column(heading, no_wrap=True)
    table.add_column(headings[-1], overflow="fold")
    return table
