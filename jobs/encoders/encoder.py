"""What an encoder is to the rest of Sarto: a transformers model with one head, and a way to run it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sarto.jobs.encoders.batch import IGNORED, Batch, MaskedBatch
from sarto.jobs.encoders.device import autocast, send
from sarto.jobs.encoders.families import Family
from sarto.jobs.encoders.loading import load_encoder

_FUNCTIONS = {"gelu": functional.gelu, "relu": torch.relu, "tanh": torch.tanh}


@dataclass(frozen=True)
class EncoderModel(ABC):
    """`load_encoder` picks the implementation. Each output has a row for each of the batch's `places`."""

    stock: Any
    """The transformers model, which holds all weights."""
    family: Family
    folder: Path
    drawn: Sequence[str]
    """The weights that the folder lacked, which are random."""

    @abstractmethod
    def hidden(self, batch: Batch) -> torch.Tensor:
        """The last hidden state."""

    @abstractmethod
    def text_logits(self, batch: Batch) -> torch.Tensor:
        """The places are the sequences' first tokens."""

    @abstractmethod
    def token_logits(self, batch: Batch) -> torch.Tensor: ...

    @abstractmethod
    def masked_logits(self, batch: Batch) -> torch.Tensor: ...

    def masked_loss(self, device: torch.device, dtype: torch.dtype) -> "MaskedLoss":
        return MaskedLoss(self, device, dtype)

    def pooler_logits(self, batch: Batch) -> torch.Tensor:
        """`text_logits` with no more than dropout and a linear layer on the pooler's output."""
        steps = self.family.pooler_head
        return self.through(steps, self.hidden(batch)) if steps else self.text_logits(batch)

    def take_pooler(self, source: Path) -> None:
        """Start the head from an encoder's pooler, also where transformers' own classifier discards that."""
        if steps := self.family.pooler_head:
            pooler = load_encoder(source, "none").stock.pooler
            self.stock.get_submodule(steps[0]).load_state_dict(pooler.dense.state_dict())

    def through(self, head: Sequence[str], rows: torch.Tensor) -> torch.Tensor:
        for step in head:
            rows = (_FUNCTIONS.get(step) or self.stock.get_submodule(step))(rows)
        return rows

    def save_masked_lm(self, folder: Path) -> None:
        """With any pooler that its own folder has: masked models drop it, but classifiers read it."""
        bare = load_encoder(self.folder, "none")
        if hasattr(bare.stock, "pooler") and not bare.drawn:
            self.stock.base_model.pooler = bare.stock.pooler
        self.stock.save_pretrained(folder)


class MaskedLoss(nn.Module):
    """Gives the sum of a batch's token losses. Weights and gradients stay in fp32."""

    def __init__(self, encoder: EncoderModel, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.encoder, self.masked_lm = encoder, encoder.stock.to(device)
        self.device, self.compute_dtype = device, dtype
        self.compiled: Any = None
        """What `use_compiled` built. Training goes on without it once this is None again."""

    def forward(self, batch: MaskedBatch) -> torch.Tensor:
        with autocast(self.device, self.compute_dtype):
            logits = self.encoder.masked_logits(batch).float()
        targets = send(batch.targets, self.device)
        return functional.cross_entropy(logits, targets, ignore_index=IGNORED, reduction="sum")

    def use_compiled(self, longest: int) -> str | None:
        """Train under torch.compile on sequences up to that length, or say what stands in the way."""
        return f"it is not used for models of type {self.masked_lm.config.model_type!r}"

    def weights(self) -> dict[str, nn.Parameter]:
        """What is trained, under the stock model's names."""
        return {name: weight for name, weight in self.masked_lm.named_parameters() if weight.requires_grad}
