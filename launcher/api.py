"""Sarto from Python. What `__all__` names is public, and nothing else in the package is."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError, SartoError
from sarto.configs.loading.load import load_recipe, load_site
from sarto.configs.schema.recipe import Recipe
from sarto.configs.schema.site import Site
from sarto.launcher.loaded_model import Model
from sarto.launcher.monitor.status.snapshot import take_status
from sarto.launcher.submit.cancelling import cancel_run
from sarto.launcher.submit.following import follow, read_results
from sarto.launcher.submit.launch import intend, launch
from sarto.launcher.tracking.sending import sending_afterwards
from sarto.launcher.workspace.runs import Workspace

__all__ = [
    "InputError",
    "Model",
    "SartoError",
    "cancel",
    "evaluate",
    "export",
    "load_model",
    "load_recipe",
    "load_site",
    "predict",
    "results",
    "run",
    "status",
]

StrPath = str | os.PathLike[str]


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


def load_model(model: StrPath, *, gpu: bool | None = None) -> Model:
    """A model that stays in memory between calls. `gpu=None` uses a GPU if there is one."""
    return Model(model, gpu)


def predict(
    model: StrPath | Model,
    texts: Any,
    *,
    probabilities: bool = False,
    gpu: bool | None = None,
    columns: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """For each text, pair or row of a data frame, the line that `sarto predict` prints."""
    return _loaded(model, gpu).predict(texts, probabilities=probabilities, columns=columns)


def evaluate(model: StrPath | Model, data: Any, *, gpu: bool | None = None, **reading: Any) -> dict[str, Any]:
    """What `sarto evaluate --json` prints, for a file or a data frame. Other keywords say how to read it."""
    return _loaded(model, gpu).evaluate(data, **reading)


def export(
    source: StrPath,
    folder: StrPath,
    *,
    onnx: bool = False,
    int8: bool = False,
    max_loss: float | None = None,
    dev: StrPath | None = None,
    workspace: StrPath | None = None,
) -> Path:
    """Export a model, an encoder or a run as `sarto export` does, and return the new folder."""
    from sarto.launcher import exporting

    done = exporting.export(
        Path(source),
        Path(folder),
        onnx=onnx,
        int8=int8,
        max_loss=max_loss,
        dev=Path(dev) if dev else None,
        workspace=_workspace(workspace),
    )
    for warning in done.warnings:
        warnings.warn(warning, stacklevel=2)
    return Path(folder)


def _loaded(model: StrPath | Model, gpu: bool | None) -> Model:
    if not isinstance(model, Model):
        return Model(model, gpu)
    if gpu is not None:
        raise InputError("The model is loaded already. Pass `gpu` to `load_model` instead.")
    return model


def _workspace(path: StrPath | None) -> Workspace:
    return Workspace(Path(path or os.environ.get("SARTO_WORKSPACE") or "runs"))
