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
_MOST_CONFUSED = 16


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
    """With many classes, it has those of the commonest mistakes, and one column for all other answers."""
    scores, seeds = split.of(model), len(model["runs"])
    matrix, total = scores["confusion"], len(scores["classes"])
    shown = list(range(total)) if total <= MOST_CLASSES_IN_A_MATRIX else _most_confused(matrix)
    header = ["Gold", *map(str, range(1, len(shown) + 1))]
    notes = [
        "Columns are predictions, numbered like the rows." + f" Summed over {seeds} seeds." * (seeds > 1)
    ]
    if partial := len(shown) < total:
        header.append("Other")
        notes.append(
            f"Of {total:,} classes, it shows the {len(shown)} with the most frequent confusions. "
            "The whole matrix is in results.json."
        )
    if not shown:
        return Paragraph(f"No confusion matrix is shown: it made no mistake on any of the {total:,} classes.")
    rows = []
    for number, gold in enumerate(shown, 1):
        counts, support = [matrix[gold][answer] for answer in shown], sum(matrix[gold])
        counts += [support - sum(counts)] * partial
        cells = (Cell(f"{n:,}", {"": n}, n / max(support, 1)) for n in counts)
        rows.append([Cell(f"{number}. {scores['classes'][gold]['label']}"), *cells])
    return split.table_of_one("confusion", "confusion", model, header, rows, notes)


def _most_confused(matrix: Sequence[Sequence[int]]) -> list[int]:
    """Classes that are confused with each other come side by side."""
    mistakes = (
        (-n, gold, answer)
        for gold, row in enumerate(matrix)
        for answer, n in enumerate(row)
        if n and gold != answer
    )
    classes = dict.fromkeys(one for _, *pair in sorted(mistakes) for one in pair)
    return list(classes)[:_MOST_CONFUSED]
