"""The encoder's forward pass on a packed batch, through the stock model's own modules and weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from sarto.jobs.encoders.device import send
from sarto.jobs.encoders.loading import first_position
from sarto.jobs.encoders.packed.attention import Attention, plan_attention
from sarto.jobs.encoders.packed.dropout import dropout
from sarto.jobs.encoders.packed.packing import Packed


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


def run_layer(
    layer: Layer, hidden: torch.Tensor, asking: torch.Tensor | None, attend: Attention
) -> torch.Tensor:
    """The layer's output for the rows `asking`, which are some of `hidden`, or for all."""
    rows = hidden if asking is None else asking
    query = layer.query(rows).unflatten(1, (layer.heads, -1))
    key = layer.key(hidden).unflatten(1, (layer.heads, -1))
    value = layer.value(hidden).unflatten(1, (layer.heads, -1))
    return finish_layer(layer, rows, attend(query, key, value, layer.attention_dropout))


def finish_layer(layer: Layer, rows: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
    """All that follows the attention, whose result is `context`."""
    rows = layer.mix_norm(rows + dropout(layer.mix(context.flatten(1)), layer.mix_dropout))
    update = layer.narrow(layer.activation(layer.widen(rows)))
    return layer.narrow_norm(rows + dropout(update, layer.narrow_dropout))


def encode(
    base_model: Any,
    packed: Packed,
    wanted: np.ndarray | None = None,
    run: Callable[[Layer, torch.Tensor, torch.Tensor | None, Attention], torch.Tensor] = run_layer,
) -> torch.Tensor:
    """The last hidden state, `[tokens, hidden size]`, of a model's `base_model`.

    `wanted` lists places in the packed row, such as `packed.starts`: the last layer is then computed only
    there, and the result has a row for each. `run` may be a compiled `run_layer`.
    """
    config, device = base_model.config, packed.ids.device
    if wanted is not None and len(wanted) == 0:
        return torch.zeros(0, config.hidden_size, device=device)
    hidden = _embed(base_model, packed)
    dtype = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else hidden.dtype
    head_size = config.hidden_size // config.num_attention_heads
    attend = plan_attention(packed.lengths, packed.lengths, device, dtype, head_size)
    *layers, last = _layers(base_model)
    for layer in layers:
        hidden = run(layer, hidden, None, attend)
    if wanted is None:
        return run(last, hidden, None, attend)

    places, order = np.unique(np.asarray(wanted, dtype=np.int64), return_inverse=True)
    counts = np.diff(np.searchsorted(places, np.r_[0, np.cumsum(packed.lengths)]))
    attend = plan_attention(counts, packed.lengths, device, dtype, head_size)
    hidden = run(last, hidden, hidden.index_select(0, send(places, device)), attend)
    return hidden if np.array_equal(places, wanted) else hidden.index_select(0, send(order, device))


def _embed(base_model: Any, packed: Packed) -> torch.Tensor:
    config, tables = base_model.config, base_model.embeddings
    hidden = tables.word_embeddings(packed.ids)
    if config.model_type != "distilbert":
        hidden = hidden + tables.token_type_embeddings(packed.ids.new_zeros(1))
    positions = packed.positions + first_position(config.model_type, config.pad_token_id)
    return dropout(tables.LayerNorm(hidden + tables.position_embeddings(positions)), _rate(tables.dropout))


def _layers(base_model: Any) -> list[Layer]:
    heads = base_model.config.num_attention_heads
    if base_model.config.model_type == "distilbert":
        return [_distilbert_layer(block, heads) for block in base_model.transformer.layer]
    return [_bert_layer(block, heads) for block in base_model.encoder.layer]


def _bert_layer(block: Any, heads: int) -> Layer:
    attention, mixing = block.attention.self, block.attention.output
    return Layer(
        query=attention.query,
        key=attention.key,
        value=attention.value,
        mix=mixing.dense,
        mix_norm=mixing.LayerNorm,
        widen=block.intermediate.dense,
        activation=block.intermediate.intermediate_act_fn,
        narrow=block.output.dense,
        narrow_norm=block.output.LayerNorm,
        heads=heads,
        attention_dropout=_rate(attention.dropout),
        mix_dropout=_rate(mixing.dropout),
        narrow_dropout=_rate(block.output.dropout),
    )


def _distilbert_layer(block: Any, heads: int) -> Layer:
    return Layer(
        query=block.attention.q_lin,
        key=block.attention.k_lin,
        value=block.attention.v_lin,
        mix=block.attention.out_lin,
        mix_norm=block.sa_layer_norm,
        widen=block.ffn.lin1,
        activation=block.ffn.activation,
        narrow=block.ffn.lin2,
        narrow_norm=block.output_layer_norm,
        heads=heads,
        attention_dropout=_rate(block.attention.dropout),
        mix_dropout=0.0,
        narrow_dropout=_rate(block.ffn.dropout),
    )


def _rate(module: nn.Dropout) -> float:
    return module.p if module.training else 0.0
