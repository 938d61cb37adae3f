"""A running task's allocation, from Submitit's view of its job and from the node that it is on."""

import ipaddress
import os
import socket
from contextlib import suppress

import psutil
from submitit import JobEnvironment

from sarto.configs.errors import SartoError
from sarto.slurm.in_job.allocation import Allocation
from sarto.slurm.submit.request import Shape


def find_allocation(shape: Shape, interface: str | None, memory_mebibytes: int | None) -> Allocation:
    job = JobEnvironment()
    interface, address = node_address(interface) if shape.nodes > 1 else ("lo", "127.0.0.1")
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * shape.cpus_per_task * shape.tasks_per_node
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


def node_address(interface: str | None) -> tuple[str, str]:
    """The interface and IPv4 address at which other nodes reach this one. No packet is sent to find them."""
    host = socket.gethostname()
    state = psutil.net_if_stats()
    candidates = [
        (name, entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET and not ipaddress.ip_address(entry.address).is_loopback
        if name not in state or state[name].isup
    ]
    fitting = [candidate for candidate in candidates if interface in (None, candidate[0])]
    if not fitting:
        raise SartoError(
            f"{host} has no network interface {f'{interface!r} ' if interface else ''}with an IPv4 address. "
            f"Set the site's `interface` to one of: {', '.join(name for name, _ in candidates) or 'none'}."
        )
    # Many systems give their own name a loopback address. Then the first real one has to do.
    with suppress(OSError):
        own = socket.gethostbyname(host)
        fitting.sort(key=lambda candidate: candidate[1] != own)
    return fitting[0]
