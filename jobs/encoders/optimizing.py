"""What pretraining and fine-tuning share of a step: weight decay, schedule, gradient norm and loss scale."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, SupportsFloat

import torch
from transformers import get_scheduler

from sarto.configs.schema.pretrain import Schedule

FP16_LOSS_SCALE = 2.0**16
_STEPS_BETWEEN_SCALE_RISES = 1000
_IN_TRANSFORMERS = {"constant": "constant_with_warmup", "wsd": "warmup_stable_decay"}


def parameter_groups(
    peak_lrs: Mapping[torch.nn.Parameter, float], weight_decay: float
) -> list[dict[str, Any]]:
    """Biases and norms, which are the weights of one dimension, do not decay."""
    groups: dict[tuple[float, float], list[torch.Tensor]] = {}
    for weight, lr in peak_lrs.items():
        groups.setdefault((lr, weight_decay if weight.ndim > 1 else 0.0), []).append(weight)
    return [{"params": group, "peak_lr": lr, "weight_decay": decay} for (lr, decay), group in groups.items()]


def lr_schedule(steps: int, warmup_ratio: float) -> Callable[[int], float]:
    """Linear warm-up and decay."""
    return named_schedule("linear", steps, math.ceil(steps * warmup_ratio))


def named_schedule(name: Schedule, steps: int, warmup: int, decay: int = 0) -> Callable[[int], float]:
    """The share of the peak rate at each step, from 0. As a function of the step, it has no state to save.

    `decay` counts the steps at the end of `wsd`.
    """
    idle = torch.optim.SGD([torch.zeros(0)])
    options = {"num_decay_steps": decay, "decay_type": "linear"} if name == "wsd" else {}
    return get_scheduler(_IN_TRANSFORMERS.get(name, name), idle, warmup, steps, options).lr_lambdas[0]


def gradient_norm(weights: Iterable[torch.Tensor]) -> torch.Tensor:
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    if gradients and gradients[0].device.type == "cpu":
        # Taken whole, a table is summed on one core in fp32, and at mBERT's size that is 1% off.
        gradients = [torch.linalg.vector_norm(gradient, dim=-1) for gradient in gradients]
    return torch.nn.utils.get_total_norm(gradients)


class LossScale:
    """In fp16, multiply the loss by `value`: each weight's gradient is divided by it again as it arrives.

    Torch's scaler cannot reach gradients that ZeRO has spread, and DeepSpeed's would clip them while scaled.
    """

    def __init__(self, weights: Iterable[torch.Tensor], dtype: torch.dtype) -> None:
        self.used = dtype == torch.float16
        self.value = FP16_LOSS_SCALE if self.used else 1.0
        for weight in weights if self.used else ():
            weight.register_hook(lambda gradient: gradient / self.value)

    def restore(self, value: float) -> None:
        """The job that saved it may have had another GPU, and so another precision."""
        if self.used and value != 1:
            self.value = value

    def must_repeat(self, norm: SupportsFloat, step: int) -> bool:
        """After an overflow, the scale is halved and the batch done again, so that no data is lost."""
        if self.value > 1 and not math.isfinite(norm):
            self.value /= 2
            return True
        if self.used and (step + 1) % _STEPS_BETWEEN_SCALE_RISES == 0:
            self.value *= 2
        return False
