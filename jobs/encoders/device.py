"""Where a model runs: the device, its precision and its memory."""

import ctypes
import os
import platform
import socket
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch

from sarto.configs.errors import SartoError
from sarto.configs.schema.values import Precision

CPU = torch.device("cpu")
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(gpu: bool, index: int = 0) -> torch.device:
    """The CPU, or the visible GPU of that index, made current. The CPU never stands in for a GPU."""
    if not gpu:
        return CPU
    found = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= found:
        remedy = (
            "Check the node's driver and the site's `setup`"
            if torch.version.cuda or torch.version.hip
            else f"torch {torch.__version__} is built for CPUs only: install a CUDA build"
        )
        raise SartoError(
            f"This job asked for GPUs, but torch finds {found} on {socket.gethostname()} and needs "
            f"{index + 1} (CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES', 'unset')}). "
            f"{remedy}, or set `gpus_per_node: 0`."
        )
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def choose_precision(precision: Precision, device: torch.device) -> Precision:
    """`auto` is fp16 on a GPU that could only emulate bf16, such as a V100 or a T4."""
    if precision != "auto":
        return precision
    if device.type != "cuda":
        return "fp32"
    return "bf16" if torch.cuda.is_bf16_supported(False) else "fp16"


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """The type of matrix products. Weights stay in fp32."""
    precision = choose_precision(precision, device)
    if precision == "fp16" and device.type != "cuda":
        raise SartoError("`precision: fp16` needs a GPU. On CPUs, use fp32 or bf16.")
    if precision == "bf16" and device.type == "cuda" and not torch.cuda.is_bf16_supported(False):
        raise SartoError(
            f"{torch.cuda.get_device_name(device)} has no bf16. Set `precision` to auto or fp16."
        )
    return DTYPES[precision]


def autocast(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    """The context for a forward pass in that type."""
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)


def send(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """An array as a tensor on the device. From pinned memory, the copy does not make the host wait."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def is_sharded(model: torch.nn.Module) -> bool:
    """Under ZeRO 3, each call of a module gathers its weights, so all ranks must make the same calls."""
    return hasattr(next(model.parameters()), "ds_id")


# glibc's <malloc.h>
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4
_THREAD_HEAP = 64 << 20


def keep_freed_memory() -> None:
    """Have this process reuse what it frees, as torch does on a GPU.

    glibc hands each step's activations and gradients back to the kernel, which must then fault in and zero
    every page again for the next step.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)
    # Ray trains in a thread, whose heaps go back unless padding needs them.
    mallopt(_M_TOP_PAD, _THREAD_HEAP)
