"""What jobs were given and what they used, from `sacct`."""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from sarto.slurm.query.fields import (
    is_mig,
    parse_amount,
    parse_cpu_time,
    parse_number,
    parse_resources,
    parse_seconds,
    query,
    query_lazily,
)

FIELDS = (
    *("JobID", "User", "Account", "Partition", "State", "Start", "End", "ElapsedRaw", "TimelimitRaw"),
    *("AllocTRES", "JobName", "Submit", "Eligible", "Suspended", "TotalCPU", "ExitCode", "NodeList"),
    *("TRESUsageInTot", "TRESUsageInMax"),
)
_SACCT = ("sacct", "--allusers", "--duplicates", "--noconvert")
_ALLOCATED = ("cpu", "gres/gpu", "mem", "node", "gres/shard")
_MEMORY = re.compile(r",mem=([^,]*)")
_GPU_USE = re.compile(r"gres/gpuutil=([0-9]+)")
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
    step_out_of_memory: bool = False
    """Whether one of its steps ran out of memory. The job's own state is then often FAILED or COMPLETED."""
    within: int | None = None
    """The seconds that it ran in the period asked for, where a suspension keeps its times from telling."""


def list_attempts(start: int, end: int) -> list[AccountedJob]:
    """Everyone's jobs that waited or ran between two times."""
    # Unlike a date, `uts` means the same in the hour in which the clocks go back.
    command = [*_SACCT, f"--starttime=uts{max(start, 10**6)}", f"--endtime=uts{end}"]
    timeout = min(_LONGEST_TIMEOUT, _TIMEOUT * max(1, (end - start) // _DAY))
    attempts = parse_attempts(query_lazily(command, FIELDS, timeout))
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
    attempts, job, memory, gpu, starved = [], None, 0, -1, False
    for row in rows:
        if "." not in row[0]:
            if job:
                attempts.append(_attempt(job, memory, gpu, starved))
            job, memory, gpu, starved = row, 0, -1, False
            continue
        starved = starved or row[4] == "OUT_OF_MEMORY"
        # These lists are long and all differ, so only the one item is parsed.
        if found := _MEMORY.search("," + row[-2]):
            memory = max(memory, parse_amount(found[1]) or 0)
        if found := _GPU_USE.search(row[-1]):
            gpu = max(gpu, int(found[1]))
    return [*attempts, _attempt(job, memory, gpu, starved)] if job else []


def _attempt(row: Sequence[str], peak_memory: int, peak_gpu: int, step_out_of_memory: bool) -> AccountedJob:
    """The arguments go by position, which is twice as fast for a record that is made so often."""
    number, user, account, partitions, state, start, end, elapsed, minutes, tres, name = row[:11]
    submitted, eligible, suspended, cpu_time, exit_code, node_list = row[11:17]
    state, _, cancelled_by = state.partition(" by ")
    cpus, gpus, memory, nodes, shards, watched = _allocation(tres)
    limit = parse_number(minutes)
    return AccountedJob(
        number,
        name,
        sys.intern(user),
        sys.intern(account) or None,
        _partitions(partitions),
        sys.intern(state),
        # Some versions give a job that was cancelled while it waited a start, though it got nothing.
        parse_number(start) if tres else None,
        parse_number(end),
        parse_number(elapsed) or 0,
        None if limit is None else limit * 60,
        cpus,
        gpus,
        memory,
        # A step that ended before its first sample has zero.
        peak_memory or None,
        peak_gpu if watched and peak_gpu >= 0 else None,
        parse_number(submitted),
        parse_number(eligible),
        parse_seconds(suspended) or 0,
        parse_cpu_time(cpu_time) or None,
        sys.intern(exit_code),
        nodes,
        sys.intern(node_list) if tres else None,
        shards,
        cancelled_by or None,
        step_out_of_memory,
    )


@lru_cache(maxsize=2**15)
def _allocation(tres: str) -> tuple[int, int, int, int, int, bool]:
    """CPUs, GPUs, memory, nodes, shards, and whether the use of its GPUs can be measured."""
    amounts = parse_resources(tres)
    cpus, gpus, memory, nodes, shards = (amounts.get(name, 0) for name in _ALLOCATED)
    # NVML cannot measure a MIG slice, and Slurm records that as no use at all.
    return cpus, gpus, memory, nodes, shards, gpus > 0 and not is_mig(tres)


@lru_cache(maxsize=1024)
def _partitions(text: str) -> tuple[str, ...]:
    return tuple(text.split(","))
