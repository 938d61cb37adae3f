"""The queue as plain data, which the terminal, `--json` and the dashboard all show."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, get_args

from sarto.launcher.monitor.queue.answers import Answers, ask_slurm
from sarto.launcher.monitor.queue.filters import WAITING, Filter
from sarto.launcher.monitor.queue.nodes import RESOURCES, capacity
from sarto.launcher.monitor.queue.period import DAY, Period
from sarto.launcher.monitor.usage.totals import summarise
from sarto.slurm.query.nodes import Partition
from sarto.slurm.query.reasons import WaitKind, explain_dependency, explain_reason, wait_kind
from sarto.slurm.query.squeue import QueuedJob

FORMAT = 1
LONGEST_WAITS = 10

SARTO_NAME = re.compile(r"sarto\.([\w-]+)\.(.+)")
_STATUS_PREFIX = "sarto: "
_EVERYTHING = Filter()


def take_snapshot(wanted: Filter = _EVERYTHING, since: int = DAY) -> dict[str, Any]:
    """Ask Slurm, unless it was asked lately. What it cannot answer is left empty and explained in `notes`.

    Accounting covers the last `since` seconds; 0 leaves it out. Any thread may call this.
    """
    return describe(ask_slurm(Period(-since) if since else None), wanted, since)


def describe(answers: Answers, wanted: Filter, since: int) -> dict[str, Any]:
    now = answers.jobs.at
    jobs = [_job(job, now) for job in answers.jobs.value or () if wanted.shows(job)]
    partitions = wanted.choose(answers.partitions.value or [])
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


def kind_of_wait(job: QueuedJob) -> WaitKind:
    return wait_kind(job.reason) if job.state == "PENDING" else "held"


def waited(job: QueuedJob, now: int) -> int:
    """Time spent behind a dependency or on hold was no wait for resources."""
    eligible = job.eligible if kind_of_wait(job) in ("resources", "limit") else None
    return max(0, now - (eligible or job.submitted or now))


def why_waiting(job: QueuedJob) -> str:
    if job.dependency and job.reason.startswith("Dependency"):
        return "it will never start, since " * (job.reason != "Dependency") + explain_dependency(
            job.dependency
        )
    return explain_reason(job.reason)


def _job(job: QueuedJob, now: int) -> dict[str, Any]:
    entry = job._asdict()
    entry.update(partitions=list(job.partitions), wait=None, why=None, waited=None, sarto=None)
    if job.state in WAITING:
        entry.update(wait=kind_of_wait(job), why=why_waiting(job), waited=waited(job, now))
    if name := SARTO_NAME.fullmatch(job.name):
        comment = job.comment or ""
        status = comment.removeprefix(_STATUS_PREFIX) if comment.startswith(_STATUS_PREFIX) else None
        entry["sarto"] = {"run": name[1], "stage": name[2], "status": status}
    return entry


def _longest(jobs: Sequence[dict[str, Any]], kind: str) -> list[str]:
    waiting = (job for job in jobs if job["wait"] == kind)
    return [job["id"] for job in heapq.nlargest(LONGEST_WAITS, waiting, key=lambda job: job["waited"])]


def _partition(partition: Partition) -> dict[str, Any]:
    nodes = partition.nodes
    return {
        "name": partition.name,
        "default": partition.default,
        "state": partition.state,
        "time_limit": partition.time_limit,
        "nodes": len(nodes),
        **{resource: capacity(nodes, resource) for resource in RESOURCES},
        "gpu_types": sorted({kind for node in nodes for kind in node.gpus if kind}),
    }
