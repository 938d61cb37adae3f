"""`sarto run`: plan a recipe, check it, and hand what is left of it to a backend."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sarto.configs.errors import InputError
from sarto.configs.recipe import Recipe
from sarto.configs.site import RESOURCE_CLASSES, Site
from sarto.corpus.sources import check_sources, survey
from sarto.jobs.job import jobs_of
from sarto.jobs.stage import Stage
from sarto.launcher import dispatch
from sarto.launcher.activity import observe
from sarto.launcher.backends.draft import Draft
from sarto.launcher.backends.machine import fit_to_this_machine
from sarto.launcher.lock import locked
from sarto.launcher.planning.disk import check_disk
from sarto.launcher.planning.graph import Plan, plan_recipe
from sarto.launcher.planning.kinds import KINDS
from sarto.launcher.planning.sources import find_sources, placed
from sarto.launcher.terminal import say
from sarto.launcher.workspace import PLAN, RESULTS, Run, Workspace, select_stages
from sarto.slurm.script import check_folder


@dataclass(frozen=True)
class Intent:
    """A recipe planned for a site, before anything has been changed."""

    recipe: Recipe
    site: Site
    workspace: Workspace
    plan: Plan
    redo: list[Stage]

    def unfinished(self) -> list[Stage]:
        """Each stage that has to be made, or to be looked at again once its inputs are."""
        stages, store = self.plan.stages, self.workspace.store
        finished = store.finished(
            stage for stage in stages if stage.entry not in {s.entry for s in self.redo}
        )
        folder = self.workspace.path / self.recipe.name
        if not (
            (folder / RESULTS).exists()
            and (folder / PLAN).exists()
            and Run(folder, store).stages[-1].key == stages[-1].key
        ):
            finished.discard(stages[-1].entry)
        return [stage for stage in stages if stage.entry not in finished]


@dataclass(frozen=True)
class Launched:
    run: Run
    site: Site
    drafts: list[Draft]
    underway: dispatch.Underway


def intend(recipe: Recipe, site: Site, workspace: Workspace, redo: Sequence[str] = ()) -> Intent:
    check_folder(workspace.path)
    if site.backend == "local":
        site = fit_to_this_machine(site)
    plan = plan_recipe(recipe, site, find_sources(recipe, site, workspace))
    if len(plan.stages) == 1:
        raise InputError(f"The recipe '{recipe.name}' is empty. `sarto init demo` writes one to start from.")
    folder = workspace.path / recipe.name
    if (
        folder.exists()
        and not {PLAN, "history", "recipe.yaml"} & {path.name for path in folder.iterdir()}
        and any(folder.iterdir())
    ):
        raise InputError(
            f"{folder} exists and is not a run. Give the recipe another `name`, or use --workspace."
        )
    for name in site.resources.keys() - RESOURCE_CLASSES:
        try:
            select_stages(plan.stages, name)
        except InputError as error:  # Not refused, as one site serves many recipes.
            say(f"warning: the site's resources.{name} is unused. {error}", "yellow")
    return Intent(
        recipe, site, workspace, plan, [s for name in redo for s in select_stages(plan.stages, name)]
    )


def check_files(intent: Intent, stages: Sequence[Stage]) -> None:
    """Read labelled files through, and a sample of each corpus."""
    for stage in stages:
        warnings: Sequence[str] = ()
        if stage.kind == "task":
            from sarto.jobs.task import check_task

            with placed(key := f"tasks.{stage.labels['task']}"):
                warnings = check_task(intent.recipe.tasks[stage.labels["task"]]).warnings
        elif stage.kind == "shard":
            corpus = intent.recipe.corpora[stage.labels["corpus"]]
            with placed(key := f"corpora.{stage.labels['corpus']}"):
                warnings = check_sources(corpus, survey(corpus))
        for warning in warnings:
            say(f"warning: {key}: {warning}", "yellow")


def launch(intent: Intent) -> Launched:
    """Submit all that is neither finished nor under way. A local site's jobs are only claimed."""
    store, site, stages, name = intent.workspace.store, intent.site, intent.plan.stages, intent.recipe.name
    unfinished = intent.unfinished()
    check_files(intent, unfinished)
    if site.check_disk:
        check_disk(
            [stage for stage in unfinished if not store.scratch(stage).exists()], intent.workspace.path
        )
    with interruptible(), locked(store):
        _forget(intent)
        for stage in stages:
            if KINDS[stage.kind].resource_class is None and not store.is_current(stage):
                say(f"Preparing {stage.name}")
                with placed(stage.name):
                    dispatch.run_here(store, stage)
        underway = dispatch.find_underway(store, stages)
        finished = store.finished(stages)
        due = [stage for stage in stages if stage.entry not in finished and stage.entry not in underway.jobs]
        # A report alone is not worth a wait in the queue.
        report_only = due == stages[-1:] and not underway.jobs
        drafts = [] if report_only else dispatch.draft(store, due, name, site) if due else []
        dispatch.check(drafts, site, underway)
        run = intent.workspace.save_run(intent.recipe, stages, intent.plan.links)
        if report_only:
            dispatch.run_here(store, stages[-1])
        elif drafts or underway.jobs:
            drafts = dispatch.submit(run, drafts, site, underway)
    return Launched(run, site, drafts, underway)


def _forget(intent: Intent) -> None:
    """Remove what is to be redone, and the note that the report is written if it no longer is."""
    store, unfinished = intent.workspace.store, intent.unfinished()
    if intent.redo:
        affected = {stage.entry for stage in intent.redo}
        for stage in intent.plan.stages:
            if not affected.isdisjoint(stage.reads.values()):
                affected.add(stage.entry)
        jobs = [job for stage in unfinished if stage.entry in affected for job in jobs_of(store, stage)]
        if busy := [job for job, activity in observe(jobs).items() if activity.live]:
            raise InputError(
                f"--redo would affect {busy[0].orders.name}, which is queued or running. Cancel it first."
            )
    for stage in intent.redo:
        store.remove(stage)
    if intent.plan.stages[-1] in unfinished:
        store.discard(store.folder(intent.plan.stages[-1]))


@contextmanager
def interruptible() -> Iterator[None]:
    """Treat TERM and a closed terminal as Ctrl-C, so that what is half done is taken back."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    wanted = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, signal.default_int_handler) for number in wanted}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
