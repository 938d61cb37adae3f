"""The ensemble stage: members' stored probabilities in, a model folder out."""

import numpy as np

from sarto.configs.errors import SartoError
from sarto.configs.task_kinds import METRICS
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.models.ensemble import combine, greedy
from sarto.jobs.models.folder import Member, ModelInfo, read_model_info, write_model_info
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.ensemble import EnsembleSettings
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import gold_of, inputs_of, read_probabilities, write_predictions


def run(context: Context[EnsembleSettings]) -> None:
    """The result finds its members once it is their sibling in the store, at `STORE/KIND/KEY`."""
    data, out, monitor = open_task(context.inputs["task"]), context.out, context.monitor
    members, method = [member.resolve() for member in context.numbered("member")], context.settings.method
    kind, labels = TASK_KINDS[data.kind], tuple(data.labels)
    for member in members:
        info = read_model_info(member)
        if (info.task_kind, info.labels) != (data.kind, labels):
            raise SartoError(
                f"{member} has other labels than the task. An ensemble's members share one task."
            )

    settings, weights = {"method": method}, [1] * len(members)
    if method == "greedy":
        settings["metric"] = metric = context.settings.metric or kind.default_metric
        inputs, gold = inputs_of(data, "dev"), gold_of(data, "dev")

        def score(probabilities: np.ndarray) -> float:
            monitor.check()
            answers = kind.decode(labels, probabilities, inputs)
            return METRICS[metric].gain(float(kind.tally(labels, gold, answers).figures()[metric]))

        weights = greedy([read_probabilities(member, "dev") for member in members], score)
    for done, split in enumerate(data.predicted, 1):
        monitor.check()
        stored = [read_probabilities(member, split) for member in members]
        write_predictions(out, data, split, combine(method, kind, stored, weights, inputs_of(data, split)))
        monitor.progress(done, len(data.predicted), "splits")
    listed = tuple(
        Member(f"../../{m.parent.name}/{m.name}", w) for m, w in zip(members, weights, strict=True)
    )
    write_model_info(
        out, ModelInfo("ensemble", data.kind, labels, settings, members=listed, paired=data.paired)
    )
