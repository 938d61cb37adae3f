"""All that Sarto uses of torch's private interface."""

from collections.abc import Sequence
from typing import Any

import torch


def flash_attention(qkv: Sequence[torch.Tensor], bounds: Sequence[Any], longest: int, p: float) -> Any:
    """`torch.nn.attention.varlen` calls the same operator, but fixes its dropout at zero."""
    return torch.ops.aten._flash_attention_forward(*qkv, *bounds, longest, longest, p, False, False)[0]


def onednn_linear(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Any:
    """The operator that torch.compile uses for inference on a CPU. It has no gradient."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


def vary_rows(*tensors: torch.Tensor | None) -> None:
    """Compile for any number of rows. `dynamic=True` would make every other size a symbol too."""
    for tensor in tensors:
        if tensor is not None:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)


def clip_next_step(fused_adam: Any, norm: torch.Tensor, limit: float) -> None:
    """The fused step takes a divisor, which spares a pass over the gradients and any wait for a GPU."""
    fused_adam.grad_scale = ((norm + 1e-6) / limit).clamp(min=1) if limit else None


def veto_next_step(fused_adam: Any, veto: torch.Tensor) -> None:
    """It also takes the word not to step, without the host having to read it."""
    fused_adam.found_inf = veto.float()
