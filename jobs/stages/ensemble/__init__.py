"""Members' stored probabilities to a model that answers for them all."""

from sarto.configs.schema.section import Section
from sarto.jobs.stages import task, trial
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.stage import Labels


class EnsembleSettings(Section):
    method: str = "vote"
    metric: str | None = None


class EnsembleKind(StageKind[EnsembleSettings]):
    name, settings = "ensemble", EnsembleSettings

    def plan(self, graph: Graph) -> None:
        for name, ensemble in graph.recipe.ensembles.items():
            members = [stage for group in ensemble.members for stage in trial.add_group(graph, group)]
            labels = Labels(task=members[0].labels["task"], ensemble=name)
            inputs = {"task": task.add(graph, labels["task"])}
            inputs |= {f"member.{n}": stage for n, stage in enumerate(members)}
            settings = EnsembleSettings(method=ensemble.method, metric=ensemble.metric)
            stage = self.stage(f"ensemble/{name}", settings, ensemble.identity("members"), inputs, labels)
            graph.add(stage, f"ensembles/{name}")


KIND = EnsembleKind()
