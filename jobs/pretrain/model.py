"""The masked-language-model loss on a packed micro-batch, with the output layer on masked places only."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sarto.jobs.encoder.attention import Attention, FusedAttention
from sarto.jobs.encoder.device import autocast, send
from sarto.jobs.encoder.forward import Layer, encode, run_layer
from sarto.jobs.encoder.masked_head import head_features
from sarto.jobs.encoder.packing import pack_flat
from sarto.jobs.pretrain.masking import IGNORED, MicroBatch


class MaskedLoss(nn.Module):
    """Gives the sum of a micro-batch's token losses. Weights and gradients stay in fp32."""

    def __init__(self, masked_lm: Any, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.masked_lm = masked_lm.to(device)
        self.output = _OutputLayer(masked_lm.get_output_embeddings())
        self.device, self.compute_dtype = device, dtype
        self.compiled: Compiled | None = None
        words = masked_lm.get_input_embeddings()
        # Tied, the table gets a dense gradient from the output layer anyway. The lookup's few rows are added
        # to that, which saves filling and adding a second table.
        words.sparse = device.type == "cpu" and words.weight is self.output.weight

    def forward(self, batch: MicroBatch) -> torch.Tensor:
        compiled = self.compiled if self.training else None
        packed = pack_flat(batch.ids, batch.lengths, self.device)
        with autocast(self.device, self.compute_dtype):
            run = compiled.layer if compiled else run_layer
            hidden = encode(self.masked_lm.base_model, packed, batch.places, run)
            if compiled:
                loss = compiled.loss
            else:
                loss = _InPlaceLoss.apply if self.device.type == "cpu" else _aligned_loss
            return self.output(head_features(self.masked_lm, hidden), send(batch.targets, self.device), loss)

    def weights(self) -> dict[str, nn.Parameter]:
        """What is trained, under the stock model's names."""
        return {name: weight for name, weight in self.masked_lm.named_parameters() if weight.requires_grad}


class Compiled:
    """The layer and the loss under torch.compile, for a GPU.

    All layers share one graph, and the counts of tokens and sequences are symbols in it, so three graphs are
    built at the start and none later: a layer, the last layer and the loss.
    """

    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._layer = torch.compile(run_layer, fullgraph=True)
        self._loss = torch.compile(_aligned_loss, fullgraph=True)

    def layer(
        self, layer: Layer, hidden: torch.Tensor, asking: torch.Tensor | None, attend: Attention
    ) -> Any:
        assert isinstance(attend, FusedAttention)
        _vary(hidden, asking, attend.query_bounds, attend.key_bounds)
        return self._layer(layer, hidden, asking, replace(attend, longest=self._longest))

    def loss(
        self, rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, targets: torch.Tensor
    ) -> Any:
        _vary(rows, targets)
        return self._loss(rows, weight, bias, targets)


def _vary(*tensors: torch.Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)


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


class _InPlaceLoss(torch.autograd.Function):
    """The output layer and cross-entropy in one buffer of `[rows, vocabulary]`, where autograd makes four."""

    @staticmethod
    def forward(ctx: Any, rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, targets: Any) -> Any:
        counted, columns = (targets != IGNORED)[:, None], targets.clamp(min=0)[:, None]
        scores = functional.linear(rows, weight, bias).float()
        right = scores.sub_(scores.amax(1, keepdim=True)).gather(1, columns)
        totals = scores.exp_().sum(1, keepdim=True)
        # Now each row is its total times softmax less one-hot: the logits' gradient, but for a factor.
        ctx.save_for_backward(rows, weight, scores.scatter_add_(1, columns, -totals), counted / totals)
        return ((totals.log() - right) * counted).sum()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, None]:
        rows, weight, scores, factors = ctx.saved_tensors
        factors = factors * gradient
        return (scores @ weight) * factors, scores.T @ (rows * factors), (factors.T @ scores)[0], None
