"""Members' stored probabilities to a model that answers for them all. A folded model is one too."""

from collections.abc import Sequence

from sarto.configs.errors import InputError
from sarto.configs.schema.ensemble import Ensemble
from sarto.configs.schema.finetune import Finetune
from sarto.configs.schema.section import Section
from sarto.jobs.models.folder import WHOLE_GROUP
from sarto.jobs.stages import decision, fold, task, trial
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.imports import SCORING
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.stage import Labels, Stage

_FOLDS_FOR_LINEAR_MEMBERS = 5


class EnsembleSettings(Section):
    method: str = "vote"
    metric: str | None = None


class EnsembleKind(StageKind[EnsembleSettings]):
    name, settings = "ensemble", EnsembleSettings
    imports = SCORING

    def plan(self, graph: Graph) -> None:
        for name, group in graph.recipe.finetune.items():
            if group.folds:
                add_whole_group(graph, name)
        for name in graph.recipe.ensembles:
            add(graph, name)


KIND = EnsembleKind()


def add(graph: Graph, name: str) -> Stage:
    ensemble = graph.recipe.ensembles[name]
    groups = {member: graph.recipe.finetune[member] for member in ensemble.members}
    labels = Labels(task=groups[ensemble.members[0]].task, ensemble=name)
    asked = ensemble.model_copy(update={"thresholds": _thresholds(ensemble, list(groups.values()))})
    deciding = decision.settle(graph, asked, labels["task"], f"ensembles.{name}")
    learns = ensemble.method in ("greedy", "stack") or (ensemble.method == "mean" and deciding.identity())
    folds = _folds_to_learn_from(name, ensemble, groups) if learns else None
    members = [
        decision.add_in_group(graph, group, stage, title) if ensemble.method == "vote" else stage
        for group in groups
        for title, stage in _add_models(graph, group, folds).items()
    ]
    settings = EnsembleSettings(method=ensemble.method, metric=ensemble.metric)
    return decision.add(graph, _add(graph, name, settings, members, labels), deciding, f"ensembles/{name}")


def _thresholds(ensemble: Ensemble, groups: Sequence[Finetune]) -> bool | str | None:
    """Members vote with their own thresholds. Any other ensemble tunes anew, as its members asked."""
    if ensemble.method == "vote":
        return ensemble.thresholds or False
    asking: list[Ensemble | Finetune] = [ensemble, *groups]
    first = next((one for one in asking if one.thresholds is not None), ensemble)
    return (ensemble.metric or first.metric or True) if first.thresholds is True else first.thresholds


def _folds_to_learn_from(name: str, ensemble: Ensemble, groups: dict[str, Finetune]) -> int | None:
    """The folds for members that have none, if all can then predict out of fold. Only linear ones get any."""
    lacking = [m for m, group in groups.items() if not group.folds and (group.encoders or group.refit)]
    if ensemble.method == "stack" and lacking:
        remedy = "Set `folds: 5` there" + ", and remove `refit`" * groups[lacking[0]].refit
        raise InputError(
            f"ensembles.{name}: a stack learns from out-of-fold predictions, and the group "
            f"'{lacking[0]}' makes none. {remedy}."
        )
    default = _FOLDS_FOR_LINEAR_MEMBERS if ensemble.method == "stack" else None
    return None if lacking else next((group.folds for group in groups.values() if group.folds), default)


def add_group_models(graph: Graph, name: str) -> list[Stage]:
    """A group's models as users get them, with any thresholds."""
    return [
        decision.add_in_group(graph, name, model, title) for title, model in _add_models(graph, name).items()
    ]


def add_whole_group(graph: Graph, name: str) -> Stage:
    """The mean of a group's models."""
    first, *others = add_group_models(graph, name)
    if not others:
        return graph.add(first, f"finetune/{name}/{WHOLE_GROUP}")
    mean, labels = EnsembleSettings(method="mean"), Labels(task=first.labels["task"])
    whole = _add(graph, f"{name}/{WHOLE_GROUP}", mean, list(_add_models(graph, name).values()), labels)
    return decision.add_in_group(graph, name, whole, WHOLE_GROUP)


def _add_models(graph: Graph, name: str, folds: int | None = None) -> dict[str, Stage]:
    """A group's models by title, before any thresholds. `folds` is for a group that has none of its own."""
    group = graph.recipe.finetune[name]
    trials = trial.add_trials(graph, name, folds)
    if not (folds := group.folds or folds):
        return {title: stage for title, [stage] in trials.items()}
    models, tasks = {}, fold.add(graph, group.task, folds)
    for title, stages in trials.items():
        first = stages[0].labels
        labels = Labels(task=group.task, encoder=first["encoder"], seed=first["seed"])
        models[title] = _add(graph, f"{name}/{title}", EnsembleSettings(method="mean"), stages, labels, tasks)
    return models


def _add(
    graph: Graph,
    name: str,
    settings: EnsembleSettings,
    members: Sequence[Stage],
    labels: Labels,
    folds: Sequence[Stage] = (),
) -> Stage:
    inputs = {"task": task.add(graph, labels["task"])}
    inputs |= {f"member.{n}": stage for n, stage in enumerate(members)}
    inputs |= {f"fold.{n}": stage for n, stage in enumerate(folds)}
    return graph.add(KIND.stage(f"ensemble/{name}", settings, settings.identity(), inputs, labels))
