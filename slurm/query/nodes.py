"""The cluster's partitions and nodes, from `sinfo`."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sarto.slurm.commands import run_slurm
from sarto.slurm.query.fields import (
    expand_hosts,
    is_mig,
    optional,
    parse_gpus,
    parse_number,
    parse_seconds,
    query,
)
from sarto.slurm.query.squeue import QueuedJob

FIELDS = (
    *("Partition", "Available", "Time", "NodeList", "StateLong", "StateComplete", "CPUsState", "Memory"),
    *("Gres", "GresUsed", "Features", "Timestamp", "Reason", "AllocMem"),
)
# A node that is powered down to save energy is not among these: Slurm starts it when a job needs it.
_CLOSED = {
    "down",
    "drain",
    "fail",
    "future",
    "unknown",
    "not_responding",
    "invalid_reg",
    "maintenance",
    "reserved",
}


class Schedulable(NamedTuple):
    """What is left of a node for jobs, once the site has set cores and memory aside for the system."""

    cpus: int
    memory_mb: int


@dataclass(frozen=True)
class Node:
    name: str
    state: str
    """As `sinfo` shows it, such as `mixed` or `drained`."""
    available: bool
    """Whether it takes new jobs outside a reservation."""
    cpus: int
    cpus_used: int
    memory_mb: int
    gpus: dict[str, int]
    """By type, with "" for GPUs that have none."""
    gpus_used: int
    features: tuple[str, ...]
    reason: str | None
    """Why it is down or drained."""
    since: int | None
    memory_used_mb: int = 0
    gpus_taken: dict[str, int] = field(default_factory=dict)
    """By type: those in use, and those that no job can have whole because some of their shards are."""
    shards: int = 0
    shards_used: int = 0
    """On Slurm 22.05 only the least that it can be: `sinfo` counts the GPUs that have a shard in use."""
    schedulable: Schedulable | None = None

    @property
    def for_jobs(self) -> Schedulable:
        return self.schedulable or Schedulable(self.cpus, self.memory_mb)

    @property
    def mig(self) -> bool:
        return any(map(is_mig, self.gpus))

    @property
    def free_cpus(self) -> int:
        return max(0, self.for_jobs.cpus - self.cpus_used)

    @property
    def free_memory_mb(self) -> int:
        return max(0, self.for_jobs.memory_mb - self.memory_used_mb)

    @property
    def free_gpus(self) -> dict[str, int]:
        return {kind: max(0, count - self.gpus_taken.get(kind, 0)) for kind, count in self.gpus.items()}

    @property
    def free_shards(self) -> int:
        """A GPU that a job holds whole takes its shards with it."""
        gone = self.shards * self.gpus_used // max(1, sum(self.gpus.values()))
        return max(0, self.shards - self.shards_used - gone)


@dataclass(frozen=True)
class Partition:
    name: str
    default: bool
    state: str
    """`up`, `down`, `drain` or `inact`."""
    time_limit: int | None
    """Seconds, or None for no limit."""
    nodes: tuple[Node, ...]


def list_partitions(hidden: bool = False) -> list[Partition]:
    """The partitions that this user may use; with `hidden`, also the others."""
    return parse_partitions(query(["sinfo", "--Node", *(["--all"] if hidden else [])], FIELDS))


def with_schedulable(partitions: Iterable[Partition], known: Mapping[str, Schedulable]) -> list[Partition]:
    return _changed(partitions, lambda node: replace(node, schedulable=known.get(node.name)))


def with_shards_of(partitions: Iterable[Partition], jobs: Iterable[QueuedJob]) -> list[Partition]:
    """Counts the shards in use from the running jobs, where that gives more than `sinfo` did."""
    held: Counter[str] = Counter()
    for job in jobs:
        for name in expand_hosts(job.node_list or "") if job.shards else ():
            held[name] += job.shards // max(1, job.nodes)
    return _changed(
        partitions, lambda node: replace(node, shards_used=max(node.shards_used, held[node.name]))
    )


def _changed(partitions: Iterable[Partition], change: Callable[[Node], Node]) -> list[Partition]:
    return [replace(partition, nodes=tuple(map(change, partition.nodes))) for partition in partitions]


def read_schedulable() -> dict[str, Schedulable]:
    """For `with_schedulable`, since `sinfo` knows nothing of `CoreSpecCount` and `MemSpecLimit`."""
    found = {}
    for line in run_slurm(["scontrol", "--all", "--oneliner", "show", "nodes"]).splitlines():
        # Free text comes later in the line, so the first value of a name counts.
        values = dict(reversed(re.findall(r"\b(CPUEfctv|RealMemory|MemSpecLimit)=([0-9]+)", line)))
        if (name := re.match(r"NodeName=(\S+)", line)) and {"CPUEfctv", "RealMemory"} <= values.keys():
            memory = int(values["RealMemory"]) - int(values.get("MemSpecLimit", 0))
            found[name[1]] = Schedulable(int(values["CPUEfctv"]), memory)
    return found


def reserved_nodes(reservations: str) -> set[str] | None:
    """The nodes that a job in one of these may use. None if it is not confined to them."""
    text = "".join(run_slurm(["scontrol", "show", "reservation", name]) for name in reservations.split(","))
    if re.search(r"\bFlags=\S*(FLEX|ANY_NODES)", text):
        return None
    return {name for hosts in re.findall(r"\sNodes=(\S+)", text) for name in expand_hosts(hosts)}


def parse_partitions(rows: Iterable[Sequence[str]]) -> list[Partition]:
    """The default partition comes first, then the others by name."""
    nodes: dict[tuple[str, str, str], list[Node]] = {}
    for name, state, limit, *node in rows:
        if name and node[0]:
            nodes.setdefault((name, state, limit), []).append(_node(*node))
    partitions = [
        Partition(name.removesuffix("*"), name.endswith("*"), state, parse_seconds(limit), tuple(members))
        for (name, state, limit), members in nodes.items()
    ]
    return sorted(partitions, key=lambda partition: (not partition.default, partition.name))


def _node(*row: str) -> Node:
    name, state, flags, cpus, memory, gres, gres_used, features, since, reason, memory_used = row
    counts = [parse_number(count) or 0 for count in cpus.split("/")]
    return Node(
        name=name,
        state=state,
        available=_CLOSED.isdisjoint(re.findall(r"\w+", flags.lower())),
        cpus=counts[-1],
        cpus_used=counts[0],
        memory_mb=parse_number(memory.removesuffix("+")) or 0,
        gpus=parse_gpus(gres),
        gpus_used=sum(parse_gpus(gres_used).values()),
        features=tuple(features.split(",")) if optional(features) else (),
        reason=None if reason == "none" else optional(reason),
        since=parse_number(since),
        memory_used_mb=parse_number(memory_used) or 0,
        gpus_taken=_taken(gres, gres_used),
        shards=sum(parse_gpus(gres, "shard").values()),
        shards_used=sum(parse_gpus(gres_used, "shard").values()),
    )


def _taken(gres: str, gres_used: str) -> dict[str, int]:
    gpus, shards, taken = parse_gpus(gres), parse_gpus(gres, "shard"), parse_gpus(gres_used)
    for item in re.findall(r"shard:(?:[^,()]|\([^()]*\))*", gres_used):
        for kind, used in parse_gpus(item, "shard").items():
            total = shards.get(kind) or sum(shards.values()) or 1
            kind = kind if kind in gpus else next(iter(gpus), "")
            # Later versions list each GPU's shards, as in 3(3/4,0/4). 22.05 counts the GPUs, as in 1(IDX:0).
            listed = len(re.findall(r"[(,][1-9][0-9]*/", item))
            least = used if "(IDX:" in item else math.ceil(used * gpus.get(kind, 0) / total)
            taken[kind] = taken.get(kind, 0) + max(listed, least)
    return taken
