"""One encoder fine-tuned on one task, with one seed. A job's trials share a Ray cluster."""

from itertools import product

from sarto.configs.schema.training import Training
from sarto.jobs.stages import base, decision, fold, linear, pretrain, search, task
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.imports import FINE_TUNING
from sarto.jobs.stages.search.winner import ModelKind, TrialSettings
from sarto.jobs.store.stage import Labels, Stage


class TrialKind(ModelKind):
    name = "trial"
    resource_class, layout, together = "finetune", "a task a node", True
    disk = (1, 8)  # Two checkpoints with AdamW's two moments, and the best epoch of each.
    imports = FINE_TUNING

    def plan(self, graph: Graph) -> None:
        for name, group in graph.recipe.finetune.items():
            for title, stages in add_trials(graph, name).items():
                if not group.folds:
                    decision.add_in_group(graph, name, stages[0], title)


KIND = TrialKind()


def add_trials(graph: Graph, name: str, folds: int | None = None) -> dict[str, list[Stage]]:
    """A group's one trial, or one for each fold, by title: every seed of the first encoder, then of the next.

    `folds` cross-validates a group that has none of its own, beside its usual models.
    """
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
    folds = group.folds or folds
    tasks = {f"-fold{n}": stage for n, stage in enumerate(fold.add(graph, group.task, folds or 0), 1)}
    models: dict[str, list[Stage]] = {}
    for (encoder, inputs), seed in product(starts.items(), group.seeds):
        title = f"{encoder}-seed{seed}" + ("" if folds == group.folds else f"-{folds}folds")
        labels = shared | Labels(encoder=encoder, seed=seed)
        if encoders:
            labels["bytes"] = max(stage.labels["bytes"] for stage in encoders.values())
            labels["peers"] = len(group.seeds) * (folds or 1) * (len(on_bases) if encoder in on_bases else 1)
        # Weights can be averaged only if they started as the same weights, the head's included.
        head_seed = group.seeds[0] if group.average and seed != group.seeds[0] else None
        for suffix, rows in (tasks or {"": data["task"]}).items():
            path = f"finetune/{name}/{title}{suffix}"
            settings = TrialSettings.model_construct(training=training(path), seed=seed, head_seed=head_seed)
            identity = [settings.training.identity(), seed, *([] if head_seed is None else [head_seed])]
            stage = (KIND if encoders else linear.KIND).stage(
                path, settings, identity, inputs | {"task": rows}, labels
            )
            models.setdefault(title, []).append(graph.add(stage, path if group.folds else None))
    return models
