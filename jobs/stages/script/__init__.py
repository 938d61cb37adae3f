"""A program of the user's, run once for each seed: as one process, on every rank, or as a trial."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.script import ScriptInput
from sarto.configs.schema.site import Site
from sarto.jobs.runtime.job import Step
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.stages.kind import ResourceClass, StageKind
from sarto.jobs.stages.script.report import Scripts
from sarto.jobs.stages.script.settings import ScriptSettings, find_scripts
from sarto.jobs.stages.script_outputs import OUTPUT
from sarto.jobs.stages.search.winner import winner_of
from sarto.jobs.store.manifest import Input
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Labels, Stage, digest_of
from sarto.jobs.store.store import Store

_ALL_THERE_IS = 10**9


class ProgramKind(StageKind[ScriptSettings]):
    """What a script's runs and its sweep have in common."""

    settings, resource_class, layout = ScriptSettings, "finetune", "a task a node"

    def runs_on(self, stage: Stage) -> ResourceClass:
        return stage.settings["script"]["resources"]

    def changes(self, earlier: Stage, stage: Stage) -> Iterator[str]:
        then, now = _parts(self.read(earlier)), _parts(self.read(stage))
        return (f"{name} changed" for name in then | now if then.get(name) != now.get(name))


class ScriptKind(ProgramKind):
    name, chapter, reusable = "script", Scripts(), True

    def part_used(self, stage: Stage, role: str, read: Input, store: Store) -> object:
        """A program may write an input's path into its output. So only its sweep may have another key."""
        return winner_of(read, store) if role == "search" else read

    def find(self, recipe: Recipe, site: Site, runs: Iterable[Run]) -> Mapping[str, Found]:
        return dict(find_scripts(recipe, site))

    def plan(self, graph: Graph) -> None:
        for name in graph.recipe.scripts:
            add(graph, name)

    def check(self, stage: Stage) -> list[str]:
        script = self.read(stage).script
        given = [*script.params, *["seed"] * (len(script.seeds) > 1)]
        return [
            f"scripts.{stage.labels['script']}: the command has no {{{name}}}, so the program never gets it."
            for name in given
            if name not in script.placeholders
        ]

    def sized_by(self, stage: Stage) -> ResourceClass:
        return self.runs_on(stage)

    def width(self, stage: Stage) -> int:
        return _ALL_THERE_IS

    def step(self, stage: Stage) -> Step:
        return replace(super().step(stage), together=self.runs_on(stage) == "finetune")


KIND = ScriptKind()


def add(graph: Graph, name: str) -> dict[str, Stage]:
    """Its stages, by their folders within its output: `seed1` and so on, or the empty name alone."""
    script, found = graph.recipe.scripts[name], graph.found[KIND.name][name]
    folders = {f"seed{seed}": seed for seed in script.seeds} or {"": 1}
    names = {folder: f"script/{name}/{folder}".rstrip("/") for folder in folders}
    if graph.named.keys() >= set(names.values()):
        return {folder: graph.named[stage] for folder, stage in names.items()}
    assert isinstance(found.settings, ScriptSettings)
    inputs = {
        f"input.{role}.{folder}".rstrip("."): stage
        for role, read in script.inputs.items()
        for folder, stage in _add_input(graph, read).items()
    }
    own = script.identity("inputs", "seeds", "resources", "search", "code", "folder")
    paths = {role: read.path for role, read in script.inputs.items() if read.source}
    identity = [own, paths, found.identity, script.resources == "pretrain"]
    if script.search:
        inputs["search"] = _add_sweep(graph, name, found.settings, identity, inputs)
    stages = {}
    for folder, seed in folders.items():
        labels = Labels(script=name, seed=seed)
        if script.resources == "finetune":
            labels |= Labels(group=f"scripts.{name}", peers=len(folders))
        settings = found.settings.model_copy(update={"seed": seed})
        stage = stages[folder] = graph.add(
            KIND.stage(names[folder], settings, [identity, seed], inputs, labels)
        )
        graph.links[f"scripts/{name}/{folder}".rstrip("/")] = f"{stage.entry}/{OUTPUT}"
    return stages


def add_output(graph: Graph, name: str, path: str) -> tuple[list[Stage], str]:
    """The stages that write a path of a script's output, and that path within their own."""
    stages, (folder, _, rest) = add(graph, name), path.partition("/")
    return ([stages[folder]], rest) if folder in stages else (list(stages.values()), path)


def _add_input(graph: Graph, read: ScriptInput) -> dict[str, Stage]:
    from sarto.jobs.stages import pretrain, shard, task  # These can read scripts in turn.

    if read.script:
        stages, folder = add(graph, read.script), read.path.partition("/")[0]
        return {folder: stages[folder]} if folder in stages else stages
    if not read.source:
        return {}
    what, name = read.source
    return {"": {"encoder": pretrain.add_encoder, "corpus": shard.add, "task": task.add}[what](graph, name)}


def _add_sweep(
    graph: Graph, name: str, settings: ScriptSettings, identity: object, inputs: Mapping[str, Stage]
) -> Stage:
    from sarto.jobs.stages.script.search import KIND as SEARCH

    script = settings.script
    assert script.search
    search, seed = script.search.fitted(script.params), next(iter(script.seeds), 1)
    family, size = [identity, search.identity("trials"), seed], search.size(0)
    settings, labels = settings.model_copy(update={"seed": seed}), Labels(script=name)
    stage = SEARCH.stage(f"script/{name}/search", settings, [family, size], inputs, labels)
    return graph.add(replace(stage, family=digest_of(family), size=size), f"search/scripts.{name}")


def _parts(settings: ScriptSettings) -> dict[str, object]:
    """What its key is made of, under the names that a user knows."""
    script = settings.script
    return {
        **settings.code.used,
        **{f"params.{name}": value for name, value in script.params.items()},
        **{f"inputs.{role}": settings.files.get(r.path, r.path) for role, r in script.inputs.items()},
        **{name: getattr(script, name) for name in ("command", "metrics", "search")},
        "resources": script.resources == "pretrain",
        "seeds": settings.seed,
    }
