"""Attention within each sequence of a packed batch.

Queries, keys and values are `[tokens, heads, head size]`. A sequence may have fewer queries than keys.
"""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from sarto.jobs.encoders.batch import like_sizes, padded_rows, starts_of
from sarto.jobs.encoders.device import send
from sarto.jobs.encoders.packed.dropout import dropout
from sarto.jobs.encoders.torch_private import flash_attention

log = logging.getLogger(__name__)

# Pairs of tokens in one bucket, and how many of them may be padding. A CPU wants its scores in the cache and
# pays little for one more call; a GPU wants few, large calls.
_BUCKET_PAIRS = {"cpu": 512 * 512, "cuda": 128 * 512 * 512}
_PADDED_PAIRS = {"cpu": 2048, "cuda": 4 * 512 * 512}


@dataclass(frozen=True)
class FusedAttention:
    """FlashAttention's kernel for sequences of varying length."""

    query_bounds: torch.Tensor
    key_bounds: torch.Tensor
    longest: int

    def __call__(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, p: float) -> torch.Tensor:
        return flash_attention((query, key, value), (self.query_bounds, self.key_bounds), self.longest, p)


@dataclass(frozen=True)
class BucketedAttention:
    """Sequences of like length are gathered into small padded batches, for the attention alone."""

    query_rows: torch.Tensor
    key_rows: torch.Tensor
    result_rows: torch.Tensor
    query_sizes: list[int]
    key_sizes: list[int]
    masks: list[torch.Tensor]
    """For each bucket, which keys count: `[sequences, 1, 1 or queries, keys]`."""

    def __call__(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, p: float) -> torch.Tensor:
        queries = query.index_select(0, self.query_rows).split(self.query_sizes)
        keys = key.index_select(0, self.key_rows).split(self.key_sizes)
        values = value.index_select(0, self.key_rows).split(self.key_sizes)
        results = []
        for *rows, mask in zip(queries, keys, values, self.masks, strict=True):
            q, k, v = (part.unflatten(0, (len(mask), -1)).transpose(1, 2) for part in rows)
            results.append(_attend(q, k, v, mask, p).transpose(1, 2).flatten(0, 1))
        return torch.cat(results).index_select(0, self.result_rows)


Attention = FusedAttention | BucketedAttention


def plan_attention(
    queries: np.ndarray, keys: np.ndarray, device: torch.device, dtype: torch.dtype, head_size: int
) -> Attention:
    """The fastest attention that this device has, given how many queries and keys each sequence has."""
    if has_fused_attention(device, dtype, head_size):
        return _fused(queries, keys, device)
    return _bucketed(queries, keys, device)


def plan_windows(
    asking: np.ndarray, lengths: np.ndarray, reach: int | None, device: torch.device
) -> BucketedAttention:
    """Queries are at the sorted places `asking`. They see `reach` tokens to each side, or all.

    A long sequence is cut into blocks of queries, each with the keys in its reach. So the cost of local
    attention is linear in the length.
    """
    starts = starts_of(lengths)
    if reach is None or reach >= lengths.max() - 1:
        return _bucketed(np.diff(np.searchsorted(asking, np.r_[starts, lengths.sum()])), lengths, device)
    block = max(2 * reach, 1)
    blocks = np.where(lengths > 2 * block, -(-lengths // block), 1)
    owners = np.repeat(np.arange(len(lengths)), blocks)
    edges = np.r_[
        starts[owners] + block * (np.arange(len(owners)) - starts_of(blocks)[owners]), lengths.sum()
    ]
    first = np.maximum(edges[:-1] - reach, starts[owners])
    keys = np.minimum(edges[1:] + reach, (starts + lengths)[owners]) - first

    def near(query_rows: np.ndarray, key_rows: np.ndarray) -> np.ndarray:
        return abs(asking[query_rows] - key_rows) <= reach

    return _bucketed(np.diff(np.searchsorted(asking, edges)), keys, device, first, near)


@functools.cache
def has_fused_attention(device: torch.device, dtype: torch.dtype, head_size: int) -> bool:
    """Whether the kernel runs here and agrees with plain attention. Its operator is not public API."""
    if device.type != "cuda" or dtype == torch.float32:
        return False
    queries, keys = np.array([3, 0, 70]), np.array([5, 9, 130])
    draw = np.random.default_rng(0).standard_normal
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cuda", enabled=False):
        sizes = (queries.sum(), keys.sum(), keys.sum())
        inputs = [send(draw((n, 2, head_size)), device).to(dtype).requires_grad_() for n in sizes]

        def outcome(attention: Attention) -> list[torch.Tensor]:
            result = attention(inputs[0], inputs[1], inputs[2], 0.0)
            return [result, *torch.autograd.grad(result.square().sum(), inputs)]

        expected = outcome(_bucketed(queries, keys, device))
        try:
            torch.testing.assert_close(outcome(_fused(queries, keys, device)), expected, atol=0.1, rtol=0.05)
        except (RuntimeError, AssertionError, AttributeError) as error:
            log.warning("Fused attention is not usable here, so a slower kernel is used: %s", error)
            return False
    return True


def _attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, mask: torch.Tensor, p: float) -> torch.Tensor:
    if p == 0 or q.device.type != "cpu":
        return functional.scaled_dot_product_attention(q, k, v, mask, p)
    # With dropout, torch's CPU attention takes these same steps, but with its own slow dropout.
    scores = (q * q.shape[-1] ** -0.5) @ k.transpose(2, 3)
    if not mask.all():
        scores += torch.where(mask, 0.0, -torch.inf)
    return dropout(scores.softmax(-1), p) @ v


def _fused(queries: np.ndarray, keys: np.ndarray, device: torch.device) -> FusedAttention:
    query_bounds, key_bounds = (
        send(np.r_[0, np.cumsum(n)].astype(np.int32), device) for n in (queries, keys)
    )
    return FusedAttention(query_bounds, key_bounds, int(max(queries.max(), keys.max())))


def _bucketed(
    queries: np.ndarray,
    keys: np.ndarray,
    device: torch.device,
    key_starts: np.ndarray | None = None,
    sees: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> BucketedAttention:
    """With `key_starts`, the runs of keys may overlap. `sees` tells by their rows which pairs count."""
    query_starts, key_starts = starts_of(queries), starts_of(keys) if key_starts is None else key_starts
    query_rows, key_rows, real_queries, masks = [], [], [], []
    limits = _PADDED_PAIRS[device.type], _BUCKET_PAIRS[device.type]
    for members in like_sizes(np.flatnonzero(queries), keys.astype(np.int64) ** 2, *limits):
        asking, real = padded_rows(query_starts[members], queries[members])
        query_rows.append(asking)
        real_queries.append(real.ravel())
        rows, real = padded_rows(key_starts[members], keys[members])
        key_rows.append(rows)
        mask = real[:, None, None]
        if sees:
            mask = mask & sees(asking.reshape(len(members), 1, -1, 1), rows.reshape(mask.shape))
        masks.append(send(mask, device))
    gathered, places = np.concatenate(query_rows), np.flatnonzero(np.concatenate(real_queries))
    return BucketedAttention(
        query_rows=send(gathered, device),
        key_rows=send(np.concatenate(key_rows), device),
        result_rows=send(places[np.argsort(gathered[places])], device),
        query_sizes=[len(rows) for rows in query_rows],
        key_sizes=[len(rows) for rows in key_rows],
        masks=masks,
    )
