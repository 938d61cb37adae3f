"""Every kind of stage. They are planned and reported in this order."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.stages.kind import ResourceClass, StageKind
from sarto.jobs.store.stage import Stage

_MODULES = (
    *("shard", "task", "base", "from_scratch", "trim", "terms", "vocab"),
    *("tokenize", "pretrain", "kept_step", "fill_mask"),
    *("search", "fold", "trial", "linear", "soup", "ensemble", "decision"),
    *("distill.teacher", "distill", "distill.timing"),
    *("script", "script.search", "report"),
    *("predict", "doctor"),
)
KINDS: dict[str, StageKind[Any]] = {
    kind.name: kind for kind in (import_module(f"sarto.jobs.stages.{name}").KIND for name in _MODULES)
}
CHAPTERS = [kind.chapter for kind in KINDS.values() if kind.chapter]


def plan_recipe(recipe: Recipe, site: Site, found: Mapping[str, Mapping[str, Found]]) -> Graph:
    graph = Graph(recipe, site, found)
    for kind in KINDS.values():
        kind.plan(graph)
    return graph


def resource_class(stage: Stage) -> ResourceClass | None:
    return KINDS[stage.kind].runs_on(stage)
