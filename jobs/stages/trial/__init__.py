"""One encoder fine-tuned on one task, with one seed. A job's trials share a Ray cluster."""

from itertools import product

from sarto.configs.schema.training import Training
from sarto.jobs.stages import base, linear, pretrain, search, task
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.stages.search.winner import TrialSettings
from sarto.jobs.store.stage import Labels, Stage


class TrialKind(StageKind[TrialSettings]):
    name, settings = "trial", TrialSettings
    resource_class, layout, together = "finetune", "a task a node", True
    disk = (1, 4)

    def plan(self, graph: Graph) -> None:
        for name in graph.recipe.finetune:
            add_group(graph, name)


KIND = TrialKind()


def add_group(graph: Graph, name: str) -> list[Stage]:
    """Its models: every seed of the first encoder, then of the next."""
    group = graph.recipe.finetune[name]
    data = {"task": task.add(graph, group.task)}
    encoders = {encoder: pretrain.add_encoder(graph, encoder) for encoder in group.encoders}
    shared = Labels(task=group.task, group=name)

    def training(stage: str) -> Training:
        return graph.with_precision(group.training(), "finetune", stage) if encoders else group.training()

    if group.search:
        choices = {f"encoder.{n}": stage for n, stage in enumerate(encoders.values())}
        sweep = search.add(graph, name, training(f"search/{name}"), data | choices)
        title = "best" if len(encoders) > 1 else next(iter(encoders), "linear")
        starts = {title: data | {"search": sweep} | choices}
        shared["encoders"] = list(encoders)
    else:
        starts = {title: data | {"encoder": stage} for title, stage in encoders.items()} or {"linear": data}
    # Trials on base encoders can all start at the same moment. Of any other, only its own seeds can.
    on_bases = [] if group.search else [e for e, stage in encoders.items() if stage.kind == base.KIND.name]
    models = []
    for (title, inputs), seed in product(starts.items(), group.seeds):
        path, labels = f"finetune/{name}/{title}-seed{seed}", shared | Labels(encoder=title, seed=seed)
        if encoders:
            labels["bytes"] = max(stage.labels["bytes"] for stage in encoders.values())
            labels["peers"] = len(group.seeds) * (len(on_bases) if title in on_bases else 1)
        settings = TrialSettings.model_construct(training=training(path), seed=seed)
        kind = KIND if encoders else linear.KIND
        stage = kind.stage(path, settings, [settings.training.identity(), seed], inputs, labels)
        models.append(graph.add(stage, path))
    return models
