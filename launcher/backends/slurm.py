"""The Slurm backend: the whole graph is queued at once, tied by dependencies, or none of it is."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import InputError
from sarto.jobs.runtime import runner
from sarto.jobs.runtime.job import Job
from sarto.launcher.backends.activity import Activity
from sarto.launcher.backends.draft import Draft
from sarto.slurm.commands import SlurmDown, SlurmError, SlurmMissing
from sarto.slurm.submit import submission
from sarto.slurm.submit.script import JOB_IDS


class NoRoom(SlurmError):
    """Slurm's limit on submitted jobs was reached, and what had been submitted was taken back."""

    def __init__(self, room: int) -> None:
        super().__init__(
            "You have as many jobs in the queue as Slurm allows. Run again when some have ended."
        )
        self.room = room


def validate(drafts: Sequence[Draft]) -> None:
    """Have Slurm check each distinct request."""
    requests = {repr({**draft.options, "job-name": ""}): draft for draft in reversed(drafts)}
    for draft in reversed(requests.values()):
        try:
            submission.validate(draft.sbatch, draft.options)
        except submission.TooManyJobs:
            continue  # Submitting finds out how many fit.
        except (SlurmDown, SlurmMissing):
            raise
        except SlurmError as error:
            ours = ("job-name", "signal", "open-mode", "kill-on-invalid-dep")
            asked = " ".join(
                f"--{k}" + ("" if v is True else f"={v}") for k, v in draft.options.items() if k not in ours
            )
            reason = "; ".join(error.detail.splitlines())
            raise InputError(
                f"Slurm would not take the job for {draft.planned.name}: {reason}\n"
                f"It asks for: {asked}\nChange the site, or see what the cluster has with `sarto init site`."
            ) from None


def submit(drafts: Sequence[Draft], shared: Mapping[str, Job], activities: Mapping[Job, Activity]) -> None:
    """`shared` has the live job of each entry that an earlier submission is making.

    Jobs are held until all are in, so that a failure half-way can take them back before any has started.
    """
    last_id = {entry: job.submission()["ids"][-1] for entry, job in shared.items()}
    queued: list[str] = []
    taken = 0
    try:
        for draft in drafts:
            planned = draft.planned
            # A stage's own entry is there when an array was submitted to work on it first.
            awaited = sorted(
                {last_id[e] for e in planned.needs | {planned.stages[0].entry} if e in last_id}, key=int
            )
            draft.create()
            ids: list[str] = []
            for _ in range(planned.copies):
                conditions = [f"afterok:{':'.join(awaited)}"] * bool(awaited) + [
                    f"afterany:{i}" for i in ids[-1:]
                ]
                ids.append(_submit_one(draft, ",".join(conditions)))
                queued.append(ids[-1])
                taken += planned.shape.workers or 1
                draft.job.note_submission(
                    backend="slurm", name=str(draft.options["job-name"]), ids=ids, held=True
                )
            write_atomically(draft.job.folder / JOB_IDS, "".join(f"{job_id}\n" for job_id in ids))
            last_id |= {stage.entry: ids[-1] for stage in planned.stages}
        # A submission that was killed outright left its jobs on hold. They are ours now.
        left = [job for job in set(shared.values()) if job.submission().get("held")]
        submission.release([*(job_id for job in left for job_id in activities[job].ids), *queued])
    except BaseException as error:
        with suppress(SlurmError):
            submission.cancel(queued)
        if isinstance(error, submission.TooManyJobs):
            # An array that does not fit says nothing of whether single jobs would.
            raise NoRoom(taken + max(0, planned.shape.workers - 1)) from None
        raise
    for job in (*left, *(draft.job for draft in drafts)):
        job.note_submission(held=False)


def _submit_one(draft: Draft, dependency: str) -> str:
    try:
        return submission.submit(draft.job.folder, draft.sbatch, draft.options, runner.main, dependency)
    except (SlurmDown, KeyboardInterrupt):
        submission.cancel_held(str(draft.options["job-name"]))
        raise
