"""The jobs that the controller holds, from one call of `squeue`."""

from collections.abc import Sequence
from typing import NamedTuple

from sarto.slurm.query.fields import (
    count_tasks,
    optional,
    parse_gpus,
    parse_number,
    parse_resources,
    parse_seconds,
    query,
)

FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "HetJobID", "HetJobOffset", "UserName", "Account", "Partition"),
    *("State", "Reason", "SubmitTime", "EligibleTime", "StartTime", "TimeUsed", "TimeLimit", "tres-alloc"),
    *("NodeList", "Dependency", "RestartCnt", "Name", "Comment"),
    *("tres-per-job", "tres-per-node", "tres-per-task", "NumTasks"),
)


class QueuedJob(NamedTuple):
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


def list_jobs() -> list[QueuedJob]:
    """Everyone's waiting and running jobs."""
    return [parse_job(row) for row in query(["squeue", "--all"], FIELDS)]


def parse_job(row: Sequence[str]) -> QueuedJob:
    number, array, task, leader, offset, user, account, partitions, state, reason = row[:10]
    submitted, eligible, start, elapsed, limit, tres, node_list, dependency, restarts = row[10:19]
    name, comment, per_job, per_node, per_task, tasks = row[19:]
    in_array = task != "N/A"
    if in_array:
        number = f"{array}_{task}" if task.isdigit() else f"{array}_[{task}]"
    elif leader != "N/A":
        number = f"{leader}+{offset}"
    resources = parse_resources(tres)
    nodes = resources.get("node", 0)
    # Slurm totals a job's GPUs only where accounting tracks them. Elsewhere its request has to tell.
    gpus = resources.get("gres/gpu") or (
        _gpus(per_job) or _gpus(per_node) * nodes or _gpus(per_task) * (parse_number(tasks) or 1)
    )
    return QueuedJob(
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
        nodes=nodes,
        cpus=resources.get("cpu", 0),
        gpus=gpus,
        memory_bytes=resources.get("mem", 0),
        node_list=optional(node_list),
        restarts=parse_number(restarts) or 0,
        comment=optional(comment),
    )


def _gpus(request: str) -> int:
    return sum(parse_gpus(request).values()) if "gpu" in request else 0
