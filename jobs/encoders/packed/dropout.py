"""Dropout that draws fewer random bits than torch's, which on the CPU draws them on one core."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

_LEVELS = 1 << 16


def dropout(values: torch.Tensor, probability: float) -> torch.Tensor:
    """Like torch's in training, and governed by `torch.manual_seed` too.

    On the CPU each value costs 16 random bits, so the probability is met to within 1/131,072.
    """
    if probability == 0:
        return values
    threshold = round(probability * _LEVELS)
    if torch.compiler.is_compiling() and threshold < _LEVELS:
        rows, columns = (salts((count,), values.device) for count in values.shape)
        return torch.where(rows[:, None] * columns >= least_kept(probability), values / (1 - probability), 0)
    if values.device.type != "cpu" or threshold == _LEVELS:
        return functional.dropout(values, probability)
    count = values.numel()
    seed = int(torch.randint(1 << 62, ()))
    kept = np.random.SFC64(seed).random_raw(-(-count // 4)).view(np.uint16)[:count] >= threshold
    return _Scale.apply(values, torch.from_numpy(kept.view(np.uint8)), _LEVELS / (_LEVELS - threshold))


def salts(shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """Random odd 32-bit numbers, to give one to each row and each column of a matrix.

    A value is kept where the product of its two, wrapped to 32 bits, reaches `least_kept`. Multiplying by an
    odd number only permutes the odd numbers, so the values of any row or column are dropped independently.
    A compiled kernel works that out with one multiplication, and needs no mask in memory.
    """
    return torch.randint(-(1 << 31), 1 << 31, shape, device=device).int() | 1


def least_kept(probability: float) -> int:
    return round(probability * (1 << 32)) - (1 << 31)


class _Scale(torch.autograd.Function):
    """A product with a mask that keeps one byte a value for the backward pass, not four."""

    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, kept: torch.Tensor, scale: float) -> torch.Tensor:
        kept, ctx.scale = kept.view(values.shape), scale
        ctx.save_for_backward(kept)
        return kept.to(values.dtype).mul_(values).mul_(scale)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return ctx.saved_tensors[0].to(gradient.dtype).mul_(gradient).mul_(ctx.scale), None, None
