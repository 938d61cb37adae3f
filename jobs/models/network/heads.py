"""Transformers' own classifiers and taggers, run on examples."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from sarto.configs.schema.training import Training
from sarto.jobs.encoders.batch import Batch, batch_of
from sarto.jobs.encoders.encoder import EncoderModel
from sarto.jobs.encoders.loading import load_encoder, read_config
from sarto.jobs.models.network.examples import Example
from sarto.jobs.tasks.kinds import TASK_KINDS

M = TypeVar("M", bound=nn.Module)


class Network(nn.Module):
    """Gives the logits of examples, a row for each of their outputs. `run` is a method of the encoder."""

    def __init__(self, encoder: EncoderModel, run: Callable[[Batch], torch.Tensor]) -> None:
        super().__init__()
        self.encoder, self.stock, self._run = encoder, encoder.stock, run
        self._fold_units: Callable[[], None] | None = None

    def forward(self, examples: Sequence[Example]) -> torch.Tensor:
        segments = [e.segments for e in examples] if examples[0].segments else None
        return self._run(batch_of([e.ids for e in examples], [e.reads for e in examples], segments))

    def rescale(self, factor: np.ndarray, offset: np.ndarray) -> None:
        """Multiply each output and add to it, in fp32. `save` makes both part of the output layer."""
        output = self.in_head(nn.Linear)[-1]
        units = torch.tensor(np.array([factor, offset]), dtype=torch.float32, device=output.weight.device)
        hook = output.register_forward_hook(lambda _, __, logits: logits.float() * units[0] + units[1])

        @torch.no_grad()
        def fold() -> None:
            hook.remove()
            times, plus = units.to(output.weight.device)
            output.weight.mul_(times[:, None])
            output.bias.mul_(times).add_(plus)

        self._fold_units = fold

    def save(self, folder: Path) -> None:
        if fold := self._fold_units:
            self._fold_units = None
            fold()
        self.stock.save_pretrained(folder)

    def in_head(self, wanted: type[M]) -> list[M]:
        """The modules of that type on top of the encoder, the output layer last."""
        body = set(self.stock.base_model.modules())
        return [module for module in self.modules() if isinstance(module, wanted) and module not in body]


def open_head(folder: Path, task_kind: str, columns: Sequence[str], training: Training) -> Network:
    """A classifier or tagger on the folder's weights. An encoder's folder gives a new, random head."""
    kind = TASK_KINDS[task_kind]
    encoder = load_encoder(
        folder,
        kind.head,
        id2label=dict(enumerate(columns)),
        label2id={name: number for number, name in enumerate(columns)},
        problem_type=kind.problem_type,
    )
    by_text = encoder.pooler_logits if training.head == "pooler" else encoder.text_logits
    network = Network(encoder, encoder.token_logits if kind.head == "token" else by_text)
    if training.head_dropout is not None:
        for dropout in network.in_head(nn.Dropout):
            dropout.p = training.head_dropout
    return network


def forget_other_labels(network: Network, encoder: Path) -> None:
    """A base that is itself fine-tuned brings its output layer wherever the number of labels agrees.

    It is kept only for the same classes. The outputs of other kinds are rescaled for a layer that is new.
    """
    config, stock = read_config(encoder), network.stock
    fine_tuned = any(name.endswith("Classification") for name in config.get("architectures") or ())
    same = config.get("id2label") == {str(n): name for n, name in stock.config.id2label.items()}
    if fine_tuned and not (same and stock.config.problem_type in (None, "single_label_classification")):
        output = network.in_head(nn.Linear)[-1]
        nn.init.normal_(output.weight, std=stock.config.initializer_range)
        nn.init.zeros_(output.bias)
