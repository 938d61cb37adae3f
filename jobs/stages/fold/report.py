"""Out-of-fold scores in the report."""

from collections.abc import Mapping
from typing import TypedDict

from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.chapter import Chapter, Part
from sarto.jobs.reporting.table import Cell, Table, count, spread
from sarto.jobs.store.run import Run
from sarto.jobs.tasks.records import Metric
from sarto.jobs.tasks.scored_split import MARKS


class FoldedResult(TypedDict):
    """A row of the task's tables, on all of train. Its figures are means over seeds."""

    name: str
    metric: Metric
    score: float
    sd: float | None
    folds: list[float]
    """The score on each fold's held-out rows, with any thresholds. An ensemble has none."""
    picked: list[str]
    """What these same rows chose."""


Records = Mapping[str, list[FoldedResult]]


class CrossValidation(Chapter[list[FoldedResult]]):
    key = "cross_validation"

    def gather(self, run: Run) -> dict[str, list[FoldedResult]]:
        from sarto.jobs.stages.fold.results import folded_results

        tasks = dict.fromkeys(stage.labels["task"] for stage in run.of_kind("fold"))
        return {task: folded_results(run, task) for task in tasks}

    def brief(self, records: Records) -> list[Table]:
        return [_table(task, models) for task, models in records.items() if models]

    def parts(self, run: Run, records: Records) -> list[Part]:
        return [Part("Cross-validation", self.brief(records))]


def _table(task: str, models: list[FoldedResult]) -> Table:
    metric, rows = models[0]["metric"], []
    for model in models:
        name, marks = model["name"], "".join(MARKS[choice][0] for choice in model["picked"])
        cell = Cell(f"{name} {marks}".strip(), {"": name, "picked out of fold": " ".join(model["picked"])})
        folds = model["folds"]
        ends = (spread(end(folds), None, metric=metric) if folds else count(None) for end in (min, max))
        rows.append(
            [cell, spread(model["score"], model["sd"], metric=metric), count(len(folds) or None), *ends]
        )
    notes = ["Each row of train is predicted by the model that held it out."]
    if used := [" ".join(MARKS[c]) for c in MARKS if any(c in model["picked"] for model in models)]:
        notes.append(f"Optimistic, because these rows also picked: {', '.join(used)}.")
    header = ["Model", METRICS[metric].title, "Folds", "Lowest fold", "Highest fold"]
    return Table(f"folds.{task}", f"{task}, out of fold", header, rows, notes)
