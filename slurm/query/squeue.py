"""The jobs that the controller holds, from one call of `squeue`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sarto.slurm.commands import SlurmError, run_slurm
from sarto.slurm.query.fields import (
    count_tasks,
    expand_hosts,
    optional,
    parse_amount,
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
    *("tres-per-job", "tres-per-node", "tres-per-task", "NumTasks", "PriorityLong", "EndTime", "exit_code"),
)
_REQUEST = (
    *("QOS", "UserID", "MinCpus", "MinMemory", "OverSubscribe"),
    *("ReqNodes", "Feature", "Reservation", "SchedNodes"),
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
    shards: int = 0
    priority: int = 0
    end: int | None = None
    """For a job that has not ended, when its time limit would end it."""
    exit_code: str = "0:0"
    """Its exit status and the signal that ended it, as `sacct` writes them."""


class JobRequest(NamedTuple):
    """The rest of what a job asks for, which only its explanation needs."""

    number: str
    """The id of its own that an array's task has too."""
    qos: str | None
    uid: str
    cpus_per_node: int
    """The least that each node must give."""
    min_memory_bytes: int
    """For each node or for each CPU: `squeue` does not say which."""
    per_job: str
    per_node: str
    per_task: str
    """These three are lists of GPUs and shards, for `parse_gpus`."""
    exclusive: bool
    required_nodes: tuple[str, ...]
    features: str | None
    reservation: str | None
    planned_nodes: str | None
    max_nodes: int | None = None
    excluded_nodes: tuple[str, ...] = ()
    """These two come from `with_node_choice`."""


def list_jobs(ended: bool = False) -> list[QueuedJob]:
    """Everyone's waiting and running jobs; with `ended`, also those that ended in the last minutes."""
    return [parse_job(row) for row in query(["squeue", "--all", *["--states=all"] * ended], FIELDS)]


def find_job(number: str) -> list[tuple[QueuedJob, JobRequest]]:
    """A job, or an array's tasks. Slurm forgets a job some minutes after its end."""
    try:
        rows = query(
            ["squeue", "--all", "--noconvert", "--states=all", f"--jobs={number}"], (*FIELDS, *_REQUEST)
        )
    except SlurmError as error:
        if "Invalid job id" in error.detail:
            return []
        raise
    return [
        (parse_job(row[: len(FIELDS)]), _request(dict(zip((*FIELDS, *_REQUEST), row, strict=True))))
        for row in rows
    ]


def with_node_choice(request: JobRequest) -> JobRequest:
    """`squeue` shows `-n4`, which may spread over four nodes, just as it shows `-N1 -n4`."""
    text = run_slurm(["scontrol", "show", "job", request.number])
    most = re.search(r"^ +NumNodes=\d+(?:-(\d+))?", text, re.MULTILINE)
    excluded = re.search(r"^ +ReqNodeList=\S* ExcNodeList=(\S+)", text, re.MULTILINE)
    # Until Slurm had this field, `OverSubscribe=NO` meant whole nodes. In 26.05 an ordinary job has that too.
    exclusive = re.search(r"^ +OverSubscribe=\S+ Exclusive=(\S+)", text, re.MULTILINE)
    return request._replace(
        exclusive=exclusive[1] in ("NODE", "TOPO") if exclusive else request.exclusive,
        max_nodes=parse_number(most[1] or "") if most else None,
        excluded_nodes=expand_hosts(optional(excluded[1]) or "") if excluded else (),
    )


def parse_job(row: Sequence[str]) -> QueuedJob:
    number, array, task, leader, offset, user, account, partitions, state, reason = row[:10]
    submitted, eligible, start, elapsed, limit, tres, node_list, dependency, restarts = row[10:19]
    name, comment, per_job, per_node, per_task, tasks, priority, end, status = row[19:]
    in_array = task != "N/A"
    if in_array:
        number = f"{array}_{task}" if task.isdigit() else f"{array}_[{task}]"
    elif leader != "N/A":
        number = f"{leader}+{offset}"
    resources = parse_resources(tres)
    nodes = resources.get("node", 0)

    def total(gres: str) -> int:
        """Slurm totals these only where accounting tracks them. Elsewhere the request has to tell."""
        return resources.get(f"gres/{gres}") or (
            _count(per_job, gres)
            or _count(per_node, gres) * nodes
            or _count(per_task, gres) * (parse_number(tasks) or 1)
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
        start=None if state == "CANCELLED" and not optional(node_list) else parse_number(start),
        elapsed=parse_seconds(elapsed) or 0,
        time_limit=parse_seconds(limit),
        nodes=nodes,
        cpus=resources.get("cpu", 0),
        gpus=total("gpu"),
        memory_bytes=resources.get("mem", 0),
        node_list=optional(node_list),
        restarts=parse_number(restarts) or 0,
        comment=optional(comment),
        shards=total("shard"),
        priority=parse_number(priority) or 0,
        end=parse_number(end),
        exit_code=_exit_code(status),
    )


def _exit_code(text: str) -> str:
    """Slurm 26.05 writes `3:0`, and 22.05 the number that `wait` gives."""
    if re.fullmatch(r"[0-9]+:[0-9]+", text):
        return text
    status = parse_number(text) or 0
    return f"{status >> 8 & 255}:{status & 127}"


def _count(request: str, gres: str) -> int:
    return sum(parse_gpus(request, gres).values()) if gres in request else 0


def _request(row: Mapping[str, str]) -> JobRequest:
    return JobRequest(
        number=row["JobID"],
        qos=optional(row["QOS"]),
        uid=row["UserID"],
        cpus_per_node=parse_number(row["MinCpus"]) or 1,
        min_memory_bytes=parse_amount(row["MinMemory"]) or 0,
        per_job=row["tres-per-job"],
        per_node=row["tres-per-node"],
        per_task=row["tres-per-task"],
        exclusive=row["OverSubscribe"] == "NO",
        required_nodes=expand_hosts(optional(row["ReqNodes"]) or ""),
        features=optional(row["Feature"]),
        reservation=optional(row["Reservation"]),
        planned_nodes=optional(row["SchedNodes"]),
    )
