"""One stage outside any recipe, as a run of its own, so that `status`, `logs` and `cancel` work on it."""

import shutil
import uuid

from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.jobs.stages.kind import S, StageKind
from sarto.jobs.store.run import Run
from sarto.launcher.backends.backends import backend_of
from sarto.launcher.submit import dispatch
from sarto.launcher.submit.launch import Launched, interruptible
from sarto.launcher.workspace.lock import locked
from sarto.launcher.workspace.runs import Workspace
from sarto.slurm.submit.request import check_folder


def start_errand(kind: StageKind[S], settings: S, site: Site, workspace: Workspace) -> Launched:
    """Its key is random: it is about the world outside the store, and is never found done."""
    check_folder(workspace.path)
    backend = backend_of(site)
    site = backend.fit(site)
    stage = kind.stage(kind.name, settings, uuid.uuid4().hex)
    name, store, underway = f"{kind.name}-{stage.key[:6]}", workspace.store, dispatch.Underway()
    with interruptible(), locked(store):
        drafts = dispatch.draft_jobs(store, [stage], name, site)
        backend.check(drafts, {})
        run = workspace.save_run(Recipe(name=name), [stage], {})
        return Launched(run, backend, dispatch.submit(run, drafts, site, underway), underway)


def remove_errand(run: Run) -> None:
    run.store.remove(run.stages[0])
    shutil.rmtree(run.folder)
