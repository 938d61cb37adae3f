"""Linear layers by the library that is faster on this CPU.

Torch gives fp32 products to MKL, which leaves AVX-512 unused on AMD's CPUs. oneDNN uses it. The choice
follows the CPU's make and not a timing, so that a resumed run rounds as it did before.
"""

from functools import cache
from pathlib import Path

import torch
from torch import nn

from sarto.jobs.encoders.device import is_sharded


def product(layer: nn.Module, rows: torch.Tensor) -> torch.Tensor:
    plain_fp32 = rows.is_cpu and rows.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if plain_fp32 and prefers_onednn() and not is_sharded(layer):
        return layer(rows.to_mkldnn()).to_dense()
    return layer(rows)


@cache
def prefers_onednn() -> bool:
    cpu = Path("/proc/cpuinfo")
    able = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return able and cpu.exists() and "AuthenticAMD" in cpu.read_text()
