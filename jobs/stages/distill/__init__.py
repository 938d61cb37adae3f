"""A student, fine-tuned on a teacher's probabilities, and the models that it is compared with."""

from sarto.configs.schema.distill import Distill
from sarto.configs.schema.training import Training
from sarto.jobs.stages import decision, ensemble, linear, pretrain, task
from sarto.jobs.stages.distill import teacher, timing
from sarto.jobs.stages.distill.report import Distillation
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.stages.search.winner import TrialSettings
from sarto.jobs.store.manifest import StoreEntry
from sarto.jobs.store.stage import Labels, Stage


class StudentSettings(TrialSettings):
    label_weight: float = 1


class DistillKind(StageKind[StudentSettings]):
    name, settings, chapter = "distill", StudentSettings, Distillation()
    resource_class, layout = "finetune", "a task a node"
    disk = (1, 8)

    def plan(self, graph: Graph) -> None:
        for name, asked in graph.recipe.distill.items():
            _add(graph, name, asked)

    def describe(self, entry: StoreEntry) -> str | None:
        if not (taught := entry.input("teacher")):
            return None
        texts = "the task's training texts" + " and a corpus" * ("corpus" in taught.manifest["inputs"])
        return f"Distilled: it learnt from a teacher model's probabilities on {texts}."


KIND = DistillKind()


def _add(graph: Graph, name: str, asked: Distill) -> None:
    in_ensembles = asked.teacher in graph.recipe.ensembles
    models = {"teacher": (ensemble.add if in_ensembles else ensemble.add_whole_group)(graph, asked.teacher)}
    task_name = models["teacher"].labels["task"]
    data, encoder = task.add(graph, task_name), pretrain.add_encoder(graph, asked.student)
    deciding = decision.settle(graph, asked, task_name, link := f"distill/{name}")

    def student(stage_name: str, stage_link: str, label_weight: float, **more: Stage) -> Stage:
        training = graph.with_precision(asked.training(), "finetune", stage_name)
        settings = StudentSettings.model_construct(
            training=training, seed=asked.seed, label_weight=label_weight
        )
        labels = Labels(task=task_name, bytes=encoder.labels["bytes"])
        identity, inputs = [training.identity(), asked.seed, label_weight], {"task": data, "encoder": encoder}
        stage = graph.add(KIND.stage(stage_name, settings, identity, inputs | more, labels))
        return decision.add(graph, stage, deciding, stage_link)

    taught = teacher.add(graph, name, asked, models["teacher"])
    models["student"] = student(link, link, asked.label_weight, teacher=taught)
    if asked.baselines:
        models["no_teacher"] = student(f"{link}/no-teacher", f"{link}.no-teacher", 1)
        if not Training(model="linear").unfit_for(graph.recipe.tasks[task_name].kind):
            models["linear"] = _linear_model(graph, link, data, deciding)
    timing.add(graph, name, data, models)


def _linear_model(graph: Graph, link: str, data: Stage, deciding: decision.DecisionSettings) -> Stage:
    """The recipe's own for this task, or else one with the default settings."""
    task_name = data.labels["task"]
    for name, group in graph.recipe.finetune.items():
        if group.model == "linear" and group.task == task_name:
            return ensemble.add_group_models(graph, name)[0]
    settings = TrialSettings(training=Training(model="linear"), seed=1)
    identity, labels = [settings.training.identity(), settings.seed], Labels(task=task_name, group=link)
    stage = graph.add(linear.KIND.stage(f"{link}/linear", settings, identity, {"task": data}, labels))
    return decision.add(graph, stage, deciding, f"{link}.linear")
