"""What a recipe points to outside itself, looked at on the login node."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sarto.configs.errors import InputError, suggest
from sarto.configs.schema.recipe import Encoder, Recipe
from sarto.configs.schema.site import Site
from sarto.configs.schema.task import Task
from sarto.corpus.readers.files import data_files, extension
from sarto.corpus.shards.sources import survey
from sarto.jobs.stages.base import hub
from sarto.jobs.stages.graph import Found, Sources
from sarto.launcher.workspace.runs import Workspace


def find_sources(recipe: Recipe, site: Site, workspace: Workspace) -> Sources:
    bases, corpora, tasks = {}, {}, {}
    for name, task in recipe.tasks.items():
        with placed(f"tasks.{name}"):
            tasks[name] = _find_task(task)
    for name, corpus in recipe.corpora.items():
        with placed(f"corpora.{name}"):
            found = survey(corpus)
            corpora[name] = Found(found.fingerprint, {"fingerprint": found.fingerprint}, found.bytes)
    for name, encoder in recipe.encoders.items():
        if encoder.base not in recipe.encoders:
            hint = suggest(encoder.base, recipe.encoders.keys() - {name})
            with placed(f"encoders.{name}.base", hint if hint.startswith("Did") else ""):
                bases[name] = _find_base(encoder, recipe.name, site, workspace)
    return Sources(bases, corpora, tasks)


@contextmanager
def placed(key: str, hint: str = "") -> Iterator[None]:
    """Say which part of the recipe an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error} {hint}".strip()) from None


def _find_task(task: Task) -> Found:
    paths = {"train": task.train, "dev": task.dev, "test": task.test}
    files = {split: data_files(path) for split, path in paths.items() if path}
    identity = {
        split: [[extension(file.name), _digest(file)] for file in found] for split, found in files.items()
    }
    return Found(identity, {}, sum(file.stat().st_size for found in files.values() for file in found))


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def _find_base(encoder: Encoder, run_name: str, site: Site, workspace: Workspace) -> Found:
    """A hub model stays at the commit that a run of this workspace already uses, this run's own first."""
    if Path(encoder.base).is_absolute():
        return hub.find_folder(Path(encoder.base))
    for run in sorted(workspace.runs_and_history(), key=lambda run: run.folder != workspace.path / run_name):
        for stage in run.stages:
            pinned = stage.kind == "base" and "asked" in stage.settings
            if pinned and (stage.settings["origin"]["model"], stage.settings["asked"]) == (
                encoder.base,
                encoder.revision,
            ):
                return Found(
                    stage.settings["origin"],
                    stage.settings | {"cache": site.model_cache},
                    stage.labels["bytes"],
                )
    return hub.find_on_hub(encoder.base, encoder.revision, site.model_cache)
