"""Every kind of stage. They are planned and reported in this order."""

from collections.abc import Mapping
from typing import Any

from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.jobs.stages import (
    base,
    doctor,
    ensemble,
    fill_mask,
    linear,
    predict,
    pretrain,
    report,
    search,
    shard,
    task,
    terms,
    tokenize,
    trial,
    vocab,
)
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.stages.kind import ResourceClass, StageKind
from sarto.jobs.store.stage import Stage

KINDS: dict[str, StageKind[Any]] = {
    module.KIND.name: module.KIND
    for module in (
        *(shard, task, base, terms, vocab, tokenize, pretrain, fill_mask),
        *(search, trial, linear, ensemble, report),
        *(predict, doctor),
    )
}
CHAPTERS = [kind.chapter for kind in KINDS.values() if kind.chapter]


def plan_recipe(recipe: Recipe, site: Site, found: Mapping[str, Mapping[str, Found]]) -> Graph:
    graph = Graph(recipe, site, found)
    for kind in KINDS.values():
        kind.plan(graph)
    return graph


def resource_class(stage: Stage) -> ResourceClass | None:
    return KINDS[stage.kind].runs_on(stage)
