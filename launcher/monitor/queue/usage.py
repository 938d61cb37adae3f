"""Accounting summed up: who used what, how their jobs ended, and what they asked for and left idle."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from sarto.slurm.query.sacct import AccountedJob

IDLE_PERCENT = 5
IDLE_JOBS = 20

_ENDINGS = {
    "completed": ("COMPLETED",),
    "failed": ("FAILED", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL"),
    "timeouts": ("TIMEOUT", "DEADLINE"),
    "preempted": ("PREEMPTED",),
    "requeued": ("REQUEUED",),
    "cancelled": ("CANCELLED",),
}


def summarise(attempts: Sequence[AccountedJob], start: int, end: int) -> dict[str, Any]:
    """Hours count only as far as they lie in the period. Every try of a requeued job counts."""
    ran = [(attempt, _hours(attempt, start, end)) for attempt in attempts if attempt.start is not None]
    idle = sorted((pair for pair in ran if _is_idle(pair[0])), key=lambda pair: -pair[0].gpus * pair[1])
    return {
        "start": start,
        "end": end,
        "total": _totals(ran),
        "users": _grouped(ran, lambda attempt: attempt.user),
        "accounts": _grouped(ran, lambda attempt: attempt.account or ""),
        "idle_gpu_jobs": [
            {"id": job.id, "user": job.user, "name": job.name, "gpus": job.gpus}
            | {"gpu_hours": round(job.gpus * hours, 6), "peak_gpu_percent": job.peak_gpu_percent}
            for job, hours in idle[:IDLE_JOBS]
        ],
    }


def _hours(attempt: AccountedJob, start: int, end: int) -> float:
    began = attempt.start or 0
    if began >= start:
        return attempt.elapsed / 3600
    # `elapsed` leaves out time spent suspended.
    return max(0, min(attempt.elapsed, min(attempt.end or end, end) - start)) / 3600


def _is_idle(attempt: AccountedJob) -> bool:
    """A running job is not judged: Slurm records a step's use when the step ends."""
    peak = attempt.peak_gpu_percent
    return attempt.gpus > 0 and attempt.end is not None and peak is not None and peak < IDLE_PERCENT


def _grouped(
    ran: Sequence[tuple[AccountedJob, float]], name: Callable[[AccountedJob], str]
) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for pair in ran:
        groups[name(pair[0])].append(pair)
    rows = [{"name": key, **_totals(members)} for key, members in groups.items()]
    return sorted(rows, key=lambda row: (-row["gpu_hours"], -row["cpu_hours"], row["name"]))


def _totals(ran: Sequence[tuple[AccountedJob, float]]) -> dict[str, Any]:
    states = Counter(job.state for job, _ in ran)
    # Only a job that ran to its own end shows how much time it needed.
    timed = [job for job, _ in ran if job.time_limit and job.state in ("COMPLETED", "TIMEOUT")]
    sized = [job for job, _ in ran if job.peak_memory_bytes and job.memory_bytes and job.end is not None]
    watched = [(job, hours) for job, hours in ran if job.gpus and job.peak_gpu_percent is not None]
    idle_hours = sum(job.gpus * hours for job, hours in watched if _is_idle(job))
    return {
        "jobs": len({job.id for job, _ in ran}),
        "gpu_hours": round(sum(job.gpus * hours for job, hours in ran), 6),
        "cpu_hours": round(sum(job.cpus * hours for job, hours in ran), 6),
        "idle_gpu_hours": round(idle_hours, 6) if watched else None,
        **{ending: sum(states[state] for state in words) for ending, words in _ENDINGS.items()},
        "seconds_asked": sum(job.time_limit or 0 for job in timed),
        "seconds_used": sum(job.elapsed for job in timed),
        "memory_bytes_asked": sum(job.memory_bytes for job in sized),
        "memory_bytes_used": sum(job.peak_memory_bytes or 0 for job in sized),
    }
