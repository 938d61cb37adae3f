"""A recipe's stages while they are being planned. Planning reads no file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from pydantic import BaseModel

from sarto.configs.errors import InputError
from sarto.configs.schema.pretrain import Pretrain
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.configs.schema.training import Training
from sarto.jobs.store.stage import Labels, Stage

Trained = TypeVar("Trained", Pretrain, Training)
Copies = Mapping[str, bytes]


@dataclass(frozen=True)
class Found:
    """What the login node found where the recipe points outside itself."""

    identity: object
    """What stands for the content in a key."""
    bytes: int
    settings: BaseModel | None = None
    """The stage's, where they are not the recipe's own."""
    copies: Copies = field(default_factory=dict)
    """Files to put in the store at submission, by their paths there."""


@dataclass(frozen=True)
class Graph:
    recipe: Recipe
    site: Site
    found: Mapping[str, Mapping[str, Found]]
    """By kind, then by name in the recipe."""
    named: dict[str, Stage] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    """The store's entries, by their paths in the run's folder."""
    _auto_precision: set[str] = field(default_factory=set)

    @property
    def stages(self) -> list[Stage]:
        """Inputs come before their readers, and the report is last."""
        return list(self.named.values())

    def add(self, stage: Stage, link: str | None = None) -> Stage:
        """Adding a stage again changes nothing, so each reader adds all that it needs."""
        if link:
            self.links[link] = stage.entry
        if stage.name in self._auto_precision:
            stage = replace(stage, labels=stage.labels | Labels(auto_precision=True))
        return self.named.setdefault(stage.name, stage)

    def with_precision(self, section: Trained, resource_class: str, stage: str) -> Trained:
        """Precision is part of a key, so `auto` is settled here, by where the stage is to run.

        The login node cannot know whether a job's GPU will have bf16. That choice is left to the job.
        """
        gpus = self.site.resources_for(resource_class, stage).gpus_per_node
        if section.precision == "fp16" and not gpus:
            raise InputError(f"{stage}: fp16 needs a GPU, and the site gives it none. Remove `precision`.")
        if section.precision != "auto":
            return section
        if gpus:
            self._auto_precision.add(stage)
        return section.model_copy(update={"precision": "bf16" if gpus else "fp32"})
