"""A fine-tuning group's `search`: a sweep over its settings."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from sarto.configs.section import Section


class Search(Section):
    """A sweep. Where the group has several encoders, the encoder is searched too."""

    space: dict[str, dict[str, list[Any]]] = Field(default_factory=dict)
    """For each setting, its range."""
    trials: PositiveInt = 16
    """How many settings to try."""
    method: Literal["random", "grid", "optuna"] = "random"
    """How they are drawn."""
