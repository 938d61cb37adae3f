"""The Slurm backend: the whole graph is queued at once, tied by dependencies, or none of it is."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import InputError, SartoError
from sarto.jobs.runtime.job import Job
from sarto.jobs.runtime.restart_policy import exclusions
from sarto.jobs.runtime.run_record import NODE_FAULTS
from sarto.launcher.backends.backend import Activity, Backend, Draft, NoRoom, NotYours, Shared
from sarto.launcher.backends.slurm_script import JOB_IDS, batch_job, write_relay
from sarto.launcher.terminal import say
from sarto.slurm.commands import SlurmDown, SlurmError, SlurmMissing, TooManyJobs
from sarto.slurm.query.fields import parse_number
from sarto.slurm.query.limits import exceeded_limits
from sarto.slurm.query.nodes import Node, Partition, list_partitions, reserved_nodes
from sarto.slurm.query.reasons import explain_reason
from sarto.slurm.query.tracking import Tracked, recall_jobs, track_jobs
from sarto.slurm.submit.capacity import eligible_nodes
from sarto.slurm.submit.request import check_options
from sarto.slurm.submit.submission import BatchJob, cancel, release

_NOT_THE_SITES = ("job-name", "signal", "kill-on-invalid-dep")
_NO_NODES_NOW = ("node configuration is not available", "node not available", "nodes are busy")


class SlurmBackend(Backend):
    detached = True

    def script(self, draft: Draft) -> str:
        return batch_job(draft).script()

    def check(self, drafts: Sequence[Draft], shared: Shared) -> None:
        """Slurm is asked about each distinct request."""
        for job in shared.values():
            if host := job.submission().get("host"):
                raise SartoError(
                    f"{job.orders.name} is being made outside Slurm, on {host}, "
                    "and a Slurm job cannot wait for that. Run again when it has ended, or cancel it."
                )
        checked, warnings = set(), dict[str, None]()
        for draft in drafts:
            batch = batch_job(draft)
            options = {k: v for k, v in batch.options.items() if k not in _NOT_THE_SITES}
            asked = " ".join(f"--{k}" + ("" if v is True else f"={v}") for k, v in options.items())
            try:
                if asked not in checked:
                    checked.add(asked)
                    check_options(batch.options, batch.shape)
                    warnings |= dict.fromkeys(_over_its_qos(batch))
                    batch.validate()
            except TooManyJobs:
                continue  # Submitting finds out how many fit.
            except (SlurmDown, SlurmMissing):
                raise
            except SlurmError as error:
                if away := _awaited_nodes(batch, error):
                    names = ", ".join(f"{node.name} is {node.state}" for node in away[:4])
                    warnings[f"some jobs will wait until nodes are back in service: {names}."] = None
                    continue
                reason = "; ".join(error.detail.splitlines())
                raise InputError(
                    f"Slurm would not take the job for {draft.planned.name}: {reason}\nIt asks for: {asked}\n"
                    "Change the site, or see what the cluster has with `sarto init site`."
                ) from None
        if drafts and (bad := (record := drafts[0].run_record).bad_nodes()):
            warnings[
                f"jobs avoid {', '.join(bad)} where they can, after two failures there in this run. "
                f"To undo that, delete {record.folder / NODE_FAULTS}."
            ] = None
        for warning in warnings:
            say(f"warning: {warning}", "yellow")

    def submit(self, drafts: Sequence[Draft], shared: Shared) -> None:
        """Jobs are held until all are in, so that a failure can take them back before any has started."""
        from sarto.jobs.runtime import runner

        last_id = {entry: job.submission()["ids"][-1] for entry, job in shared.items()}
        queued: list[str] = []
        taken, partitions = 0, list[Partition]()
        with suppress(SlurmError):  # Without them no node is excluded, and that is all.
            partitions = list_partitions(hidden=True)
        try:
            for draft in drafts:
                planned, batch = draft.planned, batch_job(draft)
                # A stage's own entry is there when an array was submitted to work on it first.
                awaited = {last_id[e] for e in planned.needs | {planned.stages[0].entry} if e in last_id}
                inputs = [f"afterok:{':'.join(sorted(awaited, key=int))}"] if awaited else []
                draft.create()
                write_relay(draft)
                batch = _avoiding_bad_nodes(draft, batch, partitions)
                name, ids = str(batch.options["job-name"]), list[str]()
                for _ in range(planned.copies):
                    conditions = inputs + [f"afterany:{earlier}" for earlier in ids[-1:]]
                    ids.append(batch.submit(runner.main, ",".join(conditions) or None))
                    queued.append(ids[-1])
                    taken += planned.shape.workers or 1
                    draft.job.note_submission(backend="slurm", name=name, ids=ids, held=True)
                write_atomically(draft.job.folder / JOB_IDS, "".join(f"{job_id}\n" for job_id in ids))
                last_id |= {stage.entry: ids[-1] for stage in planned.stages}
            # A submission that was killed outright left its jobs on hold. They are ours now.
            left = [job for job in set(shared.values()) if job.submission().get("held")]
            release([*self._live_ids(left), *queued])
        except BaseException as error:
            with suppress(SlurmError):
                cancel(queued)
            if isinstance(error, TooManyJobs):
                # An array that does not fit says nothing of whether single jobs would.
                raise NoRoom(taken + max(0, planned.shape.workers - 1)) from None
            raise
        for job in (*left, *(draft.job for draft in drafts)):
            job.note_submission(held=False)

    def query(self, jobs: Sequence[Job], recall: bool = False) -> dict[Job, Activity]:
        rows = track_jobs(_ids(jobs))
        activities = {job: _activity(job, rows) for job in jobs}
        # Accounting may know how a forgotten job ended, where the job itself could not say.
        mute = [job for job in jobs if recall and activities[job].state is None and _left_no_word(job)]
        rows = recall_jobs(_ids(mute))
        return activities | {job: Activity(state=own[0].state) for job in mute if (own := _own(job, rows))}

    def cancel(self, jobs: Sequence[Job]) -> None:
        """A job is marked only once Slurm has agreed, since its tasks would obey the marker regardless."""
        for _, group in groupby(sorted(jobs, key=_account), _account):
            own = list(group)
            try:
                cancel(self._live_ids(own))
            except SlurmError as error:
                if "permission denied" in error.detail.lower():
                    raise NotYours(own[0]) from None
                raise
            with suppress(NotYours):  # An operator may cancel a job in whose folder they cannot write.
                super().cancel(own)

    def _live_ids(self, jobs: Sequence[Job]) -> list[str]:
        return [job_id for now in self.query(jobs).values() for job_id in now.ids]


def _account(job: Job) -> tuple[bool, int]:
    """Others' come first, so that a refusal comes before any of the user's own jobs is lost."""
    return (owner := job.folder.stat().st_uid) == os.getuid(), owner


def _eligible(batch: BatchJob, partitions: Sequence[Partition]) -> list[Node]:
    default = {"partition": name} if (name := os.environ.get("SBATCH_PARTITION")) else {}
    return eligible_nodes({**default, **batch.options}, partitions)


def _awaited_nodes(batch: BatchJob, refusal: SlurmError) -> list[Node]:
    """`--test-only` gives one answer for a job that must wait for a drained node, and one too large."""
    if not any(phrase in refusal.detail for phrase in _NO_NODES_NOW):
        return []
    nodes = _eligible(batch, list_partitions(hidden=True))
    away = [node for node in nodes if not node.available]
    reservation = batch.options.get("reservation") or os.environ.get("SBATCH_RESERVATION")
    if reservation and (own := reserved_nodes(str(reservation))) is not None:
        nodes = [node for node in nodes if node.name in own]
        away = [node for node in away if node.name in own and node.state != "reserved"]
    return away if len(nodes) >= batch.shape.nodes else []


def _over_its_qos(batch: BatchJob) -> Iterator[str]:
    """Warnings and no refusal, since the limits of a partition's own QOS may take the place of these."""
    if not (qos := batch.options.get("qos") or os.environ.get("SBATCH_QOS")):
        return
    shape, minutes = batch.shape, parse_number(str(batch.options.get("time", ""))) or 0
    asked = {"node": shape.nodes, "cpu": shape.tasks * shape.cpus_per_task, "gres/gpu": shape.gpus}
    with suppress(SlurmError):
        for limit in exceeded_limits(str(qos), minutes, asked):
            what = {"node": "nodes", "cpu": "CPUs", "gres/gpu": "GPUs"}.get(limit.resource or "", "minutes")
            yield (
                f"a job asks for {limit.used} {what}, and {limit.owner} allows {limit.allowed}. Slurm may "
                "keep it waiting for ever. Ask for less in the site's `resources`, or choose another `qos`."
            )


