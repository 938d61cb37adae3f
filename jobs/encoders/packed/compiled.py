"""The layer and the loss under torch.compile, for a GPU. Importing this needs Triton."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch.nn import functional

from sarto.jobs.encoders.packed.attention import Attention, FusedAttention
from sarto.jobs.encoders.packed.forward import Layer, finish_layer, run_layer
from sarto.jobs.encoders.packed.tiled_attention import tiled_attention
from sarto.jobs.encoders.torch_private import vary_rows


class Compiled:
    """All layers share one graph, and the counts of tokens and sequences are symbols in it.

    So three graphs are built at the start: a layer, the last layer and the loss. Inductor may build a layer
    once more for a much smaller batch, as it picks the norms' backward kernel by size.
    """

    def __init__(self, longest: int, loss: Callable[..., torch.Tensor], tiled: bool) -> None:
        self._longest, self._tiled = longest, tiled
        self._handed_on: tuple[torch.Tensor, ...] = ()
        """What the layer before gave, in both precisions."""
        self._whole_layer = torch.compile(_whole_layer, fullgraph=True)
        self._layer = torch.compile(run_layer, fullgraph=True)
        self._loss = torch.compile(loss, fullgraph=True)

    def layer(
        self, layer: Layer, hidden: torch.Tensor, asking: torch.Tensor | None, attend: Attention
    ) -> Any:
        assert isinstance(attend, FusedAttention)
        vary_rows(hidden, asking, attend.query_bounds, attend.key_bounds)
        if asking is None and self._tiled:
            last, rounded = self._handed_on or (None, None)
            if last is not hidden or rounded is None:
                rounded = hidden.to(torch.get_autocast_dtype("cuda"))
            vary_rows(rounded)
            self._handed_on = self._whole_layer(layer, hidden, rounded, attend.key_bounds, self._longest)
            return self._handed_on[0]
        self._handed_on = ()
        return self._layer(layer, hidden, asking, replace(attend, longest=self._longest))

    def loss(
        self, rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, targets: torch.Tensor
    ) -> Any:
        vary_rows(rows, targets)
        return self._loss(rows, weight, bias, targets)


def _whole_layer(
    layer: Layer, hidden: torch.Tensor, rounded: torch.Tensor, bounds: torch.Tensor, longest: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """`run_layer` for all rows, with queries, keys and values from one product.

    It takes and gives the hidden state in fp32 and also `rounded` to 16 bits. That way the norm's kernels do
    the casts, in both passes.
    """
    parts: tuple[Any, ...] = layer.query, layer.key, layer.value
    weight, bias = torch.cat([part.weight for part in parts]), torch.cat([part.bias for part in parts])
    qkv = functional.linear(rounded, weight, bias).unflatten(1, (3, layer.heads, -1))
    hidden = finish_layer(layer, hidden, tiled_attention(qkv, bounds, longest, layer.attention_dropout))
    return hidden, hidden.to(rounded.dtype)
