"""A running task's allocation, from Submitit's view of its job and from the node that it is on."""

import ipaddress
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil
from submitit import JobEnvironment

from sarto.configs.errors import SartoError
from sarto.slurm.in_job.allocation import Allocation
from sarto.slurm.submit.request import Shape

_OF_CONTAINERS = ("docker", "virbr", "podman", "cni", "br-")


def find_allocation(shape: Shape, interface: str | None, memory_mebibytes: int | None) -> Allocation:
    job = JobEnvironment()
    interface, address = node_address(interface) if shape.nodes > 1 else ("lo", "127.0.0.1")
    # Under `MaxMemPerCPU`, Slurm gives more CPUs with less memory each.
    cpus = int(os.environ.get("SLURM_CPUS_PER_TASK", shape.cpus_per_task))
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * cpus * shape.tasks_per_node
    per_gpu = int(os.environ.get("SLURM_MEM_PER_GPU", 0)) * shape.gpus_per_node
    memory = memory_mebibytes or int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or per_gpu or per_cpu
    return Allocation(
        rank=int(job.array_task_id or 0) if shape.workers else job.global_rank,
        ranks=shape.workers or shape.tasks,
        local_rank=job.local_rank,
        nodes=shape.nodes,
        cpus=shape.cpus_per_task,
        gpus_per_node=shape.gpus_per_node,
        memory_bytes=memory * 2**20 or None,
        gpus_per_trial=shape.gpus_per_trial,
        cpus_per_trial=shape.cpus_per_trial,
        address=address,
        interface=interface,
    )


def device_variables(shape: Shape, interface: str | None, given: Mapping[str, str]) -> dict[str, str]:
    """What a task adds to its environment, `given`, for its GPUs and their network."""
    added = {}
    # Without this NCCL would be held to the host name's interface. `ib` is its own first choice.
    if shape.nodes > 1 and not interface and any(name.startswith("ib") for name, _ in _addresses()):
        added["NCCL_SOCKET_IFNAME"] = "ib"
    # Slurm sets only the first, and Ray then raises on AMD nodes. HIP counts within what ROCR leaves visible.
    if shape.gpus_per_node and (devices := given.get("ROCR_VISIBLE_DEVICES")):
        added["HIP_VISIBLE_DEVICES"] = ",".join(map(str, range(len(devices.split(",")))))
    return {name: value for name, value in added.items() if name not in given}


def _addresses() -> list[tuple[str, str]]:
    state = psutil.net_if_stats()
    return [
        (name, entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET and not ipaddress.ip_address(entry.address).is_loopback
        if name not in state or state[name].isup
    ]


def node_address(interface: str | None) -> tuple[str, str]:
    """The interface and IPv4 address at which other nodes reach this one. No packet is sent to find them."""
    host, candidates = socket.gethostname(), _addresses()
    fitting = [candidate for candidate in candidates if interface in (None, candidate[0])]
    if not fitting:
        raise SartoError(
            f"{host} has no network interface {f'{interface!r} ' if interface else ''}with an IPv4 address. "
            f"Set the site's `interface` to one of: {', '.join(name for name, _ in candidates) or 'none'}."
        )
    own, routed = None, []
    with suppress(OSError):
        own = socket.gethostbyname(host)
    with suppress(OSError):
        routes = map(str.split, Path("/proc/net/route").read_text().splitlines())
        routed = [name for name, destination, *_ in routes if destination == "00000000"]

    def doubt(candidate: tuple[str, str]) -> tuple[bool, ...]:
        """Many systems give their own name a loopback address. A link-local one is the management port's."""
        name, address = candidate
        private = ipaddress.ip_address(address).is_link_local or name.startswith(_OF_CONTAINERS)
        return address != own, private, name not in routed

    return min(fitting, key=doubt)
