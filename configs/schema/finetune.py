"""A recipe's `finetune`: groups of models for a task."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from sarto.configs.schema.decision import Deciding
from sarto.configs.schema.pretrain import EncoderName
from sarto.configs.schema.search import Search
from sarto.configs.schema.training import Training
from sarto.configs.schema.values import Name, OneOrMore


class Finetune(Deciding, Training):
    """A group of models for one task. One model is trained for each encoder and seed."""

    task: Name
    """The task to train on."""
    encoders: Annotated[tuple[EncoderName, ...], OneOrMore] = ()
    """The encoders to fine-tune. Leave this out with `model: linear`."""
    seeds: Annotated[tuple[NonNegativeInt, ...], OneOrMore] = Field((1,), min_length=1)
    """Random seeds. One model is trained for each."""
    search: Search | None = None
    """Run a hyperparameter sweep first, then train the best setting on each seed."""
    folds: int | None = Field(None, ge=2, le=100)
    """The number of cross-validation folds. One model is trained for each fold, and their predictions are
    averaged."""
    average: bool = False
    """Also make one model for each encoder by averaging the weights of its seeds and folds (a model soup)."""

    @model_validator(mode="after")
    def _fits_its_model(self) -> Self:
        if self.model == "linear" and self.encoders:
            raise ValueError("the linear model uses no encoder. Remove `encoders`")
        if self.model != "linear" and not self.encoders:
            raise ValueError("`encoders` is missing. Name at least one, or set `model: linear`")
        if self.search:
            self.search.check_group(self.training(), len(self.encoders))
        if self.refit and (self.folds or self.average):
            other = "folds" if self.folds else "average"
            raise ValueError(f"with `{other}`, `refit` would leave no unseen rows to score. Remove one")
        return self

    @model_validator(mode="after")
    def _can_be_averaged(self) -> Self:
        if not self.average:
            return self
        if self.model != "transformer" or (self.search and "model" in self.search.space):
            raise ValueError("`average` is for `model: transformer` only. Use an ensemble instead")
        if len(self.seeds) < 2 and not self.folds:
            raise ValueError("`average` needs several models. List more `seeds`, or set `folds`")
        return self

    def training(self) -> Training:
        """The settings that the group's models share."""
        return Training(**{name: getattr(self, name) for name in Training.model_fields})
