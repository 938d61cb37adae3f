"""Thresholds and calibration in the report."""

from collections.abc import Iterator, Mapping

from sarto.configs.records import read_content
from sarto.configs.task_kinds import METRICS
from sarto.jobs.reporting.chapter import Chapter, Fold, Part
from sarto.jobs.reporting.table import Cell, Table, number, percent, score
from sarto.jobs.stages.decision.record import DECISION_FILE, DecisionRecord
from sarto.jobs.store.run import Run

Records = Mapping[str, DecisionRecord]

_FITTED = "§"


class Decisions(Chapter[DecisionRecord]):
    key = "decisions"

    def gather(self, run: Run) -> dict[str, DecisionRecord]:
        """By the model's path in the run's folder."""
        outputs = run.outputs("decision")
        return {s.name.removeprefix("decision/"): read_content(f / DECISION_FILE) for s, f in outputs}

    def brief(self, records: Records) -> list[Table]:
        return [table for table in (_thresholds(records), _calibration(records)) if table.rows]

    def parts(self, run: Run, records: Records) -> list[Part]:
        return [Part("Thresholds and calibration", [*self.brief(records), *_values(records)])]


def _place(model: str, record: DecisionRecord, split: str) -> list[Cell]:
    fitted = split == record["fitted_on"]
    text = split.replace("_", " ") + f" {_FITTED}" * fitted
    return [Cell(model.partition("/")[2]), Cell(text, {"": split, "fitted on it": "yes" if fitted else "no"})]


def _thresholds(records: Records) -> Table:
    rows = []
    for model, record in records.items():
        if tuned := record["thresholds"]:
            metric = tuned["metric"]
            for split, change in tuned["scores"].items():
                fair = tuned["cross_fitted"] if split == record["fitted_on"] else None
                figures = (score(metric, value) for value in (change["before"], change["after"], fair))
                rows.append([*_place(model, record, split), Cell(METRICS[metric].title), *figures])
    header = ["Model", "Split", "Metric", "Without", "With", "Cross-fitted"]
    notes = [
        f"{_FITTED} The thresholds were tuned on these rows, so the score with them is optimistic.",
        "Cross-fitted: each fifth of dev is scored with thresholds tuned on the other four fifths.",
    ]
    return Table(
        "thresholds", "Scores without and with tuned thresholds", header, rows, notes, text_columns=3
    )


def _calibration(records: Records) -> Table:
    rows = []
    for model, record in records.items():
        if fitted := record["calibration"]:
            for split, change in fitted["errors"].items():
                figures = [number(fitted["temperature"]), percent(change["before"]), percent(change["after"])]
                rows.append(_place(model, record, split) + figures)
    header = ["Model", "Split", "Temperature", "ECE before", "ECE after"]
    notes = [
        "Expected calibration error (ECE) is the mean gap between confidence and accuracy, in percent.",
        f"{_FITTED} The temperature was fitted on these rows, so their error after it is optimistic.",
    ]
    return Table("calibration", "Calibration", header, rows, notes, text_columns=2)


def _values(records: Records) -> Iterator[Fold]:
    for model, record in records.items():
        if tuned := record["thresholds"]:
            rows = [[Cell(label), number(value, ".3g")] for label, value in tuned["values"].items()]
            name, title = f"thresholds.{model.replace('/', '.')}", f"{model}: thresholds"
            yield Fold(title, [Table(name, title, ["Label", "Threshold"], rows, printed=False)])
