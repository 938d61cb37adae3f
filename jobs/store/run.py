"""A run: a folder with a plan, and links to its stages in the store."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from sarto.configs.errors import InputError, suggest
from sarto.configs.records import read_record
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store

if TYPE_CHECKING:
    from sarto.configs.schema.recipe import Recipe

PLAN = "plan.json"
RESULTS = "results.json"
VARIANTS = "variants"


class PlanRecord(TypedDict):
    recipe: dict[str, Any]
    stages: list[Any]
    links: dict[str, str]
    variant: NotRequired[int]


@dataclass(frozen=True)
class Run:
    """A recipe as it was last submitted under its name, or an earlier one in that run's `history`."""

    folder: Path
    store: Store

    @cached_property
    def plan(self) -> PlanRecord:
        status = (path := self.folder / PLAN).stat()
        return _read_plan(path, (status.st_ino, status.st_size, status.st_mtime_ns))

    @property
    def name(self) -> str:
        name = self.plan["recipe"]["name"]
        return f"{name}/{VARIANTS}/{self.plan['variant']}" if "variant" in self.plan else name

    @property
    def vary(self) -> dict[str, list[Any]]:
        """If it has any, its stages are those of all its variants, and its results are their comparison."""
        return self.plan["recipe"].get("vary", {})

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

    def is_finished(self, stage: Stage) -> bool:
        """Whether it was published and current when this object first looked."""
        return stage.entry in self._finished

    def output(self, stage: Stage) -> Path | None:
        """The stage's folder, if it is finished."""
        return self.store.folder(stage) if self.is_finished(stage) else None

    def of_kind(self, *kinds: str) -> list[Stage]:
        return [stage for stage in self.stages if stage.kind in kinds]

    def outputs(self, kind: str) -> Iterator[tuple[Stage, Path]]:
        """The finished stages of a kind, with their folders."""
        return ((stage, folder) for stage in self.of_kind(kind) if (folder := self.output(stage)))

    def record(self, stage: Stage) -> Path:
        """Its curves and timings, finished or not."""
        return (self.output(stage) or self.store.scratch(stage) / "out") / "record"

    def select(self, name: str) -> list[Stage]:
        return select_stages(self.stages, name)

    def history(self) -> list["Run"]:
        return self._numbered("history")

    def variants(self) -> list["Run"]:
        return self._numbered(VARIANTS)

    def _numbered(self, folder: str) -> list["Run"]:
        plans = (self.folder / folder).glob(f"*/{PLAN}")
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


@lru_cache(maxsize=16)
def _read_plan(path: Path, _version: object) -> PlanRecord:
    """The plan of hundreds of seeds has megabytes, and a watched run is opened again and again."""
    return read_record(path)


def ledger_file(run: Run, stage: Stage) -> Path:
    """Where a sweep keeps its trials, finished or not."""
    from sarto.jobs.sweep.ledger import LEDGER_FILE, SEARCH_FILE

    output = run.output(stage)
    return output / SEARCH_FILE if output else run.store.scratch(stage) / LEDGER_FILE


def select_stages(stages: Sequence[Stage], name: str) -> list[Stage]:
    """The stages that a name means: one, or all under a prefix such as `pretrain` or `finetune/main`."""
    found = [stage for stage in stages if f"{stage.name}/".startswith(f"{name.rstrip('/')}/")]
    if not found:
        raise InputError(f"There is no stage '{name}'. {suggest(name, (stage.name for stage in stages))}")
    return found
