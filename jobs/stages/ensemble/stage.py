"""The ensemble stage: members' stored probabilities in, a model folder out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sarto.configs.errors import SartoError
from sarto.configs.task_kinds import METRICS
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.models.ensemble import as_member, combine, greedy
from sarto.jobs.models.folder import Member, ModelInfo, read_model_info, write_model_info
from sarto.jobs.models.stacking import fit_stack
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.ensemble import EnsembleSettings
from sarto.jobs.stages.fold.splits import (
    OUT_OF_FOLD,
    as_predicted_by,
    gather_out_of_fold,
    tuning_split,
    with_out_of_fold,
)
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import gold_of, inputs_of, read_probabilities, write_predictions


def run(context: Context[EnsembleSettings]) -> None:
    """The result finds its members once it is their sibling in the store, at `STORE/KIND/KEY`."""
    out, monitor, method = context.out, context.monitor, context.settings.method
    members = [member.resolve() for member in context.numbered("member")]
    data = as_predicted_by(open_task(context.inputs["task"]), members)
    kind, labels, infos = TASK_KINDS[data.kind], tuple(data.labels), list(map(read_model_info, members))
    for member, info in zip(members, infos, strict=True):
        if (info.task_kind, info.labels) != (data.kind, labels):
            raise SartoError(
                f"{member} has different labels from the task. All members must have the same task."
            )

    monitor.progress(0, len(data.predicted), "splits")
    settings: dict[str, str | int] = {"method": method}
    weights: Sequence[float] = [1] * len(members)
    bias: Sequence[float] = ()
    if method == "greedy":
        settings["metric"] = metric = context.settings.metric or kind.default_metric
        weights = _select(data, members, metric, monitor)
    elif method == "stack":
        truth = kind.truth(labels, gold_of(data, OUT_OF_FOLD))
        weights, bias = fit_stack(kind.link, [read_probabilities(m, OUT_OF_FOLD) for m in members], truth)
    for done, split in enumerate(data.predicted, 1):
        monitor.check()
        inputs = inputs_of(data, split)
        stored = [
            as_member(method, info, read_probabilities(member, split), inputs)
            for member, info in zip(members, infos, strict=True)
        ]
        write_predictions(out, data, split, combine(method, kind, stored, weights, inputs, bias))
        monitor.progress(done, len(data.predicted), "splits")
    if folds := context.numbered("fold"):
        settings["folds"] = len(folds)
        write_predictions(out, with_out_of_fold(data), OUT_OF_FOLD, gather_out_of_fold(data, folds, members))
    listed = tuple(
        Member(f"../../{m.parent.name}/{m.name}", w) for m, w in zip(members, weights, strict=True)
    )
    write_model_info(out, ModelInfo.for_task(data, "ensemble", settings, members=listed, bias=tuple(bias)))


def _select(data: TaskData, members: Sequence[Path], metric: str, monitor: Monitor) -> list[int]:
    kind, split = TASK_KINDS[data.kind], tuning_split(data)
    inputs, gold = inputs_of(data, split), gold_of(data, split)

    def score(probabilities: np.ndarray) -> float:
        monitor.check()
        answers = kind.decode(data.labels, probabilities, inputs)
        return METRICS[metric].gain(float(kind.tally(data.labels, gold, answers).figures()[metric]))

    return greedy([read_probabilities(member, split) for member in members], score)
