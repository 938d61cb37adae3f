"""A sweep: every trial's dev scores, and the winner."""

from collections.abc import Mapping
from dataclasses import replace

from sarto.configs.schema.search import Search
from sarto.configs.schema.training import Training
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.imports import FINE_TUNING, LINEAR
from sarto.jobs.stages.kind import ResourceClass, StageKind
from sarto.jobs.stages.search.report import Sweeps
from sarto.jobs.stages.search.winner import TrialSettings
from sarto.jobs.store.stage import Labels, Stage, digest_of
from sarto.jobs.tasks.kinds import TASK_KINDS


class SearchSettings(TrialSettings):
    search: Search


class SearchKind(StageKind[SearchSettings]):
    name, settings, chapter = "search", SearchSettings, Sweeps()
    resource_class, layout = "finetune", "a task a node"
    reusable = True

    def runs_on(self, stage: Stage) -> ResourceClass:
        """A sweep over the linear model is CPU work, as that model is."""
        return "finetune" if stage.labels["encoders"] else "corpus"

    def imports_for(self, stage: Stage) -> tuple[str, ...]:
        return FINE_TUNING if stage.labels["encoders"] else LINEAR


KIND = SearchKind()


def add(graph: Graph, name: str, training: Training, inputs: Mapping[str, Stage]) -> Stage:
    group = graph.recipe.finetune[name]
    assert group.search
    size, seed = group.search.size(len(group.encoders)), group.seeds[0]
    family = [training.identity(), group.search.identity("trials"), seed]
    settings = SearchSettings.model_construct(training=training, search=group.search, seed=seed)
    metric = TASK_KINDS[graph.recipe.tasks[group.task].kind].leading(training.metric)
    labels = Labels(task=group.task, group=name, encoders=list(group.encoders), metric=metric)
    stage = KIND.stage(f"search/{name}", settings, [family, size], inputs, labels)
    return graph.add(replace(stage, family=digest_of(family), size=size), stage.name)
