"""A recipe's `distill`: small models that learn from large ones."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from sarto.configs.schema.decision import Deciding
from sarto.configs.schema.pretrain import EncoderName
from sarto.configs.schema.training import Training
from sarto.configs.schema.values import Name


class Distill(Deciding, Training):
    """A student model, trained on a teacher's probabilities for the teacher's task."""

    teacher: Name
    """An ensemble, or else a fine-tuning group. A group teaches with the mean of its models."""
    student: EncoderName
    """The encoder that the student starts from."""
    corpus: Name | None = None
    """Unlabelled text for the teacher to label, in addition to the task's training texts."""
    max_sentences: PositiveInt = 200_000
    """The most sentences to take from the corpus. They are spread evenly over it."""
    label_weight: float = Field(0.5, ge=0, le=1)
    """On the task's training texts, the weight of the gold label. The teacher's answer has the rest."""
    seed: NonNegativeInt = 1
    """The student's random seed."""
    baselines: bool = True
    """Also train the student without a teacher, and the linear model, to compare with."""

    @model_validator(mode="after")
    def _can_be_taught(self) -> Self:
        if self.model == "linear":
            raise ValueError("a student is a fine-tuned encoder. Remove `model`")
        if self.refit:
            raise ValueError("a student cannot be refitted on dev. Remove `refit`")
        return self

    def training(self) -> Training:
        return Training(**self.model_dump(include=set(Training.model_fields)))
