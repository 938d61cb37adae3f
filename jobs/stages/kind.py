"""What a kind of stage is. A module that defines one is quick to import: only a job imports its work."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.jobs.reporting.chapter import Chapter
from sarto.jobs.runtime.context import Context, Finish
from sarto.jobs.runtime.job import Step
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.stages.script_outputs import awaits_scripts, resolve
from sarto.jobs.store.manifest import Input, Origin, StoreEntry
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Labels, Stage, changed_settings, digest_of
from sarto.jobs.store.store import Store

S = TypeVar("S", bound=BaseModel)
ResourceClass = Literal["corpus", "pretrain", "finetune"]


class StageKind(Generic[S]):
    """A kind sets `name` and `settings`, and overrides whatever else does not fit it.

    By default, its work is the functions `run`, `share` or `run_all` of the `stage.py` in its folder.
    """

    name: str
    settings: type[S]
    version = 1
    """Raise it when the same settings come to give another result: all such stages are then made again."""
    resource_class: ResourceClass | None = "corpus"
    """Sizes its job by cores, ranks or trials. None is for the login node, before anything is queued."""
    layout: Literal["one task", "array", "a task a rank", "a task a node"] = "one task"
    together = False
    """Whether `run_all` gets all such stages of a job at once, in place of `run`."""
    joins: str | None = None
    """The role of an input whose job it shares. If that is done or under way, its readers share a new one."""
    reusable = False
    """Whether it may be a copy of a stage with the same settings, whose inputs had the same content. Its
    files must then name no key and no path in the store. See `reuse.py`."""
    keeps_weights = True
    """Whether the encoder that it makes has any weights of the one that it read, for a model card."""
    disk: tuple[float, float] = (0, 0)
    """The room that it keeps, and needs on top while it runs, as multiples of its `bytes` label."""
    finds_by: tuple[str, ...] = ()
    """If given, all the recipe's sections that `find` reads. Variants that agree in them share one look."""
    imports: tuple[str, ...] = ()
    """The slow modules that its work needs. If it names any, a local job on CPUs is forked from a process
    that has imported them, and perhaps others. Variables that the work sets come too late for imports."""
    chapter: Chapter[Any] | None = None
    """Its part of `results.json`, the report and the dashboard."""

    def find(self, recipe: Recipe, site: Site, runs: Iterable[Run]) -> Mapping[str, Found]:
        """Look at what the recipe points to outside itself. `runs` are the workspace's, its own first."""
        return {}

    def plan(self, graph: Graph) -> None:
        """Add the stages that the recipe asks for. One that only serves others is added by those."""

    def check(self, stage: Stage) -> Sequence[str]:
        """Before anything is queued: raise for bad input, and return warnings."""
        return ()

    def check_inputs(self, stage: Stage, stages: Mapping[str, Stage], store: Store) -> None:
        """Also before anything is queued, once the base encoders are in the store: raise for bad input."""

    def runs_on(self, stage: Stage) -> ResourceClass | None:
        """Which of the site's resources it gets. The login node cannot wait for a script."""
        return self.resource_class or ("corpus" if awaits_scripts(stage) else None)

    def sized_by(self, stage: Stage) -> ResourceClass | None:
        """Whether its job is sized by cores, ranks or trials."""
        return self.resource_class

    def width(self, stage: Stage) -> int:
        """The most cores that it can use, or for the `pretrain` class, ranks."""
        return 2

    def disk_for(self, stage: Stage) -> tuple[float, float]:
        """`disk`, for a kind whose settings bear on it."""
        return self.disk

    def imports_for(self, stage: Stage) -> tuple[str, ...]:
        """`imports`, for a kind whose settings bear on them."""
        return self.imports

    def estimate(self, stage: Stage, stages: Mapping[str, Stage], store: Store, ranks: int) -> str | None:
        """How much work it is, for `--dry-run`."""
        return None

    def seconds(self, stage: Stage, stages: Mapping[str, Stage], store: Store, ranks: int) -> float | None:
        """How long it will take, where that is known. `--dry-run` compares it with the site's budget."""
        return None

    def changes(self, earlier: Stage, stage: Stage) -> Iterable[str]:
        """How it differs from an earlier stage of its name, for `--dry-run`."""
        return changed_settings(earlier, stage)

    def part_used(self, stage: Stage, role: str, read: Input, store: Store) -> object:
        """What a `reusable` stage's result depends on, of one input. By default, that is all its content."""
        return read["digest"]

    def origin(self, stage: Stage) -> Origin | None:
        """Where it was taken from, for its manifest."""
        return None

    def describe(self, entry: StoreEntry) -> str | None:
        """What it did to an encoder, for a model card."""
        return None

    def run(self, context: Context[S]) -> None:
        """Write `context.out`. With a task for each rank or node, every one of them calls this."""
        self._work().run(context)

    def share(self, context: Context[S]) -> None:
        """In an array, do one worker's part ahead of `run`."""
        self._work().share(context)

    def run_all(self, contexts: Sequence[Context[S]], finish: Finish) -> None:
        """The first task calls `finish` as each stage ends."""
        self._work().run_all(contexts, finish)

    def _work(self) -> ModuleType:
        return import_module(f"{type(self).__module__}.stage")

    def stage(
        self,
        name: str,
        settings: S,
        identity: object,
        inputs: Mapping[str, Stage] | None = None,
        labels: Labels | None = None,
    ) -> Stage:
        """`identity` is the part of `settings` that decides the result. Names never enter it."""
        reads = {role: stage.entry for role, stage in (inputs or {}).items()}
        names = {role: stage.name for role, stage in (inputs or {}).items()}
        key, labels = self.key(identity, reads), (labels or Labels()).copy()
        labels.pop("identity", None)  # Labels are often an input's.
        if self.reusable:
            labels["identity"] = json.loads(json.dumps(identity))  # As a stored plan gives it back.
        return Stage(name, self.name, key, settings.model_dump(mode="json"), names, reads, labels)

    def key(self, identity: object, reads: Mapping[str, str]) -> str:
        return digest_of([self.name, self.version, identity, reads])

    def read(self, stage: Stage) -> S:
        return self.settings.model_validate(stage.settings)

    def read_in_job(self, stage: Stage, inputs: Mapping[str, Path]) -> S:
        """Where a script wrote its files, this is the first moment at which they can be checked."""
        if stage.labels.get("auto_precision"):
            stage = replace(stage, settings=_with_auto_precision(stage.settings))
        if not awaits_scripts(stage):
            return self.read(stage)
        stage = resolve(stage, inputs)
        for warning in self.check(stage):
            print(f"warning: {warning}")
        return self.find_late(self.read(stage))

    def find_late(self, settings: S) -> S:
        """Do what `find` could not, now that a script has written its files."""
        return settings

    def step(self, stage: Stage) -> Step:
        return Step(stage, type(self).__module__, self.layout.startswith("a task a"), self.together)


def _with_auto_precision(settings: dict[str, Any]) -> dict[str, Any]:
    """The precision is one of a stage's settings, or of its `training` or `pretrain` section."""
    inner = {
        name: _with_auto_precision(settings[name]) for name in ("training", "pretrain") if name in settings
    }
    return settings | inner | ({"precision": "auto"} if "precision" in settings else {})


class ShardedKind(StageKind[S]):
    """Work on a corpus, shard by shard, which an array of jobs can share."""

    layout = "array"

    def width(self, stage: Stage) -> int:
        """Less than 8 MB of text is not worth another core."""
        return max(1, -(-stage.labels["bytes"] // 8_000_000))
