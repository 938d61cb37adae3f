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
    """The team or user that owns the project. By default, your account's default entity."""
    offline: bool = False
    """Send nothing, and write offline W&B runs into the workspace. Upload them with `wandb sync`."""


class Trackers(Section):
    """Experiment trackers. They do not affect any result. See [Trackers](trackers.md)."""

    mlflow: Mlflow | None = None
    """Send metrics to MLflow."""
    wandb: Wandb | None = None
    """Send metrics to Weights & Biases."""
