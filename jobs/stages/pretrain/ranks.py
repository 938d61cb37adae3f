"""How the ranks of a job find each other and agree."""

import logging
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist

from sarto.configs.errors import SartoError
from sarto.jobs.encoders.device import choose_device
from sarto.jobs.runtime.rendezvous import Rendezvous
from sarto.slurm.in_job.allocation import Allocation

log = logging.getLogger(__name__)

_MEETING = timedelta(minutes=15)
_COLLECTIVE = timedelta(minutes=30)


@dataclass(frozen=True)
class Team:
    """One rank's view of all. Every rank must make the same calls in the same order."""

    rank: int
    size: int
    device: torch.device
    control: dist.ProcessGroup
    """Between the hosts, so that agreeing never waits for a GPU's queue."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def sum(self, *values: float) -> list[float]:
        return self._reduce(values, dist.ReduceOp.SUM)

    def least(self, value: int) -> int:
        return int(self._reduce((value,), dist.ReduceOp.MIN)[0])

    def wait(self) -> None:
        self.sum(0)

    def _reduce(self, values: tuple[float, ...], operation: dist.ReduceOp.RedOpType) -> list[float]:
        tensor = torch.tensor(values, dtype=torch.float64)
        if self.size > 1:
            dist.all_reduce(tensor, operation, self.control)
        return tensor.tolist()


@contextmanager
def join(allocation: Allocation) -> Iterator[Team]:
    """Take this task's device and meet the other tasks: over NCCL on GPUs, and gloo on CPUs."""
    gpu = allocation.gpus_per_node > 0
    log.info(
        "rank %d of %d on %s: %s (CUDA_VISIBLE_DEVICES=%s)",
        allocation.rank,
        allocation.ranks,
        socket.gethostname(),
        f"cuda:{allocation.local_rank}" if gpu else "cpu",
        os.environ.get("CUDA_VISIBLE_DEVICES", "unset"),
    )
    device = choose_device(gpu, allocation.local_rank)
    torch.set_num_threads(allocation.cpus)
    dist.init_process_group(
        "nccl" if gpu else "gloo",
        store=_meet(allocation),
        rank=allocation.rank,
        world_size=allocation.ranks,
        timeout=_COLLECTIVE,
        device_id=device if gpu else None,
    )
    orderly = True
    try:
        yield Team(allocation.rank, allocation.ranks, device, dist.new_group(None, _COLLECTIVE, "gloo"))
    except Exception:
        # After a failure of one rank alone, shutting NCCL down would wait for the others.
        orderly = not gpu or allocation.ranks == 1
        raise
    finally:
        if orderly:
            dist.destroy_process_group()


def _meet(allocation: Allocation) -> dist.Store:
    if allocation.ranks == 1:
        return dist.HashStore()
    assert allocation.exchange, "ranks need a folder to meet in"
    rendezvous = Rendezvous(allocation.exchange)
    if allocation.rank == 0:
        # The store takes over a socket that is already bound, so no other job can get the port in between.
        family = socket.AF_INET6 if ":" in allocation.address else socket.AF_INET
        listener = socket.create_server((allocation.address, 0), family=family, backlog=allocation.ranks)
        port = listener.getsockname()[1]
        rendezvous.post("first-rank", {"address": allocation.address, "port": port})
        return dist.TCPStore(
            allocation.address, port, allocation.ranks, True, _MEETING, master_listen_fd=listener.detach()
        )
    deadline = time.monotonic() + _MEETING.total_seconds()

    def check() -> None:
        if time.monotonic() > deadline:
            raise SartoError(
                f"Rank 0 left no address in {allocation.exchange}. Do all nodes share that folder?"
            )

    first = rendezvous.wait("first-rank", check)
    return dist.TCPStore(first["address"], first["port"], allocation.ranks, False, _MEETING)
