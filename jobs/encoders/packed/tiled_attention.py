"""Self-attention for compiled pretraining. Importing this needs Triton.

Torch's own kernel for sequences of varying length predates Hopper's tensor instructions, and those that use
them have no dropout.
"""

import logging
from typing import Any

import numpy as np
import torch

from sarto.jobs.encoders.device import send
from sarto.jobs.encoders.packed import attention_kernels as kernels
from sarto.jobs.encoders.packed.dropout import least_kept, salts

log = logging.getLogger(__name__)

# The fastest tiles on an H100, for heads of 64 and sequences of about 512.
_TILE, _STEP = 64, 32
_STAGES = {kernels.forward: 2, kernels.query_gradients: 3, kernels.key_and_value_gradients: 2}


def tiled_attention(qkv: torch.Tensor, bounds: torch.Tensor, longest: int, p: float) -> torch.Tensor:
    """`[tokens, heads, size]` from `[tokens, 3, heads, size]`. Sequences lie between the `bounds`."""
    return _forward(qkv, bounds, salts((2, qkv.shape[2], qkv.shape[0]), qkv.device), longest, p)[0]


def usable(device: torch.device, dtype: torch.dtype, heads: int, size: int) -> bool:
    try:
        check(device, dtype, heads, size, 0.1)
    except Exception as error:  # Triton has no common class for what it cannot compile or fit.
        log.warning("Attention uses torch's kernel, as the faster one failed its check: %r", error)
        return False
    return True


def check(device: torch.device, dtype: torch.dtype, heads: int, size: int, p: float) -> None:
    """Raise unless result and gradient are those of plain attention that drops the same weights."""
    bounds = np.cumsum([0, 2, 130, 64, 257], dtype=np.int32)
    draw, tokens = np.random.default_rng(0).standard_normal, int(bounds[-1])
    qkv = send(draw((tokens, 3, heads, size)), device).to(dtype).requires_grad_()
    gradient = send(draw((tokens, heads, size)), device).to(dtype)
    salt = salts((2, heads, tokens), device)
    query, key, value = qkv.double().permute(1, 2, 0, 3)
    owner = send(np.searchsorted(bounds, np.arange(tokens), side="right"), device)
    weights = (query @ key.mT * size**-0.5).masked_fill(owner[:, None] != owner, -torch.inf).softmax(-1)
    kept = salt[0, :, :, None] * salt[1, :, None, :] >= least_kept(p)
    plain = (weights * kept / (1 - p) @ value).transpose(0, 1).to(dtype)
    tiled = _forward(qkv, send(bounds, device), salt, tokens, p)[0]
    ours, theirs = ([result, *torch.autograd.grad(result, qkv, gradient)] for result in (tiled, plain))
    torch.testing.assert_close(ours, theirs, atol=0.05, rtol=0.02)


def _launch(kernel: Any, longest: int, p: float, qkv: torch.Tensor, *others: torch.Tensor) -> None:
    """The last of the `others` are the bounds and the salts."""
    tokens, _, heads, size = qkv.shape
    grid = (-(-longest // _TILE), heads, len(others[-2]) - 1)
    kernel[grid](
        qkv, *others, tokens, heads, size, least_kept(p), 1 - p, _TILE, _STEP, num_stages=_STAGES[kernel]
    )


def _outputs(qkv: torch.Tensor, *_others: Any) -> tuple[torch.Tensor, torch.Tensor]:
    tokens, _, heads, size = qkv.shape
    return qkv.new_empty(tokens, heads, size), qkv.new_empty(heads, tokens, dtype=torch.float32)


@torch.library.custom_op("sarto::attention", mutates_args=())
def _forward(
    qkv: torch.Tensor, bounds: torch.Tensor, salt: torch.Tensor, longest: int, p: float
) -> tuple[torch.Tensor, torch.Tensor]:
    out, log_totals = _outputs(qkv)
    _launch(kernels.forward, longest, p, qkv.contiguous(), out, log_totals, bounds, salt.contiguous())
    return out, log_totals


@torch.library.custom_op("sarto::attention_backward", mutates_args=())
def _backward(
    qkv: torch.Tensor,
    bounds: torch.Tensor,
    salt: torch.Tensor,
    out: torch.Tensor,
    log_totals: torch.Tensor,
    d_out: torch.Tensor,
    longest: int,
    p: float,
) -> torch.Tensor:
    qkv, d_qkv = qkv.contiguous(), qkv.new_empty(qkv.shape)
    shared = log_totals, d_out.contiguous(), d_qkv, torch.empty_like(log_totals), bounds, salt.contiguous()
    _launch(kernels.query_gradients, longest, p, qkv, out, *shared)
    _launch(kernels.key_and_value_gradients, longest, p, qkv, *shared)
    return d_qkv


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:3], *output)
    ctx.settings = inputs[3:]


def _gradients(ctx: Any, d_out: torch.Tensor, _: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    return _backward(*ctx.saved_tensors, d_out, *ctx.settings), None, None, None, None


_forward.register_fake(_outputs)
_backward.register_fake(lambda qkv, *_: qkv.new_empty(qkv.shape))
_forward.register_autograd(_gradients, setup_context=_remember)
