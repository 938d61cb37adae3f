"""ModernBERT on a packed batch: norms first, rotary positions, and mostly local attention.

It uses only plain torch operations, on a GPU too.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint

from sarto.jobs.encoders.batch import Batch, starts_of
from sarto.jobs.encoders.device import is_sharded, send
from sarto.jobs.encoders.packed.attention import BucketedAttention, plan_windows
from sarto.jobs.encoders.packed.encoder import PackedEncoder
from sarto.jobs.encoders.packed.products import product

_LONGEST_KEPT = 2048
"""On the CPU, the activations of a longer sequence are computed again for the backward pass, not kept."""


class ModernBertEncoder(PackedEncoder):
    def hidden(self, batch: Batch) -> torch.Tensor:
        return _encode(self.stock.base_model, batch)

    def text_logits(self, batch: Batch) -> torch.Tensor:
        if self.stock.config.classifier_pooling == "mean":
            states = self.hidden(Batch(batch.ids, batch.lengths, np.arange(len(batch.ids))))
            pooled = torch.stack([own.mean(0) for own in states.split(batch.lengths.tolist())])
        else:
            pooled = self.hidden(batch)
        return self.through(("head", "drop", "classifier"), pooled)

    def token_logits(self, batch: Batch) -> torch.Tensor:
        return self.through(("head", "drop", "classifier"), self.hidden(batch))

    def masked_rows(self, batch: Batch) -> torch.Tensor:
        return self.stock.head(self.hidden(batch))


class _Rotation(NamedTuple):
    """Each is `[tokens, 1, head size]`. The first half of the sines is negated."""

    cosines: torch.Tensor
    sines: torch.Tensor

    def __call__(self, vectors: torch.Tensor) -> torch.Tensor:
        first, second = vectors.chunk(2, -1)
        swapped = torch.cat([second, first], -1)
        return torch.addcmul(vectors * self.cosines, swapped, self.sines).to(vectors.dtype)


def _encode(model: Any, batch: Batch) -> torch.Tensor:
    """The last hidden state at the batch's places. Most of the last layer is computed only there."""
    config, device, lengths = model.config, model.device, batch.lengths
    if len(batch.places) == 0:
        return torch.zeros(0, config.hidden_size, device=device)
    tokens = np.arange(len(batch.ids))
    positions = send(tokens - np.repeat(starts_of(lengths), lengths), device)
    hidden = model.embeddings(send(batch.ids.astype(np.int64), device))
    reaches = {kind: config.sliding_window if "sliding" in kind else None for kind in config.layer_types}
    rotations = {kind: _rotation(*model.rotary_emb(hidden, positions[None], kind)) for kind in reaches}
    attentions = {kind: plan_windows(tokens, lengths, reach, device) for kind, reach in reaches.items()}
    long = device.type == "cpu" and lengths.max() > _LONGEST_KEPT and not is_sharded(model)
    run = partial(checkpoint, _layer, use_reentrant=False) if long and torch.is_grad_enabled() else _layer

    *layers, (last, last_kind) = zip(model.layers, config.layer_types, strict=True)
    for block, kind in layers:
        hidden = run(block, hidden, None, rotations[kind], attentions[kind])
    places, order = np.unique(batch.places, return_inverse=True)
    attend = plan_windows(places, lengths, reaches[last_kind], device)
    hidden = model.final_norm(run(last, hidden, send(places, device), rotations[last_kind], attend))
    return hidden if np.array_equal(places, batch.places) else hidden.index_select(0, send(order, device))


def _rotation(cosines: torch.Tensor, sines: torch.Tensor) -> _Rotation:
    first, second = sines[0, :, None].chunk(2, -1)
    return _Rotation(cosines[0, :, None], torch.cat([-first, second], -1))


def _layer(
    block: Any,
    hidden: torch.Tensor,
    asking: torch.Tensor | None,
    rotate: _Rotation,
    attend: BucketedAttention,
) -> torch.Tensor:
    """The layer's output for the rows that `asking` names, or for all."""
    attention, mlp = block.attn, block.mlp
    qkv = product(attention.Wqkv, block.attn_norm(hidden)).unflatten(1, (3, -1, attention.head_dim))
    query, key, value = qkv.unbind(1)
    query, key = rotate(query), rotate(key)
    if asking is not None:
        query, hidden = query.index_select(0, asking), hidden.index_select(0, asking)
    context = attend(query, key, value, attention.attention_dropout if attention.training else 0.0)
    hidden = hidden + attention.out_drop(product(attention.Wo, context.flatten(1)))
    signal, gate = product(mlp.Wi, block.mlp_norm(hidden)).chunk(2, -1)
    return hidden + product(mlp.Wo, mlp.drop(mlp.act(signal) * gate))
