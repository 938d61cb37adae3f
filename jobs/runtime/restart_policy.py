"""What becomes of a job once its tasks have ended: it is done, starts again, or stops for good.

A job's script runs this module, which calls no command of Slurm's, and acts on its exit status.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from signal import SIGKILL, SIGTERM, SIGUSR2

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import SartoError
from sarto.jobs.runtime.failure import CRASHES, describe_death
from sarto.jobs.runtime.job import PREEMPTED, TRY_VARIABLE, Attempt, Failure, Job, TaskRecord, Verdict
from sarto.jobs.runtime.run_record import NODE_FAULTS, RunRecord
from sarto.jobs.store.stage import entries_read

AGAIN = 75
"""The exit status for "there is more to do". 0 is "finished", and any other "stop for good"."""

EXCLUSIONS = "exclusions"
"""For the job's script: a line `ID NODES NAME` for each of the run's Slurm jobs that should avoid nodes."""

_OUT_OF_TIME = "reached its time limit"
_SEE_THE_LOGS = (
    "Find the cause with `sarto logs`, then run again. The site's `max_idle_restarts` is the limit."
)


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
    crashes: Mapping[int, int] = field(default_factory=dict)
    """The signal of each task that crashed."""
    spent_budget: float | None = None

    def lost(self) -> list[TaskRecord]:
        """The tasks that died first: srun warns the others before it kills them."""
        dead = [task for task in self.tasks if task.get("outcome") is None]
        crashed = [task for task in dead if task["task"] in self.crashes]
        return crashed or [task for task in dead if not task.get("signal")] or dead


def decide(ending: Ending) -> Verdict:
    outcomes = [task.get("outcome") for task in ending.tasks]
    signals = {task.get("signal") for task in ending.tasks}
    fatal = [failure for failure in ending.failures if failure["fatal"]]
    errors = [failure for failure in fatal if failure["kind"] == "error"]
    stuck = [failure for failure in fatal if failure["kind"] == "stuck"]
    lost = ending.lost()
    if ending.finished:
        return Verdict("done")
    if ending.cancelled:
        return Verdict("stopped", "cancelled")
    if errors:
        return Verdict("failed", failure_cause(errors[0], ending.several))
    if ending.spent_budget:
        cause = f"the run has used its budget of {ending.spent_budget:g} GPU hours"
        return Verdict("stopped", cause, "Raise `site.budget`, and the same `sarto run` continues.")
    if ending.preempted:
        return Verdict("again", PREEMPTED)
    if "SIGUSR2" in signals or ending.status == 128 + SIGUSR2:  # A task that is starting dies of it.
        return Verdict("again", _OUT_OF_TIME)
    if ending.ended_by_slurm:
        return Verdict("ended", "ended by Slurm")
    if broken := [failure for failure in fatal if failure["kind"] == "node"]:
        return Verdict("again", f"a GPU failed: {failure_cause(broken[0], several=True)}")
    if stuck:
        return Verdict("again", f"stuck: {failure_cause(stuck[0], ending.several)}")
    if asked := [failure for failure in fatal if failure["kind"] == "again"]:
        return Verdict("again", asked[0]["message"])
    if "failed" in outcomes and ending.failures and not fatal:
        return Verdict("failed", failure_cause(ending.failures[0], ending.several))
    if lost or ending.status > 128:  # Not the status alone: srun gives 1 for a task that ran out of memory.
        which = "the task" if not ending.several else _rank(lost[0]) if len(lost) == 1 else "a rank"
        signal = next(iter(ending.crashes.values()), ending.status - 128 if ending.status > 128 else SIGKILL)
        # After one task's death, TERM is what srun sent the others.
        return Verdict(
            "again", f"{which} {describe_death(SIGKILL if lost and signal == SIGTERM else signal)}"
        )
    if fatal:
        return Verdict("again", f"a process was lost: {failure_cause(fatal[0], ending.several)}")
    if "interrupted" in outcomes:
        return Verdict("stopped", f"stopped by {next(filter(None, signals), 'a signal')}")
    return Verdict("failed", f"it ended with status {ending.status} before it could record why")


def find_faulty_node(ending: Ending) -> str | None:
    """The one node on which a start went wrong, where that may be the node's doing."""
    fatal = [failure for failure in ending.failures if failure["fatal"]]
    kinds = {failure["kind"] for failure in fatal}
    if ending.finished or ending.cancelled or ending.preempted or ending.spent_budget or "again" in kinds:
        return None
    suspects: Sequence[TaskRecord]
    if kinds & {"node", "error"}:
        suspects = [f for f in fatal if f["kind"] == "node" or "the node's driver" in f["message"]]
    elif "stuck" in kinds:
        suspects = ending.tasks  # A rank that waits for a stuck one is as silent as that one.
    else:
        # KILL alone is what lack of memory looks like, on any node. For a lost node, Slurm ends the job too.
        unwarned = ending.ended_by_slurm or ending.status - 128 in CRASHES.values()
        suspects = [
            task
            for task in ending.lost()
            if task["task"] in ending.crashes or (unwarned and not task.get("signal"))
        ]
    nodes = {task.get("node") for task in suspects}
    return nodes.pop() if len(nodes) == 1 else None


