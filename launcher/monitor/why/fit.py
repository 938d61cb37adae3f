"""Whether a waiting job would fit on the nodes as they are now, and what each is short of.

Slurm only says `Resources`. It also weighs sockets, topology and reservations, which this leaves out.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sarto.slurm.query.fields import parse_gpus
from sarto.slurm.query.nodes import Node
from sarto.slurm.query.squeue import JobRequest, QueuedJob

_GRES = {"gpu": "GPUs", "shard": "shards"}


class Shortage(NamedTuple):
    resource: str
    """`CPUs`, `memory` (in bytes), `GPUs`, `TYPE GPUs`, `shards` or `nodes`."""
    needed: int
    free: int


class NodeFit(NamedTuple):
    name: str
    obstacle: str | None
    """What rules it out, whatever is free on it."""
    short: list[Shortage]

    @property
    def fits(self) -> bool:
        return not self.obstacle and not self.short


class PartitionFit(NamedTuple):
    partition: str
    nodes: list[NodeFit]
    short: list[Shortage]
    """Over all the nodes that have room. Empty where the job fits."""


def fit_job(job: QueuedJob, request: JobRequest, partition: str, nodes: Sequence[Node]) -> PartitionFit:
    required = set(request.required_nodes)
    if len(required) >= max(1, job.nodes):
        nodes = [node for node in nodes if node.name in required]
    nodes = [node for node in nodes if node.name not in request.excluded_nodes]
    whole, least = _needs(job, request)
    fits = [NodeFit(node.name, _obstacle(node, request), _short(least, [node])) for node in nodes]
    room = [node for node, fit in zip(nodes, fits, strict=True) if fit.fits]
    needed = max(1, job.nodes)
    enough = min(len(room), needed - len(required - {node.name for node in room}))
    short = [Shortage("nodes", needed, enough)] if enough < needed else _short(whole, room, request.max_nodes)
    return PartitionFit(partition, fits, short)


def _needs(job: QueuedJob, request: JobRequest) -> tuple[dict[str, int], dict[str, int]]:
    """What it needs in all, and the least that each of its nodes must give. Tasks can be spread unevenly."""
    whole = {"CPUs": job.cpus, "memory": job.memory_bytes}
    per_cpu = request.min_memory_bytes * job.cpus == job.memory_bytes
    per_node = job.memory_bytes // max(1, job.nodes)
    least = {
        "CPUs": request.cpus_per_node,
        "memory": request.min_memory_bytes * request.cpus_per_node if per_cpu else per_node,
    }
    for gres, plural in _GRES.items():
        whole[plural] = job.gpus if gres == "gpu" else job.shards
        for kind, count in parse_gpus(request.per_job, gres).items():
            whole[_name(kind, plural)], least[_name(kind, plural)] = count, 1
        for text in (request.per_task, request.per_node):
            least |= {_name(kind, plural): count for kind, count in parse_gpus(text, gres).items()}
    if request.max_nodes == 1:
        least = {name: max(amount, whole.get(name, 0)) for name, amount in least.items()}
    return whole, least


def _name(kind: str, plural: str) -> str:
    return f"{kind} GPUs" if kind and plural == "GPUs" else plural


def _short(needs: dict[str, int], nodes: Iterable[Node], most: int | None = None) -> list[Shortage]:
    found = []
    for name, needed in needs.items():
        free = sum(sorted((_free(node, name) for node in nodes), reverse=True)[:most])
        if free < needed:
            found.append(Shortage(name, needed, free))
    return found


def _free(node: Node, resource: str) -> int:
    if resource.endswith(" GPUs"):
        return node.free_gpus.get(resource.removesuffix(" GPUs"), 0)
    gpus, memory = sum(node.free_gpus.values()), node.free_memory_mb << 20
    return {"CPUs": node.free_cpus, "memory": memory, "GPUs": gpus, "shards": node.free_shards}[resource]


def _obstacle(node: Node, request: JobRequest) -> str | None:
    if not node.available and not (request.reservation and node.reason is None):
        return f"{node.state}: {node.reason}" if node.reason else node.state
    # Brackets and counts are about the job's nodes together, so they rule out no single node.
    if request.features and not re.search(r"[\[(*]", request.features):
        choices = (set(re.split("[&,]", choice)) for choice in request.features.split("|"))
        if not any(choice <= set(node.features) for choice in choices):
            return f"lacks the feature {request.features}"
    return "in use, and the job needs whole nodes" if request.exclusive and node.cpus_used else None
