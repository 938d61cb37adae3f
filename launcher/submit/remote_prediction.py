"""`sarto predict --site`: checked here, and computed by jobs."""

import shutil
import sys
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_site
from sarto.configs.records import read_content
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.corpus.readers.files import data_files, fingerprints
from sarto.jobs.models.settings import PredictSettings
from sarto.jobs.models.stream import Predicted, check_prediction
from sarto.jobs.stages.predict import KIND, PREDICTIONS, SUMMARY
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store
from sarto.launcher.backends.backends import backend_of, stop, wait_until_settled
from sarto.launcher.submit import dispatch
from sarto.launcher.submit.following import follow
from sarto.launcher.submit.launch import Launched, interruptible, remove_errand
from sarto.launcher.terminal import say
from sarto.launcher.workspace.lock import locked
from sarto.launcher.workspace.runs import Workspace
from sarto.slurm.submit.request import check_folder

_FILES_TO_CHECK_HERE = 50


def predict_as_job(asked: PredictSettings, site: str, workspace: Path, wait: bool) -> Predicted | None:
    """With an `output` and no `wait`, Slurm's jobs are only submitted, and there is no result yet."""
    place = load_site(site)
    check_prediction(asked, _FILES_TO_CHECK_HERE)
    launched = _start(asked, place, Workspace(workspace))
    run = launched.run
    if asked.output and launched.backend.detached and not wait:
        say(f"Submitted. Follow it with `sarto status {run.name}`. The predictions go to {asked.output}.")
        return None
    follow(launched)
    folder = run.store.folder(run.stages[0])
    with (folder / PREDICTIONS).open("rb") as predictions:
        shutil.copyfileobj(predictions, sys.stdout.buffer)
    done = Predicted(**read_content(folder / SUMMARY))
    remove_errand(run)
    return done


def _start(asked: PredictSettings, site: Site, workspace: Workspace) -> Launched:
    """The same command is the same run, so it finds the batches that a stopped or failed one saved."""
    check_folder(workspace.path)
    backend, store = backend_of(site), workspace.store
    site, stage = backend.fit(site), _stage(asked, store)
    name = f"{KIND.name}-{stage.key[:6]}"
    with interruptible(), locked(store):
        underway = dispatch.find_underway(store, [stage], {stage.entry})
        if underway.jobs:
            raise InputError(
                f"This prediction is already queued or running. Follow it with `sarto status {name}`, or "
                f"stop it with `sarto cancel {name}`."
            )
        drafts = dispatch.draft_jobs(store, [stage], name, site)
        backend.check(drafts, {})
        stop(underway.doomed)
        wait_until_settled(underway.doomed)
        store.discard(store.folder(stage))  # The files may have changed since it last finished.
        for file, shared in zip(asked.files, KIND.read(stage).files, strict=True):
            if file.is_copy:
                shared.path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file.path, shared.path)
        run = workspace.save_run(Recipe(name=name), [stage], {})
        return Launched(run, backend, dispatch.submit(run, drafts, site, {}), {})


def _stage(asked: PredictSettings, store: Store) -> Stage:
    """With paths that the nodes can find. A copy of standard input goes into the stage's scratch."""
    asked = asked.model_copy(update={name: path.resolve() for name, path in asked if isinstance(path, Path)})
    sources = [
        fingerprints(str(file.path)) if file.is_copy else str(file.path.resolve()) for file in asked.files
    ]
    identity = [asked.identity("files"), sources]
    scratch = store.scratch(KIND.stage(KIND.name, asked, identity))
    files = tuple(
        file.model_copy(
            update={"path": scratch / f"{n}{file.path.name}" if file.is_copy else file.path.absolute()}
        )
        for n, file in enumerate(asked.files)
    )
    size = sum(part.stat().st_size for file in asked.files for part in data_files(file.path))
    return KIND.stage(KIND.name, asked.model_copy(update={"files": files}), identity, labels={"bytes": size})
