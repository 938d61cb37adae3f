"""A run's recipe, with the commits that it used in place of the hub's moving branches."""

from sarto.configs.records import find_record
from sarto.configs.schema.hub_split import hub_split, read_hub_split
from sarto.configs.schema.recipe import Recipe
from sarto.jobs.store.run import Run
from sarto.jobs.store.store import Store
from sarto.launcher.submit.hub_datasets import PinnedDataset, pin_file
from sarto.launcher.workspace.pinned_bases import with_pinned_bases


def pinned_recipe(run: Run) -> Recipe:
    recipe = with_pinned_bases(run)
    tasks, corpora = dict(recipe.tasks), dict(recipe.corpora)
    for name, task in tasks.items():
        tasks[name] = task.model_copy(
            update={split: _pinned(at, run.store) for split, at in task.files().items()}
        )
    for name, corpus in corpora.items():
        domains = {d: tuple(_pinned(at, run.store) for at in places) for d, places in corpus.domains.items()}
        corpora[name] = corpus.model_copy(update={"domains": domains})
    return recipe.model_copy(update={"tasks": tasks, "corpora": corpora})


def _pinned(location: str, store: Store) -> str:
    asked = hub_split(location)
    pin: PinnedDataset | None = find_record(pin_file(asked, store)) if asked else None
    return read_hub_split(asked.model_dump() | {"revision": pin["commit"]}) if asked and pin else location
