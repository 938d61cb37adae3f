"""One label for each text."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict

from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.label_sets import look_like_lists
from sarto.corpus.labelled.labels import Item, listed
from sarto.corpus.labelled.numbers import look_like_scores
from sarto.corpus.labelled.texts import read_classes
from sarto.corpus.readers import Notes
from sarto.corpus.readers.findings import shown
from sarto.jobs.reporting.chapter import Block, Paragraph
from sarto.jobs.reporting.table import Cell, Table
from sarto.jobs.tasks.kind import TaskKind
from sarto.jobs.tasks.records import ModelResult, Scores
from sarto.jobs.tasks.scored_split import ScoredSplit

if TYPE_CHECKING:
    import numpy as np

    from sarto.jobs.models.folder import Predictor
    from sarto.jobs.tasks.tallies import Tallies

MOST_CLASSES_IN_A_MATRIX = 40


class ClassAnswer(TypedDict):
    label: str
    probability: float
    probabilities: NotRequired[dict[str, float]]


class Classification(TaskKind[ClassAnswer]):
    name, problem_type = "classification", "single_label_classification"
    metrics = ("weighted_f1", "macro_f1", "micro_f1", "accuracy")
    default_metric, shown = "weighted_f1", ("weighted_f1", "macro_f1", "accuracy")
    stored_columns = ("id", "label", "probability", "gold", "text", "text_pair")
    thresholds_for = "class"
    title, verb = "Text classifier", "chooses among"

    def read(self, path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
        return read_classes(path, reading, labelled, notes)

    def doubts(self, labels: Collection[str]) -> list[str]:
        found = []
        if example := look_like_lists(labels):
            found.append(
                f"labels such as {shown(example)} look like lists, and each list counts as one class. For "
                "several labels in a row, set `kind: multilabel`."
            )
        if look_like_scores(labels):
            found.append(
                f"the labels ({listed(list(labels))}) look like scores, and each counts as one class. "
                "To predict a number, set `kind: regression`."
            )
        return found

    def nothing_to_learn(self, gold: Sequence[str]) -> str | None:
        return f"every row has the label {gold[0]!r}" if len(set(gold)) == 1 else None

    def withheld(self, test: Sequence[str], train: Sequence[str]) -> tuple[bool, str] | None:
        if len(set(test)) != 1:
            return None
        found = f"every label is {shown(test[0])}"
        if test[0] in train:
            return False, f"{found}. If that is a placeholder, its scores mean nothing: remove the column."
        return True, f"{found}, so it counts as unlabelled."

    def targets(self, labels: Sequence[str], gold: Sequence[str]) -> list[tuple[int] | None]:
        return list(map({label: (column,) for column, label in enumerate(labels)}.get, gold))

    def score(self, labels: Sequence[str], gold: Sequence[str], answers: Sequence[str]) -> Scores:
        """scikit-learn's. A macro average covers the classes that occur in `gold` or in `answers`."""
        import numpy as np
        from sklearn import metrics

        from sarto.jobs.tasks.tallies import by_class

        names = [*labels, *sorted({*gold, *answers} - set(labels))]
        number = {name: i for i, name in enumerate(names)}
        both = [np.array([number[label] for label in column]) for column in (gold, answers)]
        every = np.arange(len(names))
        # It remarks on a file with one class, or few rows a class.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            parts = metrics.precision_recall_fscore_support(*both, labels=every, zero_division=0)
            return Scores(
                rows=len(gold),
                accuracy=float(metrics.accuracy_score(*both)),
                weighted_f1=float(metrics.f1_score(*both, average="weighted", zero_division=0)),
                macro_f1=float(metrics.f1_score(*both, average="macro", zero_division=0)),
                micro_f1=float(metrics.f1_score(*both, average="micro", zero_division=0)),
                classes=by_class(names, *parts),
                confusion=metrics.confusion_matrix(*both, labels=every).tolist(),
            )

    def tally(self, labels: Sequence[str], gold: Sequence[str], answers: Sequence[str]) -> Tallies:
        from sarto.jobs.tasks.tallies import tally

        return tally(labels, [(g,) for g in gold], [(a,) for a in answers], lambda label: {tuple(label)})

    def majority(self, gold: Sequence[str]) -> str:
        return Counter(gold).most_common(1)[0][0]

    def answer(self, model: Predictor, inputs: Sequence[str], probabilities: bool) -> Iterator[ClassAnswer]:
        labels, found = model.info.labels, model.probabilities(inputs)
        for row, column in zip(found.tolist(), self.choose(found, inputs), strict=True):
            answer = ClassAnswer(label=labels[column], probability=round(row[column], 6))
            if probabilities:
                answer["probabilities"] = {label: round(p, 6) for label, p in zip(labels, row, strict=True)}
            yield answer

    def csv_header(self, labels: Sequence[str], probabilities: bool) -> list[str]:
        return ["id", "label", "probability", *(f"p({label})" for label in labels if probabilities), "text"]

    def csv_rows(self, number: int, item: Item, answer: ClassAnswer) -> list[list[object]]:
        each = answer.get("probabilities", {}).values()
        return [[item.id, answer["label"], answer["probability"], *each, *item.texts]]

    def stored_row(self, given: str, answer: str, gold: str, probabilities: np.ndarray) -> dict[str, object]:
        [column] = self.choose(probabilities[None], [given])
        return {"label": answer, "probability": round(float(probabilities[column]), 4), "gold": gold}

    def tables(self, split: ScoredSplit) -> list[Table]:
        return [split.f1_by_class()]

    def details(self, split: ScoredSplit, model: ModelResult) -> list[Block]:
        return [split.by_class(model), _confusion(split, model)]


KIND = Classification()


def _confusion(split: ScoredSplit, model: ModelResult) -> Block:
    scores, seeds = split.of(model), len(model["runs"])
    if len(scores["classes"]) > MOST_CLASSES_IN_A_MATRIX:
        return Paragraph("The confusion matrix is too large to show. It is in results.json.")
    rows = [
        [Cell(f"{number}. {entry['label']}"), *(Cell(f"{n:,}", {"": n}, n / max(sum(row), 1)) for n in row)]
        for number, (entry, row) in enumerate(zip(scores["classes"], scores["confusion"], strict=True), 1)
    ]
    header = ["Gold", *(str(number) for number in range(1, len(rows) + 1))]
    note = "Columns are the answers, numbered like the rows." + f" Summed over {seeds} seeds." * (seeds > 1)
    return split.table_of_one("confusion", "confusion", model, header, rows, [note])
