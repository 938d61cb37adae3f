"""The jobs that the controller holds, from one call of `squeue`."""

from collections.abc import Sequence
from dataclasses import dataclass

from sarto.slurm.fields import count_tasks, optional, parse_number, parse_resources, parse_seconds, query

FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "HetJobID", "HetJobOffset", "UserName", "Account", "Partition"),
    *("State", "Reason", "SubmitTime", "EligibleTime", "StartTime", "TimeUsed", "TimeLimit", "tres-alloc"),
    *("NodeList", "Dependency", "RestartCnt", "Name", "Comment"),
)


@dataclass(frozen=True)
class Job:
    """One line of `squeue`. Amounts are for one array task; times are seconds, since the epoch or in all."""

    id: str
    """As `squeue` and `scancel` write it: `7`, `7_3`, `7_[4-9]` or `7+1`."""
    array: str | None
    """The id of the array that it is part of."""
    tasks: int
    """More than one for an array's tasks that have not started."""
    name: str
    user: str
    account: str | None
    partitions: tuple[str, ...]
    """A waiting job can name several."""
    state: str
    reason: str
    dependency: str | None
    submitted: int | None
    eligible: int | None
    """When nothing but resources and limits kept it from starting."""
    start: int | None
    """For a waiting job, the scheduler's estimate."""
    elapsed: int
    time_limit: int | None
    nodes: int
    cpus: int
    gpus: int
    memory_bytes: int
    node_list: str | None
    restarts: int
    comment: str | None


def list_jobs(*options: str) -> list[Job]:
    """Everyone's waiting and running jobs, unless `options` of `squeue`, such as `--me`, say otherwise."""
    return [parse_job(row) for row in query(["squeue", "--all", *options], FIELDS)]


def parse_job(row: Sequence[str]) -> Job:
    number, array, task, leader, offset, user, account, partitions, state, reason = row[:10]
    submitted, eligible, start, elapsed, limit, tres, node_list, dependency, restarts, name, comment = row[
        10:
    ]
    in_array = task != "N/A"
    if in_array:
        number = f"{array}_{task}" if task.isdigit() else f"{array}_[{task}]"
    elif leader != "N/A":
        number = f"{leader}+{offset}"
    resources = parse_resources(tres)
    return Job(
        id=number,
        array=array if in_array else None,
        tasks=count_tasks(task) if in_array else 1,
        name=name,
        user=user,
        account=optional(account),
        partitions=tuple(partitions.split(",")),
        state=state,
        reason=reason,
        dependency=optional(dependency),
        submitted=parse_number(submitted),
        eligible=parse_number(eligible),
        start=parse_number(start),
        elapsed=parse_seconds(elapsed) or 0,
        time_limit=parse_seconds(limit),
        nodes=resources.get("node", 0),
        cpus=resources.get("cpu", 0),
        gpus=resources.get("gres/gpu", 0),
        memory_bytes=resources.get("mem", 0),
        node_list=optional(node_list),
        restarts=parse_number(restarts) or 0,
        comment=optional(comment),
    )
