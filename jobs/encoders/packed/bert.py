"""The heads of BERT and its like on the packed forward pass. Each runs on the wanted places only."""

from dataclasses import dataclass

import torch

from sarto.jobs.encoders.batch import Batch, MaskedBatch
from sarto.jobs.encoders.device import autocast, send
from sarto.jobs.encoders.encoder import MaskedLoss
from sarto.jobs.encoders.families import Wiring
from sarto.jobs.encoders.packed.attention import has_fused_attention
from sarto.jobs.encoders.packed.encoder import PackedEncoder, PackedLoss, aligned_loss
from sarto.jobs.encoders.packed.forward import RunLayer, encode, run_layer


@dataclass(frozen=True)
class BertEncoder(PackedEncoder):
    wiring: Wiring

    def hidden(self, batch: Batch, run: RunLayer = run_layer) -> torch.Tensor:
        return encode(self.stock.base_model, self.wiring, batch, run)

    def text_logits(self, batch: Batch) -> torch.Tensor:
        return self.through(self.wiring.text_head, self.hidden(batch))

    def token_logits(self, batch: Batch) -> torch.Tensor:
        return self.through(("dropout", "classifier"), self.hidden(batch))

    def masked_rows(self, batch: Batch, run: RunLayer = run_layer) -> torch.Tensor:
        return self.through(self.wiring.masked_head, self.hidden(batch, run))

    def masked_loss(self, device: torch.device, dtype: torch.dtype) -> MaskedLoss:
        return _CompilableLoss(self, device, dtype)


class _CompilableLoss(PackedLoss):
    encoder: BertEncoder

    def forward(self, batch: MaskedBatch) -> torch.Tensor:
        if not (self.compiled and self.training):
            return super().forward(batch)
        with autocast(self.device, self.compute_dtype):
            rows = self.encoder.masked_rows(batch, self.compiled.layer)
            return self.output(rows, send(batch.targets, self.device), self.compiled.loss)

    def use_compiled(self, longest: int) -> str | None:
        """Raises where Triton is missing."""
        heads = self.masked_lm.config.num_attention_heads
        size = self.masked_lm.config.hidden_size // heads
        if not has_fused_attention(self.device, self.compute_dtype, size):
            return "it needs fused attention, which takes bf16 or fp16 and an Ampere GPU or later"
        from sarto.jobs.encoders.packed.compiled import Compiled
        from sarto.jobs.encoders.packed.tiled_attention import usable

        self.compiled = Compiled(longest, aligned_loss, usable(self.device, self.compute_dtype, heads, size))
        return None
