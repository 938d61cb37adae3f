"""Any number of labels for each text. An answer is a list of them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.labels import Item, rarest
from sarto.corpus.labelled.texts import read_label_sets
from sarto.corpus.readers import Notes
from sarto.jobs.reporting.chapter import Block
from sarto.jobs.reporting.table import Table
from sarto.jobs.tasks.judgement import Judgement
from sarto.jobs.tasks.kind import WEIGHT_POWERS, TaskKind
from sarto.jobs.tasks.records import ModelResult, Scores
from sarto.jobs.tasks.scored_split import ScoredSplit

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from sarto.jobs.models.folder import Predictor
    from sarto.jobs.tasks.linear_heads import LinearHead
    from sarto.jobs.tasks.tallies import Tallies

LabelSets = Sequence[Sequence[str]]

THRESHOLD = 0.5


class LabelsAnswer(TypedDict):
    labels: list[str]
    probabilities: NotRequired[dict[str, float]]


class Multilabel(TaskKind[LabelsAnswer]):
    name, problem_type, nouns = "multilabel", "multi_label_classification", ("labels", "rows")
    gold_field, link, thresholds_for = "labels", "sigmoid", "label"
    metrics = ("macro_f1", "micro_f1", "weighted_f1", "accuracy")
    default_metric, shown = "macro_f1", ("macro_f1", "micro_f1", "accuracy")
    stored_columns = ("id", "labels", "gold", "text", "text_pair")
    title, verb, floor = "Multi-label classifier", "gives a text any of", "commonest label"
    pipeline_option = "truncation=True, top_k=None"
    pipeline_caveat = "`pipeline` gives every label's probability, and applies no threshold."

    def read(self, path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
        return read_label_sets(path, reading, labelled, notes)

    def nothing_to_learn(self, gold: LabelSets) -> str | None:
        if not any(gold):
            return "no row has a label"
        return "every row has the same labels" if len(set(map(frozenset, gold))) == 1 else None

    def withheld(self, test: LabelSets, train: LabelSets) -> tuple[bool, str] | None:
        return None if any(test) else (True, "no row has a label, so it counts as unlabelled.")

    def strata(self, gold: LabelSets) -> list[str]:
        return rarest(gold)

    def sizes(self, item: Item) -> dict[str, int]:
        return {"no_label": int(not item.labels)}

    def excerpt(self, row: Mapping[str, Any]) -> str:
        labels = "" if row["labels"] is None else f"[{', '.join(row['labels'])}] "
        return labels + super().excerpt(row)

    def targets(self, labels: Sequence[str], gold: LabelSets) -> list[tuple[list[float]]]:
        return [([float(label in own) for label in labels],) for own in gold]

    def loss_weights(self, targets: np.ndarray, columns: int, balance: str) -> np.ndarray:
        """Two rows: each label's weight where it is absent, and where it is present."""
        import numpy as np

        present = targets.sum(axis=0)
        odds = np.maximum(len(targets) - present, 1) / np.maximum(present, 1)
        return np.stack([np.ones(columns), odds ** WEIGHT_POWERS[balance]]).astype(np.float32)

    def total_weight(self, targets: np.ndarray, weights: np.ndarray) -> float:
        return targets.size

    def output_units(self, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each label starts at its odds. From a half, the first steps would only learn that most are rare."""
        import numpy as np

        present = targets.sum(axis=0)
        absent, present = weights * (np.stack([len(targets) - present, present]) + 1)
        return np.ones(len(present)), np.log(present / absent)

    def loss(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        from torch.nn import functional

        each = weights[0] * (1 - targets) + weights[1] * targets
        return functional.binary_cross_entropy_with_logits(logits, targets, each, reduction="sum")

    def linear_head(self) -> LinearHead:
        from sarto.jobs.tasks.linear_heads import EachLabel

        return EachLabel()

    def choose(self, probabilities: np.ndarray, inputs: Sequence[Any]) -> np.ndarray:
        """Whether each row has each label."""
        self.check_rows(probabilities, inputs)
        return probabilities >= (THRESHOLD if self.thresholds is None else self.thresholds)

    def decode(self, labels: Sequence[str], probabilities: np.ndarray, inputs: Sequence[Any]) -> list[Any]:
        return [list(compress(labels, row)) for row in self.choose(probabilities, inputs).tolist()]

    def vote(self, members: Sequence[np.ndarray], inputs: Sequence[Any]) -> np.ndarray:
        from sarto.jobs.tasks.decoding import vote_on_each

        return vote_on_each([self.choose(member, inputs) for member in members])

    def score(self, labels: Sequence[str], gold: LabelSets, answers: LabelSets) -> Scores:
        """The same as scikit-learn's. Accuracy counts the rows whose labels are all right."""
        return self.tally(labels, gold, answers).scores(self.metrics)

    def tally(self, labels: Sequence[str], gold: LabelSets, answers: LabelSets) -> Tallies:
        from sarto.jobs.tasks.tallies import tally

        wanted, given = ([(frozenset(own),) for own in rows] for rows in (gold, answers))
        return tally(labels, wanted, given, lambda row: {(label,) for label in row[0]})

    def judge(
        self,
        labels: Sequence[str],
        probabilities: np.ndarray,
        inputs: Sequence[Any],
        texts: Sequence[str],
        gold: LabelSets,
    ) -> Iterator[Judgement]:
        """Each label that a row has, or was given."""
        for row, answer in enumerate(self.decode(labels, probabilities, inputs)):
            chances = dict(zip(labels, probabilities[row].tolist(), strict=True))
            for label in answer:
                yield Judgement(row, label if label in gold[row] else None, label, chances[label])
            for label in gold[row]:
                if label not in answer:
                    yield Judgement(row, label, None, 1 - chances.get(label, 0))

    def usual_absence(self, labels: Sequence[str], probabilities: np.ndarray, gold: Any) -> dict[str, float]:
        absent = 1 - self.truth(labels, gold)
        means = ((1 - probabilities) * absent).sum(axis=0) / absent.sum(axis=0).clip(1)
        return dict(zip(labels, means.tolist(), strict=True))

    def majority(self, gold: LabelSets) -> list[str]:
        return [Counter(chain.from_iterable(gold)).most_common(1)[0][0]]

    def answer(self, model: Predictor, inputs: Sequence[Any], probabilities: bool) -> Iterator[LabelsAnswer]:
        labels, found = model.info.labels, model.probabilities(inputs)
        for row, chosen in zip(found.tolist(), self.decode(labels, found, inputs), strict=True):
            answer = LabelsAnswer(labels=chosen)
            if probabilities:
                answer["probabilities"] = {label: round(p, 6) for label, p in zip(labels, row, strict=True)}
            yield answer

    def csv_header(self, labels: Sequence[str], probabilities: bool) -> list[str]:
        return ["id", "labels", *(f"p({label})" for label in labels if probabilities), "text"]

    def csv_rows(self, number: int, item: Item, answer: LabelsAnswer) -> list[list[object]]:
        each = answer.get("probabilities", {}).values()
        return [[item.id, self.csv_cell(answer["labels"]), *each, *item.texts]]

    def csv_cell(self, value: object) -> object:
        return "|".join(value) if isinstance(value, list) else value

    def stored_row(self, given: Any, answer: Any, gold: Any, probabilities: np.ndarray) -> dict[str, object]:
        return {"labels": answer, "gold": gold}

    def tables(self, split: ScoredSplit) -> list[Table]:
        return [split.f1_by_class()]

    def details(self, split: ScoredSplit, model: ModelResult) -> list[Block]:
        return [split.by_class(model)]


KIND = Multilabel()
