"""A model with tuned thresholds or calibrated probabilities. It has the same weights as the one it reads."""

from sarto.configs.errors import InputError
from sarto.configs.schema.distill import Distill
from sarto.configs.schema.ensemble import Ensemble
from sarto.configs.schema.finetune import Finetune
from sarto.configs.schema.section import Section
from sarto.configs.task_kinds import ChosenMetric
from sarto.jobs.stages import task
from sarto.jobs.stages.decision.report import Decisions
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.imports import SCORING
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.stage import Labels, Stage
from sarto.jobs.tasks.kinds import TASK_KINDS


class DecisionSettings(Section):
    thresholds: ChosenMetric | None = None
    """The score to tune them for, if there are any."""
    calibrate: bool = False


class DecisionKind(StageKind[DecisionSettings]):
    name, settings, chapter = "decision", DecisionSettings, Decisions()
    imports = SCORING


KIND = DecisionKind()


def settle(
    graph: Graph, asked: Finetune | Ensemble | Distill, task_name: str, where: str
) -> DecisionSettings:
    """What a group's or an ensemble's settings mean for its task. Errors name `where` in the recipe."""
    kind = TASK_KINDS[graph.recipe.tasks[task_name].kind]
    wanted = kind.thresholds_for == "label" if asked.thresholds is None else asked.thresholds
    if wanted and not kind.thresholds_for:
        raise InputError(f"{where}: a {kind.name} task has no thresholds to tune. Remove `thresholds`.")
    if asked.calibrate and kind.link == "identity":
        raise InputError(f"{where}: a {kind.name} task has no probabilities. Remove `calibrate`.")
    metric = (asked.metric or kind.default_metric) if wanted is True else wanted or None
    if metric and metric not in kind.metrics:
        raise InputError(
            f"{where}: a {kind.name} task has no {metric}. Try `thresholds: {kind.default_metric}`."
        )
    return DecisionSettings(thresholds=metric, calibrate=asked.calibrate)


def add(graph: Graph, model: Stage, settings: DecisionSettings, link: str) -> Stage:
    """The model that users get at `link`: this one as it is, unless `settings` ask for more."""
    if not settings.identity():
        return graph.add(model, link)
    labels = Labels(task=model.labels["task"])
    inputs = {"task": task.add(graph, labels["task"]), "model.0": model}
    return graph.add(KIND.stage(f"decision/{link}", settings, settings.identity(), inputs, labels), link)


def add_in_group(graph: Graph, name: str, model: Stage, title: str) -> Stage:
    group = graph.recipe.finetune[name]
    return add(graph, model, settle(graph, group, group.task, f"finetune.{name}"), f"finetune/{name}/{title}")
