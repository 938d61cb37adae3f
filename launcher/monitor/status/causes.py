"""Why a stage's job ended without making it, and what to do about that."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sarto.jobs.runtime.job import Job
from sarto.jobs.runtime.restart_policy import failure_cause
from sarto.jobs.store.stage import Stage

RESUME = "The same `sarto run` continues from what was saved."
_MORE_MEMORY = "Raise `memory` in the site's resources, then run again."
_MORE_TIME = "Raise the site's `warning` or `time`, or checkpoint more often, then run again."
_SAVE_AND_RESUME = "Have the program save into {checkpoints} and resume from there, or give it more `time`."
_NOT_REQUEUED = (
    "Run again. If the cluster forbids requeueing, set `requeue: false`, or raise `continuations`."
)
_BY_SLURM_STATE = {
    "TIMEOUT": ("it reached its time limit before it could save", _MORE_TIME),
    "NODE_FAIL": ("a node was lost", RESUME),
    "BOOT_FAIL": ("a node failed to start", RESUME),
    "PREEMPTED": ("it was preempted, and Slurm did not requeue it", RESUME),
    "DEADLINE": ("it could not start before its deadline", RESUME),
}


@dataclass(frozen=True)
class Cause:
    state: Literal["failed", "stopped"]
    text: str
    advice: str = RESUME


def find_cause(stage: Stage, jobs: Sequence[Job], slurm_state: str | None) -> Cause | None:
    """`jobs` are the stage's last, with any array before it. None where they never started."""
    if failure := own_failure(stage, jobs):
        return failure
    if slurm_state == "OUT_OF_MEMORY":
        return Cause("failed", "it ran out of memory", _MORE_MEMORY)
    job = next((job for job in reversed(jobs) if job.attempts()), jobs[-1])
    verdicts = [attempt.verdict() for attempt in job.attempts()]
    last = next((v for v in verdicts if v and v.action == "failed"), verdicts[-1] if verdicts else None)
    if last and last.action == "failed":
        advice = _MORE_MEMORY if "memory" in last.cause else _MORE_TIME if "time limit" in last.cause else ""
        if "script" in stage.labels and "saved nothing" in last.cause and advice != _MORE_MEMORY:
            advice = _SAVE_AND_RESUME
        tail = f"\n{_log_tail(job)}" if "could record" in last.cause else ""
        return Cause("failed", last.cause + tail, advice)
    if last and last.action == "stopped":
        return Cause("stopped", last.cause)
    if slurm_state in _BY_SLURM_STATE:
        return Cause("failed", *_BY_SLURM_STATE[slurm_state])
    if jobs[-1].cancelled.exists() or (verdicts and slurm_state == "CANCELLED"):
        return Cause("stopped", "cancelled")
    if last and last.action == "again":
        return Cause("failed", f"{last.cause}, and it was not started again", _NOT_REQUEUED)
    if last and last.action == "ended":
        return Cause("stopped", last.cause)
    if verdicts and last is None:
        return Cause("failed", "it was killed, or its node was lost")
    if not verdicts and (tail := _log_tail(job)):
        return Cause("failed", f"it ended before its work began:\n{tail}", "`sarto doctor` checks the site.")
    return None


def own_failure(stage: Stage, jobs: Sequence[Job]) -> Cause | None:
    """The first error that the stage itself raised in its last start. Its job may still be running others."""
    for job in jobs:
        for attempt in job.attempts() if job.orders.shape.workers else job.attempts()[-1:]:
            for failure in attempt.failures():
                if failure["entry"] == stage.entry and (failure["kind"] == "error" or not failure["fatal"]):
                    several = job.orders.shape.tasks > 1 and failure["fatal"]
                    return Cause("failed", failure_cause(failure, several), "")
    return None


def _log_tail(job: Job) -> str:
    """Of a task's log, or of the script's where no task wrote."""
    if not (logs := [path for path in job.folder.glob("*.out") if path.stat().st_size]):
        return ""
    with min(logs, key=lambda path: "batch" in path.name).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        return "\n".join(file.read().decode(errors="replace").strip().splitlines()[-6:])
