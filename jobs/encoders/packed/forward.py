"""The encoder's forward pass on a packed batch, through the stock model's own modules and weights."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from sarto.jobs.encoders.batch import Batch, starts_of
from sarto.jobs.encoders.device import send
from sarto.jobs.encoders.families import Wiring, first_position, has_segments
from sarto.jobs.encoders.packed.attention import Attention, plan_attention
from sarto.jobs.encoders.packed.dropout import dropout
from sarto.jobs.encoders.packed.products import product


class Layer(NamedTuple):
    """One transformer layer, under the same names for every family."""

    query: nn.Module
    key: nn.Module
    value: nn.Module
    mix: nn.Module
    mix_norm: nn.Module
    widen: nn.Module
    activation: Callable[[torch.Tensor], torch.Tensor]
    narrow: nn.Module
    narrow_norm: nn.Module
    heads: int
    attention_dropout: float
    mix_dropout: float
    narrow_dropout: float


RunLayer = Callable[[Layer, torch.Tensor, torch.Tensor | None, Attention], torch.Tensor]


def run_layer(
    layer: Layer, hidden: torch.Tensor, asking: torch.Tensor | None, attend: Attention
) -> torch.Tensor:
    """The layer's output for the rows `asking`, which are some of `hidden`, or for all."""
    rows = hidden if asking is None else asking
    query = product(layer.query, rows).unflatten(1, (layer.heads, -1))
    key = product(layer.key, hidden).unflatten(1, (layer.heads, -1))
    value = product(layer.value, hidden).unflatten(1, (layer.heads, -1))
    return finish_layer(layer, rows, attend(query, key, value, layer.attention_dropout))


def finish_layer(layer: Layer, rows: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
    """All that follows the attention, whose result is `context`."""
    rows = layer.mix_norm(rows + dropout(product(layer.mix, context.flatten(1)), layer.mix_dropout))
    update = product(layer.narrow, layer.activation(product(layer.widen, rows)))
    return layer.narrow_norm(rows + dropout(update, layer.narrow_dropout))


def encode(base_model: Any, wiring: Wiring, batch: Batch, run: RunLayer) -> torch.Tensor:
    """The last hidden state at the batch's places. The last layer is computed only there."""
    config, device, lengths = base_model.config, base_model.device, batch.lengths
    if len(batch.places) == 0:
        return torch.zeros(0, config.hidden_size, device=device)
    hidden = _embed(base_model, batch, device)
    dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else hidden.dtype
    heads = config.num_attention_heads
    attend = plan_attention(lengths, lengths, device, dtype, config.hidden_size // heads)
    *layers, last = (_layer(block, wiring, heads) for block in base_model.get_submodule(wiring.layers))
    for layer in layers:
        hidden = run(layer, hidden, None, attend)

    places, order = np.unique(batch.places, return_inverse=True)
    counts = np.diff(np.searchsorted(places, np.r_[0, np.cumsum(lengths)]))
    attend = plan_attention(counts, lengths, device, dtype, config.hidden_size // heads)
    hidden = run(last, hidden, hidden.index_select(0, send(places, device)), attend)
    return hidden if np.array_equal(places, batch.places) else hidden.index_select(0, send(order, device))


def _embed(base_model: Any, batch: Batch, device: torch.device) -> torch.Tensor:
    config, tables = base_model.config, base_model.embeddings
    starts = starts_of(batch.lengths) - first_position(config.model_type, config.pad_token_id)
    positions = send(np.arange(len(batch.ids)) - np.repeat(starts, batch.lengths), device)
    hidden = tables.word_embeddings(send(batch.ids.astype(np.int64), device))
    if batch.segments is not None and has_segments(config):
        hidden = hidden + tables.token_type_embeddings(send(batch.segments, device))
    elif hasattr(tables, "token_type_embeddings"):
        hidden = hidden + tables.token_type_embeddings(positions.new_zeros(1))
    return dropout(tables.LayerNorm(hidden + tables.position_embeddings(positions)), _rate(tables.dropout))


def _layer(block: Any, wiring: Wiring, heads: int) -> Layer:
    modules = attrgetter(*wiring.projections, *wiring.mixing, *wiring.widening, *wiring.narrowing)(block)
    rates = [_rate(attrgetter(name)(block)) if name else 0.0 for name in wiring.dropouts]
    return Layer._make((*modules, heads, *rates))


def _rate(module: nn.Dropout) -> float:
    return module.p if module.training else 0.0
