"""The variants' graphs as one, which is checked, queued and taken back as any recipe's is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sarto.configs.errors import placed
from sarto.configs.loading.variants import variants_of
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import OF_A_VARIANT, Site
from sarto.jobs.stages import report
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.stages.kinds import KINDS, plan_recipe
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store
from sarto.launcher.submit.hub_datasets import with_local_data
from sarto.launcher.terminal import say


def plan_variants(recipe: Recipe, site: Site, runs: Sequence[Run], store: Store) -> tuple[Graph, list[Graph]]:
    """The recipe's whole graph, and that of each variant if it has any."""
    looked: dict[tuple[str, str], Mapping[str, Found]] = {}

    def find(kind: StageKind[Any], one: Recipe) -> Mapping[str, Found]:
        if (key := (kind.name, one.model_dump_json(include={*kind.finds_by} or None))) not in looked:
            looked[key] = kind.find(one, site, runs)
        return looked[key]

    def plan(one: Recipe) -> Graph:
        local = with_local_data(one, store)
        graph = plan_recipe(local, site, {name: find(kind, local) for name, kind in KINDS.items()})
        return replace(graph, recipe=one)

    if not recipe.vary:
        return plan(recipe), []
    variants: list[Graph] = []
    for number, variant in enumerate(variants_of(recipe), 1):
        with placed(f"variant {number}"):
            variants.append(plan(variant))
    keys = [variant.stages[-1].key for variant in variants]
    if twins := [f"{n} is {keys.index(key) + 1}" for n, key in enumerate(keys, 1) if key in keys[: n - 1]]:
        say(
            f"warning: some variants differ in nothing that changes a result ({', '.join(twins)}). "
            "They are computed once.",
            "yellow",
        )
    return _join(recipe, site, variants), variants


def _join(recipe: Recipe, site: Site, variants: Sequence[Graph]) -> Graph:
    """A stage that differs is named after the first variant that has it: `pretrain/tapt/variant.2`."""
    firsts: dict[str, dict[str, int]] = defaultdict(dict)
    for number, variant in enumerate(variants, 1):
        for stage in variant.stages:
            firsts[stage.name].setdefault(stage.entry, number)
    suffixes = {
        (name, entry): f"{OF_A_VARIANT}{number}" if len(entries) > 1 or name == report.KIND.name else ""
        for name, entries in firsts.items()
        for entry, number in entries.items()
    }
    found = {
        f"{kind}{OF_A_VARIANT}{number}": of_kind
        for number, variant in enumerate(variants, 1)
        for kind, of_kind in variant.found.items()
    }
    joined = Graph(recipe, site, found)
    for variant in variants:
        for stage in variant.stages:
            joined.add(_renamed(stage, suffixes))
    for link, entry in variants[0].links.items():
        if all(variant.links.get(link) == entry for variant in variants):
            joined.links[link] = entry
    identity = [recipe.name, list(recipe.vary.items())]
    joined.add(report.KIND.stage("report", report.ReportSettings(run=recipe.name), identity, joined.named))
    return joined


def _renamed(stage: Stage, suffixes: Mapping[tuple[str, str], str]) -> Stage:
    suffix, labels = suffixes[stage.name, stage.entry], stage.labels.copy()
    # A group's models share a job, and each variant is to have its own. Charts are titled by the encoder.
    if "group" in labels:
        labels["group"] += suffix
    elif "encoder" in labels:
        labels["encoder"] += suffix
    if "script" in labels:  # Or its variants would be averaged as its seeds are.
        labels["script"] += suffix
    inputs = {role: name + suffixes[name, stage.reads[role]] for role, name in stage.inputs.items()}
    return replace(stage, name=stage.name + suffix, inputs=inputs, labels=labels)
