"""The cluster's partitions and nodes, from one call of `sinfo`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sarto.slurm.query.fields import optional, parse_gpus, parse_number, parse_seconds, query

FIELDS = (
    *("Partition", "Available", "Time", "NodeList", "StateLong", "StateComplete", "CPUsState", "Memory"),
    *("Gres", "GresUsed", "Features", "Timestamp", "Reason"),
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
    name, state, flags, cpus, memory, gres, gres_used, features, since, reason = row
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
    )
