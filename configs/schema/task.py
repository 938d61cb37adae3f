"""A recipe's `tasks`: labelled data."""

from pydantic import Field

from sarto.configs.schema.reading import Reading
from sarto.configs.schema.script_output import DataLocation
from sarto.configs.task_kinds import KindName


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

    def files(self) -> dict[str, str]:
        return {split: path for split in ("train", "dev", "test") if (path := getattr(self, split))}