def failure_cause(failure: Failure, several: bool) -> str:
    return (f"{_rank(failure)}: " if several else "") + failure["message"]


def _rank(task: TaskRecord) -> str:
    return f"rank {task['task']} on {task['host']}"


def judge(job: Job, attempt: Attempt, status: int, preempted: bool = False, ended: bool = False) -> Verdict:
    """Decide, hold a job that gets nowhere to its limit, and record the verdict."""
    tasks = attempt.tasks()
    worker_is_done = bool(job.orders.shape.workers) and [task.get("outcome") for task in tasks] == ["done"]
    ending = Ending(
        tasks,
        attempt.failures(),
        status,
        finished=worker_is_done or _is_finished(job),
        cancelled=job.cancelled.exists(),
        preempted=preempted,
        ended_by_slurm=ended,
        several=job.orders.shape.tasks > 1,
        crashes=_crashes(attempt),
        spent_budget=job.orders.budget if attempt.over_budget.exists() else None,
    )
    verdict = decide(ending)
    with suppress(OSError):
        attempt.folder.mkdir(parents=True, exist_ok=True)
    limit = job.orders.max_idle_restarts
    if verdict.cause == _OUT_OF_TIME:
        limit = min(2, limit)  # Work that twice saved nothing in a whole time limit will not in a third.
    if verdict.action == "again" and not preempted and (idle := job.idle_starts(attempt)) >= limit:
        cause = f"it started {idle} times in a row and saved nothing. The last time: {verdict.cause}"
        advice = "" if "memory" in cause or _OUT_OF_TIME in cause else _SEE_THE_LOGS
        verdict = Verdict("failed", cause, advice)
    with suppress(OSError):
        attempt.write("verdict", asdict(verdict))
    # A start that lost the node of its batch script had nobody left to judge it.
    earlier = (
        [] if job.orders.shape.workers else [a for a in job.attempts() if a != attempt and not a.verdict()]
    )
    unjudged = [(other, Ending(other.tasks(), other.failures(), ended_by_slurm=True)) for other in earlier]
    for start, end in [(attempt, ending), *unjudged]:
        if node := find_faulty_node(end):
            RunRecord.of(job).note(NODE_FAULTS, start, node=node, cause=decide(end).cause)
    return verdict


def _crashes(attempt: Attempt) -> dict[int, int]:
    """The stacks are added to the log, where the task would have printed them."""
    found: dict[int, int] = {}
    for task in attempt.tasks():
        with suppress(OSError):
            stacks = attempt.crash_file(task["task"]).read_text(errors="replace")
            if signal := next((n for name, n in CRASHES.items() if f"error: {name}" in stacks), None):
                found[task["task"]] = signal
            if stacks and (logs := list(attempt.folder.parents[1].glob(f"*_{task['task']}_log.out"))):
                with max(logs, key=os.path.getmtime).open("a") as log:
                    log.write(stacks)
    return found


def exclusions(job: Job, bad_nodes: Sequence[str]) -> str:
    """For `--exclude`: the site's nodes, and as many of the bad ones as the job can do without."""
    submission = job.submission()
    return ",".join(filter(None, [submission.get("exclude"), *bad_nodes[: submission.get("spare_nodes", 0)]]))


def _list_exclusions(job: Job) -> None:
    run, lines = RunRecord.of(job), []
    if bad_nodes := run.bad_nodes():
        print(f"These nodes have failed twice in this run: {', '.join(bad_nodes)}.")
        for each in {job, *run.jobs()}:
            submission = each.submission()
            if submission.get("spare_nodes") and not each.cancelled.exists() and not _is_finished(each):
                nodes = exclusions(each, bad_nodes)
                lines += [f"{job_id} {nodes} {submission['name']}\n" for job_id in submission["ids"]]
    if lines or (job.folder / EXCLUSIONS).exists():
        write_atomically(job.folder / EXCLUSIONS, "".join(lines))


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
        with suppress(OSError, SartoError):
            _list_exclusions(job)
    with suppress(OSError):
        print(f"{verdict.action}: {verdict.cause}".rstrip(": "), flush=True)
    return {"done": 0, "again": AGAIN}.get(verdict.action, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
