"""How a model's probabilities become answers. Groups and ensembles both have these settings."""

from sarto.configs.schema.section import Section
from sarto.configs.task_kinds import ChosenMetric


class Deciding(Section):
    """These settings are fitted to stored probabilities, so changing them does not retrain a model."""

    thresholds: bool | ChosenMetric | None = None
    """Tune a decision threshold for each label or class. `true` tunes for `metric`. You can also name another
    metric. Tuning uses out-of-fold predictions if there are any, and otherwise dev. It is on by default for
    multi-label tasks."""
    calibrate: bool = False
    """Calibrate the probabilities by temperature scaling. The temperature is fitted on out-of-fold
    predictions if there are any, and otherwise on dev."""
