"""Why a stage's job ended without finishing it, and what to do about that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sarto.jobs.runtime.job import Verdict
from sarto.jobs.runtime.restart_policy import failure_cause
from sarto.jobs.store.stage import Stage
from sarto.launcher.monitor.status.history import JobHistory

RESUME = "Run the same `sarto run` command to continue from what was saved."
_MORE_MEMORY = "Raise `memory` in the site's resources, then run again."
_MORE_TIME = "Raise the site's `warning` or `time`, or checkpoint more often, then run again."
_SAVE_AND_RESUME = "Have the program save into {checkpoints} and resume from there, or give it more `time`."
_NOT_REQUEUED = (
    "Run again. If the cluster forbids requeueing, set `requeue: false`, or raise `continuations`."
)
_MORE_ROOM = "The disk or your quota may be full. Free some, with `sarto gc` too, and run again."
_CHECK_THE_SITE = "Test the site with `sarto doctor`."
_BY_SLURM_STATE = {
    "TIMEOUT": ("it reached its time limit before it could save", _MORE_TIME),
    "NODE_FAIL": ("a node was lost", RESUME),
    "BOOT_FAIL": ("a node failed to start", RESUME),
    "PREEMPTED": ("it was preempted, and Slurm did not requeue it", RESUME),
    "DEADLINE": ("it could not start before its deadline", RESUME),
}
_SETUP_FAILED = re.compile(r"(.*)(Line \d+ of the site setup failed)\.")
# What srun says of a task's end comes after the task's own error.
# Slurm 26.05 begins slurmstepd's lines with the time, and no longer with its name.
_SLURMS_OWN = re.compile(r"srun: |slurmstepd|\[\d{4}-[-\dT:.]+\] error: ")


@dataclass(frozen=True)
class Cause:
    state: Literal["failed", "stopped"]
    text: str
    """Its first line stands alone in tables."""
    advice: str = RESUME


def find_cause(stage: Stage, jobs: Sequence[JobHistory], slurm_state: str | None) -> Cause | None:
    """`jobs` are the stage's last, with any array before it. None where they never started."""
    if failure := own_failure(stage, jobs):
        return failure
    if slurm_state == "OUT_OF_MEMORY":
        return Cause("failed", "it ran out of memory", _MORE_MEMORY)
    if recorded := recorded_end(stage, jobs):
        return recorded
    job = _last_started(jobs)
    if slurm_state in _BY_SLURM_STATE:
        return Cause("failed", *_BY_SLURM_STATE[slurm_state])
    if job.attempts and slurm_state == "CANCELLED":
        return Cause("stopped", "cancelled")
    if job.verdict and job.verdict.action == "again":
        return Cause("failed", f"{job.verdict.cause}, and it was not started again", _NOT_REQUEUED)
    if job.verdict and job.verdict.action == "ended":
        return Cause("stopped", job.verdict.cause)
    if job.attempts and job.verdict is None:
        if not job.task_starts:  # A start's folder was made, and then not one small file fitted into it.
            return Cause("failed", "it could not write to the workspace", _MORE_ROOM)
        return Cause("failed", "it was killed, or its node was lost")
    if not job.attempts and job.task_tail and slurm_state != "CANCELLED":
        return Cause("failed", _quoting("it ended before its work began", job.task_tail), _CHECK_THE_SITE)
    if not job.logs and slurm_state == "FAILED":
        advice = f"Check that the compute nodes can write to the workspace. {_CHECK_THE_SITE}"
        return Cause("failed", "its job failed and left no log", advice)
    return None


def own_failure(stage: Stage, jobs: Sequence[JobHistory]) -> Cause | None:
    """The first error that the stage itself raised in its last start. Its job may still be running others."""
    for job in jobs:
        if failure := job.failures.get(stage.entry):
            several = job.job.orders.shape.tasks > 1 and failure["fatal"]
            return Cause("failed", failure_cause(failure, several), "")
    return None


def recorded_end(stage: Stage, jobs: Sequence[JobHistory]) -> Cause | None:
    """An end that the files alone prove, so that it is known while Slurm is down too."""
    if setup := next(filter(None, map(_failed_setup, jobs)), None):
        return setup
    job = _last_started(jobs)
    if (verdict := job.verdict) and verdict.action == "failed":
        text = _quoting(verdict.cause, job.task_tail) if "could record" in verdict.cause else verdict.cause
        return Cause("failed", text, _advice(stage, verdict))
    if verdict and verdict.action == "stopped":
        return Cause("stopped", verdict.cause, verdict.advice or RESUME)
    return Cause("stopped", "cancelled") if jobs[-1].cancelled else None


def _last_started(jobs: Sequence[JobHistory]) -> JobHistory:
    return next((job for job in reversed(jobs) if job.attempts or job.logs), jobs[-1])


def _advice(stage: Stage, verdict: Verdict) -> str:
    if "memory" in verdict.cause:
        return _MORE_MEMORY
    if "script" in stage.labels and "saved nothing" in verdict.cause:
        return _SAVE_AND_RESUME
    return _MORE_TIME if "time limit" in verdict.cause else verdict.advice


def _failed_setup(job: JobHistory) -> Cause | None:
    """The site's `setup` runs at every start, so it can also fail after a requeue."""
    for number, line in enumerate(job.newest_tail):
        if found := _SETUP_FAILED.fullmatch(line):
            said = [*job.newest_tail[:number], *filter(None, [found[1]])]
            advice = f"Fix that line of the site's `setup`, then run again. {_CHECK_THE_SITE}"
            return Cause("failed", _quoting(found[2], said), advice)
    return None


def _quoting(summary: str, log: Sequence[str]) -> str:
    """The summary with the log's last line, which is usually the error, and then the log's end whole."""
    if not log:
        return summary
    last = next((line for line in reversed(log) if not _SLURMS_OWN.match(line)), log[-1])
    return "\n".join([f"{summary}: {last.strip()}", *(["The log ends:", *log] if log[1:] else [])])
