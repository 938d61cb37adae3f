"""Every backend, and what is asked of jobs whichever of them has each."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from sarto.configs.errors import SartoError
from sarto.jobs.runtime.job import Job
from sarto.launcher.backends.backend import Activity, Backend
from sarto.launcher.backends.local import LocalBackend
from sarto.launcher.backends.slurm import SlurmBackend
from sarto.slurm.commands import SlurmError

if TYPE_CHECKING:
    from sarto.configs.schema.site import Site

BACKENDS: dict[str, Backend] = {"slurm": SlurmBackend(), "local": LocalBackend()}

_SECONDS_TO_END = 600


def backend_of(site: Site) -> Backend:
    return BACKENDS[site.backend]


def ids_of(job: Job) -> list[str]:
    """What a scheduler calls it, if it was given to one."""
    return job.submission().get("ids", [])


def observe(jobs: Iterable[Job]) -> dict[Job, Activity]:
    """With one query to Slurm at most."""
    return {job: now for backend, own in _by_backend(jobs) for job, now in backend.query(own).items()}


def survey(jobs: Iterable[Job]) -> tuple[dict[Job, Activity], str | None]:
    """The same for showing: jobs whose backend does not answer are left out, and the reason is given."""
    activities: dict[Job, Activity] = {}
    reason = None
    for backend, own in _by_backend(jobs):
        try:
            activities |= backend.query(own, recall=True)
        except SlurmError as error:
            reason = str(error)
    return activities, reason


def stop(jobs: Sequence[Job]) -> None:
    """End jobs for good. Running stages save first."""
    for backend, own in _by_backend(jobs):
        backend.cancel(own)


def wait_until_settled(jobs: Sequence[Job]) -> dict[Job, Activity]:
    """Wait out those that are ending: one may still be saving, or be about to return to the queue."""
    deadline = time.monotonic() + _SECONDS_TO_END
    while True:
        activities = observe(jobs)
        live = (job for job in jobs if activities[job].live)
        ending = [job for job in live if activities[job].state == "COMPLETING" or job.cancelled.exists()]
        if not ending:
            return activities
        if time.monotonic() > deadline:
            raise SartoError(
                f"The job for {ending[0].orders.name} is still ending. Try again when it has gone."
            )
        time.sleep(1)


def _by_backend(jobs: Iterable[Job]) -> Iterable[tuple[Backend, list[Job]]]:
    """A job that was never submitted has not left this machine."""
    groups = defaultdict(list)
    for job in jobs:
        groups[BACKENDS[job.submission().get("backend", "local")]].append(job)
    return groups.items()
