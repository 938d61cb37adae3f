"""A recipe's `ensembles` and `report`."""

from typing import Annotated, Literal

from pydantic import Field

from sarto.configs.schema.section import Section
from sarto.configs.schema.values import Name, OneOrMore
from sarto.configs.task_kinds import ChosenMetric


class Ensemble(Section):
    """Several fine-tuned models that answer as one."""

    members: Annotated[tuple[Name, ...], OneOrMore] = Field(min_length=1)
    """Fine-tuning groups. Every encoder and seed of each is a member, in the order written."""
    method: Literal["vote", "mean", "greedy"] = "vote"
    """A majority vote, the mean of probabilities, or the mean of members picked one by one on dev."""
    metric: ChosenMetric | None = None
    """The dev score that `greedy` raises: by default weighted F1, or micro F1 for entities."""


class Report(Section):
    """What the result tables show."""

    baselines: Annotated[tuple[Name, ...], OneOrMore] = ()
    """Fine-tuning groups that the other models of their task are compared with, one for a task at most.
    Of a group with several encoders, the first counts. The default is the task's linear model."""
    metric: ChosenMetric | None = None
    """The score that tables lead with and compare by: by default weighted F1, or micro F1 for entities."""
