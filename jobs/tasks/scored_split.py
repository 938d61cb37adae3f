"""A task's results on one split that has labels, as its tables see them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sarto.jobs.reporting.table import METRIC_NAMES, Cell, Table, count, percent
from sarto.jobs.tasks.records import PARTS, ClassScores, ModelResult, OverSeeds, TaskResult

MARKS = {"epoch": ("*", "the best epoch"), "settings": ("†", "the settings"), "members": ("‡", "the members")}
"""What dev can pick for a model."""


@dataclass(frozen=True)
class ScoredSplit:
    name: str
    task: TaskResult
    split: str

    @cached_property
    def scored(self) -> list[ModelResult]:
        return [model for model in self.task["models"] if model["runs"]]

    @property
    def best(self) -> ModelResult | None:
        """Among the models that have all their seeds."""
        whole = [model for model in self.scored if model["complete"]]
        return max(whole, key=lambda model: self.of(model)[self.task["metric"]]["mean"], default=None)

    def of(self, model: ModelResult) -> OverSeeds:
        return model["scores"][self.split]

    def name_cell(self, model: ModelResult) -> Cell:
        """With its marks, so that no table shows a selected or partial score as anything else."""
        picked = model["picked_on_dev"] if self.split == "dev" else []
        name = full_name(model)
        marks = "".join(MARKS[choice][0] for choice in picked)
        return Cell(f"{name} {marks}".strip(), {"": name, "picked on dev": " ".join(picked)})

    def notes(self, models: Sequence[ModelResult]) -> list[str]:
        return dev_notes(models) if self.split == "dev" else []

    def table(self, name: str, title: str, *content: Any, **options: Any) -> Table:
        where = f"{self.name}, {self.split}"
        return Table(f"{name}.{self.name}.{self.split}", f"{where}: {title}", *content, **options)

    def table_of_one(self, name: str, title: str, model: ModelResult, *content: Any) -> Table:
        words = re.findall(r"[\w-]+", model["name"].replace(" (", ".by-"))
        title = f"{self.name}, {self.split}, {self.name_cell(model).text}: {title}"
        header, rows, notes = content
        name = ".".join([name, self.name, self.split, *words])
        return Table(name, title, header, rows, notes + self.notes([model]), printed=False)


def headline(scores: Mapping[str, Any]) -> dict[str, str]:
    """One model's main `Scores` as they are shown, by their headers."""
    found = {
        title: percent(scores[metric]).text for metric, title in METRIC_NAMES.items() if metric in scores
    }
    return {"Rows": f"{scores['rows']:,}", **found}


def class_cells(scores: ClassScores) -> list[Cell]:
    return [Cell(scores["label"]), *(percent(scores[part]) for part in PARTS), count(scores["support"])]


def dev_notes(models: Sequence[ModelResult]) -> list[str]:
    """What a reader of these models' dev scores must know."""
    used = [MARKS[c] for c in MARKS if any(c in model["picked_on_dev"] for model in models)]
    picked = ", ".join(f"{mark} {what}" for mark, what in used)
    notes = [f"Optimistic, because dev also picked: {picked}."] if used else []
    if refitted := ", ".join(model["name"] for model in models if model["refit"]):
        notes.append(f"Scored before the last fit on train and dev together: {refitted}.")
    return notes


def full_name(model: ModelResult) -> str:
    if model["complete"]:
        return model["name"]
    state = f"{len(model['runs'])} of {model['planned']} seeds" if model["runs"] else "unfinished"
    return f"{model['name']} [{state}]"
