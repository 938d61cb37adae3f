"""How a model's probabilities become answers. Groups and ensembles both have these settings."""

from sarto.configs.schema.section import Section
from sarto.configs.task_kinds import ChosenMetric


class Deciding(Section):
    """They are fitted to stored probabilities, so changing them retrains nothing."""

    thresholds: bool | ChosenMetric | None = None
    """Tune a threshold for each label or class, out of fold or else on dev. `true` tunes for `metric`, or
    name another score. It is on by default for multi-label tasks."""
    calibrate: bool = False
    """Rescale the probabilities with a temperature, fitted out of fold or else on dev."""
