"""The heads on the packed forward pass. Each runs on the wanted places only."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sarto.jobs.encoders.batch import IGNORED, Batch, MaskedBatch
from sarto.jobs.encoders.device import autocast, send
from sarto.jobs.encoders.encoder import EncoderModel, MaskedLoss
from sarto.jobs.encoders.families import Wiring
from sarto.jobs.encoders.packed.attention import has_fused_attention
from sarto.jobs.encoders.packed.cpu_loss import CpuLoss
from sarto.jobs.encoders.packed.forward import RunLayer, encode, run_layer


@dataclass(frozen=True)
class PackedEncoder(EncoderModel):
    wiring: Wiring

    def hidden(self, batch: Batch, run: RunLayer = run_layer) -> torch.Tensor:
        return encode(self.stock.base_model, self.wiring, batch, run)

    def text_logits(self, batch: Batch) -> torch.Tensor:
        return self.through(self.wiring.text_head, self.hidden(batch))

    def token_logits(self, batch: Batch) -> torch.Tensor:
        return self.through(("dropout", "classifier"), self.hidden(batch))

    def masked_logits(self, batch: Batch) -> torch.Tensor:
        return self.stock.get_output_embeddings()(self.through(self.wiring.masked_head, self.hidden(batch)))

    def masked_loss(self, device: torch.device, dtype: torch.dtype) -> MaskedLoss:
        return _PackedLoss(self, device, dtype)


class _PackedLoss(MaskedLoss):
    encoder: PackedEncoder

    def __init__(self, encoder: PackedEncoder, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(encoder, device, dtype)
        self.output = _OutputLayer(self.masked_lm.get_output_embeddings())
        words = self.masked_lm.get_input_embeddings()
        self._loss = CpuLoss(words, self.output.weight) if device.type == "cpu" else _aligned_loss

    def forward(self, batch: MaskedBatch) -> torch.Tensor:
        encoder, compiled = self.encoder, self.compiled if self.training else None
        run, loss = (compiled.layer, compiled.loss) if compiled else (run_layer, self._loss)
        with autocast(self.device, self.compute_dtype):
            rows = encoder.through(encoder.wiring.masked_head, encoder.hidden(batch, run))
            return self.output(rows, send(batch.targets, self.device), loss)

    def use_compiled(self, longest: int) -> str | None:
        """Raises where Triton is missing."""
        heads = self.masked_lm.config.num_attention_heads
        size = self.masked_lm.config.hidden_size // heads
        if not has_fused_attention(self.device, self.compute_dtype, size):
            return "it needs fused attention, which takes bf16 or fp16 and an Ampere GPU or later"
        from sarto.jobs.encoders.packed.compiled import Compiled
        from sarto.jobs.encoders.packed.tiled_attention import usable

        self.compiled = Compiled(longest, _aligned_loss, usable(self.device, self.compute_dtype, heads, size))
        return None


class _OutputLayer(nn.Module):
    """ZeRO 3 gathers a weight only while a module that holds it is being called."""

    def __init__(self, decoder: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = decoder.weight, decoder.bias

    def forward(self, rows: torch.Tensor, targets: torch.Tensor, loss: Callable[..., Any]) -> torch.Tensor:
        return loss(rows, self.weight, self.bias, targets)


def _aligned_loss(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, targets: torch.Tensor) -> Any:
    """Tensor cores need aligned rows, so the vocabulary is rounded up with tokens of probability zero."""
    extra = -weight.shape[0] % 64
    weight, bias = functional.pad(weight, (0, 0, 0, extra)), functional.pad(bias, (0, extra), value=-1e4)
    logits = functional.linear(rows, weight, bias).float()
    return functional.cross_entropy(logits, targets, ignore_index=IGNORED, reduction="sum")
