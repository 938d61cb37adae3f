"""The tables of a task in `results.json`."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sarto.jobs.reporting.table import (
    METRIC_NAMES,
    NOTHING,
    Cell,
    Table,
    between,
    count,
    percent,
    setting,
    spread,
)

MOST_CLASSES_IN_A_MATRIX = 40

_SHOWN = {"classification": ("weighted_f1", "macro_f1", "accuracy"), "ner": ("micro_f1", "macro_f1")}
_MARKS = {
    "epoch": ("*", "the best epoch"),
    "settings": ("†", "the settings"),
    "members": ("‡", "the members"),
}

Model = dict[str, Any]


@dataclass(frozen=True)
class SplitTables:
    """The tables of one split that has labels."""

    name: str
    task: dict[str, Any]
    split: str

    @cached_property
    def scored(self) -> list[Model]:
        return [model for model in self.task["models"] if model["runs"]]

    @property
    def metrics(self) -> list[str]:
        """The task's own comes first."""
        return list(dict.fromkeys([self.task["metric"], *_SHOWN[self.task["kind"]]]))[:3]

    @property
    def best(self) -> Model | None:
        """Among the models that have all their seeds."""
        whole = [model for model in self.scored if model["complete"]]
        return max(whole, key=lambda model: self.of(model)[self.task["metric"]]["mean"], default=None)

    def of(self, model: Model) -> dict[str, Any]:
        return model["scores"][self.split]

    def overview(self) -> list[Table]:
        tables = [self._scores(), self._unseen(), self._comparison(), self._entities(), self._f1_by_class()]
        return [table for table in tables if table.rows]

    def details(self, model: Model) -> list[Table]:
        if self.task["kind"] == "ner":
            return []
        small = len(self.of(model)["classes"]) <= MOST_CLASSES_IN_A_MATRIX
        return [self._classes(model), *([self._confusion(model)] if small else [])]

    def _table(self, kind: str, title: str, *content: Any, **options: Any) -> Table:
        return Table(
            f"{kind}.{self.name}.{self.split}", f"{self.name}, {self.split}: {title}", *content, **options
        )

    def name_cell(self, model: Model) -> Cell:
        """With its marks, so that no table shows a selected or partial score as anything else."""
        picked = model["picked_on_dev"] if self.split == "dev" else []
        name = full_name(model)
        marks = "".join(_MARKS[choice][0] for choice in picked)
        return Cell(f"{name} {marks}".strip(), {"": name, "picked on dev": " ".join(picked)})

    def notes(self, models: list[Model]) -> list[str]:
        return dev_notes(models) if self.split == "dev" else []

    def _scores(self) -> Table:
        first, *others = self.metrics
        rows = []
        if majority := self.task["majority"]:
            figures = [spread(majority["scores"][self.split][metric], None) for metric in self.metrics]
            rows.append([Cell("majority class"), count(None), figures[0], between(None), *figures[1:]])
        for model in self.task["models"]:
            seeds = count(None if model["model"] == "ensemble" else len(model["runs"]))
            if not model["runs"]:
                rows.append(
                    [Cell(full_name(model)), seeds, count(None), between(None), *[count(None)] * len(others)]
                )
                continue
            scores = self.of(model)
            lead = spread(scores[first]["mean"], scores[first]["sd"], strong=model is self.best)
            rest = [spread(scores[metric]["mean"], scores[metric]["sd"]) for metric in others]
            rows.append([self.name_cell(model), seeds, lead, between(scores[first]["interval"]), *rest])
        header = ["Model", "Seeds", METRIC_NAMES[first], "95% CI", *(METRIC_NAMES[m] for m in others)]
        notes = ["Mean ± standard deviation over seeds. The interval resamples rows and seeds."]
        total = self.task["splits"][self.split]["rows"]
        unit = "sentences" if self.task["kind"] == "ner" else "rows"
        return self._table("scores", f"{total:,} {unit}", header, rows, notes + self.notes(self.scored))

    def _unseen(self) -> Table:
        models = [model for model in self.scored if self.of(model)["unseen"]]
        metrics = self.metrics[:2]
        header = [
            "Model",
            *(text for m in metrics for text in (METRIC_NAMES[m], f"{METRIC_NAMES[m]}, unseen")),
        ]
        rows = []
        for model in models:
            pairs = [scores[m] for m in metrics for scores in (self.of(model), self.of(model)["unseen"])]
            rows.append([self.name_cell(model), *(spread(pair["mean"], pair["sd"]) for pair in pairs)])
        unseen = self.of(models[0])["unseen"]["rows"] if models else 0
        title = f"all rows, and the {unseen:,} whose text is not in train"
        return self._table("unseen", title, header, rows, self.notes(models))

    def _comparison(self) -> Table:
        metric = self.task["metric"]
        models = [model for model in self.scored if "versus_baseline" in self.of(model)[metric]]
        rows = []
        for model in models:
            versus = self.of(model)[metric]["versus_baseline"]
            low, high = versus["interval"]
            verdict = "better" if low > 0 else "worse" if high < 0 else "not clear"
            difference = percent(versus["difference"], "+z.2f")
            rows.append([self.name_cell(model), difference, between((low, high), signed=True), Cell(verdict)])
        baseline = next((full_name(m) for m in self.scored if m["name"] == self.task["baseline"]), None)
        notes = ["A paired bootstrap. A difference is not clear while its interval holds zero."]
        if any(len(model["runs"]) == 1 and model["model"] in ("transformer", "fusion") for model in models):
            notes.append("With one seed, the interval says nothing of how far another seed would move it.")
        header = ["Model", "Difference", "95% CI", "Verdict"]
        title = f"{METRIC_NAMES[metric]} against {baseline}"
        return self._table("comparison", title, header, rows, notes + self.notes(models))

    def _entities(self) -> Table:
        parts = ("precision", "recall", "f1")
        rows = []
        for model in self.scored if self.task["kind"] == "ner" else []:
            scores, name = self.of(model), self.name_cell(model)
            total = sum(entry["support"] for entry in scores["classes"])
            averages = [
                {
                    "label": f"{kind} average",
                    "support": total,
                    **{p: scores[f"{kind}_{p}"]["mean"] for p in parts},
                }
                for kind in ("micro", "macro")
            ]
            for i, entry in enumerate(scores["classes"] + averages):
                first = Cell("", name.values) if i else name
                rows.append(
                    [
                        first,
                        Cell(entry["label"]),
                        *(percent(entry[p]) for p in parts),
                        count(entry["support"]),
                    ]
                )
        header = ["Model", "Class", "Precision", "Recall", "F1", "Entities"]
        notes = ["Means over seeds. An entity counts only when its type and both of its ends are right."]
        return self._table(
            "entities", "by class", header, rows, notes + self.notes(self.scored), text_columns=2
        )

    def _f1_by_class(self) -> Table:
        models = self.scored if self.task["kind"] != "ner" else []
        rows = [
            [
                Cell(same[0]["label"]),
                count(same[0]["support"]),
                *(percent(c["f1"], ".1f", c["f1"]) for c in same),
            ]
            for same in zip(*(self.of(model)["classes"] for model in models), strict=True)
        ]
        header = ["Class", "Rows", *(self.name_cell(model).text for model in models)]
        return self._table("f1", "F1 by class", header, rows, self.notes(models), printed=False)

    def _of_one(self, kind: str, title: str, model: Model, *content: Any) -> Table:
        name = ".".join(
            [kind, self.name, self.split, *re.findall(r"[\w-]+", model["name"].replace(" (", ".by-"))]
        )
        title = f"{self.name}, {self.split}, {self.name_cell(model).text}: {title}"
        header, rows, notes = content
        return Table(name, title, header, rows, notes + self.notes([model]), printed=False)

    def _classes(self, model: Model) -> Table:
        rows = [
            [
                Cell(c["label"]),
                *(percent(c[part]) for part in ("precision", "recall", "f1")),
                count(c["support"]),
            ]
            for c in self.of(model)["classes"]
        ]
        notes = ["Means over seeds."] if len(model["runs"]) > 1 else []
        return self._of_one(
            "classes", "by class", model, ["Class", "Precision", "Recall", "F1", "Rows"], rows, notes
        )

    def _confusion(self, model: Model) -> Table:
        scores, seeds = self.of(model), len(model["runs"])
        rows = [
            [
                Cell(f"{number}. {entry['label']}"),
                *(Cell(f"{n:,}", {"": n}, n / max(sum(row), 1)) for n in row),
            ]
            for number, (entry, row) in enumerate(zip(scores["classes"], scores["confusion"], strict=True), 1)
        ]
        header = ["Gold", *(str(number) for number in range(1, len(rows) + 1))]
        note = "Columns are the answers, numbered like the rows." + (
            f" Summed over {seeds} seeds." * (seeds > 1)
        )
        return self._of_one("confusion", "confusion", model, header, rows, [note])


