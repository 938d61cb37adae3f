"""A task's place in its job."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Allocation:
    """What one task was given. The defaults describe a lone process on one core."""

    rank: int = 0
    """This task's number in its job, or its worker's number in an array."""
    ranks: int = 1
    """Tasks in the job, or workers in the array."""
    local_rank: int = 0
    """Its number on its node, and the index of its GPU among those visible."""
    nodes: int = 1
    cpus: int = 1
    """Cores for this task."""
    gpus_per_node: int = 0
    """What the job asked for. All of a node's GPUs are visible to each of its tasks."""
    memory_bytes: int | None = None
    """Memory on this node, where the job was given a limit."""
    gpus_per_trial: float = 0
    cpus_per_trial: int = 1
    address: str = "127.0.0.1"
    """Where the job's other nodes reach this one: loopback in a job of one node."""
    interface: str | None = None
    """The network interface that has this address."""
    exchange: Path | None = None
    """A private shared folder, new for each start of the job and each stage, where tasks leave notes for
    each other, such as the first one's address and port."""
