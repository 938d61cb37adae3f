"""A recipe's `ensembles`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sarto.configs.schema.decision import Deciding
from sarto.configs.schema.values import Name, OneOrMore
from sarto.configs.task_kinds import ChosenMetric


class Ensemble(Deciding):
    """Combines the predictions of several fine-tuned models."""

    members: Annotated[tuple[Name, ...], OneOrMore] = Field(min_length=1)
    """The fine-tuning groups to combine. Each encoder and seed of each group is one member. Tied votes go to
    the member listed first."""
    method: Literal["vote", "mean", "greedy", "stack"] = "vote"
    """`vote` takes a majority vote. `mean` averages the probabilities. `greedy` averages the members that
    forward selection picks. `stack` learns a weight for each member from out-of-fold predictions."""
    metric: ChosenMetric | None = None
    """The metric that `greedy` and `thresholds` optimise. The default depends on the kind of task."""

    @model_validator(mode="after")
    def _has_probabilities_to_calibrate(self) -> Self:
        if self.calibrate and self.method == "vote":
            raise ValueError(
                "a majority vote cannot be calibrated. Set `method: mean`, or remove `calibrate`"
            )
        return self
