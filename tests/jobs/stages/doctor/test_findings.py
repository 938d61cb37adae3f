"""There is no GPU to ask, so these go by what `nvidia-smi`, torch and NCCL print."""

import pytest

from sarto.jobs.stages.doctor.network import name_transport
from sarto.jobs.stages.doctor.torch_build import Card, find_cards, misfit

CUDA_13 = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12 = ["sm_50", "sm_70", "sm_80", "sm_90"]


@pytest.mark.parametrize(
    ("driver", "capability", "cuda", "kernels", "words"),
    [
        ("580.65.06", (7, 0), "13.0", CUDA_13, ("no kernels", "whl/cu126")),
        ("550.54.15", (8, 0), "13.0", [], ("needs driver 580", "whl/cu126")),
        ("580.65.06", (10, 0), "12.6", CUDA_12, ("no kernels", "whl/cu130")),
        ("580.65.06", (9, 0), None, [], ("no CUDA support", "whl/cu130")),
        ("470.57.02", (8, 0), "13.0", [], ("needs driver 580", "Use other nodes")),
    ],
)
def test_a_torch_that_cannot_use_a_card_gets_the_build_that_can(driver, capability, cuda, kernels, words):
    advice = misfit(Card("GPU", driver, capability), cuda, kernels)
    assert [word for word in words if word not in advice] == []


def test_a_card_that_works_gets_no_advice():
    assert misfit(Card("L40S", "580.65.06", (8, 9)), "13.0", CUDA_13) is None
    # With NVIDIA's forward compatibility package, torch sees the GPU despite the old driver.
    assert misfit(Card("A100", "535.54.03", (8, 0)), "13.0", CUDA_13) is None


def test_cards_are_read_from_nvidia_smi_where_there_is_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_cards() == []
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100-SXM2-32GB, 535.104.05, 7.0'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert find_cards() == [Card("Tesla V100-SXM2-32GB", "535.104.05", (7, 0))]


def test_nccls_transport_is_read_from_its_log():
    def named(nodes, *lines):
        return name_transport("nccl", "".join(f"n1:7:7 [0] NCCL INFO {line}\n" for line in lines), nodes, {})

    sockets = ("NET/Socket : Using [0]eth0:10.0.4.51<0>", "Using network Socket")
    within = "Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM"
    assert named(2, *sockets) == "TCP sockets on eth0"
    assert named(1, *sockets, within) == "NVLink or PCIe"
    verbs = ("NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB ib0:10.1.0.5<0>", "Using network IB")
    between = "Channel 00/0 : 1[1] -> 2[0] [send] via NET/IB/0/GDRDMA"
    assert named(2, *verbs, within, between) == "InfiniBand or RoCE on mlx5_0 with GPUDirect, NVLink or PCIe"
