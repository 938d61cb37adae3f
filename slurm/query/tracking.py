"""What Slurm says of jobs that we submitted."""

from collections.abc import Sequence
from dataclasses import dataclass

from sarto.slurm.commands import SlurmError
from sarto.slurm.query.fields import parse_number, query

_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
}


@dataclass(frozen=True)
class Tracked:
    id: str
    """For a task of an array, the array's."""
    state: str
    name: str
    reason: str = ""
    start: int | None = None
    """When it started, or is expected to."""

    @property
    def live(self) -> bool:
        return self.state not in _ENDED


def track_jobs(ids: Sequence[str]) -> list[Tracked]:
    """One query for all. Slurm forgets a job some minutes after its end, and it is then left out."""
    command = ["squeue", "--all", "--states=all", f"--jobs={','.join(ids)}"]
    try:
        rows = query(command, ("ArrayJobID", "State", "Name", "Reason", "StartTime")) if ids else []
    except SlurmError as error:
        if "Invalid job id" in error.detail:
            return []
        raise
    return [
        Tracked(job, state, name, reason, parse_number(start)) for job, state, name, reason, start in rows
    ]


def recall_jobs(ids: Sequence[str]) -> list[Tracked]:
    """The same from accounting, for jobs that are forgotten. Without accounting there is nothing to tell."""
    command = ["sacct", "--allocations", f"--jobs={','.join(ids)}"]
    try:
        rows = query(command, ("JobID", "State", "JobName"), timeout=5) if ids else []
    except SlurmError:
        return []
    return [Tracked(job.partition("_")[0], state.partition(" ")[0], name) for job, state, name in rows]
