"""A recipe's `tasks`: labelled data."""

from typing import Self

from pydantic import Field, model_validator

from sarto.configs.schema.reading import Reading
from sarto.configs.schema.script_output import DataLocation
from sarto.configs.task_kinds import READS_CONTEXT, KindName


class Task(Reading):
    """Labelled files to learn from and to score on."""

    kind: KindName = "classification"
    """What a row has: one label, any number of labels, a number, or named entities."""
    train: DataLocation
    """The training file. Any of the three may be a script's, as `{script: NAME, path: train.csv}`."""
    dev: DataLocation | None = None
    """The file that picks epochs and settings. Without one, a stratified share of `train` is set aside."""
    test: DataLocation | None = None
    """A file to predict, and to score if it has labels."""
    dev_share: float = Field(0.1, gt=0, lt=1)
    """The share of `train` set aside when there is no `dev`."""
    split_seed: int = Field(0, ge=0)
    """The seed of that split."""

    context: int = Field(0, ge=0, le=20)
    """For entities: how many sentences on each side the tagger reads as well, within the same document."""

    @model_validator(mode="after")
    def _context_fits(self) -> Self:
        if self.context and self.kind not in READS_CONTEXT:
            raise ValueError(f"a {self.kind} task has no neighbouring sentences. Remove `context`")
        return self

    def files(self) -> dict[str, str]:
        return {split: path for split in ("train", "dev", "test") if (path := getattr(self, split))}
