"""A task's labelled files, read and checked on the login node."""

from collections.abc import Iterable

from sarto.configs.errors import placed
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.configs.schema.task import Task
from sarto.corpus.readers.files import data_files, fingerprints
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages import script_outputs
from sarto.jobs.stages.graph import Found, Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage


class TaskStageKind(StageKind[Task]):
    name, settings, resource_class = "task", Task, None
    disk, finds_by = (1, 0), ("tasks",)

    def find(self, recipe: Recipe, site: Site, runs: Iterable[Run]) -> dict[str, Found]:
        found: dict[str, Found] = {}
        for name, task in recipe.tasks.items():
            with placed(f"tasks.{name}"):
                if promised := script_outputs.find(task.files()):
                    found[name] = promised
                    continue
                files = {split: data_files(path) for split, path in task.files().items()}
                identity = {split: fingerprints(path) for split, path in task.files().items()}
            found[name] = Found(identity, sum(p.stat().st_size for paths in files.values() for p in paths))
        return found

    def plan(self, graph: Graph) -> None:
        for name in graph.recipe.tasks:
            add(graph, name)

    def check(self, stage: Stage) -> list[str]:
        from sarto.jobs.stages.task.stage import check_task

        with placed(key := f"tasks.{stage.labels['task']}"):
            return [f"{key}: {warning}" for warning in check_task(self.read(stage))[1]]

    def run(self, context: Context[Task]) -> None:
        from sarto.jobs.stages.task.stage import build_task

        build_task(context.settings, context.out)


KIND = TaskStageKind()


def add(graph: Graph, name: str) -> Stage:
    task, found = graph.recipe.tasks[name], graph.found[KIND.name][name]
    label_files = fingerprints(*(task.for_split(split).own_label_file for split in task.files()))
    identity = [task.identity("train", "dev", "test", "label_file"), found.identity, *label_files]
    stage = KIND.stage(f"task/{name}", task, identity, labels={"task": name, "bytes": found.bytes})
    return graph.add(script_outputs.attach(graph, stage, found), f"tasks/{name}")
