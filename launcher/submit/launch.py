"""Planning a recipe or an errand, checking it, and handing what is left of it to a backend."""

import shutil
import signal
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from sarto.configs.errors import InputError, placed
from sarto.configs.records import find_record
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import RESOURCE_CLASSES, Site
from sarto.jobs.runtime.job import all_jobs
from sarto.jobs.stages.graph import Graph
from sarto.jobs.stages.kind import S, StageKind
from sarto.jobs.stages.kinds import KINDS, resource_class
from sarto.jobs.stages.report import is_quick
from sarto.jobs.stages.reuse import FinishedWork
from sarto.jobs.stages.script_outputs import awaits_scripts
from sarto.jobs.store.run import PLAN, RESULTS, Run, select_stages
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store
from sarto.launcher.backends.backend import Backend, Draft, Shared
from sarto.launcher.backends.backends import backend_of, observe, stop, wait_until_settled
from sarto.launcher.planning.budget import check_budget
from sarto.launcher.planning.sizing import check_disk
from sarto.launcher.report.write import report_finished_variants
from sarto.launcher.submit import dispatch
from sarto.launcher.terminal import say
from sarto.launcher.variants.planning import plan_variants
from sarto.launcher.workspace.lock import locked, stage_lock
from sarto.launcher.workspace.pinned_bases import pin_saved_recipes
from sarto.launcher.workspace.runs import Workspace
from sarto.slurm.submit.request import check_folder


@dataclass(frozen=True)
class Intent:
    """A recipe planned for a site, before anything has been changed."""

    recipe: Recipe
    site: Site
    workspace: Workspace
    plan: Graph
    redo: list[Stage]
    variants: Sequence[Graph] = ()

    def is_reported(self) -> bool:
        """Whether the run's folder holds results, and they are this plan's."""
        folder = self.workspace.path / self.recipe.name
        if not (folder / RESULTS).exists() or not find_record(folder / PLAN):
            return False
        return Run(folder, self.workspace.store).stages[-1].key == self.plan.stages[-1].key

    def unfinished(self) -> list[Stage]:
        """Each stage that has to be made, or to be looked at again once its inputs are."""
        stages, redone = self.plan.stages, {stage.entry for stage in self.redo}
        kept = [stage for stage in stages[: None if self.is_reported() else -1] if stage.entry not in redone]
        finished = self.workspace.store.finished(kept)
        return [stage for stage in stages if stage.entry not in finished]


@dataclass(frozen=True)
class Launched:
    run: Run
    backend: Backend
    drafts: list[Draft]
    shared: Shared


def intend(recipe: Recipe, site: Site, workspace: Workspace, redo: Sequence[str] = ()) -> Intent:
    check_folder(workspace.path)
    site = backend_of(site).fit(site)
    folder = workspace.path / recipe.name
    runs = sorted(workspace.runs_and_history(), key=lambda run: run.folder != folder)
    plan, variants = plan_variants(recipe, site, runs, workspace.store)
    if len(plan.stages) == 1:
        raise InputError(f"The recipe '{recipe.name}' is empty. `sarto init demo` writes one to start from.")
    contents = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if contents and contents.isdisjoint({PLAN, "history", "recipe.yaml"}):
        raise InputError(
            f"{folder} exists and is not a run. Give the recipe another `name`, or use --workspace."
        )
    for name in site.resources.keys() - RESOURCE_CLASSES:
        try:
            select_stages(plan.stages, name)
        except InputError as error:  # Not refused, as one site serves many recipes.
            say(f"warning: the site's resources.{name} is unused. {error}", "yellow")
    redone = [stage for name in redo for stage in select_stages(plan.stages, name)]
    return Intent(recipe, site, workspace, plan, redone, variants)


def check_files(stages: Sequence[Stage]) -> None:
    """What a script has yet to write is checked by the job that reads it."""
    ready = (stage for stage in stages if not awaits_scripts(stage))
    for warning in dict.fromkeys(warning for stage in ready for warning in KINDS[stage.kind].check(stage)):
        say(f"warning: {warning}", "yellow")


