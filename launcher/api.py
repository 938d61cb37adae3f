"""Sarto from Python. What `__all__` names is public, and nothing else in the package is."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from more_itertools import chunked

from sarto.configs.errors import InputError, SartoError
from sarto.configs.loading.load import load_recipe, load_site
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.launcher.monitor.status.snapshot import take_status
from sarto.launcher.submit.cancelling import cancel_run
from sarto.launcher.submit.following import follow, read_results
from sarto.launcher.submit.launch import intend, launch
from sarto.launcher.tracking.sending import sending_afterwards
from sarto.launcher.workspace.runs import Workspace

__all__ = [
    "InputError",
    "SartoError",
    "cancel",
    "load_recipe",
    "load_site",
    "predict",
    "results",
    "run",
    "status",
]

StrPath = str | os.PathLike[str]

_TEXTS_AT_ONCE = 1024


def run(
    recipe: Recipe | StrPath | Mapping[str, Any],
    site: Site | StrPath | None = None,
    *,
    workspace: StrPath | None = None,
    wait: bool = True,
    redo: Sequence[str] = (),
) -> Path:
    """Run or continue a recipe, and return the run's folder. On Slurm, `wait=False` only submits."""
    loaded = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    place = site if isinstance(site, Site) else load_site(site)
    launched = launch(intend(loaded, place, _workspace(workspace), redo))
    if wait or not launched.backend.detached:
        with sending_afterwards(launched.run, place):
            if launched.drafts or launched.shared:
                follow(launched)
    return launched.run.folder


def status(run: StrPath, *, workspace: StrPath | None = None) -> dict[str, Any]:
    """What `sarto status RUN --json` prints. A run is given by its name or folder."""
    return dict(take_status([_workspace(workspace).find_run(run)])[0])


def results(run: StrPath, *, workspace: StrPath | None = None) -> dict[str, Any]:
    """The run's `results.json`."""
    return read_results(_workspace(workspace).find_run(run))


def cancel(run: StrPath, *, workspace: StrPath | None = None) -> None:
    """Stop the run's jobs, except those that another run waits on."""
    cancel_run(_workspace(workspace).find_run(run))


def predict(
    model: StrPath,
    texts: Iterable[str | tuple[str, str]],
    *,
    probabilities: bool = False,
    gpu: bool | None = None,
) -> list[dict[str, Any]]:
    """For each text or pair, the line that `sarto predict` prints. `gpu=None` uses a GPU if there is one."""
    from sarto.jobs.models.loading import load_predictor
    from sarto.jobs.models.text_input import checked_input

    if isinstance(texts, str):
        raise InputError("`texts` is one string. Pass a list, such as [text].")
    predictor = load_predictor(Path(model), gpu)
    answers: list[dict[str, Any]] = []
    for batch in chunked(texts, _TEXTS_AT_ONCE):
        inputs = [checked_input(one, predictor.info.paired, n) for n, one in enumerate(batch, len(answers))]
        answers += predictor.info.kind.answer(predictor, inputs, probabilities)
    return answers


def _workspace(path: StrPath | None) -> Workspace:
    return Workspace(Path(path or os.environ.get("SARTO_WORKSPACE") or "runs"))