def dev_notes(models: list[Model]) -> list[str]:
    """What a reader of these models' dev scores must know."""
    used = [_MARKS[c] for c in _MARKS if any(c in model["picked_on_dev"] for model in models)]
    picked = ", ".join(f"{mark} {what}" for mark, what in used)
    notes = [f"Optimistic, because dev also picked: {picked}."] if used else []
    if refitted := ", ".join(model["name"] for model in models if model["refit"]):
        notes.append(f"Scored before the last fit on train and dev together: {refitted}.")
    return notes


def full_name(model: Model) -> str:
    if model["complete"]:
        return model["name"]
    state = f"{len(model['runs'])} of {model['planned']} seeds" if model["runs"] else "unfinished"
    return f"{model['name']} [{state}]"


def scored_splits(name: str, task: dict[str, Any]) -> list[SplitTables]:
    labelled = [split for split in ("dev", "test") if task["splits"].get(split, {}).get("labelled")]
    return [SplitTables(name, task, split) for split in labelled if task["models"]]


def models_table(name: str, task: dict[str, Any]) -> Table:
    """What each row of the other tables is."""
    rows = []
    for model in task["models"]:
        if model["model"] == "ensemble":
            kept = [m for m in model["members"] if m["weight"] != 0]
            about = ", ".join(
                m["stage"] + (f" ×{m['weight']}" if (m["weight"] or 1) > 1 else "") for m in kept
            )
        else:
            about = ", ".join(f"{key}: {setting(value)}" for key, value in model["settings"].items())
        cells = [full_name(model), model["model"], model.get("encoder") or NOTHING, about or "defaults"]
        rows.append([Cell(text) for text in cells])
    header = ["Model", "Kind", "Encoder", "Settings or members"]
    return Table(f"models.{name}", f"{name}: the models", header, rows, text_columns=4, printed=False)
