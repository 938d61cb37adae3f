"""Stopping a run for good, without taking a shared stage away from another."""

import os
from contextlib import ExitStack, suppress

from sarto.configs.errors import InputError
from sarto.jobs.runtime.job import jobs_of
from sarto.jobs.store.run import PLAN, Run
from sarto.jobs.store.stage import entries_read
from sarto.launcher.backends.backend import owner_of
from sarto.launcher.backends.backends import observe, stop
from sarto.launcher.workspace.lock import locked
from sarto.launcher.workspace.runs import Workspace


def cancel_run(run: Run) -> list[str]:
    """Also stops what the run's earlier recipes left in the queue. Returns what to tell the user."""
    store = run.store
    with ExitStack() as stack:
        with suppress(InputError):  # A full disk leaves no room for the lock, and is a good time to cancel.
            stack.enter_context(locked(store))
        stages = [stage for version in (run, *run.history()) for stage in version.stages]
        jobs = dict.fromkeys(job for stage in stages for job in jobs_of(store, stage))
        # A run is waiting for as long as the job of its last stage lives.
        making = {stage.entry for job in jobs for stage in job.stages if not store.is_current(stage)}
        others = [
            other
            for other in Workspace(store.path.parent).runs()
            # A run with `vary` waits on nothing but what its variants do.
            if not (other.vary or other.folder.is_relative_to(run.folder))
            and any(stage.entry in making for stage in other.stages)
        ]
        last_jobs = {job: other for other in others for job in jobs_of(store, other.stages[-1])[-1:]}
        activities = observe([*jobs, *last_jobs])
        waiting = {
            stage.entry: other.name
            for job, other in last_jobs.items()
            if activities[job].live and not job.cancelled.exists()
            for stage in other.stages
            if not other.output(stage)
        }
        live = [job for job in jobs if activities[job].live]
        # A run can share a colleague's job. Only a run's own account's jobs are its to cancel.
        accounts = os.getuid(), (run.folder / PLAN).stat().st_uid
        foreign = (job for job in live if job.folder.stat().st_uid not in accounts)
        spared = {job: f"it belongs to {owner_of(job.folder)}" for job in foreign}
        spared |= {
            job: f"the run '{waiting[stage.entry]}' waits on it"
            for job in live
            for stage in job.stages
            if stage.entry in waiting
        }
        # A spared job may hold several stages, and still needs the inputs of them all.
        for job in reversed(live):
            made = {stage.entry for stage in job.stages}
            if reader := next((other for other in spared if made & entries_read(other.stages)), None):
                spared.setdefault(job, spared[reader])
        stopped = [job for job in live if job not in spared]
        stop(stopped)
        with suppress(OSError):
            run.cancelled.touch()
    return [f"Cancelled {job.orders.name}" for job in stopped] + [
        f"Left {job.orders.name} alone: {reason}." for job, reason in spared.items()
    ]
