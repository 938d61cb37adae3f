"""The queue as plain data, which the terminal, `--json` and the dashboard all show."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from sarto.configs.errors import InputError, suggest
from sarto.launcher.monitor.queue.answers import Answers, ask_slurm
from sarto.launcher.monitor.queue.filters import Filter
from sarto.launcher.monitor.queue.usage import summarise
from sarto.slurm.query.nodes import Node, Partition
from sarto.slurm.query.reasons import WaitKind, explain_reason, wait_kind
from sarto.slurm.query.squeue import QueuedJob

FORMAT = 1
DAY = 86400
LONGEST_WAITS = 10

_SARTO_NAME = re.compile(r"sarto\.([\w-]+)\.(.+)")
_STATUS_PREFIX = "sarto: "
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_EVERYTHING = Filter()


def take_snapshot(wanted: Filter = _EVERYTHING, since: int = DAY) -> dict[str, Any]:
    """Ask Slurm, unless it was asked lately. What it cannot answer is left empty and explained in `notes`.

    Accounting covers the last `since` seconds; 0 leaves it out. Any thread may call this.
    """
    return describe(ask_slurm(since), wanted, since)


def describe(answers: Answers, wanted: Filter, since: int) -> dict[str, Any]:
    now = answers.jobs.at
    jobs = [_job(job, now) for job in answers.jobs.value or () if wanted.shows(job)]
    partitions = _chosen(answers.partitions.value or [], wanted)
    nodes = {node.name: node for partition in partitions for node in partition.nodes}.values()
    accounting = None
    if answers.attempts.value is not None:
        attempts = [attempt for attempt in answers.attempts.value if wanted.covers(attempt)]
        accounting = summarise(attempts, answers.attempts.at - since, answers.attempts.at)
    return {
        "format": FORMAT,
        "at": now,
        "notes": [dict(vars(note)) for note in answers.notes],
        "jobs": jobs,
        "longest_waits": {kind: _longest(jobs, kind) for kind in get_args(WaitKind)},
        "partitions": [_partition(partition) for partition in partitions],
        "unavailable_nodes": [
            {"name": node.name, "state": node.state, "reason": node.reason, "since": node.since}
            for node in nodes
            if not node.available
        ],
        "accounting": accounting,
    }


def failure_of(snapshot: dict[str, Any]) -> dict[str, str] | None:
    """The note that says why the jobs could not be read."""
    return next((n for n in snapshot["notes"] if n["about"] == "jobs" and n["cause"] != "hidden"), None)


def count_states(snapshot: dict[str, Any]) -> Counter[str] | None:
    """An array's tasks each count. None where Slurm did not answer."""
    states: Counter[str] = Counter()
    for job in snapshot["jobs"]:
        states[job["state"].lower()] += job["tasks"]
    return None if failure_of(snapshot) else states


def fold_arrays(jobs: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """One entry for an array's tasks that share a state and a reason: the oldest, with all their `tasks`."""
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for job in jobs:
        groups.setdefault((job["array"] or job["id"], job["state"], job["reason"]), []).append(job)
    folded = []
    for group in groups.values():
        job = group[0]
        if len(group) > 1:
            oldest = max(group, key=lambda task: (task["waited"] or 0, task["elapsed"]))
            job = oldest | {"id": f"{job['array']}_*", "tasks": sum(task["tasks"] for task in group)}
        folded.append(job)
    return folded


def _job(job: QueuedJob, now: int) -> dict[str, Any]:
    entry = job._asdict()
    entry.update(partitions=list(job.partitions), wait=None, why=None, waited=None, sarto=None)
    if job.state in _WAITING:
        kind = wait_kind(job.reason) if job.state == "PENDING" else "held"
        # Time spent behind a dependency or on hold was no wait for resources.
        began = (job.eligible if kind in ("resources", "limit") else None) or job.submitted or now
        entry.update(wait=kind, why=explain_reason(job.reason), waited=max(0, now - began))
    if name := _SARTO_NAME.fullmatch(job.name):
        comment = job.comment or ""
        status = comment.removeprefix(_STATUS_PREFIX) if comment.startswith(_STATUS_PREFIX) else None
        entry["sarto"] = {"run": name[1], "stage": name[2], "status": status}
    return entry


def _longest(jobs: Sequence[dict[str, Any]], kind: str) -> list[str]:
    waiting = (job for job in jobs if job["wait"] == kind)
    return [job["id"] for job in heapq.nlargest(LONGEST_WAITS, waiting, key=lambda job: job["waited"])]


def _chosen(partitions: Sequence[Partition], wanted: Filter) -> Sequence[Partition]:
    if not wanted.partitions or not partitions:
        return partitions
    names = [partition.name for partition in partitions]
    for name in sorted(wanted.partitions.difference(names)):
        raise InputError(f"The cluster has no partition '{name}'. {suggest(name, names)}")
    return [partition for partition in partitions if partition.name in wanted.partitions]


def _partition(partition: Partition) -> dict[str, Any]:
    nodes = partition.nodes
    return {
        "name": partition.name,
        "default": partition.default,
        "state": partition.state,
        "time_limit": partition.time_limit,
        "nodes": len(nodes),
        "cpus": _capacity((node, node.cpus, node.cpus_used) for node in nodes),
        "gpus": _capacity((node, sum(node.gpus.values()), node.gpus_used) for node in nodes),
        "gpu_types": sorted({kind for node in nodes for kind in node.gpus if kind}),
    }


def _capacity(amounts: Iterable[tuple[Node, int, int]]) -> dict[str, int]:
    counts = {"free": 0, "used": 0, "unavailable": 0, "total": 0}
    for node, total, used in amounts:
        counts["free" if node.available else "unavailable"] += total - used
        counts["used"] += used
        counts["total"] += total
    return counts
