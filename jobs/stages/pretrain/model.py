"""The masked-language-model loss on a packed micro-batch, with the output layer on masked places only."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.nn import functional

from sarto.jobs.encoders.device import autocast, send
from sarto.jobs.encoders.packed.forward import encode, run_layer
from sarto.jobs.encoders.packed.masked_head import head_features
from sarto.jobs.encoders.packed.packing import pack_flat
from sarto.jobs.stages.pretrain.cpu_loss import CpuLoss
from sarto.jobs.stages.pretrain.masking import IGNORED, MicroBatch

if TYPE_CHECKING:
    from sarto.jobs.stages.pretrain.compiled import Compiled


class MaskedLoss(nn.Module):
    """Gives the sum of a micro-batch's token losses. Weights and gradients stay in fp32."""

    def __init__(self, masked_lm: Any, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.masked_lm = masked_lm.to(device)
        self.output = _OutputLayer(masked_lm.get_output_embeddings())
        self.device, self.compute_dtype = device, dtype
        self.compiled: Compiled | None = None
        words = masked_lm.get_input_embeddings()
        self._loss = CpuLoss(words, self.output.weight) if device.type == "cpu" else _aligned_loss

    def forward(self, batch: MicroBatch) -> torch.Tensor:
        compiled = self.compiled if self.training else None
        packed = pack_flat(batch.ids, batch.lengths, self.device)
        with autocast(self.device, self.compute_dtype):
            run = compiled.layer if compiled else run_layer
            hidden = encode(self.masked_lm.base_model, packed, batch.places, run)
            loss = compiled.loss if compiled else self._loss
            return self.output(head_features(self.masked_lm, hidden), send(batch.targets, self.device), loss)

    def use_compiled(self, longest: int) -> None:
        """Raises where Triton is missing."""
        from sarto.jobs.encoders.packed.tiled_attention import usable
        from sarto.jobs.stages.pretrain.compiled import Compiled

        config = self.masked_lm.config
        heads = config.num_attention_heads
        tiled = usable(self.device, self.compute_dtype, heads, config.hidden_size // heads)
        self.compiled = Compiled(longest, _aligned_loss, tiled)

    def weights(self) -> dict[str, nn.Parameter]:
        """What is trained, under the stock model's names."""
        return {name: weight for name, weight in self.masked_lm.named_parameters() if weight.requires_grad}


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
