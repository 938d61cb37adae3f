"""One number for each text. A model's "probabilities" are one column of these, in the user's own unit."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, quantiles
from typing import TYPE_CHECKING, Any, TypedDict, cast

from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.labels import Item
from sarto.corpus.labelled.texts import read_values
from sarto.corpus.readers import Notes
from sarto.jobs.reporting.chapter import Chart
from sarto.jobs.tasks.judgement import Judgement
from sarto.jobs.tasks.kind import TaskKind
from sarto.jobs.tasks.records import Scores

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from sarto.jobs.models.folder import Predictor
    from sarto.jobs.tasks.correlations import PairedValues
    from sarto.jobs.tasks.linear_heads import LinearHead

_STRATA = 10


class ValueAnswer(TypedDict):
    value: float


class Regression(TaskKind[ValueAnswer]):
    name, problem_type, gold_field, link = "regression", "regression", "value", "identity"
    metrics = shown = ("pearson", "spearman", "mae", "rmse")
    default_metric = "pearson"
    stored_columns = ("id", "value", "gold", "text", "text_pair")
    title, verb, floor = "Text regression model", "predicts a number", "mean of train"
    pipeline_option = 'truncation=True, function_to_apply="none"'

    def read(self, path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
        return read_values(path, reading, labelled, notes)

    def nothing_to_learn(self, gold: Sequence[float]) -> str | None:
        return f"every row has the value {gold[0]:g}" if len(set(gold)) == 1 else None

    def withheld(self, test: Sequence[float], train: Sequence[float]) -> tuple[bool, str] | None:
        if len(set(test)) > 1:
            return None
        return True, f"every value is {test[0]:g}, so it counts as unlabelled."

    def strata(self, gold: Sequence[float]) -> list[str]:
        """Tenths of the rows by their value, or fewer parts where those would be tiny."""
        parts = min(_STRATA, len(gold) // _STRATA)
        cuts = quantiles(gold, n=parts) if parts > 1 else []
        return [str(bisect_left(cuts, value)) for value in gold]

    def excerpt(self, row: Mapping[str, Any]) -> str:
        return ("" if row["value"] is None else f"[{row['value']:.10g}] ") + super().excerpt(row)

    def columns(self, labels: Sequence[str]) -> list[str]:
        return ["value"]

    def targets(self, labels: Sequence[str], gold: Sequence[float]) -> list[tuple[list[float]]]:
        return [([value],) for value in gold]

    def loss_weights(self, targets: np.ndarray, columns: int, balance: str) -> np.ndarray:
        """With `output_units`, a network learns standardised values, so one `lr` suits any unit."""
        import numpy as np

        return np.array([1 / (targets.var(dtype=np.float64) or 1)], dtype=np.float32)

    def total_weight(self, targets: np.ndarray, weights: np.ndarray) -> float:
        return len(targets)

    def output_units(self, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return weights**-0.5, targets.mean(axis=0, dtype=float)

    def loss(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        return (weights * (logits - targets) ** 2).sum()

    def linear_head(self) -> LinearHead:
        from sarto.jobs.tasks.linear_heads import OneValue

        return OneValue()

    def decode(self, labels: Sequence[str], probabilities: np.ndarray, inputs: Sequence[Any]) -> list[float]:
        """With the digits that float32 has, and no more."""
        self.check_rows(probabilities, inputs)
        return [float(f"{value:.7g}") for value in probabilities[:, 0].tolist()]

    def vote(self, members: Sequence[np.ndarray], inputs: Sequence[Any]) -> np.ndarray:
        import numpy as np

        return np.median(members, axis=0).astype(np.float32)

    def score(self, labels: Sequence[str], gold: Sequence[float], answers: Sequence[float]) -> Scores:
        """The same as SciPy's and scikit-learn's. A constant's correlation counts as 0."""
        found = self.tally(labels, gold, answers).figures()
        return cast(Scores, {"rows": len(gold), **{name: float(found[name]) for name in self.metrics}})

    def tally(self, labels: Sequence[str], gold: Sequence[float], answers: Sequence[float]) -> PairedValues:
        from sarto.jobs.tasks.correlations import PairedValues

        return PairedValues(gold, answers)

    def judge(
        self,
        labels: Sequence[str],
        probabilities: np.ndarray,
        inputs: Sequence[Any],
        texts: Sequence[str],
        gold: Sequence[float],
    ) -> Iterator[Judgement]:
        for row, value in enumerate(self.decode(labels, probabilities, inputs)):
            yield Judgement(row, f"{gold[row]:.7g}", f"{value:.7g}", abs(value - gold[row]))

    def majority(self, gold: Sequence[float]) -> float:
        return fmean(gold)

    def answer(self, model: Predictor, inputs: Sequence[Any], probabilities: bool) -> Iterator[ValueAnswer]:
        return ({"value": value} for value in self.decode((), model.probabilities(inputs), inputs))

    def csv_header(self, labels: Sequence[str], probabilities: bool) -> list[str]:
        return ["id", "value", "text"]

    def csv_rows(self, number: int, item: Item, answer: ValueAnswer) -> list[list[object]]:
        return [[item.id, answer["value"], *item.texts]]

    def stored_row(self, given: Any, answer: Any, gold: Any, probabilities: np.ndarray) -> dict[str, object]:
        return {"value": answer, "gold": gold}

    def charts(self, name: str, predictions: Path) -> list[Chart]:
        from sarto.jobs.reporting.charts import scatter_chart

        rows = list(map(json.loads, predictions.read_bytes().splitlines()))
        return [scatter_chart(name, [row["gold"] for row in rows], [row["value"] for row in rows])]


KIND = Regression()
