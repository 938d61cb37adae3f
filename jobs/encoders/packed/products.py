"""Matrix products by the library that is faster on this CPU.

Torch gives fp32 products to MKL, which leaves AVX-512 unused on AMD's CPUs. oneDNN uses it. The choice
follows the CPU's make and the sizes, not a timing, so that a resumed run rounds as it did before.
"""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from sarto.jobs.encoders.device import is_sharded
from sarto.jobs.encoders.torch_private import onednn_linear

# oneDNN builds a kernel for each new shape, which takes longer than a smaller product does.
_FEWEST_MULTIPLICATIONS = 64 * 768 * 768


def product(layer: nn.Module, rows: torch.Tensor) -> torch.Tensor:
    """`layer(rows)`. ZeRO 3 gathers a layer's weights only if the layer itself is called."""
    if rows.is_cpu and type(layer) is nn.Linear and not is_sharded(layer) and _suits(rows, layer.weight):
        return _Linear.apply(rows, layer.weight, layer.bias)
    return layer(rows)


def linear(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """`rows @ weight.T + bias`, where no gradient is needed."""
    return (onednn_linear if _suits(rows, weight) else functional.linear)(rows, weight, bias)


def _suits(rows: torch.Tensor, weight: torch.Tensor) -> bool:
    plain_fp32 = rows.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return plain_fp32 and prefers_onednn() and len(rows) * weight.numel() >= _FEWEST_MULTIPLICATIONS


class _Linear(torch.autograd.Function):
    """Torch's own way to oneDNN, `to_mkldnn`, copies each input and output, and keeps the copies."""

    @staticmethod
    def forward(ctx: Any, rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Any:
        ctx.save_for_backward(rows, weight)
        return onednn_linear(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        of_bias = gradient.sum(0) if ctx.needs_input_grad[2] else None
        return onednn_linear(gradient, weight.T, None), onednn_linear(gradient.T, rows.T, None), of_bias


@cache
def prefers_onednn() -> bool:
    cpu = Path("/proc/cpuinfo")
    able = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return able and cpu.exists() and "AuthenticAMD" in cpu.read_text()
