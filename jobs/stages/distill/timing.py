"""The speed and size of a student and of the models that it is compared with, all measured in one job."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sarto.configs.records import write_record
from sarto.configs.schema.section import Section
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.distill.report import ROLES, TIMING_FILE, Timings
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.store.stage import Labels, Stage

_ROWS = 512
_ROWS_TO_WARM_UP = 8
_PASSES = 3
_SECONDS_FOR_MORE_PASSES = 20


class TimingSettings(Section):
    """There are none."""


class TimingKind(StageKind[TimingSettings]):
    name, settings, resource_class = "timing", TimingSettings, "finetune"

    def run(self, context: Context[TimingSettings]) -> None:
        import torch

        from sarto.corpus.labelled.folder import open_task
        from sarto.jobs.tasks.predictions import inputs_of

        inputs = inputs_of(open_task(context.inputs["task"]), "dev")[:_ROWS]
        models = {role: context.inputs[role] for role in ROLES if role in context.inputs}
        gpu, speeds = context.allocation.gpus_per_node > 0, dict[str, float]()
        for role, model in models.items():
            context.monitor.progress(len(speeds), len(models), "models")
            speeds[role] = _rows_per_second(model, inputs, gpu, context.monitor)
        threads = torch.get_num_threads()
        device = torch.cuda.get_device_name() if gpu else f"{threads} CPU core{'s' * (threads > 1)}"
        context.record.mkdir(exist_ok=True)
        write_record(
            context.record / TIMING_FILE, Timings(device=device, rows=len(inputs), rows_per_second=speeds)
        )


KIND = TimingKind()


def add(graph: Graph, name: str, task: Stage, models: Mapping[str, Stage]) -> Stage:
    """A speed on the CPU is no answer to a site that asks for one on a GPU."""
    stage = f"timing/{name}"
    on_gpu = bool(graph.site.resources_for("finetune", stage).gpus_per_node)
    labels = Labels(task=task.labels["task"])
    return graph.add(KIND.stage(stage, TimingSettings(), on_gpu, {"task": task, **models}, labels))


def _rows_per_second(folder: Path, inputs: Sequence[Any], gpu: bool, monitor: Monitor) -> float:
    """From texts to answers, in the fastest pass. Loading the model is left out."""
    from sarto.jobs.models.loading import load_predictor

    model, seconds = load_predictor(folder, gpu), list[float]()
    model.probabilities(inputs[:_ROWS_TO_WARM_UP])
    while len(seconds) < _PASSES and sum(seconds) < _SECONDS_FOR_MORE_PASSES:
        monitor.check()
        started = time.perf_counter()
        model.info.kind.decode(model.info.labels, model.probabilities(inputs), inputs)
        seconds.append(time.perf_counter() - started)
    return len(inputs) / min(seconds)
