"""Whether a job lives, in terms that every backend shares."""

from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Activity:
    live: bool = False
    waiting: str | None = None
    """Why a live job is not running."""
    state: str | None = None
    """The scheduler's word for it, where there is one that still knows the job."""
    start: int | None = None
    ids: tuple[str, ...] = ()
    """The scheduler's jobs for it that have not ended."""
    self_sufficient: bool = True
    """False where it cannot finish its stages without a job that comes after it."""


def this_process(pid: int | None = None) -> tuple[int, float]:
    """A process's id with its start time, which together are never reused."""
    process = psutil.Process(pid)
    return process.pid, process.create_time()
