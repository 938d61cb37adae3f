"""Accounting summed up: who used what, how their jobs ended, and what they asked for and left idle.

Hours count as far as they lie in the period, a wait where the job started, and an ending where it ended. So
the hours and the endings of two periods add up to those of both.
"""

import heapq
import math
import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypedDict

from sarto.slurm.query.sacct import AccountedJob

IDLE_PERCENT = 5
WASTEFUL_JOBS = 20
GROUPS: dict[str, Callable[[AccountedJob], str]] = {
    "user": lambda job: job.user,
    "account": lambda job: job.account or "",
    "partition": lambda job: job.partitions[0],
}

_MOST_STEPS = 100


class Counted(NamedTuple):
    """A try of a job, and what of it lies in the period."""

    job: AccountedJob
    hours: float
    ended: bool
    wait: int | None
    cpu: float | None
    memory: float | None
    """These two are its efficiencies."""


class Totals(TypedDict):
    name: str
    jobs: int
    cpu_hours: float
    gpu_hours: float
    shard_hours: float
    memory_gib_hours: float
    idle_gpu_hours: float | None
    cpu_efficiency: float | None
    memory_efficiency: float | None
    completed: int
    failed: int
    timeouts: int
    preempted: int
    requeued: int
    cancelled: int
    wait_median_seconds: float | None
    wait_p90_seconds: int | None
    wait_max_seconds: int | None
    seconds_asked: int
    seconds_used: int
    memory_bytes_asked: int
    memory_bytes_used: int


class Waste(TypedDict):
    id: str
    user: str
    name: str
    allocated: float
    """CPUs, GPUs or gibibytes."""
    efficiency: float
    unused_hours: float


class Interval(TypedDict):
    start: int
    end: int
    cpu_hours: float
    gpu_hours: float


class UsageReport(TypedDict):
    start: int
    end: int
    by: str
    rows: list[Totals]
    total: Totals
    wasteful: dict[str, list[Waste]]
    timeline: list[Interval]


def cpu_efficiency(job: AccountedJob) -> float | None:
    """As `seff` has it. A running job is not judged: Slurm records a step's use when the step ends."""
    if job.end is None or not (job.cpu_seconds and job.elapsed and job.cpus):
        return None
    return job.cpu_seconds / (job.elapsed * job.cpus)


def memory_efficiency(job: AccountedJob) -> float | None:
    if job.end is None or not (job.peak_memory_bytes and job.memory_bytes):
        return None
    return job.peak_memory_bytes / job.memory_bytes


def is_idle(job: AccountedJob) -> bool:
    peak = job.peak_gpu_percent
    return job.gpus > 0 and job.end is not None and peak is not None and peak < IDLE_PERCENT


def report_usage(attempts: Iterable[AccountedJob], start: int, end: int, by: str) -> UsageReport:
    ran = _count(attempts, start, end)
    return UsageReport(
        start=start,
        end=end,
        by=by,
        rows=_grouped(ran, by),
        total=_totals("total", ran),
        wasteful={
            "gpu": _wasteful((one, one.job.gpus, 0) for one in ran if is_idle(one.job)),
            "cpu": _wasteful((one, one.job.cpus, one.cpu) for one in ran),
            "memory": _wasteful((one, one.job.memory_bytes / 2**30, one.memory) for one in ran),
        },
        timeline=_timeline(ran, start, end),
    )


def summarise(attempts: Iterable[AccountedJob], start: int, end: int) -> dict[str, Any]:
    """The queue's part on accounting."""
    ran = _count(attempts, start, end)
    idle = sorted((one for one in ran if is_idle(one.job)), key=lambda one: -one.job.gpus * one.hours)
    return {
        "start": start,
        "end": end,
        "total": _totals("total", ran),
        "users": _grouped(ran, "user"),
        "accounts": _grouped(ran, "account"),
        "idle_gpu_jobs": [
            {"id": job.id, "user": job.user, "name": job.name, "gpus": job.gpus}
            | {"gpu_hours": round(job.gpus * hours, 6), "peak_gpu_percent": job.peak_gpu_percent}
            for job, hours, *_ in idle[:WASTEFUL_JOBS]
        ],
    }


def _count(attempts: Iterable[AccountedJob], start: int, end: int) -> list[Counted]:
    """Every try of a requeued job counts."""
    ran = []
    for job in attempts:
        if job.start is None:
            continue
        started = start <= job.start < end
        if not started and (job.start >= end or (job.end or end) <= start):
            continue
        seconds = job.within
        if seconds is None:
            seconds = max(0, min(job.elapsed, min(job.end or end, end) - max(job.start, start)))
        wait = max(0, job.start - job.eligible) if started and job.eligible else None
        ended = job.end is not None and job.end <= end
        ran.append(Counted(job, seconds / 3600, ended, wait, cpu_efficiency(job), memory_efficiency(job)))
    return ran


def _grouped(ran: Sequence[Counted], by: str) -> list[Totals]:
    groups, name = defaultdict(list), GROUPS[by]
    for one in ran:
        groups[name(one.job)].append(one)
    rows = [_totals(key, members) for key, members in groups.items()]
    return sorted(rows, key=lambda row: (-row["gpu_hours"], -row["cpu_hours"], row["name"]))


