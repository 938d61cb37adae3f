"""Sweeps in the report."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from sarto.configs.records import read_record
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.task import Task
from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.chapter import Block, Chapter, Chart, LiveChart, Paragraph, Part
from sarto.jobs.reporting.table import NOTHING, Cell, Table, count, score, setting
from sarto.jobs.store.run import Run, ledger_file
from sarto.jobs.store.stage import Stage
from sarto.jobs.sweep.ledger import SEARCH_FILE, TrialState, find_ledger
from sarto.jobs.tasks.kinds import TASK_KINDS


class TrialRecord(TypedDict):
    """An `Entry` as JSON. In `results.json`, `encoder` is a name and no position."""

    number: int
    settings: dict[str, Any]
    encoder: int | str | None
    state: TrialState
    curve: list[dict[str, float]]
    error: str | None
    score: float | None


class LedgerRecord(TypedDict):
    winner: int | None
    trials: list[TrialRecord]


class SweepRecord(LedgerRecord):
    task: str
    metric: str


class Sweeps(Chapter[SweepRecord]):
    key = "sweeps"

    def gather(self, run: Run) -> dict[str, SweepRecord]:
        return {s.labels["group"]: _sweep(run.recipe(), s, folder) for s, folder in run.outputs("search")}

    def brief(self, records: Mapping[str, SweepRecord]) -> Iterable[Table | Paragraph]:
        return [winners_table(records)]

    def parts(self, run: Run, records: Mapping[str, SweepRecord]) -> list[Part]:
        blocks: list[Block] = [winners_table(records)]
        for name, sweep in records.items():
            blocks.append(sweep_table(name, sweep))
            if any(len(trial["curve"]) > 1 for trial in sweep["trials"]):
                blocks.append(_chart(name, sweep, sweep["metric"]))
        return [Part("Sweeps", blocks)]

    def live_charts(self, run: Run) -> Iterator[LiveChart]:
        for stage in run.of_kind("search"):
            sweep = find_ledger(file := ledger_file(run, stage))
            if sweep and any(trial["curve"] for trial in sweep["trials"]):
                draw = partial(_chart, stage.name, _named(sweep, stage), _metric(run.recipe(), stage))
                yield LiveChart(stage.name, (file,), draw)


def sweeps_so_far(run: Run) -> dict[str, LedgerRecord]:
    """Each sweep's trials and winner, finished or not, by its stage's name."""
    stages = run.of_kind("search", "script_search")
    return {s.name: sweep for s in stages if (sweep := find_ledger(ledger_file(run, s)))}


def _chart(name: str, sweep: LedgerRecord, metric: str) -> Chart:
    from sarto.jobs.reporting.charts import sweep_chart

    return sweep_chart(name, sweep, metric)


def _metric(recipe: Recipe, stage: Stage) -> str:
    """By the stage's own settings: in a run with variants, its group is not the recipe's."""
    task = recipe.tasks.get(stage.labels["task"])
    kind = TASK_KINDS[task.kind if task else Task.model_fields["kind"].default]
    return kind.leading(stage.settings.get("training", {}).get("metric"))


def _score(sweep: SweepRecord, trial: TrialRecord) -> Cell:
    """A sweep maximises, so it keeps an error as a negative score."""
    return score(sweep["metric"], trial["score"] and METRICS[sweep["metric"]].gain(trial["score"]))


def _named(sweep: LedgerRecord, stage: Stage) -> LedgerRecord:
    """The ledger knows an encoder by its position in the group."""
    names: dict[object, str] = dict(enumerate(stage.labels.get("encoders", ())))
    trials: list[TrialRecord] = [{**t, "encoder": names.get(t.get("encoder"))} for t in sweep["trials"]]
    return {"winner": sweep["winner"], "trials": trials}


def _sweep(recipe: Recipe, stage: Stage, folder: Path) -> SweepRecord:
    group = recipe.finetune[stage.labels["group"]]
    record = _named(read_record(folder / SEARCH_FILE), stage)
    metric = _metric(recipe, stage)
    return {"task": group.task, "metric": metric, "winner": record["winner"], "trials": record["trials"]}


def winners_table(records: Mapping[str, SweepRecord]) -> Table:
    rows = []
    for name, sweep in records.items():
        winner = next(trial for trial in sweep["trials"] if trial["number"] == sweep["winner"])
        drawn = ({"encoder": winner["encoder"]} if winner["encoder"] else {}) | winner["settings"]
        text = ", ".join(f"{key}: {setting(value)}" for key, value in drawn.items())
        rows.append([Cell(name), Cell(text), count(len(sweep["trials"])), _score(sweep, winner)])
    return Table(
        "sweeps", "Sweeps and their winners", ["Group", "Winner", "Trials", "Dev score"], rows, text_columns=2
    )


def sweep_table(name: str, sweep: SweepRecord) -> Table:
    trials = sorted(sweep["trials"], key=lambda t: (t["score"] is None, -(t["score"] or 0)))
    trials.sort(key=lambda t: t["number"] != sweep["winner"])
    keys = list(trials[0]["settings"])
    rows = [
        [
            Cell(str(t["number"])),
            Cell("winner", strong=True) if t["number"] == sweep["winner"] else Cell(t["state"]),
            Cell(str(t["encoder"] or NOTHING)),
            *(Cell(setting(value := t["settings"].get(key)), {"": value}) for key in keys),
            count(len(t["curve"])),
            _score(sweep, t),
        ]
        for t in trials
    ]
    header = ["Trial", "State", "Encoder", *keys, "Epochs", METRICS[sweep["metric"]].title]
    notes = [f"Trial {trial['number']} failed: {trial['error']}" for trial in trials if trial["error"]]
    title = f"{name}: every trial's best epoch on {sweep['task']}, dev"
    return Table(f"sweep.{name}", title, header, rows, notes, text_columns=3, printed=False)
