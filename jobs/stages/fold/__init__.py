"""One fold of a cross-validation, as a task of its own: some of train becomes the split `held_out`."""

from sarto.configs.schema.section import Section
from sarto.jobs.stages import task
from sarto.jobs.stages.fold.report import CrossValidation
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.stage import Labels, Stage


class FoldSettings(Section):
    number: int
    """From 1."""
    folds: int


class FoldKind(StageKind[FoldSettings]):
    name, settings, resource_class = "fold", FoldSettings, None
    disk, chapter = (1, 0), CrossValidation()


KIND = FoldKind()


def add(graph: Graph, name: str, folds: int) -> list[Stage]:
    """A task's folds. All groups with that number of folds share them."""
    whole = task.add(graph, name)
    labels = Labels(task=name, bytes=whole.labels["bytes"])
    stages = []
    for number in range(1, folds + 1):
        settings, path = FoldSettings(number=number, folds=folds), f"fold/{name}/{number}of{folds}"
        stages.append(graph.add(KIND.stage(path, settings, settings.identity(), {"task": whole}, labels)))
    return stages
