"""A workspace: runs, each a folder with a plan and links, and the store that they share."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sarto.configs.errors import InputError, SartoError, suggest
from sarto.configs.records import find_record, read_record, write_atomically, write_record
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import STORE, Store

if TYPE_CHECKING:
    from sarto.configs.schema.recipe import Recipe

PLAN = "plan.json"
RESULTS = "results.json"
_KEPT_IN_HISTORY = ("recipe.yaml", RESULTS, "report.html", "tables", PLAN)


@dataclass(frozen=True)
class Run:
    """A recipe as it was last submitted under its name, or an earlier one in that run's `history`."""

    folder: Path
    store: Store

    @cached_property
    def plan(self) -> dict[str, Any]:
        return read_record(self.folder / PLAN)

    @property
    def name(self) -> str:
        return self.plan["recipe"]["name"]

    @cached_property
    def stages(self) -> list[Stage]:
        """Inputs come before their readers."""
        return [Stage(**stage) for stage in self.plan["stages"]]

    def recipe(self) -> "Recipe":
        from sarto.configs.schema.recipe import Recipe

        return Recipe.model_validate(self.plan["recipe"])

    @cached_property
    def _finished(self) -> set[str]:
        """Unlike the planner's view, a purged input does not hide a result that is still there."""
        done: set[str] = set()
        stale: set[str] = set()
        for stage in self.stages:
            if stale.isdisjoint(stage.reads.values()) and self.store.is_current(stage):
                done.add(stage.entry)
            elif self.store.is_whole(stage.entry):
                stale.add(stage.entry)
        return done

    def output(self, stage: Stage) -> Path | None:
        """The stage's folder, if it was published and current when this object first looked."""
        return self.store.folder(stage) if stage.entry in self._finished else None

    def record(self, stage: Stage) -> Path:
        """Its curves and timings, finished or not."""
        return (self.output(stage) or self.store.scratch(stage) / "out") / "record"

    def select(self, name: str) -> list[Stage]:
        return select_stages(self.stages, name)

    def history(self) -> list["Run"]:
        plans = (self.folder / "history").glob(f"*/{PLAN}")
        return [
            Run(plan.parent, self.store) for plan in sorted(plans, key=lambda path: path.parent.name.zfill(9))
        ]

    @property
    def cancelled(self) -> Path:
        """A file that exists from `sarto cancel` until the next `sarto run`."""
        return self.folder / ".cancelled"

    def link(self, name: str, target: Path) -> None:
        """A relative link, so that the workspace can be moved."""
        link = self.folder / name
        relative = Path(os.path.relpath(target, link.parent))
        if not (link.is_symlink() and link.readlink() == relative):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(relative)

    def link_outputs(self) -> None:
        for name, entry in self.plan["links"].items():
            self.link(name, self.store.path / entry)


def select_stages(stages: Sequence[Stage], name: str) -> list[Stage]:
    """The stages that a name means: one, or all under a prefix such as `pretrain` or `finetune/main`."""
    found = [stage for stage in stages if f"{stage.name}/".startswith(f"{name.rstrip('/')}/")]
    if not found:
        raise InputError(f"There is no stage '{name}'. {suggest(name, (stage.name for stage in stages))}")
    return found


class Workspace:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.store = Store(self.path / STORE)

    def read_runs(self) -> tuple[list[Run], dict[str, str]]:
        """The runs, and by name why any other cannot be read: one damaged plan must not hide the rest."""
        runs, unreadable = [], {}
        for plan in sorted(self.path.glob(f"*/{PLAN}")):
            run = Run(plan.parent, self.store)
            try:
                if run.name and run.stages:
                    runs.append(run)
            except (SartoError, OSError, KeyError, TypeError) as error:
                unreadable[run.folder.name] = f"The plan of {run.folder.name} cannot be read: {error}"
        return runs, unreadable

    def runs(self) -> list[Run]:
        return self.read_runs()[0]

    def runs_and_history(self) -> Iterator[Run]:
        for run in self.runs():
            yield from (run, *run.history())

    def find_run(self, name: str | os.PathLike[str]) -> Run:
        """By its name here, or by its folder in any workspace."""
        for folder in (self.path / name, Path(name)):
            if (folder / PLAN).is_file():
                folder = folder.resolve()
                if root := next((up for up in folder.parents if (up / STORE).is_dir()), None):
                    return Run(folder, Store(root / STORE))
                raise InputError(f"{folder} has no {STORE} beside it. Move a workspace as a whole.")
        names = [run.folder.name for run in self.runs()]
        hint = suggest(str(name), names) if names else "Name the workspace with --workspace."
        raise InputError(f"There is no run '{name}' in {self.path}. {hint}")

    def save_run(self, recipe: "Recipe", stages: Sequence[Stage], links: dict[str, str]) -> Run:
        """Make this the run's plan. An earlier one that differs moves into `history`, with its results."""
        from sarto.configs.loading.load import dump_recipe

        folder = self.path / recipe.name
        plan = {"recipe": recipe.model_dump(mode="json"), "stages": list(map(asdict, stages)), "links": links}
        if (
            find_record(folder / PLAN)
            and (earlier := Run(folder, self.store)).stages[-1].key != stages[-1].key
        ):
            self._archive(earlier)
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / "recipe.yaml", dump_recipe(recipe))
        write_record(folder / PLAN, plan)
        run = Run(folder, self.store)
        run.cancelled.unlink(missing_ok=True)
        run.link_outputs()
        return run

    def _archive(self, run: Run) -> None:
        number = 1 + max(
            (int(old.folder.name) for old in run.history() if old.folder.name.isdigit()), default=0
        )
        archive = run.folder / "history" / str(number)
        archive.mkdir(parents=True, exist_ok=True)
        for name in run.plan["links"]:
            (run.folder / name).unlink(missing_ok=True)
            if (parent := (run.folder / name).parent).is_dir() and not any(parent.iterdir()):
                parent.rmdir()
        for name in _KEPT_IN_HISTORY:
            if (run.folder / name).exists():
                (run.folder / name).rename(archive / name)
        Run(archive, self.store).link_outputs()
