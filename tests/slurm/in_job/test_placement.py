import os
import socket
from types import SimpleNamespace

import pytest

from sarto.jobs.stages.pretrain.stage import environment
from sarto.slurm.in_job.allocation import Allocation
from sarto.slurm.in_job.placement import device_variables, node_address
from sarto.slurm.submit.request import Shape


@pytest.fixture
def node(monkeypatch):
    """Gives this machine other interfaces, and a name that resolves as Debian's does by default."""

    def with_interfaces(own="127.0.1.1", **addresses):
        found = {name: [SimpleNamespace(family=socket.AF_INET, address=a)] for name, a in addresses.items()}
        monkeypatch.setattr("psutil.net_if_addrs", lambda: found)
        monkeypatch.setattr("psutil.net_if_stats", dict)
        monkeypatch.setattr("socket.gethostbyname", lambda _: own)

    return with_interfaces


def test_a_management_port_or_a_containers_bridge_is_the_last_choice(node):
    node(idrac="169.254.1.2", docker0="172.17.0.1", eno1="10.0.0.5")
    assert node_address(None) == ("eno1", "10.0.0.5")
    node(own="10.1.0.5", eno1="10.0.0.5", eno2="10.1.0.5")
    assert node_address(None) == ("eno2", "10.1.0.5")


@pytest.mark.parametrize(
    ("second", "interface", "given", "expected"),
    [
        ("ib0", None, {}, "ib"),
        ("ib0", "eno1", {}, "=eno1"),
        ("ib0", None, {"NCCL_SOCKET_IFNAME": "hsn"}, "hsn"),
        ("eno2", None, {}, "=eno1"),
    ],
)
def test_nccl_prefers_infiniband_unless_the_site_says_otherwise(
    node, monkeypatch, second, interface, given, expected
):
    node(own="10.0.0.5", eno1="10.0.0.5", **{second: "10.1.0.5"})
    monkeypatch.setattr(os, "environ", given | device_variables(Shape(nodes=2), interface, given))
    allocation = Allocation(nodes=2, interface=node_address(interface)[0])
    assert environment(allocation)["NCCL_SOCKET_IFNAME"] == expected


def test_ray_takes_the_amd_gpus_that_slurm_gives(monkeypatch):
    from ray._private.accelerators.amd_gpu import AMDGPUAcceleratorManager as Amd

    monkeypatch.delenv("HIP_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2,5")
    with pytest.raises(RuntimeError, match="ROCR_VISIBLE_DEVICES"):
        Amd.get_current_process_visible_accelerator_ids()
    for name, value in device_variables(Shape(gpus_per_node=2), None, os.environ).items():
        monkeypatch.setenv(name, value)
    assert Amd.get_current_process_visible_accelerator_ids() == ["0", "1"]
