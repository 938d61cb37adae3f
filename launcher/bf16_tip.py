"""Offering `precision: bf16` on CPUs that have it. `auto` stays fp32 there, as stored runs depend on that."""

from collections.abc import Mapping, Sequence

from sarto.configs.errors import SartoError
from sarto.configs.loading.load import load_site
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.jobs.encoders.cpu_features import has_bf16
from sarto.jobs.store.stage import Stage
from sarto.launcher.backends.backends import backend_of
from sarto.launcher.terminal import say


def offer_bf16(
    cpus: str, how: str = "set `precision: bf16` under `pretrain` and in each `finetune` group"
) -> None:
    say(
        f"tip: {cpus} bf16 instructions, which can make training much faster. To use them, {how}. "
        "Stages that finished in fp32 would run again.",
        "cyan",
    )


def offer_for_nodes(device: str, ranks: Sequence[Mapping[str, object]]) -> None:
    """From what the ranks of `sarto doctor` found."""
    if device == "CPU" and all(rank["bf16"] for rank in ranks):
        offer_bf16("The test job's CPUs have")


def offer_for_a_new_recipe() -> None:
    """Where the default site computes on this machine's CPU."""
    try:
        site = load_site()
    except SartoError:
        return
    if _computes_here(site) and not backend_of(site).fit(site).resources_for("finetune", "").gpus_per_node:
        offer_bf16("This CPU has")


def offer_for_stages(recipe: Recipe, site: Site, due: Sequence[Stage]) -> None:
    """A login node's CPU says nothing of the compute nodes'. For those, `sarto doctor` finds out."""
    sections = [
        ("pretrain", name, f"encoders.{name}.pretrain", e.pretrain) for name, e in recipe.encoders.items()
    ]
    groups = [
        ("finetune", name, f"finetune.{name}", g)
        for name, g in recipe.finetune.items()
        if g.model != "linear"
    ]
    overrides = [
        f"{key}.precision=bf16"
        for work, name, key, section in (*sections, *groups)
        if section
        and section.precision == "auto"
        and not site.resources_for(work, f"{work}/{name}").gpus_per_node
        and any(f"{stage.name}/".startswith(f"{work}/{name}/") for stage in due)
    ]
    if overrides and _computes_here(site):
        offer_bf16("This CPU has", f"add `{' '.join(overrides)}`")


def _computes_here(site: Site) -> bool:
    return has_bf16() and not backend_of(site).detached
