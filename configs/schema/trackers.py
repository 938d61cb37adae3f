"""A site's `trackers`: where the login node sends metrics."""

from pydantic import Field

from sarto.configs.schema.section import Section
from sarto.configs.schema.values import Line


class Mlflow(Section):
    """An MLflow tracking server. Credentials come from MLflow's own environment variables."""

    uri: Line = Field(min_length=1)
    """The tracking URI, such as `https://mlflow.example.org`."""
    experiment: Line = Field("sarto", min_length=1)
    """The experiment. It is created if it does not exist."""


class Wandb(Section):
    """A Weights & Biases project. Credentials come from `wandb login`."""

    project: Line = Field(min_length=1)
    """The project. It is created if it does not exist."""
    entity: Line | None = None
    """The team or user that owns it. The default is your account's default."""
    offline: bool = False
    """Write W&B's offline runs into the workspace, for `wandb sync`, and send nothing."""


class Trackers(Section):
    """Experiment trackers. They change no result. See [Trackers](trackers.md)."""

    mlflow: Mlflow | None = None
    """Send metrics to MLflow."""
    wandb: Wandb | None = None
    """Send metrics to Weights & Biases."""
