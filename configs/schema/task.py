"""A recipe's `tasks`: labelled data."""

from typing import Self

from pydantic import Field, model_validator

from sarto.configs.schema.reading import Reading
from sarto.configs.schema.script_output import DataLocation
from sarto.configs.task_kinds import READS_CONTEXT, KindName


class Task(Reading):
    """Labelled data for training and evaluation."""

    kind: KindName = "classification"
    """`classification` (one label for each row), `multilabel` (any number of labels), `regression` (a number)
    or `ner` (named entities)."""
    train: DataLocation
    """The training file. `train`, `dev` and `test` can also be a script's output, as `{script: NAME, path:
    train.csv}`, or a hub data set, as `{dataset: NAME, split: SPLIT}`."""
    dev: DataLocation | None = None
    """The validation file, used to choose the best epoch and hyperparameters. By default, a stratified sample
    is split off from `train`."""
    test: DataLocation | None = None
    """The test file. It gets predictions, and scores if it has labels."""
    dev_share: float = Field(0.1, gt=0, lt=1)
    """The fraction of `train` to use for validation when there is no `dev` file."""
    split_seed: int = Field(0, ge=0)
    """The random seed for that split."""

    context: int = Field(0, ge=0, le=20)
    """For entity tasks, the number of neighbouring sentences that the model sees on each side. They come from
    the same document."""

    @model_validator(mode="after")
    def _context_fits(self) -> Self:
        if self.context and self.kind not in READS_CONTEXT:
            raise ValueError(f"a {self.kind} task has no neighbouring sentences. Remove `context`")
        return self

    def files(self) -> dict[str, str]:
        return {split: path for split in ("train", "dev", "test") if (path := getattr(self, split))}
