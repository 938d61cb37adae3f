"""Slurm's answers, kept for a while, so that any number of viewers cost the controller the same."""

import os
import pwd
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Generic, TypeVar

from sarto.launcher.monitor.queue.period import Period
from sarto.slurm.commands import AccountingOff, SlurmDown, SlurmError, SlurmMissing
from sarto.slurm.query.fields import expand_hosts
from sarto.slurm.query.nodes import (
    Partition,
    list_partitions,
    read_schedulable,
    with_schedulable,
    with_shards_of,
)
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


def ask_once(ask: Callable[[], T]) -> Answer[T]:
    at = int(time.time())
    try:
        return Answer(at, ask())
    except SlurmError as error:
        return Answer(at, error=error)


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
                self._answer = ask_once(self._ask)
                seconds = min(self._seconds, 60) if self._answer.error else self._seconds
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
    period: Period | None = None

    def messages(self, *about: str) -> list[str]:
        return list(dict.fromkeys(note.message for note in self.notes if note.about in about))


_jobs = Cached(list_jobs, QUEUE_SECONDS)
_recent_jobs = Cached(partial(list_jobs, ended=True), QUEUE_SECONDS)
_schedulable = Cached(read_schedulable, SETTINGS_SECONDS)
_controller = Cached(partial(read_settings, "scontrol"), SETTINGS_SECONDS)
_database = Cached(partial(read_settings, "sacctmgr"), SETTINGS_SECONDS)


def _read_partitions() -> list[Partition]:
    with ThreadPoolExecutor() as pool:
        known = pool.submit(_schedulable.get)
        partitions = with_schedulable(list_partitions(hidden=True), known.result().value or {})
    if any(node.shards_used for partition in partitions for node in partition.nodes):
        return with_shards_of(partitions, _jobs.get().value or ())
    return partitions


_partitions = Cached(_read_partitions, QUEUE_SECONDS)


@lru_cache(maxsize=8)
def _attempts(period: Period) -> Cached[list[AccountedJob]]:
    return Cached(lambda: list_attempts(*period.at(int(time.time()))), ACCOUNTING_SECONDS)


def controller_settings() -> dict[str, str]:
    return _controller.get().value or {}


def ask_slurm(period: Period | None, jobs: bool = True, ended: bool = False) -> Answers:
    """The queries go out at once: a controller that is down then costs one timeout.

    No period, no accounting. With `ended`, the jobs include those that the controller still remembers.
    """
    nothing: Answer = Answer(int(time.time()))
    with ThreadPoolExecutor() as pool:
        partitions = pool.submit(_partitions.get)
        attempts = pool.submit(_attempts(period).get if period else lambda: nothing)
        queued = (_recent_jobs if ended else _jobs).get() if jobs else nothing
        answers = Answers(queued, partitions.result(), attempts.result(), [], period)
    if answers.attempts.value:
        judged = without_mig_use(answers.attempts.value, answers.partitions.value or ())
        answers = replace(answers, attempts=replace(answers.attempts, value=judged))
    errors = {
        "jobs": answers.jobs.error,
        "partitions": answers.partitions.error,
        "accounting": answers.attempts.error,
    }
    answers.notes.extend(Note(about, _cause(error), str(error)) for about, error in errors.items() if error)
    if _hides_others(answers.jobs.value, _controller):
        answers.notes.append(Note("jobs", "hidden", "This site hides other users' jobs."))
    if _hides_others(answers.attempts.value, _database, _surely_accounted(answers)):
        answers.notes.append(Note("accounting", "hidden", "This site hides other users' accounting."))
    if answers.partitions.value == []:
        answers.notes.append(Note("partitions", "hidden", "This site shows you no nodes."))
    if _ignores_gpus(answers):
        message = (
            "This site's accounting does not track GPUs (AccountingStorageTRES), so GPU hours show as 0."
        )
        answers.notes.append(Note("accounting", "untracked", message))
    return answers


def without_mig_use(attempts: list[AccountedJob], partitions: Sequence[Partition]) -> list[AccountedJob]:
    """Slurm records no use for a MIG slice. Where accounting has no GPU types, only the node tells of one."""
    mig = {node.name for partition in partitions for node in partition.nodes if node.mig}

    def unmeasured(job: AccountedJob) -> bool:
        return job.peak_gpu_percent == 0 and not mig.isdisjoint(expand_hosts(job.node_list or ""))

    return [a._replace(peak_gpu_percent=None) if unmeasured(a) else a for a in attempts] if mig else attempts


def _cause(error: SlurmError) -> str:
    causes = {SlurmMissing: "missing", SlurmDown: "down", AccountingOff: "off"}
    return next((cause for kind, cause in causes.items() if isinstance(error, kind)), "error")


def _surely_accounted(answers: Answers) -> set[str]:
    """The users whose running jobs accounting has had ten seconds to hear of."""
    if not answers.period:
        return set()
    asked = answers.attempts.at
    before = min(asked, answers.period.at(asked)[1]) - 10
    return {j.user for j in answers.jobs.value or () if j.state == "RUNNING" and j.start and j.start < before}


def _hides_others(
    jobs: Iterable[QueuedJob | AccountedJob] | None, settings: Cached[dict[str, str]], due: Iterable[str] = ()
) -> bool:
    """Slurm leaves hidden jobs out without a word. Its settings are read only when no other user shows."""
    if jobs is None or os.getuid() == 0:
        return False
    try:
        me = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # A container need not know its user's name.
        me = str(os.getuid())
    if any(job.user != me for job in jobs):
        return False
    if any(user != me for user in due):  # Slurm 26.05's database does not report its own PrivateData.
        return True
    return "jobs" in (settings.get().value or {}).get("PrivateData", "").split(",")


def _ignores_gpus(answers: Answers) -> bool:
    has_gpus = any(node.gpus for partition in answers.partitions.value or () for node in partition.nodes)
    if not has_gpus or not answers.attempts.value or any(attempt.gpus for attempt in answers.attempts.value):
        return False
    settings = _controller.get().value
    return settings is not None and "gres/gpu" not in settings.get("AccountingStorageTRES", "")
