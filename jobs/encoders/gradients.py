"""The norm of a model's gradients, and clipping by it."""

from collections.abc import Iterable
from typing import Any

import torch


def gradient_norm(weights: Iterable[torch.Tensor]) -> torch.Tensor:
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    if gradients and gradients[0].device.type == "cpu":
        # Taken whole, a table is summed on one core in fp32, and at mBERT's size that is 1% off.
        gradients = [torch.linalg.vector_norm(gradient, dim=-1) for gradient in gradients]
    return torch.nn.utils.get_total_norm(gradients)


def clip_next_step(fused_adam: Any, norm: torch.Tensor, limit: float) -> None:
    """The fused step takes a divisor, which spares a pass over the gradients and any wait for a GPU."""
    fused_adam.grad_scale = ((norm + 1e-6) / limit).clamp(min=1)
