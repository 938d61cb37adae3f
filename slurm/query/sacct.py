"""What jobs were given and what they used, from one call of `sacct`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sarto.slurm.query.fields import optional, parse_amount, parse_number, parse_resources, query

FIELDS = (
    *("JobID", "User", "Account", "Partition", "State", "Start", "End", "ElapsedRaw", "TimelimitRaw"),
    *("AllocTRES", "JobName", "TRESUsageInTot", "TRESUsageInMax"),
)
_TIMEOUT = 60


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
    """Of its busiest task, summed over that task's GPUs. None likewise."""


def list_attempts(seconds: int) -> list[AccountedJob]:
    """Everyone's jobs of the last so many seconds."""
    period = [f"--starttime=now-{seconds}", "--endtime=now"]
    command = ["sacct", "--allusers", "--duplicates", "--noconvert", *period]
    return parse_attempts(query(command, FIELDS, _TIMEOUT))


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
    resources = parse_resources(tres)
    limit = parse_number(minutes)
    return AccountedJob(
        id=number,
        name=name,
        user=user,
        account=optional(account),
        partitions=tuple(partitions.split(",")),
        state=state.partition(" ")[0],  # CANCELLED by 1000
        start=parse_number(start),
        end=parse_number(end),
        elapsed=parse_number(elapsed) or 0,
        time_limit=None if limit is None else limit * 60,
        cpus=resources.get("cpu", 0),
        gpus=resources.get("gres/gpu", 0),
        memory_bytes=resources.get("mem", 0),
        # A step that ended before its first sample has zero.
        peak_memory_bytes=_peak(",mem=", steps, 11) or None,
        peak_gpu_percent=_peak(",gres/gpuutil=", steps, 12),
    )


def _peak(key: str, steps: Sequence[Sequence[str]], column: int) -> int | None:
    """These lists are long and all differ, so only the one item is parsed."""
    rests = (f",{step[column]}".partition(key)[2] for step in steps)
    amounts = (parse_amount(rest.partition(",")[0]) for rest in rests if rest)
    return max((amount for amount in amounts if amount is not None), default=None)
