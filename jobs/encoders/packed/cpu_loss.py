"""The output layer and its loss on the CPU, where passes over the vocabulary's table are much of a step."""

from typing import Any

import torch
from torch import nn

from sarto.jobs.encoders.batch import IGNORED
from sarto.jobs.encoders.packed.products import linear


class CpuLoss:
    """The sum of the rows' cross-entropies.

    Where the output layer is tied to the embeddings, the lookup adds its few rows straight to the output
    layer's gradient. Autograd would make a second table for their sum.
    """

    def __init__(self, words: nn.Embedding, output_weight: torch.Tensor) -> None:
        self._handed_on: list[torch.Tensor] | None = None
        if words.weight is output_weight:
            self._handed_on = []
            words.sparse = True
            words.register_forward_hook(self._watch_lookup)

    def __call__(self, rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, targets: Any) -> Any:
        return _InPlaceLoss.apply(rows, weight, bias, targets, self._handed_on)

    def _watch_lookup(self, _module: nn.Module, _ids: Any, vectors: torch.Tensor) -> None:
        if vectors.grad_fn is not None:
            vectors.grad_fn.register_hook(self._add_rows)

    def _add_rows(self, sparse: tuple[torch.Tensor], _: Any) -> tuple[None] | None:
        if not self._handed_on:
            return None
        self._handed_on.pop().add_(sparse[0])
        return (None,)


class _InPlaceLoss(torch.autograd.Function):
    """The output layer and cross-entropy in one buffer of `[rows, vocabulary]`, where autograd makes four."""

    @staticmethod
    def forward(
        ctx: Any, rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, targets: Any, handed_on: Any
    ) -> Any:
        ctx.handed_on = handed_on
        counted, columns = (targets != IGNORED)[:, None], targets.clamp(min=0)[:, None]
        scores = linear(rows, weight, bias).float()
        right = scores.sub_(scores.amax(1, keepdim=True)).gather(1, columns)
        totals = scores.exp_().sum(1, keepdim=True)
        # Now each row is its total times softmax less one-hot: the logits' gradient, but for a factor.
        ctx.save_for_backward(rows, weight, scores.scatter_add_(1, columns, -totals), counted / totals)
        return ((totals.log() - right) * counted).sum()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        rows, weight, scores, factors = ctx.saved_tensors
        factors = factors * gradient
        table = linear(scores.T, (rows * factors).T)
        if ctx.handed_on is not None:
            ctx.handed_on[:] = [table]
        return linear(scores, weight.T) * factors, table, (factors.T @ scores)[0], None, None
