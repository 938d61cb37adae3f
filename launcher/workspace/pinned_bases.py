"""A run's recipe, with the commit that it uses of each base from the hub."""

from collections import defaultdict

from sarto.configs.atomic import write_atomically
from sarto.configs.loading.load import dump_recipe
from sarto.configs.schema.recipe import Recipe
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.store.run import Run


def with_pinned_bases(run: Run) -> Recipe:
    """A base that differs between variants is left as it is. Each variant's own recipe pins it."""
    recipe, revisions = run.recipe(), defaultdict(set)
    for variant in run.variants() if run.vary else [run]:
        used = {s.labels["encoder"]: o["revision"] for s in variant.stages if (o := KINDS[s.kind].origin(s))}
        for name in recipe.encoders:
            revisions[name].add(used.get(name))
    encoders = dict(recipe.encoders)
    for name, found in revisions.items():
        if len(found) == 1 and (revision := found.pop()):
            encoders[name] = encoders[name].model_copy(update={"revision": revision})
    return recipe.model_copy(update={"encoders": encoders})


def pin_saved_recipes(run: Run) -> None:
    """So that the run's `recipe.yaml`, and each variant's, gives the same bases in another workspace."""
    for one in (run, *run.variants()):
        if (pinned := with_pinned_bases(one)) != one.recipe():
            write_atomically(one.folder / "recipe.yaml", dump_recipe(pinned))
