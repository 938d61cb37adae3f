"""A task's results on one split that has labels, as its tables see them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.table import Cell, Table, count, percent, score
from sarto.jobs.tasks.records import PARTS, ClassScores, ModelResult, OverSeeds, TaskResult

MARKS = {
    "epoch": ("*", "the best epoch"),
    "settings": ("†", "the settings"),
    "members": ("‡", "the members"),
    "thresholds": ("§", "the thresholds"),
}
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
        metric = self.task["metric"]
        return max(whole, key=lambda m: METRICS[metric].gain(self.of(m)[metric]["mean"]), default=None)

    @cached_property
    def with_bases(self) -> list[tuple[ModelResult, ModelResult]]:
        """Each model of an adapted encoder that was compared with one of its base, and that one."""
        named = {model["name"]: model for model in self.scored}
        compared = (model for model in self.scored if "versus_base" in self.of(model)[self.task["metric"]])
        return [(model, named[str(model["base"]["model"])]) for model in compared]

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

    def f1_by_class(self) -> Table:
        rows = []
        for same in zip(*(self.of(model)["classes"] for model in self.scored), strict=True):
            scores = (percent(one["f1"], ".1f", one["f1"]) for one in same)
            rows.append([Cell(same[0]["label"]), count(same[0]["support"]), *scores])
        header = ["Class", "Rows", *(self.name_cell(model).text for model in self.scored)]
        return self.table("f1", "F1 by class", header, rows, self.notes(self.scored), printed=False)

    def by_class(self, model: ModelResult) -> Table:
        header = ["Class", "Precision", "Recall", "F1", "Rows"]
        rows = list(map(class_cells, self.of(model)["classes"]))
        notes = ["Means over seeds."] if len(model["runs"]) > 1 else []
        return self.table_of_one("classes", "by class", model, header, rows, notes)


def headline(scores: Mapping[str, Any]) -> dict[str, str]:
    """One model's main `Scores` as they are shown, by their headers."""
    found = {METRICS[name].title: score(name, scores[name]).text for name in METRICS if name in scores}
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


def has_one_seed(model: ModelResult) -> bool:
    """Whether it is one draw of a model whose score depends on the seed."""
    return len(model["runs"]) == 1 and model["model"] in ("transformer", "fusion")


def full_name(model: ModelResult) -> str:
    if model["complete"]:
        return model["name"]
    state = f"{len(model['runs'])} of {model['planned']} seeds" if model["runs"] else "unfinished"
    return f"{model['name']} [{state}]"
