"""Jobs of the queue and of the past in one list, found by id or by name."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sarto.launcher.monitor.queue.answers import Answers, ask_once, ask_slurm
from sarto.launcher.monitor.queue.filters import ENDINGS, Filter, is_held
from sarto.launcher.monitor.queue.period import Period
from sarto.launcher.monitor.sheet import Listing, Sheet, Value, counted, moment, percent, span
from sarto.launcher.monitor.usage.totals import cpu_efficiency, memory_efficiency
from sarto.slurm.query.fields import covers_job
from sarto.slurm.query.sacct import AccountedJob, find_attempts
from sarto.slurm.query.squeue import QueuedJob

_ID = re.compile(r"(([1-9][0-9]{0,8})(?:[_+][0-9]{1,9})?)(?:_\*|_\[.*\]|\.\w+)?")


class FoundJob(NamedTuple):
    """A job as it is now. One that was requeued has the figures of its last try."""

    id: str
    name: str
    user: str
    account: str | None
    partition: str
    state: str
    held: bool
    submitted: int | None
    start: int | None
    end: int | None
    elapsed: int
    cpus: int
    gpus: int
    shards: int
    memory_bytes: int
    exit_code: str | None
    cpu_efficiency: float | None
    memory_efficiency: float | None


def job_id(text: str) -> str | None:
    """`7`, `7_3` or `7+1`, from those or from how Slurm lists an array or a step. None for other text."""
    return match[1] if (match := _ID.fullmatch(text.strip())) else None


def latest(
    queued: Sequence[QueuedJob] | None, tries: Iterable[AccountedJob]
) -> list[QueuedJob | AccountedJob]:
    """Each job once, as it is now. `queued` is None where the controller has not answered."""
    # Accounting lags behind the controller, and names an array's waiting tasks as they once were.
    stale = () if queued is None else ("PENDING",)
    tries = sorted(tries, key=lambda attempt: attempt.submitted or 0)
    jobs: dict[str, QueuedJob | AccountedJob] = {job.id: job for job in tries if job.state not in stale}
    for live in queued or ():
        # Only accounting knows what an ended job used.
        if live.state not in ENDINGS.values() or live.id not in jobs or jobs[live.id].state != live.state:
            jobs[live.id] = live
    return list(jobs.values())


def find_jobs(wanted: Filter, text: str, period: Period) -> tuple[list[FoundJob], Answers]:
    """The newest come first. An id is found whatever its age, and a name within the period."""
    answers = ask_slurm(period, ended=True)
    if answers.jobs.error and answers.attempts.error:
        raise answers.jobs.error
    wanted_id = job_id(text) if answers.attempts.value is not None else None
    by_id = (ask_once(lambda: find_attempts(wanted_id)).value if wanted_id else None) or []
    jobs = latest(answers.jobs.value, [*(answers.attempts.value or ()), *by_id])
    start, end = period.at(answers.jobs.at)
    number, words, known = job_id(text), text.casefold().split(), {job.id for job in by_id}

    def matches(job: QueuedJob | AccountedJob) -> bool:
        if number and (job.id in known or covers_job(job.id, number)):
            return True
        over = job.state in ENDINGS.values() and (job.end or end) < start
        outside = isinstance(job, QueuedJob) and (over or (job.submitted or 0) > end + 1)
        return not outside and all(word in job.name.casefold() for word in words)

    if not (found := [_found(job) for job in jobs if wanted.shows(job) and matches(job)]):
        wanted.choose(answers.partitions.value or ())
    return sorted(found, key=lambda job: (job.submitted or 0, len(job.id), job.id), reverse=True), answers


def _found(job: QueuedJob | AccountedJob) -> FoundJob:
    ended, accounted = job.state in ENDINGS.values(), isinstance(job, AccountedJob) and job
    return FoundJob(
        *(job.id, job.name, job.user, job.account, ",".join(job.partitions), job.state, is_held(job)),
        submitted=job.submitted,
        start=None if job.state == "PENDING" else job.start,
        end=job.end if ended else None,
        elapsed=job.elapsed,
        cpus=job.cpus,
        gpus=job.gpus,
        shards=job.shards,
        memory_bytes=job.memory_bytes,
        exit_code=job.exit_code if ended else None,
        cpu_efficiency=cpu_efficiency(accounted) if accounted else None,
        memory_efficiency=memory_efficiency(accounted) if accounted else None,
    )


def jobs_sheet(jobs: Sequence[FoundJob], answers: Answers, rows: int) -> Sheet:
    """Only the first `rows` are laid out."""
    headers = ["JOB", "USER", "NAME", "STATE", "SUBMITTED", "TIME", "CPU", "MEM"]
    title = "Newest first (CPU, MEM: used, of what was allocated)"
    listing = Listing(title, headers, [_row(job) for job in jobs[:rows]], len(jobs))
    headline = counted(len(jobs), "job")
    if answers.period and answers.attempts.value is not None:
        start, end = answers.period.at(answers.attempts.at)
        headline += f" from {moment(start)} to {moment(end)}"
    return Sheet(headline, (), [listing], list(_messages(answers)))


def _messages(answers: Answers) -> Iterable[str]:
    yield from answers.messages("jobs", "accounting")
    if answers.attempts.error and not answers.jobs.error:
        yield "Ended jobs are listed only for the few minutes in which the controller remembers them."


def _row(job: FoundJob) -> list[Value]:
    number = job.id if len(job.id) <= 20 else f"{job.id.partition('_')[0]}_*"
    return [
        *(number, job.user, job.name, "held" if job.held else job.state.lower()),
        *(moment(job.submitted, "%m-%d %H:%M"), span(job.elapsed if job.start else None)),
        *(percent(job.cpu_efficiency), percent(job.memory_efficiency)),
    ]
