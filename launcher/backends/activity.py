"""Whether a job lives. Slurm answers for its jobs, and this machine's process table for the others."""

import socket
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

from sarto.configs.errors import SartoError
from sarto.jobs.runtime.job import Job, Submission
from sarto.launcher.workspace.lock import is_fresh
from sarto.slurm.commands import run_slurm
from sarto.slurm.query.tracking import Tracked, track

_SECONDS_TO_END = 600


@dataclass(frozen=True)
class Activity:
    live: bool
    state: str | None = None
    """In Slurm's words, also for a local job. None when it is no longer known."""
    reason: str = ""
    start: int | None = None
    ids: tuple[str, ...] = ()
    """Its Slurm jobs that have not ended."""


def observe(jobs: Iterable[Job]) -> dict[Job, Activity]:
    """With one query to Slurm at most."""
    submissions = {job: job.submission() for job in jobs}
    rows = track([job_id for submission in submissions.values() for job_id in submission.get("ids", ())])
    return {
        job: _local(job, submission) if submission.get("backend") == "local" else _slurm(submission, rows)
        for job, submission in submissions.items()
    }


def this_process(pid: int | None = None) -> tuple[int, float]:
    """A process's id with its start time, which together are never reused."""
    process = psutil.Process(pid)
    return process.pid, process.create_time()


def stop(jobs: Sequence[Job]) -> None:
    """End jobs for good. Running stages save first, and a local job acts on the marker by itself."""
    for job in jobs:
        with suppress(OSError):  # A full disk must not keep anybody from cancelling.
            job.cancelled.touch()
    # The last first, so that none starts because the one before it has gone.
    if ids := sorted((i for activity in observe(jobs).values() for i in activity.ids), key=int, reverse=True):
        run_slurm(["scancel", "--quiet", *ids])


def wait_until_settled(jobs: Sequence[Job]) -> dict[Job, Activity]:
    """Wait out those that are ending: one may still be saving, or be about to return to the queue."""
    deadline = time.monotonic() + _SECONDS_TO_END
    while True:
        activities = observe(jobs)
        ending = [
            job
            for job, now in activities.items()
            if now.live and (now.state == "COMPLETING" or job.cancelled.exists())
        ]
        if not ending:
            return activities
        if time.monotonic() > deadline:
            raise SartoError(
                f"The job for {ending[0].orders.name} is still ending. Try again when it has gone."
            )
        time.sleep(1)


def _slurm(submission: Submission, rows: Sequence[Tracked]) -> Activity:
    # The name guards against an id that Slurm has since given to another job.
    own = [row for row in rows if row.id in submission.get("ids", ()) and row.name == submission["name"]]
    own.sort(key=lambda row: (not row.live, row.state == "PENDING", row.state == "CANCELLED", int(row.id)))
    if not own:
        return Activity(live=False)
    ids = tuple(sorted({row.id for row in own if row.live}, key=int))
    return Activity(bool(ids), own[0].state, own[0].reason, own[0].start, ids)


def _local(job: Job, submission: Submission) -> Activity:
    started = len(submission["processes"]) > 1
    if submission.get("over") or (job.cancelled.exists() and not started):
        return Activity(live=False)
    if submission["host"] == socket.gethostname():
        live = any(_lives(*process) for process in submission["processes"])
    else:
        live = is_fresh(job.folder)
    return Activity(live, ("RUNNING" if started else "PENDING") if live else None)


def _lives(pid: int, started: float) -> bool:
    try:
        process = psutil.Process(pid)
        return abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
