"""What becomes of a job once its tasks have ended: it is done, starts again, or stops for good.

A job's script runs this module, which calls no command of Slurm's, and acts on its exit status.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from sarto.jobs.runtime.job import TRY_VARIABLE, Attempt, Failure, Job, TaskRecord, Verdict
from sarto.jobs.store.stage import entries_read

AGAIN = 75
"""The exit status for "there is more to do". 0 is "finished", and any other "stop for good"."""

_OUT_OF_TIME = "reached its time limit"


@dataclass(frozen=True)
class Ending:
    """All that is known of how one start ended."""

    tasks: Sequence[TaskRecord]
    failures: Sequence[Failure] = ()
    status: int = 0
    """srun's exit status: the highest of its tasks', and 128 plus the signal for one that was killed."""
    finished: bool = False
    cancelled: bool = False
    preempted: bool = False
    ended_by_slurm: bool = False
    several: bool = False
    """Whether the job has several tasks, so that a message should say which."""


def decide(ending: Ending) -> Verdict:
    outcomes = [task.get("outcome") for task in ending.tasks]
    signals = {task.get("signal") for task in ending.tasks}
    fatal = [failure for failure in ending.failures if failure["fatal"]]
    errors = [failure for failure in fatal if failure["kind"] == "error"]
    stuck = [failure for failure in fatal if failure["kind"] == "stuck"]
    lost = [task for task in ending.tasks if task.get("outcome") is None]
    if ending.finished:
        return Verdict("done")
    if ending.cancelled:
        return Verdict("stopped", "cancelled")
    if errors:
        return Verdict("failed", failure_cause(errors[0], ending.several))
    if ending.preempted:
        return Verdict("again", "preempted")
    if "SIGUSR2" in signals:
        return Verdict("again", _OUT_OF_TIME)
    if ending.ended_by_slurm:
        return Verdict("ended", "ended by Slurm")
    if stuck:
        return Verdict("again", f"stuck: {failure_cause(stuck[0], ending.several)}")
    if asked := [failure for failure in fatal if failure["kind"] == "again"]:
        return Verdict("again", asked[0]["message"])
    if "failed" in outcomes and ending.failures and not fatal:
        return Verdict("failed", failure_cause(ending.failures[0], ending.several))
    if lost or ending.status > 128:  # Not the status alone: srun gives 1 for a task that ran out of memory.
        which = "the task" if not ending.several else _rank(lost[0]) if len(lost) == 1 else "a rank"
        return Verdict("again", f"{which} was killed, perhaps for lack of memory")
    if fatal:
        return Verdict("again", f"a process was lost: {failure_cause(fatal[0], ending.several)}")
    if "interrupted" in outcomes:
        return Verdict("stopped", f"stopped by {next(filter(None, signals), 'a signal')}")
    return Verdict("failed", f"it ended with status {ending.status} before it could record why")


def failure_cause(failure: Failure, several: bool) -> str:
    return (f"{_rank(failure)}: " if several else "") + failure["message"]


def _rank(task: TaskRecord) -> str:
    return f"rank {task['task']} on {task['host']}"


def judge(job: Job, attempt: Attempt, status: int, preempted: bool = False, ended: bool = False) -> Verdict:
    """Decide, hold a job that gets nowhere to its limit, and record the verdict."""
    tasks = attempt.tasks()
    worker_is_done = bool(job.orders.shape.workers) and [task.get("outcome") for task in tasks] == ["done"]
    verdict = decide(
        Ending(
            tasks,
            attempt.failures(),
            status,
            finished=worker_is_done or _is_finished(job),
            cancelled=job.cancelled.exists(),
            preempted=preempted,
            ended_by_slurm=ended,
            several=job.orders.shape.tasks > 1,
        )
    )
    with suppress(OSError):
        attempt.folder.mkdir(parents=True, exist_ok=True)
    limit = job.orders.max_idle_restarts
    if verdict.cause == _OUT_OF_TIME:
        limit = min(2, limit)  # Work that twice saved nothing in a whole time limit will not in a third.
    if verdict.action == "again" and (idle := job.idle_starts(attempt)) >= limit:
        verdict = Verdict(
            "failed", f"it started {idle} times in a row and saved nothing. The last time: {verdict.cause}"
        )
    with suppress(OSError):
        attempt.write("verdict", asdict(verdict))
    return verdict


def may_continue(job: Job, slurm_states: str) -> Verdict:
    """At the start of a job in a chain. `slurm_states` has a line `id|state` for each that Slurm recalls."""
    if _is_finished(job):
        return Verdict("done")
    states = dict(line.split("|", 1) for line in slurm_states.split("\n") if "|" in line)
    if job.cancelled.exists() or any(state.startswith("CANCELLED") for state in states.values()):
        return Verdict("stopped", "cancelled")
    if (attempts := job.attempts()) and (last := attempts[-1].verdict()):
        # Where Slurm ended a job and has forgotten why, only stopping is safe: it may have been `scancel`.
        forgotten = last.action == "ended" and attempts[-1].folder.stem not in states
        if forgotten or last.action in ("failed", "stopped"):
            return Verdict("stopped", last.cause)
    return Verdict("again", "there is work to do")


def _is_finished(job: Job) -> bool:
    entries = entries_read(job.stages)
    return all(map(job.store.is_current, job.stages)) and all(map(job.store.is_whole, entries))


def main(moment: str, *facts: str) -> int:
    job = Job(Path.cwd())
    if moment == "before":
        verdict = may_continue(job, *facts)
    else:
        # squeue says nothing when the controller is away. A requeue will then fail, and that is safe.
        state, preempted_at = (facts[1].split() or ["RUNNING", "N/A"])[:2]
        attempt = job.attempt(os.environ[TRY_VARIABLE])
        verdict = judge(job, attempt, int(facts[0]), preempted_at[0].isdigit(), state != "RUNNING")
    with suppress(OSError):
        print(f"{verdict.action}: {verdict.cause}".rstrip(": "), flush=True)
    return {"done": 0, "again": AGAIN}.get(verdict.action, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
