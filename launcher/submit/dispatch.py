"""From stages to submitted jobs, with one writer for each stage. All of it needs the workspace's lock."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

from sarto.configs.atomic import write_atomically
from sarto.configs.schema.site import Site
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.job import Job, jobs_of
from sarto.jobs.runtime.provenance import provenance
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kinds import KINDS
from sarto.jobs.store.run import Run
from sarto.jobs.store.stage import Stage, digest_of
from sarto.jobs.store.store import Store
from sarto.launcher.backends.backend import Draft, NoRoom, Shared
from sarto.launcher.backends.backends import backend_of, wait_until_settled
from sarto.launcher.planning.grouping import plan_jobs
from sarto.launcher.submit.code_snapshot import CodeSnapshot
from sarto.launcher.terminal import say


@dataclass(frozen=True)
class Underway:
    """What earlier submissions are making."""

    jobs: Shared
    finished: set[str]
    doomed: list[Job]
    """Live jobs that cannot succeed, and could still write to a stage which is about to get another."""


def run_here(store: Store, stage: Stage) -> None:
    """Compute a stage in this process."""
    store.discard(store.scratch(stage).parent)
    kind = KINDS[stage.kind]
    context = Context(stage.name, kind.read(stage), store.inputs(stage), store.scratch(stage))
    context.out.mkdir(parents=True)
    try:
        kind.run(context)
    except BaseException:
        store.discard(context.scratch.parent)
        raise
    store.publish(stage, provenance(context.scratch, kind.origin(stage)))


def store_copies(store: Store, plan: Graph) -> None:
    """What the login node copied for jobs, such as scripts' code. What a purge has removed is put back."""
    for found in (found for of_kind in plan.found.values() for found in of_kind.values()):
        for name, content in found.copies.items():
            if not (path := store.path / name).is_file() or path.stat().st_size != len(content):
                path.parent.mkdir(exist_ok=True)
                write_atomically(path, content)


def find_underway(store: Store, stages: Sequence[Stage], forgotten: Collection[str]) -> Underway:
    """Sort stages into the finished, those in a job that can be relied on, and the rest.

    `forgotten` are entries that count as unfinished whatever the store holds.
    """
    kept = [stage for stage in stages if stage.entry not in forgotten]
    while True:
        finished = store.finished(kept)
        claims = {stage.entry: jobs_of(store, stage) for stage in stages if stage.entry not in finished}
        activities = wait_until_settled([job for jobs in claims.values() for job in jobs])
        # A job can have published and ended between the two looks.
        if store.finished(kept) == finished:
            break
    # A job needs only what it reads itself, so a purge further up is no reason to end it.
    readable = finished | {stage.entry for stage in kept if stage.entry in claims and store.is_current(stage)}
    doomed: set[Job] = set()
    while True:
        reliable, known = {}, len(doomed)
        for stage in stages:
            if live := [job for job in claims.get(stage.entry, ()) if activities[job].live]:
                supplied = all(entry in readable or entry in reliable for entry in stage.reads.values())
                whole = live[-1] == claims[stage.entry][-1] and activities[live[-1]].self_sufficient
                if supplied and whole and doomed.isdisjoint(live):
                    reliable[stage.entry] = live[-1]
                else:
                    doomed.update(live)
        if len(doomed) == known:
            return Underway(reliable, finished, list(doomed))


def draft_jobs(store: Store, stages: Sequence[Stage], run_name: str, site: Site) -> list[Draft]:
    drafts, code = [], CodeSnapshot(store)
    for job in plan_jobs(stages, site):
        stem = job.stages[0].kind + ("-array-" if job.shape.workers else "-")
        stem += digest_of([stage.entry for stage in job.stages])[:8]
        folders = (store.path / "jobs" / f"{stem}-{number}" for number in count(1))
        folder = next(folder for folder in folders if not folder.exists())
        drafts.append(Draft(job, Job(folder), run_name, site, code))
    return drafts


def submit(run: Run, drafts: list[Draft], site: Site, shared: Shared) -> list[Draft]:
    """Returns what was submitted: fewer and larger jobs, where there was no room for these."""
    if drafts:
        drafts[0].code.take()
    try:
        backend_of(site).submit(drafts, shared)
    except NoRoom as full:
        if not full.room:
            raise
        say(f"Slurm has room for {full.room} more of your jobs at most, so stages will share them.")
        stages = [stage for each in drafts if not each.planned.shape.workers for stage in each.planned.stages]
        site = site.model_copy(update={"max_jobs": full.room})
        return submit(run, draft_jobs(run.store, stages, run.name, site), site, shared)
    for job in (*(each.job for each in drafts), *shared.values()):
        run.link(f"logs/{job.folder.name}", job.folder)
    return drafts
