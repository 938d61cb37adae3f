"""What jobs were given and what they used, from `sacct`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sarto.slurm.query.fields import (
    is_mig,
    optional,
    parse_amount,
    parse_cpu_time,
    parse_number,
    parse_resources,
    parse_seconds,
    query,
)

FIELDS = (
    *("JobID", "User", "Account", "Partition", "State", "Start", "End", "ElapsedRaw", "TimelimitRaw"),
    *("AllocTRES", "JobName", "Submit", "Eligible", "Suspended", "TotalCPU", "ExitCode", "NodeList"),
    *("TRESUsageInTot", "TRESUsageInMax"),
)
_SACCT = ("sacct", "--allusers", "--duplicates", "--noconvert")
_TIMEOUT = 60
_DAY = 86400
_LONGEST_TIMEOUT = 900


class AccountedJob(NamedTuple):
    """One try of a job. A requeued job has several, under one id."""

    id: str
    name: str
    user: str
    account: str | None
    partitions: tuple[str, ...]
    state: str
    start: int | None
    end: int | None
    elapsed: int
    time_limit: int | None
    cpus: int
    gpus: int
    memory_bytes: int
    peak_memory_bytes: int | None
    """Of its largest step, over all tasks. None where the site does not measure it, or no step has ended."""
    peak_gpu_percent: int | None
    """Of its busiest task, summed over that task's GPUs. None likewise, and for a MIG slice."""
    submitted: int | None = None
    eligible: int | None = None
    suspended: int = 0
    cpu_seconds: float | None = None
    """User and system time of its steps that have ended. None where nothing was measured."""
    exit_code: str = "0:0"
    """Its exit status and the signal that ended it."""
    nodes: int = 1
    node_list: str | None = None
    shards: int = 0
    cancelled_by: str | None = None
    """A user's number."""
    within: int | None = None
    """The seconds that it ran in the period asked for, where a suspension keeps its times from telling."""


def list_attempts(start: int, end: int) -> list[AccountedJob]:
    """Everyone's jobs that waited or ran between two times."""
    # Unlike a date, `uts` means the same in the hour in which the clocks go back.
    command = [*_SACCT, f"--starttime=uts{max(start, 10**6)}", f"--endtime=uts{end}"]
    timeout = min(_LONGEST_TIMEOUT, _TIMEOUT * max(1, (end - start) // _DAY))
    attempts = parse_attempts(query(command, FIELDS, timeout))
    cut = {
        a.id for a in attempts if a.suspended and a.start and (a.start < start or (a.end or end + 1) > end)
    }
    if not cut:
        return attempts
    # Only the database knows when a job was suspended.
    command += ["--truncate", "--allocations", f"--jobs={','.join(cut)}"]
    rows = query(command, ("JobID", "Submit", "ElapsedRaw"), timeout)
    within = {(job, parse_number(submitted)): parse_number(seconds) for job, submitted, seconds in rows}
    return [a._replace(within=within.get((a.id, a.submitted))) if a.id in cut else a for a in attempts]


def find_attempts(number: str) -> list[AccountedJob]:
    """Every try of a job or of an array's tasks, however long ago."""
    return parse_attempts(query([*_SACCT, f"--jobs={number}"], FIELDS, _TIMEOUT))


def parse_attempts(rows: Iterable[Sequence[str]]) -> list[AccountedJob]:
    """Use is recorded for steps (`7.batch`, `7.0`), which follow the row of their job."""
    jobs: list[tuple[Sequence[str], list[Sequence[str]]]] = []
    for row in rows:
        if "." not in row[0]:
            jobs.append((row, []))
        elif jobs:
            jobs[-1][1].append(row)
    return [_attempt(row, steps) for row, steps in jobs]


def _attempt(row: Sequence[str], steps: Sequence[Sequence[str]]) -> AccountedJob:
    number, user, account, partitions, state, start, end, elapsed, minutes, tres, name = row[:11]
    submitted, eligible, suspended, cpu_time, exit_code, node_list = row[11:17]
    state, _, cancelled_by = state.partition(" by ")
    resources = parse_resources(tres)
    # NVML cannot measure a MIG slice, and Slurm records that as no use at all.
    watched = "gres/gpu" in resources and not is_mig(tres)
    limit = parse_number(minutes)
    return AccountedJob(
        id=number,
        name=name,
        user=user,
        account=optional(account),
        partitions=tuple(partitions.split(",")),
        state=state,
        # Some versions give a job that was cancelled while it waited a start, though it got nothing.
        start=parse_number(start) if resources else None,
        end=parse_number(end),
        elapsed=parse_number(elapsed) or 0,
        time_limit=None if limit is None else limit * 60,
        cpus=resources.get("cpu", 0),
        gpus=resources.get("gres/gpu", 0),
        memory_bytes=resources.get("mem", 0),
        # A step that ended before its first sample has zero.
        peak_memory_bytes=_peak(",mem=", steps, -2) or None,
        peak_gpu_percent=_peak(",gres/gpuutil=", steps, -1) if watched else None,
        submitted=parse_number(submitted),
        eligible=parse_number(eligible),
        suspended=parse_seconds(suspended) or 0,
        cpu_seconds=parse_cpu_time(cpu_time) or None,
        exit_code=exit_code,
        nodes=resources.get("node", 0),
        node_list=node_list if resources else None,
        shards=resources.get("gres/shard", 0),
        cancelled_by=cancelled_by or None,
    )


def _peak(key: str, steps: Sequence[Sequence[str]], column: int) -> int | None:
    """These lists are long and all differ, so only the one item is parsed."""
    rests = (f",{step[column]}".partition(key)[2] for step in steps)
    amounts = (parse_amount(rest.partition(",")[0]) for rest in rests if rest)
    return max((amount for amount in amounts if amount is not None), default=None)