def launch(intent: Intent) -> Launched:
    """Submit all that is neither finished nor under way."""
    store, site, stages, name = intent.workspace.store, intent.site, intent.plan.stages, intent.recipe.name
    unfinished = intent.unfinished()
    check_files(unfinished)
    if site.check_disk:
        unstarted = [stage for stage in unfinished if not store.scratch(stage).exists()]
        check_disk(unstarted, intent.workspace.path)
    with interruptible():
        _prepare(store, [stage for stage in stages if not stage.reads])
    with interruptible(), locked(store):
        _refuse_to_disturb(intent)
        _prepare(store, stages, intent.redo)  # The rest, and what `gc` has deleted in between.
        for stage in unfinished:
            KINDS[stage.kind].check_inputs(stage, intent.plan.named, store)
        redone = [stage for stage in intent.redo if resource_class(stage)]
        forgotten = {stage.entry for stage in redone + ([] if intent.is_reported() else stages[-1:])}
        underway = dispatch.find_underway(store, stages, forgotten)
        underway.finished.update(_reuse_finished_work(store, stages, underway, forgotten))
        due = [stage for stage in stages if stage.entry not in underway.finished | underway.jobs.keys()]
        # A report alone is not worth a wait in the queue, unless it has a large corpus to read.
        report_only = due == stages[-1:] and not underway.jobs and is_quick(stages[-1], store)
        drafts = dispatch.draft_jobs(store, due, name, site) if due and not report_only else []
        check_budget(drafts)
        backend_of(site).check(drafts, underway.jobs)

        # Nothing has been given up before this line, since Slurm might have refused the work.
        for job in underway.doomed:
            say(f"Replacing the job for {job.orders.name}: something that it needs has to be made again.")
        stop(underway.doomed)
        wait_until_settled(underway.doomed)
        for stage in redone:
            store.remove(stage)
        if stages[-1] in due:
            store.discard(store.folder(stages[-1]))
        run = intent.workspace.save_run(intent.recipe, stages, intent.plan.links, intent.variants)
        pin_saved_recipes(run)
        report_finished_variants(run)
        if report_only:
            dispatch.run_here(store, stages[-1])
        elif drafts or underway.jobs:
            dispatch.store_copies(store, intent.plan)
            drafts = dispatch.submit(run, drafts, site, underway.jobs)
    return Launched(run, backend_of(site), drafts, underway.jobs)


def _prepare(store: Store, stages: Sequence[Stage], redo: Sequence[Stage] = ()) -> None:
    """Make the login node's stages. Each has a lock of its own, so a download holds up no other command."""
    for stage in stages:
        if resource_class(stage) is None and (stage in redo or not store.is_current(stage)):
            with locked(store, stage_lock(stage.entry)), placed(stage.name):
                if stage in redo or not store.is_current(stage):
                    say(f"Preparing {stage.name}")
                    dispatch.run_here(store, stage)


def _reuse_finished_work(
    store: Store, stages: Sequence[Stage], underway: dispatch.Underway, forgotten: set[str]
) -> set[str]:
    """Spare a stage the queue, where its inputs are there to show that its work has been done before.

    Returns the entries that are then finished.
    """
    claimed = underway.jobs.keys() | {stage.entry for job in underway.doomed for stage in job.stages}
    finished, done = set(underway.finished), FinishedWork(store)
    for stage in stages:
        free = stage.entry not in finished and stage.entry not in claimed and stage.entry not in forgotten
        if free and finished.issuperset(stage.reads.values()):
            if store.is_current(stage):
                finished.add(stage.entry)
            elif done.reuse_for(KINDS[stage.kind], stage):
                say(f"Reusing an earlier result for {stage.name}: what it reads has not changed.")
                finished.add(stage.entry)
    return finished


def _refuse_to_disturb(intent: Intent) -> None:
    """`--redo` may not remove what a live job, of any run, is making or is going to read."""
    if not intent.redo:
        return
    affected = {stage.entry for stage in intent.redo}
    for stage in intent.plan.stages:
        if not affected.isdisjoint(stage.reads.values()):
            affected.add(stage.entry)
    store = intent.workspace.store
    for job, activity in observe(all_jobs(store)).items():
        touched = {entry for stage in job.stages for entry in (stage.entry, *stage.reads.values())}
        if activity.live and touched & affected and not all(map(store.is_current, job.stages)):
            raise InputError(
                f"--redo would affect {job.orders.name}, which is queued or running. Cancel it first."
            )


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat TERM and a closed terminal as Ctrl-C, so that what is half done is taken back."""
    with ExitStack() as afterwards:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:
                    earlier = signal.signal(number, signal.default_int_handler)
                    afterwards.callback(signal.signal, number, earlier)
        yield


def start_errand(kind: StageKind[S], settings: S, site: Site, workspace: Workspace) -> Launched:
    """One stage outside any recipe, as a run of its own, so that `status`, `logs` and `cancel` work on it.

    Its key is random: it is about the world outside the store, and is never found done.
    """
    check_folder(workspace.path)
    backend = backend_of(site)
    site = backend.fit(site)
    stage = kind.stage(kind.name, settings, uuid.uuid4().hex)
    name, store = f"{kind.name}-{stage.key[:6]}", workspace.store
    with interruptible(), locked(store):
        drafts = dispatch.draft_jobs(store, [stage], name, site)
        backend.check(drafts, {})
        run = workspace.save_run(Recipe(name=name), [stage], {})
        return Launched(run, backend, dispatch.submit(run, drafts, site, {}), {})


def remove_errand(run: Run) -> None:
    run.store.remove(run.stages[0])
    shutil.rmtree(run.folder)
