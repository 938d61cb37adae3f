"""What a kind of task is. `status` imports every kind, so their methods import the numeric libraries."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar

from sarto.configs.schema.reading import Reading
from sarto.configs.schema.task import Task
from sarto.corpus.labelled.labels import InputForm, Item, TextPair
from sarto.corpus.readers import Notes
from sarto.jobs.reporting.chapter import Block, Chart
from sarto.jobs.reporting.table import Table
from sarto.jobs.tasks.judgement import Judgement
from sarto.jobs.tasks.records import Metric, ModelResult, Scores
from sarto.jobs.tasks.scored_split import ScoredSplit

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike
    from torch import Tensor

    from sarto.jobs.models.folder import Predictor
    from sarto.jobs.models.network.examples import Example, Preparation
    from sarto.jobs.tasks.linear_heads import LinearHead
    from sarto.jobs.tasks.tallies import Resamplable

A = TypeVar("A", bound=Mapping[str, object])

WEIGHT_POWERS = {"none": 0.0, "sqrt": 0.5, "balanced": 1.0}
"""For each `class_weights`, the power of a class's inverse frequency that is its weight."""


class TaskKind(Generic[A]):
    """`A` is what `sarto predict` prints for a row. An input and its gold answer have the kind's own form.

    A kind sets the attributes, defines the methods that raise, and overrides whatever else does not fit it.
    """

    name: str
    content: str
    """What the files that it `recognises` hold, in words."""
    nouns = ("classes", "rows")
    """What its labels and its rows are called."""
    input_field, gold_field = "text", "label"
    """Their names in a task's folder and in `sarto inspect`."""
    head: Literal["text", "token"] = "text"
    """Whether a network has one output for a text, or one for each word."""
    link: Literal["softmax", "sigmoid", "identity"] = "softmax"
    """What turns a head's outputs into probabilities."""
    problem_type: str | None = None
    """What transformers needs to read a head's outputs."""
    metrics: tuple[Metric, ...]
    """Those that `results.json` has."""
    default_metric: Metric
    shown: tuple[Metric, ...]
    """Those that tables show, after the task's own."""
    floor = "majority class"
    """What tables call the answer of `majority`."""
    thresholds_for: Literal["class", "label"] | None = None
    """Whether thresholds weigh classes against each other, decide each label alone, or have no use."""
    thresholds: np.ndarray | None = None
    form: InputForm = InputForm()
    stored_columns: tuple[str, ...] = ()
    """Those of `predictions/SPLIT.csv`. Without any, there is no such file."""
    title: str
    verb: str
    """A model card has these in "# {title}" and "It {verb} {labels}"."""
    pipeline, pipeline_option, pipeline_caveat = "text-classification", "truncation=True", ""

    def leading(self, chosen: Metric | None) -> Metric:
        """The chosen metric if this kind has it, or else its default."""
        return chosen if chosen and chosen in self.metrics else self.default_metric

    def with_thresholds(self, thresholds: ArrayLike | None) -> Self:
        """This kind, deciding by one threshold for each column, or for each row and column."""
        if thresholds is None:
            return self
        import numpy as np

        kind = copy(self)
        kind.thresholds = np.asarray(thresholds, dtype=np.float32)
        return kind

    def input_form(self, task: Task) -> InputForm:
        """What the task's models must remember of how its rows reach them."""
        return {}

    def with_form(self, form: InputForm) -> Self:
        kind = copy(self)
        kind.form = form
        return kind

    def recognises(self, path: Path | str, reading: Reading) -> bool:
        """Whether the file's form shows it to be of this kind."""
        return False

    def read(self, path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
        """Gold answers are required (True), ignored (False), or read if there are any (None)."""
        raise NotImplementedError

    def doubts(self, labels: Collection[str]) -> list[str]:
        """Warnings, where a file's labels suggest that it holds another kind of task."""
        return []

    def nothing_to_learn(self, gold: Sequence[Any]) -> str | None:
        """Why a training file with these answers is of no use, if it is not."""
        return None

    def withheld(self, test: Sequence[Any], train: Sequence[Any]) -> tuple[bool, str] | None:
        """Where test's labels look like a placeholder: whether to drop them, and a warning."""
        return None

    def strata(self, gold: Sequence[Any]) -> list[str]:
        """A name for each row. Dev and folds take the rows of each name in proportion."""
        return list(gold)

    def fields(self, item: Item) -> dict[str, Any]:
        """A row's input and gold answer, as a task's folder and `sarto inspect` name them."""
        given = item.input._asdict() if isinstance(item.input, TextPair) else {self.input_field: item.input}
        return {**given, self.gold_field: item.gold}

    def sizes(self, item: Item) -> dict[str, int]:
        """What `sarto inspect` counts, besides rows."""
        return {}

    def excerpt(self, row: Mapping[str, Any]) -> str:
        """How `sarto inspect` shows one of its rows."""
        return " ‖ ".join(row[name] for name in ("text", "text_pair") if name in row)

    def columns(self, labels: Sequence[str]) -> list[str]:
        """What each of a model's outputs stands for."""
        return list(labels)

    def targets(self, labels: Sequence[str], gold: Sequence[Any]) -> Sequence[Any]:
        """Each gold answer as `examples` takes it. In a refit, some may have labels that train lacks."""
        raise NotImplementedError

    def soft_targets(self, probabilities: np.ndarray, inputs: Sequence[Any]) -> Sequence[Any]:
        """A teacher's probabilities as `examples` takes them. The loss and its weights take either form."""
        return [(row,) for row in probabilities]

    def inputs_from(self, document: Sequence[str]) -> Iterable[Any]:
        """A corpus's consecutive sentences, as a model takes them."""
        return document

    def examples(self, preparation: Preparation, inputs: Sequence[Any], targets: Any) -> list[Example]:
        """What a network takes. Outside training, `targets` is None."""
        return preparation.texts(inputs, targets)

    def loss_weights(self, targets: np.ndarray, columns: int, balance: str) -> np.ndarray:
        """What `loss` takes, given the targets of all training outputs. `balanced` is as scikit-learn's."""
        import numpy as np

        counts = np.bincount(targets, minlength=columns) if targets.ndim == 1 else targets.sum(axis=0)
        inverse = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
        return (inverse ** WEIGHT_POWERS[balance]).astype(np.float32)

    def total_weight(self, targets: np.ndarray, weights: np.ndarray) -> float:
        """What a batch's `loss` is divided by."""
        return (weights[targets] if targets.ndim == 1 else targets @ weights).sum()

    def output_units(self, targets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """A factor and an offset for each output of a new head, where those should not start near zero."""
        return None

    def loss(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """The sum over the outputs. It is linear in the weights."""
        from torch.nn import functional

        return functional.cross_entropy(logits, targets, weights, reduction="sum")

    def activate(self, logits: Tensor) -> Tensor:
        """The probabilities, which are stored, combined and decoded."""
        if self.link == "identity":
            return logits
        return logits.sigmoid() if self.link == "sigmoid" else logits.softmax(dim=1)

    def truth(self, labels: Sequence[str], gold: Sequence[Any]) -> np.ndarray:
        """The probabilities of a perfect model. A class that train lacks gives a row of zeros."""
        import numpy as np

        if self.link != "softmax":
            return np.array([row for [row] in self.targets(labels, gold)], dtype=np.float32)
        number = {name: column for column, name in enumerate(self.columns(labels))}
        names = chain.from_iterable(gold) if self.head == "token" else gold
        return np.eye(len(number) + 1, len(number), dtype=np.float32)[[number.get(n, -1) for n in names]]

    def linear_head(self) -> LinearHead:
        """What the linear model fits."""
        from sarto.jobs.tasks.linear_heads import OneClass

        return OneClass()

    def check_rows(self, probabilities: np.ndarray, inputs: Sequence[Any]) -> None:
        if len(probabilities) != len(inputs):
            raise ValueError(f"{len(probabilities)} rows of probabilities for {len(inputs)} texts")

    def choose(self, probabilities: np.ndarray, inputs: Sequence[Any]) -> np.ndarray:
        """A column for each row: the likeliest, or the one that is the most times its threshold."""
        self.check_rows(probabilities, inputs)
        return (probabilities if self.thresholds is None else probabilities / self.thresholds).argmax(axis=1)

    def decode(self, labels: Sequence[str], probabilities: np.ndarray, inputs: Sequence[Any]) -> list[Any]:
        """An answer for each input, in the form of a gold one. Every kind of model answers by this rule."""
        names = self.columns(labels)
        return [names[column] for column in self.choose(probabilities, inputs).tolist()]

    def vote(self, members: Sequence[np.ndarray], inputs: Sequence[Any]) -> np.ndarray:
        """The probabilities of an ensemble that votes."""
        from sarto.jobs.tasks.decoding import vote

        return vote([self.choose(member, inputs) for member in members], members[0].shape[1])

    def score(self, labels: Sequence[str], gold: Sequence[Any], answers: Sequence[Any]) -> Scores:
        raise NotImplementedError

    def tally(self, labels: Sequence[str], gold: Sequence[Any], answers: Sequence[Any]) -> Resamplable:
        """The same row by row, to resample."""
        raise NotImplementedError

    def judge(
        self,
        labels: Sequence[str],
        probabilities: np.ndarray,
        inputs: Sequence[Any],
        texts: Sequence[str],
        gold: Sequence[Any],
    ) -> Iterator[Judgement]:
        """Each answer beside the right one, for the report's errors."""
        columns = self.choose(probabilities, inputs).tolist()
        for row, (right, column) in enumerate(zip(gold, columns, strict=True)):
            yield Judgement(row, right, labels[column], float(probabilities[row, column]))

    def usual_absence(self, labels: Sequence[str], probabilities: np.ndarray, gold: Any) -> dict[str, float]:
        """For each label that an answer can miss, how sure the model is of its absence where it is absent."""
        return {}

    def majority(self, gold: Sequence[Any]) -> Any:
        """The constant answer that the report shows as a floor, if there is one."""
        return None

    def answer(self, model: Predictor, inputs: Sequence[Any], probabilities: bool) -> Iterator[A]:
        """What `sarto predict` prints for each input, or for each raw text."""
        raise NotImplementedError

    def csv_header(self, labels: Sequence[str], probabilities: bool) -> list[str]:
        raise NotImplementedError

    def csv_rows(self, number: int, item: Item, answer: A) -> list[list[object]]:
        raise NotImplementedError

    def csv_cell(self, value: object) -> object:
        """A value of `stored_row` as a spreadsheet takes it."""
        return value

    def in_text(self, given: Any, text: str) -> Any:
        """An input as `stored_row` takes it."""
        return given

    def stored_row(self, given: Any, answer: Any, gold: Any, probabilities: np.ndarray) -> dict[str, object]:
        """A line of `predictions/SPLIT.jsonl`, less its id and text."""
        raise NotImplementedError

    def tables(self, split: ScoredSplit) -> list[Table]:
        """Its own tables of all models, after those that every kind has."""
        return []

    def charts(self, name: str, predictions: Path) -> list[Chart]:
        """What the report draws from one model's `predictions/SPLIT.jsonl`, above its `details`."""
        return []

    def details(self, split: ScoredSplit, model: ModelResult) -> list[Block]:
        """What the report folds away under one model."""
        return []
