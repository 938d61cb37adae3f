"""What the packed families share: the output layer and its loss, on the masked places only."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sarto.jobs.encoders.batch import IGNORED, Batch, MaskedBatch
from sarto.jobs.encoders.device import autocast, send
from sarto.jobs.encoders.encoder import EncoderModel, MaskedLoss
from sarto.jobs.encoders.packed.cpu_loss import CpuLoss


class PackedEncoder(EncoderModel):
    @abstractmethod
    def masked_rows(self, batch: Batch) -> torch.Tensor:
        """What the language-model head gives its output layer."""

    def masked_logits(self, batch: Batch) -> torch.Tensor:
        return self.stock.get_output_embeddings()(self.masked_rows(batch))

    def masked_loss(self, device: torch.device, dtype: torch.dtype) -> MaskedLoss:
        return PackedLoss(self, device, dtype)


class PackedLoss(MaskedLoss):
    encoder: PackedEncoder

    def __init__(self, encoder: PackedEncoder, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(encoder, device, dtype)
        self.output = _OutputLayer(self.masked_lm.get_output_embeddings())
        words = self.masked_lm.get_input_embeddings()
        self._loss = CpuLoss(words, self.output.weight) if device.type == "cpu" else aligned_loss

    def forward(self, batch: MaskedBatch) -> torch.Tensor:
        with autocast(self.device, self.compute_dtype):
            return self.output(self.encoder.masked_rows(batch), send(batch.targets, self.device), self._loss)


class _OutputLayer(nn.Module):
    """ZeRO 3 gathers a weight only while a module that holds it is being called."""

    def __init__(self, decoder: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = decoder.weight, decoder.bias

    def forward(self, rows: torch.Tensor, targets: torch.Tensor, loss: Callable[..., Any]) -> torch.Tensor:
        bias = self.weight.new_zeros(len(self.weight)) if self.bias is None else self.bias
        return loss(rows, self.weight, bias, targets)


def aligned_loss(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, targets: torch.Tensor) -> Any:
    """Tensor cores need aligned rows, so the vocabulary is rounded up with tokens of probability zero."""
    extra = -weight.shape[0] % 64
    weight, bias = functional.pad(weight, (0, 0, 0, extra)), functional.pad(bias, (0, extra), value=-1e4)
    logits = functional.linear(rows, weight, bias).float()
    return functional.cross_entropy(logits, targets, ignore_index=IGNORED, reduction="sum")
