"""What a new job can really have of each node. A free CPU is of no use on a node whose memory is gone."""

from collections.abc import Iterable, Sequence
from typing import Literal, TypedDict

from sarto.launcher.monitor.queue.answers import Answers
from sarto.launcher.monitor.queue.filters import Filter
from sarto.launcher.monitor.sheet import Listing, Sheet, Value, counted, memory
from sarto.slurm.query.nodes import Node

Resource = Literal["cpus", "memory_bytes", "gpus", "shards"]
RESOURCES: tuple[Resource, ...] = ("cpus", "memory_bytes", "gpus", "shards")
_LEAST_MEMORY_MB = 1024


class Capacity(TypedDict):
    free: int
    """Not allocated, on nodes that take jobs."""
    usable: int
    """The part of that which a new job can have."""
    used: int
    unavailable: int
    total: int


class NodeEntry(TypedDict):
    name: str
    state: str
    partitions: list[str]
    features: list[str]
    reason: str | None
    short_of: str | None
    cpus: Capacity
    memory_bytes: Capacity
    gpus: Capacity
    shards: Capacity
    gpu_types: dict[str, dict[str, int]]
    mig: bool


def short_of(node: Node) -> str | None:
    """What keeps any new job off a node. Memory counts as gone under 1G, or under one CPU's share of it."""
    if not node.free_cpus:
        return "CPUs"
    least = min(_LEAST_MEMORY_MB, node.for_jobs.memory_mb // node.for_jobs.cpus)
    return "memory" if node.free_memory_mb < least else None


def capacity(nodes: Iterable[Node], resource: Resource) -> Capacity:
    counts = Capacity(free=0, usable=0, used=0, unavailable=0, total=0)
    for node in nodes:
        total, used, usable = _amounts(node, resource)
        counts["total"] += total
        counts["used"] += used
        if node.available:
            counts["free"] += total - used
            counts["usable"] += 0 if short_of(node) else usable
        else:
            counts["unavailable"] += total - used
    return counts


def _amounts(node: Node, resource: Resource) -> tuple[int, int, int]:
    if resource == "cpus":
        return node.cpus, node.cpus_used, node.free_cpus
    if resource == "gpus":
        return sum(node.gpus.values()), node.gpus_used, sum(node.free_gpus.values())
    if resource == "shards":
        return node.shards, node.shards_used, node.free_shards
    return node.memory_mb << 20, node.memory_used_mb << 20, node.free_memory_mb << 20


def describe_nodes(answers: Answers, wanted: Filter) -> list[NodeEntry]:
    """Those with most to give come first."""
    partitions: dict[str, list[str]] = {}
    for partition in answers.partitions.value or ():
        for node in partition.nodes:
            partitions.setdefault(node.name, []).append(partition.name)
    nodes = {node.name: node for part in wanted.choose(answers.partitions.value or ()) for node in part.nodes}
    entries = [_entry(node, partitions[name]) for name, node in nodes.items()]
    return sorted(entries, key=lambda node: (-node["gpus"]["usable"], -node["cpus"]["usable"]))


def _entry(node: Node, partitions: list[str]) -> NodeEntry:
    usable = node.free_gpus if node.available and not short_of(node) else {}
    return NodeEntry(
        name=node.name,
        state=node.state,
        partitions=partitions,
        features=list(node.features),
        reason=node.reason,
        short_of=short_of(node) if node.available else None,
        cpus=capacity([node], "cpus"),
        memory_bytes=capacity([node], "memory_bytes"),
        gpus=capacity([node], "gpus"),
        shards=capacity([node], "shards"),
        gpu_types={
            kind: {"usable": usable.get(kind, 0), "total": total} for kind, total in node.gpus.items()
        },
        mig=node.mig,
    )


def nodes_sheet(nodes: Sequence[NodeEntry], answers: Answers) -> Sheet:
    def row(node: NodeEntry) -> list[Value]:
        cpus, size, shards = node["cpus"], node["memory_bytes"], node["shards"]
        gpus = [f"{n['usable']}/{n['total']} {kind}".strip() for kind, n in node["gpu_types"].items()]
        gpus += [f"{shards['usable']}/{shards['total']} shards"] * bool(shards["total"])
        return [
            *(node["name"], node["state"], f"{cpus['usable']}/{cpus['total']}"),
            *(f"{memory(size['usable'])}/{memory(size['total'])}", ", ".join(gpus) or "-", _note(node)),
        ]

    headers = ["NODE", "STATE", "CPUS", "MEMORY", "GPU TYPES", "NOTE"]
    listing = Listing("What a new job can have, of each node's total", headers, list(map(row, nodes)))
    room = sum(bool(node["cpus"]["usable"]) for node in nodes)
    headline = f"{counted(len(nodes), 'node')}, {room:,} with room for a job" if nodes else "No nodes"
    return Sheet(headline, (), [listing], answers.messages("partitions"))


def _note(node: NodeEntry) -> str:
    if node["reason"] or not node["short_of"]:
        return node["reason"] or ""
    idle = [
        counted(count, name)
        for name, count in (("CPU", node["cpus"]["free"]), ("GPU", node["gpus"]["free"]))
        if count
    ]
    return f"no {node['short_of']} left" + (f" for {' and '.join(idle)}" if idle else "")
