"""The soup stage: average the weights, then predict as a trial does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save

from sarto.corpus.labelled.folder import open_task
from sarto.jobs.models.folder import read_model_info, write_model_info
from sarto.jobs.models.network.predictor import load_network_predictor
from sarto.jobs.models.sharing import share_files
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.soup import SoupSettings
from sarto.jobs.tasks.predictions import inputs_of, write_predictions

_WEIGHTS_FILE = "model.safetensors"


def run(context: Context[SoupSettings]) -> None:
    models, out, monitor = context.numbered("model"), context.out, context.monitor
    monitor.note(phase="averaging")
    share_files(models[0], out, _WEIGHTS_FILE)
    (out / _WEIGHTS_FILE).write_bytes(save(_mean_weights(models, monitor.check), {"format": "pt"}))
    write_model_info(out, replace(read_model_info(models[0]), seed=None, best_epoch=None))
    task = open_task(context.inputs["task"])
    predictor = load_network_predictor(out, context.allocation.gpus_per_node > 0)
    for done, split in enumerate(task.predicted):
        monitor.progress(done, len(task.predicted), "splits", phase=f"predicting {split}")
        write_predictions(out, task, split, predictor.probabilities(inputs_of(task, split), monitor.check))


def _mean_weights(models: Sequence[Path], check: Callable[[], None]) -> dict[str, torch.Tensor]:
    """A running mean, so memory holds two models however many there are."""
    mean = {name: weight.clone() for name, weight in load_file(models[0] / _WEIGHTS_FILE).items()}
    for count, model in enumerate(models[1:], 2):
        check()
        for name, weight in load_file(model / _WEIGHTS_FILE).items():
            if weight.is_floating_point():
                mean[name].lerp_(weight, 1 / count)
    return mean
