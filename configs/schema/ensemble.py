"""A recipe's `ensembles`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sarto.configs.schema.decision import Deciding
from sarto.configs.schema.values import Name, OneOrMore
from sarto.configs.task_kinds import ChosenMetric


class Ensemble(Deciding):
    """Several fine-tuned models that answer as one."""

    members: Annotated[tuple[Name, ...], OneOrMore] = Field(min_length=1)
    """Fine-tuning groups. Every encoder and seed of each is a member, in the order written."""
    method: Literal["vote", "mean", "greedy", "stack"] = "vote"
    """`vote` is a majority vote, and `mean` the mean of probabilities. `greedy` is the mean of members picked
    one by one, out of fold or else on dev. `stack` learns the members' weights out of fold."""
    metric: ChosenMetric | None = None
    """The score that `greedy` and `thresholds` raise. The default depends on the kind of task."""

    @model_validator(mode="after")
    def _has_probabilities_to_calibrate(self) -> Self:
        if self.calibrate and self.method == "vote":
            raise ValueError(
                "shares of a vote cannot be calibrated. Set `method: mean`, or remove `calibrate`"
            )
        return self
