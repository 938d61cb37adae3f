import platform
import subprocess
import sys

import pytest
import torch

from sarto.jobs.encoders.device import choose_dtype

# Steps of 200 MB in pieces, in a thread or not. It prints the page faults of the last one.
STEPS = """
import resource, sys, threading
from sarto.jobs.encoders.device import keep_freed_memory

def steps():
    if sys.argv[1] == "keep":
        keep_freed_memory()
    for _ in range(3):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        pieces = [b"x" * 10_000_000 for _ in range(20)]
        del pieces
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)

threading.Thread(target=steps).start() if sys.argv[2] == "thread" else steps()
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left as they are")
@pytest.mark.parametrize("place", ["main", "thread"])
@pytest.mark.slow
def test_a_step_reuses_the_pages_of_the_one_before(place):
    plain, kept = (
        int(subprocess.check_output([sys.executable, "-c", STEPS, how, place])) for how in ("plain", "keep")
    )
    assert kept < plain / 20


@pytest.mark.parametrize(("has_bf16", "expected"), [(True, torch.bfloat16), (False, torch.float16)])
def test_auto_precision_is_fp16_on_a_gpu_that_could_only_emulate_bf16(monkeypatch, has_bf16, expected):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda emulated=True: has_bf16 or emulated)
    assert choose_dtype("auto", torch.device("cuda")) == expected
    assert choose_dtype("auto", torch.device("cpu")) == torch.float32