def _avoiding_bad_nodes(draft: Draft, batch: BatchJob, partitions: Sequence[Partition]) -> BatchJob:
    """Also notes how many nodes the job can do without, for those that fail while it is queued."""
    usable = [node for node in _eligible(batch, partitions) if node.available]
    # Which nodes these leave it is not known.
    pinned = batch.options.keys() & {"nodelist", "nodefile", "reservation"}
    spare = 0 if pinned else max(0, len(usable) - batch.shape.nodes)
    draft.job.note_submission(exclude=str(batch.options.get("exclude", "")), spare_nodes=spare)
    nodes = exclusions(draft.job, draft.run_record.bad_nodes())
    return replace(batch, options={**batch.options, "exclude": nodes}) if nodes else batch


def _ids(jobs: Sequence[Job]) -> list[str]:
    return [job_id for job in jobs for job_id in job.submission()["ids"]]


def _own(job: Job, rows: Sequence[Tracked]) -> list[Tracked]:
    """The name guards against an id that Slurm has since given to another job."""
    submission = job.submission()
    return [row for row in rows if row.id in submission["ids"] and row.name == submission["name"]]


def _activity(job: Job, rows: Sequence[Tracked]) -> Activity:
    if not (own := _own(job, rows)):
        return Activity()
    row = min(
        own, key=lambda row: (not row.live, row.state == "PENDING", row.state == "CANCELLED", int(row.id))
    )
    waiting = None
    if row.live and row.state not in ("RUNNING", "COMPLETING", "CONFIGURING"):
        held = job.submission()["held"]
        waiting = (
            "its submission was cut short; run again to release it" if held else explain_reason(row.reason)
        )
    ids = tuple(sorted({row.id for row in own if row.live}, key=int))
    # An array is nothing without the job after it, and nor is a chain whose submission was cut short.
    whole = (job.folder / JOB_IDS).exists() and not job.orders.shape.workers
    return Activity(row.live, waiting, row.state, row.start, ids, whole)


def _left_no_word(job: Job) -> bool:
    last = [attempt.verdict() for attempt in job.attempts()[-1:]]
    return any(verdict is None or verdict.action in ("ended", "again") for verdict in last)
