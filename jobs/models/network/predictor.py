"""Probabilities from a fine-tuned network. They are computed in fp32, whatever it was trained in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sarto.configs.schema.training import Training
from sarto.jobs.encoders.device import choose_device
from sarto.jobs.encoders.loading import length_limit, load_tokenizer
from sarto.jobs.models.folder import ModelInfo, read_model_info
from sarto.jobs.models.network.examples import Example, Preparation, micro_batches, output_rows
from sarto.jobs.models.network.fusion import load_fusion
from sarto.jobs.models.network.heads import Network, open_head
from sarto.jobs.runtime.signals import beat
from sarto.jobs.tasks.kinds import TASK_KINDS

_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 16384}


def open_preparation(folder: Path, task_kind: str, training: Training) -> Preparation:
    limit = min(training.max_length, length_limit(folder))
    return Preparation(load_tokenizer(folder), TASK_KINDS[task_kind], training, limit)


@dataclass(frozen=True)
class NetworkPredictor:
    info: ModelInfo
    preparation: Preparation
    network: Network

    def probabilities(self, inputs: Sequence[Any], /, check: Callable[[], None] = beat) -> np.ndarray:
        return self.infer(self.preparation.examples(inputs), check)

    @torch.no_grad()
    def infer(self, examples: Sequence[Example], check: Callable[[], None]) -> np.ndarray:
        """One row for each output of each example, in their order."""
        network, kind = self.network.eval(), self.info.kind
        rows = output_rows(examples)
        result = np.empty((sum(map(len, rows)), len(kind.columns(self.info.labels))), dtype=np.float32)
        for group in micro_batches(examples, _TOKENS_AT_ONCE[network.stock.device.type]):
            check()
            logits = network([examples[index] for index in group])
            result[[row for index in group for row in rows[index]]] = kind.activate(logits).cpu().numpy()
        return result


def load_network_predictor(folder: Path, gpu: bool) -> NetworkPredictor:
    info = read_model_info(folder)
    training = Training.model_validate(info.settings)
    names = info.kind.columns(info.labels)
    network: Network
    if info.model == "fusion":
        network = load_fusion(folder, len(names), training)
    else:
        network = open_head(folder, info.task_kind, names, training)
    preparation = open_preparation(folder, info.task_kind, training)
    return NetworkPredictor(info, preparation, network.to(choose_device(gpu)))