def _totals(name: str, ran: Sequence[Counted]) -> Totals:
    """In one pass: a group's jobs lie scattered in memory, and fetching them is most of the cost."""
    ids, waits, ended = set(), [], []
    cpu_hours = gpu_hours = shard_hours = byte_hours = 0.0
    cpu_measured = cpu_used = memory_measured = memory_used = 0.0
    seconds_asked = seconds_used = bytes_asked = bytes_used = 0
    idle_hours = None
    for job, hours, has_ended, wait, cpu, memory in ran:
        ids.add(job.id)
        cpus, size = job.cpus * hours, job.memory_bytes * hours
        cpu_hours += cpus
        byte_hours += size
        gpu_hours += job.gpus * hours
        shard_hours += job.shards * hours
        if job.gpus and job.peak_gpu_percent is not None:
            idle_hours = (idle_hours or 0.0) + job.gpus * hours * is_idle(job)
        if cpu:
            cpu_measured, cpu_used = cpu_measured + cpus, cpu_used + cpu * cpus
        if memory:
            memory_measured, memory_used = memory_measured + size, memory_used + memory * size
        if wait is not None:
            waits.append(wait)
        if has_ended:
            ended.append(job.state)
            # Only a job that ran to its own end shows how much time it needed.
            if job.time_limit and job.state in ("COMPLETED", "TIMEOUT"):
                seconds_asked, seconds_used = seconds_asked + job.time_limit, seconds_used + job.elapsed
            if memory:
                bytes_asked, bytes_used = (
                    bytes_asked + job.memory_bytes,
                    bytes_used + (job.peak_memory_bytes or 0),
                )
    states = Counter(ended)
    waits.sort()
    return Totals(
        name=name,
        jobs=len(ids),
        cpu_hours=round(cpu_hours, 6),
        gpu_hours=round(gpu_hours, 6),
        shard_hours=round(shard_hours, 6),
        memory_gib_hours=round(byte_hours / 2**30, 6),
        idle_gpu_hours=None if idle_hours is None else round(idle_hours, 6),
        cpu_efficiency=round(cpu_used / cpu_measured, 6) if cpu_measured else None,
        memory_efficiency=round(memory_used / memory_measured, 6) if memory_measured else None,
        completed=states["COMPLETED"],
        failed=states["FAILED"] + states["OUT_OF_MEMORY"] + states["NODE_FAIL"] + states["BOOT_FAIL"],
        timeouts=states["TIMEOUT"] + states["DEADLINE"],
        preempted=states["PREEMPTED"],
        requeued=states["REQUEUED"],
        cancelled=states["CANCELLED"],
        wait_median_seconds=statistics.median(waits) if waits else None,
        wait_p90_seconds=waits[math.ceil(0.9 * len(waits)) - 1] if waits else None,
        wait_max_seconds=waits[-1] if waits else None,
        seconds_asked=seconds_asked,
        seconds_used=seconds_used,
        memory_bytes_asked=bytes_asked,
        memory_bytes_used=bytes_used,
    )


def _wasteful(tries: Iterable[tuple[Counted, float, float | None]]) -> list[Waste]:
    """Each comes with what it was allocated, and the share of that which it used."""
    unused = (
        (size * one.hours * (1 - used), one.job, size, used) for one, size, used in tries if used is not None
    )
    return [
        Waste(
            id=job.id,
            user=job.user,
            name=job.name,
            allocated=size,
            efficiency=round(used, 6),
            unused_hours=round(hours, 6),
        )
        for hours, job, size, used in heapq.nlargest(WASTEFUL_JOBS, unused, key=lambda entry: entry[0])
        if hours > 0
    ]


def _timeline(ran: Sequence[Counted], start: int, end: int) -> list[Interval]:
    edges = _edges(start, end)
    cpus, gpus = [0.0] * len(edges), [0.0] * len(edges)
    for one in ran:
        job = one.job
        first, last = max(job.start or 0, start), min(job.end or end, end)
        step = bisect_right(edges, first) - 1
        while first < last and edges[step] < last:
            hours = one.hours * (min(last, edges[step + 1]) - max(first, edges[step])) / (last - first)
            cpus[step] += job.cpus * hours
            gpus[step] += job.gpus * hours
            step += 1
    return [
        Interval(start=edges[n], end=edges[n + 1], cpu_hours=round(cpus[n], 6), gpu_hours=round(gpus[n], 6))
        for n in range(len(edges) - 1)
    ]


def _edges(start: int, end: int) -> list[int]:
    """Whole hours, days or weeks of local time, but for the first and the last."""
    hours = (end - start) / 3600 / _MOST_STEPS
    step = timedelta(hours=1 if hours <= 1 else 24 if hours <= 24 else 168 * math.ceil(hours / 168))
    edge = datetime.fromtimestamp(start).replace(minute=0, second=0)
    edge = edge.replace(hour=0) if step.days else edge
    edges = {start, end}
    while (edge := edge + step).timestamp() < end:
        edges.add(max(start, int(edge.timestamp())))
    return sorted(edges)
