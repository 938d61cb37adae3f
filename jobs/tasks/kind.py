"""What a kind of task is. `status` imports every kind, so their methods import the numeric libraries."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from sarto.configs.schema.reading import Reading
from sarto.corpus.labelled.labels import Item
from sarto.corpus.readers import Notes
from sarto.jobs.reporting.chapter import Block
from sarto.jobs.reporting.table import Table
from sarto.jobs.tasks.records import Metric, ModelResult, Scores
from sarto.jobs.tasks.scored_split import ScoredSplit

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from sarto.jobs.models.folder import Predictor
    from sarto.jobs.models.network.examples import Example, Preparation
    from sarto.jobs.tasks.tallies import Tallies

A = TypeVar("A", bound=Mapping[str, object])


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
    problem_type: str | None = None
    """What transformers needs to read a head's outputs."""
    metrics: tuple[Metric, ...]
    """Those that `results.json` has."""
    default_metric: Metric
    shown: tuple[Metric, ...]
    """Those that tables show, after the task's own."""
    stored_columns: tuple[str, ...] = ()
    """Those of `predictions/SPLIT.csv`. Without any, there is no such file."""
    title: str
    verb: str
    """A model card has these in "# {title}" and "It {verb} {labels}"."""
    pipeline, pipeline_option, pipeline_caveat = "text-classification", "truncation=True", ""

    def recognises(self, path: Path | str, reading: Reading) -> bool:
        """Whether the file's form shows it to be of this kind."""
        return False

    def read(self, path: Path | str, reading: Reading, labelled: bool | None, notes: Notes) -> Iterator[Item]:
        """Gold answers are required (True), ignored (False), or read if there are any (None)."""
        raise NotImplementedError

    def nothing_to_learn(self, labels: set[str]) -> str | None:
        """Why a training file with just these labels is of no use, if it is not."""
        return None

    def withheld(self, test: set[str], train: set[str]) -> tuple[bool, str] | None:
        """Where test's labels look like a placeholder: whether to drop them, and a warning."""
        return None

    def sizes(self, item: Item) -> dict[str, int]:
        """What `sarto inspect` counts, besides rows."""
        return {}

    def excerpt(self, row: Mapping[str, Any]) -> str:
        """How `sarto inspect` shows one of its rows."""
        return row["text"]

    def columns(self, labels: Sequence[str]) -> list[str]:
        """What each of a model's outputs stands for."""
        return list(labels)

    def targets(self, labels: Sequence[str], gold: Sequence[Any]) -> Sequence[Any]:
        """Each gold answer as `examples` takes it. In a refit, some may have labels that train lacks."""
        raise NotImplementedError

    def examples(self, preparation: Preparation, inputs: Sequence[Any], targets: Any) -> list[Example]:
        """What a network takes. Outside training, `targets` is None."""
        return preparation.texts(inputs, targets)

    def loss(self, logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """The sum over the outputs, with a weight for each column."""
        from torch.nn import functional

        return functional.cross_entropy(logits, targets, weights, reduction="sum")

    def activate(self, logits: Tensor) -> Tensor:
        """The probabilities, which are stored, combined and decoded."""
        return logits.softmax(dim=1)

    def choose(self, probabilities: np.ndarray, inputs: Sequence[Any]) -> np.ndarray:
        """A column for each row."""
        if len(probabilities) != len(inputs):
            raise ValueError(f"{len(probabilities)} rows of probabilities for {len(inputs)} texts")
        return probabilities.argmax(axis=1)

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

    def tally(self, labels: Sequence[str], gold: Sequence[Any], answers: Sequence[Any]) -> Tallies:
        """The same row by row, to resample."""
        raise NotImplementedError

    def majority(self, gold: Sequence[Any]) -> str | None:
        """The constant answer that the report shows as a floor, if there is one."""
        return None

    def answer(self, model: Predictor, inputs: Sequence[Any], probabilities: bool) -> Iterator[A]:
        """What `sarto predict` prints for each input, or for each raw text."""
        raise NotImplementedError

    def csv_header(self, labels: Sequence[str], probabilities: bool) -> list[str]:
        raise NotImplementedError

    def csv_rows(self, number: int, item: Item, answer: A) -> list[list[object]]:
        raise NotImplementedError

    def stored_row(self, given: Any, answer: Any, gold: Any, probabilities: np.ndarray) -> dict[str, object]:
        """A line of `predictions/SPLIT.jsonl`, less its id and text."""
        raise NotImplementedError

    def tables(self, split: ScoredSplit) -> list[Table]:
        """Its own tables of all models, after those that every kind has."""
        return []

    def details(self, split: ScoredSplit, model: ModelResult) -> list[Block]:
        """What the report folds away under one model."""
        return []
