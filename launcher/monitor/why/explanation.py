"""All that Slurm knows of one job. Whatever it does not answer is left out, with a note."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from sarto.configs.errors import InputError
from sarto.launcher.monitor.queue.answers import (
    Answer,
    Answers,
    ask_once,
    ask_slurm,
    controller_settings,
    without_mig_use,
)
from sarto.launcher.monitor.queue.filters import ENDINGS, WAITING
from sarto.launcher.monitor.queue.search import job_id, latest
from sarto.launcher.monitor.queue.snapshot import kind_of_wait
from sarto.launcher.monitor.why.advice import Advice, advise
from sarto.launcher.monitor.why.fit import PartitionFit, fit_job
from sarto.slurm.commands import AccountingOff
from sarto.slurm.query.fields import count_tasks, expand_hosts
from sarto.slurm.query.limits import SiteLimit, find_limits
from sarto.slurm.query.priority import FairShare, read_factors, read_fair_share
from sarto.slurm.query.reasons import wait_kind
from sarto.slurm.query.sacct import AccountedJob, find_attempts
from sarto.slurm.query.squeue import JobRequest, QueuedJob, find_job, with_node_choice

T = TypeVar("T")
Queued = tuple[QueuedJob, JobRequest]


@dataclass
class Waiting:
    fits: list[PartitionFit] = field(default_factory=list)
    in_the_way: list[QueuedJob] = field(default_factory=list)
    """The jobs on the nodes that are short, soonest to end first."""
    limits: list[SiteLimit] = field(default_factory=list)
    partition_time_limits: dict[str, int | None] = field(default_factory=dict)
    ahead: int | None = None
    """How many jobs with a higher priority wait for resources in its partitions."""
    factors: dict[str, int] | None = None
    """None where jobs start in the order of their submission."""
    fair_share: FairShare | None = None


@dataclass
class Explanation:
    at: int
    job: QueuedJob | AccountedJob
    """As the controller has it while it is in the queue, and as accounting has it after that."""
    request: JobRequest | None
    tries: list[AccountedJob]
    restarts: int
    parts: dict[str, int]
    """For an array or a heterogeneous job, how many of its parts are in each state."""
    waiting: Waiting | None = None
    advice: list[Advice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def explain(text: str) -> Explanation:
    if not (number := job_id(text)):
        raise InputError(
            f"'{text}' is not a job's id, such as 1234 or 1234_5. `sarto jobs NAME` finds a job by name."
        )
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(ask_once, lambda: find_attempts(number))
        queued, accounted = ask_once(lambda: find_job(number)), asked.result()
    if not queued.value and not accounted.value:
        raise _absence(number, queued, accounted)
    found = _choose(queued.value or [], accounted.value or [])
    found.notes += [str(answer.error) for answer in (queued, accounted) if answer.error]
    job = found.job
    if isinstance(job, QueuedJob) and found.request and job.state in WAITING:
        # Its wait needs no accounting.
        found.notes.clear()
        found.waiting = _waiting(job, found.request, ask_slurm(None), found.notes)
    elif isinstance(job, AccountedJob) and job.state in ENDINGS.values():
        if job.peak_gpu_percent is not None:
            found.tries = without_mig_use(found.tries, ask_slurm(None, jobs=False).partitions.value or ())
            found.job = found.tries[-1]
        found.advice = advise(found.tries)
    return found


def _absence(number: str, queued: Answer, accounted: Answer) -> Exception:
    if queued.error:
        return queued.error
    if isinstance(accounted.error, AccountingOff):
        return InputError(f"Job {number} is not in the queue. {accounted.error}")
    if accounted.error:
        return accounted.error
    return InputError(
        f"Slurm knows no job {number}, or the site hides it from you. `sarto jobs NAME` finds a job by name."
    )


def _choose(queued: Sequence[Queued], accounted: Sequence[AccountedJob]) -> Explanation:
    """Of an array's tasks: one that waits, else one that went wrong, else one that runs, else the first."""
    accounted = sorted(accounted, key=lambda attempt: attempt.submitted or 0)
    jobs = latest([job for job, _ in queued] or None, accounted)
    parts: Counter[str] = Counter()
    for one in jobs:
        parts[one.state] += count_tasks(one.id.partition("[")[2])
    job = min(jobs, key=lambda j: (j.state not in WAITING, j.state == "COMPLETED", j.state == "RUNNING"))
    # Ids come round again, so an older job of another owner can have the same.
    tries = [a for a in accounted if (a.id, a.user) == (job.id, job.user) and (a.start or a is job)]
    live, request = next((pair for pair in queued if pair[0].id == job.id), (None, None))
    restarts = live.restarts if live else sum(a.state != "RESIZING" for a in tries[:-1])
    return Explanation(
        int(time.time()), job, request, tries, restarts, dict(parts) if parts.total() > 1 else {}
    )


def _waiting(job: QueuedJob, request: JobRequest, answers: Answers, notes: list[str]) -> Waiting:
    def ask(question: Callable[[], T]) -> T | None:
        answer = ask_once(question)
        notes.extend([str(answer.error)] if answer.error else [])
        return answer.value

    found, kind = Waiting(), kind_of_wait(job)
    partitions = [one for one in answers.partitions.value or () if one.name in job.partitions]
    found.partition_time_limits = {one.name: one.time_limit for one in partitions}
    notes += answers.messages("jobs", "partitions")
    if kind == "resources" or job.reason in ("BadConstraints", "PartitionConfig"):
        whole = ask(lambda: with_node_choice(request)) or request
        found.fits = [fit_job(job, whole, one.name, one.nodes) for one in partitions]
        short = {node.name for fit in found.fits if fit.short for node in fit.nodes if not node.fits}
        running = (
            j for j in answers.jobs.value or () if not short.isdisjoint(expand_hosts(j.node_list or ""))
        )
        found.in_the_way = sorted(running, key=lambda other: other.end or 2**62)
    if kind == "limit":
        found.limits = ask(lambda: find_limits(job, request)) or []
    if kind in ("resources", "limit"):
        if answers.jobs.value is not None:
            found.ahead = sum(other.tasks for other in answers.jobs.value if _is_ahead(other, job))
        if "multifactor" in controller_settings().get("PriorityType", ""):
            found.factors = ask(lambda: read_factors(request.number)) or {}
            if account := job.account:
                found.fair_share = ask(lambda: read_fair_share(job.user, account))
    return found


def _is_ahead(other: QueuedJob, job: QueuedJob) -> bool:
    rival = other.state == "PENDING" and wait_kind(other.reason) == "resources" and other.id != job.id
    sooner = (other.priority, -(other.submitted or 0)) > (job.priority, -(job.submitted or 0))
    return rival and sooner and not set(other.partitions).isdisjoint(job.partitions)
