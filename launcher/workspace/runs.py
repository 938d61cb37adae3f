"""A workspace: runs, each a folder with a plan and links, and the store that they share."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import InputError, SartoError, suggest
from sarto.configs.records import find_record, write_record
from sarto.jobs.store.run import PLAN, RESULTS, VARIANTS, PlanRecord, Run
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import STORE, Store

if TYPE_CHECKING:
    from sarto.configs.schema.recipe import Recipe
    from sarto.jobs.stages.graph import Graph

_KEPT_IN_HISTORY = ("recipe.yaml", RESULTS, "report.html", "tables", VARIANTS, PLAN)


class Workspace:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.store = Store(self.path / STORE)

    def read_runs(self) -> tuple[list[Run], dict[str, str]]:
        """The runs, and by name why any other cannot be read: one damaged plan must not hide the rest."""
        runs, unreadable = [], {}
        named = [Run(plan.parent, self.store) for plan in sorted(self.path.glob(f"*/{PLAN}"))]
        for run in (run for each in named for run in (each, *each.variants())):
            try:
                if run.name and run.stages:
                    runs.append(run)
            except (SartoError, OSError, KeyError, TypeError) as error:
                name = self.name_of(run)
                unreadable[name] = f"The plan of {name} cannot be read: {error}"
        return runs, unreadable

    def runs(self) -> list[Run]:
        return self.read_runs()[0]

    def runs_and_history(self) -> Iterator[Run]:
        for run in self.runs():
            yield run
            for old in run.history():
                yield from (old, *old.variants())

    def name_of(self, run: Run) -> str:
        """What finds it. A copied or earlier run keeps the name in its recipe."""
        return str(run.folder.relative_to(self.path) if run.folder.is_relative_to(self.path) else run.folder)

    def find_run(self, name: str | os.PathLike[str]) -> Run:
        """By its name here, or by its folder in any workspace."""
        for folder in (self.path / name, Path(name)):
            if (folder / PLAN).is_file():
                folder = folder.resolve()
                if root := next((up for up in folder.parents if (up / STORE).is_dir()), None):
                    return Run(folder, Store(root / STORE))
                raise InputError(f"{folder} has no {STORE} beside it. Move a workspace as a whole.")
        names = list(map(self.name_of, self.runs()))
        hint = suggest(str(name), names) if names else "Name the workspace with --workspace."
        raise InputError(f"There is no run '{name}' in {self.path}. {hint}")

    def save_run(
        self,
        recipe: "Recipe",
        stages: Sequence[Stage],
        links: dict[str, str],
        variants: Sequence["Graph"] = (),
    ) -> Run:
        """Make this the run's plan. An earlier one that differs moves into `history`, with its results."""
        folder = self.path / recipe.name
        earlier = Run(folder, self.store)
        if find_record(folder / PLAN) and earlier.stages[-1].key != stages[-1].key:
            self._archive(earlier)
        run = self._write(folder, recipe, stages, links)
        for number, graph in enumerate(variants, 1):
            variant = self._write(
                folder / VARIANTS / str(number), graph.recipe, graph.stages, graph.links, number
            )
            variant.link("logs", folder / "logs")
        return run

    def _write(
        self, folder: Path, recipe: "Recipe", stages: Sequence[Stage], links: dict[str, str], variant: int = 0
    ) -> Run:
        from sarto.configs.loading.load import dump_recipe

        settings, earlier = recipe.model_dump(mode="json"), find_record(folder / PLAN)
        if earlier and earlier["stages"][-1]["key"] == stages[-1].key:
            chosen = recipe.model_dump(mode="json", exclude_defaults=True)
            settings = _without_new_defaults(settings, earlier["recipe"], chosen)
        plan = PlanRecord(recipe=settings, stages=list(map(asdict, stages)), links=links)
        if variant:
            plan["variant"] = variant
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / "recipe.yaml", dump_recipe(recipe))
        write_record(folder / PLAN, plan)
        run = Run(folder, self.store)
        run.cancelled.unlink(missing_ok=True)
        run.link_outputs()
        return run

    def _archive(self, run: Run) -> None:
        numbers = (int(old.folder.name) for old in run.history() if old.folder.name.isdigit())
        archive = run.folder / "history" / str(1 + max(numbers, default=0))
        archive.mkdir(parents=True, exist_ok=True)
        for name in run.plan["links"]:
            (run.folder / name).unlink(missing_ok=True)
            if (parent := (run.folder / name).parent).is_dir() and not any(parent.iterdir()):
                parent.rmdir()
        for name in _KEPT_IN_HISTORY:
            if (run.folder / name).exists():
                (run.folder / name).rename(archive / name)
        archived = Run(archive, self.store)
        for moved in (archived, *archived.variants()):
            (moved.folder / "logs").unlink(missing_ok=True)
            moved.link_outputs()


def _without_new_defaults(settings: object, earlier: object, chosen: object) -> Any:
    """An earlier release's report job may still be queued, and it refuses settings that it does not know."""
    if not isinstance(settings, dict) or not isinstance(earlier, dict):
        return settings
    given = chosen if isinstance(chosen, dict) else {}
    kept = (key for key in settings if key in earlier or key in given)
    return {key: _without_new_defaults(settings[key], earlier.get(key), given.get(key)) for key in kept}
