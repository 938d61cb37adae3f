"""A teacher's probabilities on the task's training texts and a corpus. An array of jobs can share them."""

from functools import partial
from typing import TYPE_CHECKING

from sarto.configs.schema.distill import Distill
from sarto.configs.schema.section import Section
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages import shard, task
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.predict import PredictingKind
from sarto.jobs.store.stage import Labels, Stage

if TYPE_CHECKING:
    from sarto.jobs.models.saved_batches import Batches, SavedBatches

_BYTES_A_SENTENCE = 190


class TeacherSettings(Section):
    max_sentences: int = 0


class TeacherKind(PredictingKind[TeacherSettings]):
    name, settings = "teacher", TeacherSettings
    disk = (2, 1)

    def share(self, context: Context[TeacherSettings]) -> None:
        _predict_share(context)

    def run(self, context: Context[TeacherSettings]) -> None:
        from sarto.jobs.stages.distill.transfer_set import write_transfer_set

        write_transfer_set(context.out, *_predict_share(context))


KIND = TeacherKind()


def add(graph: Graph, name: str, asked: Distill, model: Stage) -> Stage:
    """Students that differ only in their own settings share it."""
    inputs = {"task": task.add(graph, model.labels["task"]), "model": model}
    settings, size = TeacherSettings(), inputs["task"].labels["bytes"]
    if asked.corpus:
        inputs["corpus"] = shard.add(graph, asked.corpus)
        settings = TeacherSettings(max_sentences=asked.max_sentences)
        size += min(inputs["corpus"].labels["bytes"], asked.max_sentences * _BYTES_A_SENTENCE)
    labels = Labels(task=model.labels["task"], bytes=size)
    return graph.add(KIND.stage(f"teacher/{name}", settings, settings.identity(), inputs, labels))


def _predict_share(context: Context[TeacherSettings]) -> "tuple[Batches, SavedBatches]":
    from sarto.jobs.models.saved_batches import SavedBatches
    from sarto.jobs.stages.distill.transfer_set import transfer_batches

    folders, most = context.inputs, context.settings.max_sentences
    batches = partial(transfer_batches, folders["task"], folders.get("corpus"), most)
    saved = SavedBatches(folders["model"], batches, context)
    saved.do_share(saved.probabilities)
    return batches, saved
