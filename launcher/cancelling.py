"""Stopping a run for good, without taking a shared stage away from another."""

from dataclasses import dataclass

from sarto.jobs.job import Job, jobs_of
from sarto.launcher.activity import observe, stop
from sarto.launcher.lock import locked
from sarto.launcher.workspace import Run, Workspace


@dataclass(frozen=True)
class Cancelled:
    stopped: list[Job]
    spared: dict[Job, str]
    """With the name of a run that waits on each."""


def cancel_run(run: Run) -> Cancelled:
    """Also stops what the run's earlier recipes left in the queue."""
    store = run.store
    with locked(store):
        run.cancelled.touch()
        stages = [stage for version in (run, *run.history()) for stage in version.stages]
        jobs = dict.fromkeys(job for stage in stages for job in jobs_of(store, stage))
        waiting = {
            stage.entry: other.name
            for other in Workspace(store.path.parent).runs()
            if not other.cancelled.exists()
            for stage in other.stages
            if not other.output(stage)
        }
        live = [job for job, activity in observe(jobs).items() if activity.live]
        spared = {job: waiting[stage.entry] for job in live for stage in job.stages if stage.entry in waiting}
        # A spared job may hold several stages, and still needs the inputs of them all.
        for job in reversed(live):
            readers = (other for other in list(spared) if {s.entry for s in job.stages} & _reads(other))
            if reader := next(readers, None):
                spared.setdefault(job, spared[reader])
        stopped = [job for job in live if job not in spared]
        stop(stopped)
    return Cancelled(stopped, spared)


def _reads(job: Job) -> set[str]:
    return {entry for stage in job.stages for entry in stage.reads.values()}
