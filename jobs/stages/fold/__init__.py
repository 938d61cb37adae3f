"""One fold of a cross-validation, as a task of its own: some of train becomes the split `held_out`."""

from sarto.configs.schema.section import Section
from sarto.jobs.stages import task
from sarto.jobs.stages.fold.report import CrossValidation
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import ResourceClass, StageKind
from sarto.jobs.store.stage import Stage


class FoldSettings(Section):
    number: int
    """From 1."""
    folds: int


class FoldKind(StageKind[FoldSettings]):
    name, settings, resource_class = "fold", FoldSettings, None
    disk, chapter = (1, 0), CrossValidation()
    joins = "task"

    def runs_on(self, stage: Stage) -> ResourceClass | None:
        """Where its task is read: on the login node, unless a script has to write the files first."""
        return "corpus" if "awaited" in stage.labels else None


KIND = FoldKind()


def add(graph: Graph, name: str, folds: int) -> list[Stage]:
    """A task's folds. All groups with that number of folds share them."""
    whole = task.add(graph, name)
    stages = []
    for number in range(1, folds + 1):
        settings, path = FoldSettings(number=number, folds=folds), f"fold/{name}/{number}of{folds}"
        stages.append(
            graph.add(KIND.stage(path, settings, settings.identity(), {"task": whole}, whole.labels))
        )
    return stages
