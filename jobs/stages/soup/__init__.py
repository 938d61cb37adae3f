"""One model with the mean weights of a group's seeds and folds: a uniform model soup."""

from more_itertools import map_reduce

from sarto.configs.schema.section import Section
from sarto.jobs.stages import decision, task, trial
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.manifest import StoreEntry
from sarto.jobs.store.stage import Labels, Stage


class SoupSettings(Section):
    """There are none."""


class SoupKind(StageKind[SoupSettings]):
    name, settings, resource_class = "soup", SoupSettings, "finetune"
    disk = (1, 0)

    def plan(self, graph: Graph) -> None:
        for name, group in graph.recipe.finetune.items():
            if group.average:
                trials = [stage for stages in trial.add_trials(graph, name).values() for stage in stages]
                for encoder, same in map_reduce(trials, lambda stage: stage.labels["encoder"]).items():
                    self._add(graph, name, encoder, same)

    def _add(self, graph: Graph, name: str, encoder: str, trials: list[Stage]) -> None:
        title, first = f"{encoder}-average", trials[0].labels
        labels = Labels(task=first["task"], group=name, encoder=encoder, bytes=first["bytes"])
        inputs = {"task": task.add(graph, labels["task"])} | {f"model.{n}": t for n, t in enumerate(trials)}
        stage = graph.add(self.stage(f"finetune/{name}/{title}", SoupSettings(), {}, inputs, labels))
        decision.add_in_group(graph, name, stage, title)

    def describe(self, entry: StoreEntry) -> str:
        count = sum(role.startswith("model.") for role in entry.manifest["inputs"])
        return f"Fine-tuned {count} times from the same start. These weights are the mean of the results."


KIND = SoupKind()
