"""Memory for training on the CPU."""

import ctypes
import platform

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
