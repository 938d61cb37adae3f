"""Slurm's answers, kept for a while, so that any number of viewers cost the controller the same."""

import os
import pwd
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Generic, TypeVar

from sarto.slurm.commands import AccountingOff, SlurmDown, SlurmError, SlurmMissing
from sarto.slurm.query.nodes import Partition, list_partitions
from sarto.slurm.query.sacct import AccountedJob, list_attempts
from sarto.slurm.query.settings import read_settings
from sarto.slurm.query.squeue import QueuedJob, list_jobs

QUEUE_SECONDS = 15
ACCOUNTING_SECONDS = 300
SETTINGS_SECONDS = 3600

T = TypeVar("T")


@dataclass(frozen=True)
class Answer(Generic[T]):
    at: int
    value: T | None = None
    error: SlurmError | None = None


class Cached(Generic[T]):
    """Asks at most once in `seconds`, from any number of threads. A failure is kept too, but less long."""

    def __init__(self, ask: Callable[[], T], seconds: float) -> None:
        self._ask = ask
        self._seconds = seconds
        self._lock = threading.Lock()
        self._answer: Answer[T] | None = None
        self._expires = 0.0

    def get(self) -> Answer[T]:
        with self._lock:
            if self._answer is None or time.monotonic() >= self._expires:
                at, seconds = int(time.time()), self._seconds
                try:
                    self._answer = Answer(at, self._ask())
                except SlurmError as error:
                    self._answer, seconds = Answer(at, error=error), min(seconds, 60)
                self._expires = time.monotonic() + seconds
            return self._answer


@dataclass(frozen=True)
class Note:
    """Why a part of the picture is missing."""

    about: str
    """`jobs`, `partitions` or `accounting`."""
    cause: str
    """`missing`, `down`, `off`, `hidden`, `untracked` or `error`."""
    message: str


@dataclass(frozen=True)
class Answers:
    jobs: Answer[list[QueuedJob]]
    partitions: Answer[list[Partition]]
    attempts: Answer[list[AccountedJob]]
    notes: list[Note]


_jobs = Cached(list_jobs, QUEUE_SECONDS)
_partitions = Cached(partial(list_partitions, hidden=True), QUEUE_SECONDS)
_controller = Cached(partial(read_settings, "scontrol"), SETTINGS_SECONDS)
_database = Cached(partial(read_settings, "sacctmgr"), SETTINGS_SECONDS)


@lru_cache(maxsize=8)
def _attempts(since: int) -> Cached[list[AccountedJob]]:
    return Cached(partial(list_attempts, since), ACCOUNTING_SECONDS)


def ask_slurm(since: int) -> Answers:
    """Three queries, at once: a controller that is down then costs one timeout. No period, no accounting."""
    with ThreadPoolExecutor() as pool:
        partitions = pool.submit(_partitions.get)
        attempts = pool.submit(_attempts(since).get if since else lambda: Answer(int(time.time())))
        answers = Answers(_jobs.get(), partitions.result(), attempts.result(), [])
    errors = {
        "jobs": answers.jobs.error,
        "partitions": answers.partitions.error,
        "accounting": answers.attempts.error,
    }
    answers.notes.extend(Note(about, _cause(error), str(error)) for about, error in errors.items() if error)
    if _hides_others(answers.jobs.value, _controller):
        answers.notes.append(Note("jobs", "hidden", "This site hides other users' jobs."))
    if _hides_others(answers.attempts.value, _database):
        answers.notes.append(Note("accounting", "hidden", "This site hides other users' accounting."))
    if answers.partitions.value == []:
        answers.notes.append(Note("partitions", "hidden", "This site shows you no nodes."))
    if _ignores_gpus(answers):
        message = (
            "This site's accounting does not track GPUs (AccountingStorageTRES), so GPU hours show as 0."
        )
        answers.notes.append(Note("accounting", "untracked", message))
    return answers


def _cause(error: SlurmError) -> str:
    causes = {SlurmMissing: "missing", SlurmDown: "down", AccountingOff: "off"}
    return next((cause for kind, cause in causes.items() if isinstance(error, kind)), "error")


def _hides_others(jobs: Iterable[QueuedJob | AccountedJob] | None, settings: Cached[dict[str, str]]) -> bool:
    """Slurm leaves hidden jobs out without a word. Its settings are read only when no other user shows."""
    if jobs is None or os.getuid() == 0:
        return False
    try:
        me = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container need not know its user's name.
        me = str(os.getuid())
    if any(job.user != me for job in jobs):
        return False
    return "jobs" in (settings.get().value or {}).get("PrivateData", "").split(",")


def _ignores_gpus(answers: Answers) -> bool:
    has_gpus = any(node.gpus for partition in answers.partitions.value or () for node in partition.nodes)
    if not has_gpus or not answers.attempts.value or any(attempt.gpus for attempt in answers.attempts.value):
        return False
    settings = _controller.get().value
    return settings is not None and "gres/gpu" not in settings.get("AccountingStorageTRES", "")
