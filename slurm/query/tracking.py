"""What Slurm says of jobs that we submitted."""

from collections.abc import Sequence
from dataclasses import dataclass

from sarto.slurm.commands import SlurmError, run_slurm

ENDED = {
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
        return self.state not in ENDED


def track(ids: Sequence[str]) -> list[Tracked]:
    """One query for all. Slurm forgets a job some minutes after its end, and it is then left out."""
    if not ids:
        return []
    try:
        answer = run_slurm(
            [
                "squeue",
                "--noheader",
                "--all",
                "--states=all",
                f"--jobs={','.join(ids)}",
                "--format=%F|%T|%S|%j|%r",
            ]
        )
    except SlurmError as error:
        if "Invalid job id" in error.detail:
            return []
        raise
    rows = (line.split("|", 4) for line in answer.split("\n") if line.count("|") >= 4)
    return [
        Tracked(job, state, name, reason, int(start) if start.isdigit() else None)
        for job, state, start, name, reason in rows
    ]


def recall(ids: Sequence[str]) -> list[Tracked]:
    """The same from accounting, for jobs that are forgotten. Without accounting there is nothing to tell."""
    if not ids:
        return []
    try:
        answer = run_slurm(
            ["sacct", "-nXP", f"--jobs={','.join(ids)}", "--format=JobID,State,JobName"], timeout=5
        )
    except SlurmError:
        return []
    rows = (line.split("|", 2) for line in answer.split("\n") if line.count("|") >= 2)
    return [Tracked(job.partition("_")[0], state.partition(" ")[0], name) for job, state, name in rows]
