"""What this machine's CPU can do, found without torch."""

import re
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")


def has_bf16() -> bool:
    """Without these instructions, bf16 is emulated and is slower than fp32."""
    return CPU_INFO.exists() and bool(re.search(r"\b(avx512|amx)_bf16\b", CPU_INFO.read_text()))
