"""Where a model came from, as far as the store's manifests tell. Outside a store they tell nothing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from more_itertools import always_iterable

from sarto.jobs.models.ensemble import member_folders
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.store.manifest import StoreEntry, entry_at
from sarto.jobs.sweep.ledger import SEARCH_FILE, best, read_ledger

T = TypeVar("T", str, int)


def task_of(model: Path) -> StoreEntry | None:
    """The user's whole task, also for a model that learnt from some of its folds."""
    entry = entry_at(model)
    task = entry.input("task") if entry else None
    return task and (task.input("task") or task)


def encoder_history(model: Path) -> list[StoreEntry]:
    """The base, then each vocabulary and pretraining stage that led to the encoder that was fine-tuned.

    Last come the fine-tuning and the stages that made this model from its result, such as averaging.
    """
    entry, role = entry_at(model), "encoder"
    history: list[StoreEntry] = []
    while entry and (source := entry.input("model.0")):
        history.insert(0, entry)
        entry = source
    history[:0] = [entry] if entry else []
    if entry and (search := entry.input("search")):
        winner = best(read_ledger(search.folder / SEARCH_FILE))
        role = f"encoder.{winner.encoder}" if winner else role
    return stages_up_to(entry and entry.input(role)) + history


def stages_up_to(encoder: StoreEntry | None) -> list[StoreEntry]:
    """The base, then each stage that changed it, down to this encoder."""
    return [*stages_up_to(encoder.input("encoder")), encoder] if encoder else []


def task_columns(model: Path, given_as: type[T]) -> dict[str, T | list[T]]:
    """The columns that the model's task gave by header, or by number. An export keeps only the headers."""
    # A group only matters to a model whose context ends with it.
    unused = None if read_model_info(model).form.get("context") else "group"
    return {
        role: given
        for role, given in _task_settings(model).get("columns", {}).items()
        if given and role != unused and all(isinstance(one, given_as) for one in always_iterable(given))
    }


def task_notation(model: Path) -> dict[str, Any]:
    """The reading settings by which the model's task understood its labels."""
    settings = _task_settings(model)
    return {name: settings[name] for name in ("labels", "label_separator") if settings.get(name)}


def _task_settings(model: Path) -> Mapping[str, Any]:
    task = task_of(model)
    return task.manifest["settings"] if task else read_model_info(model).details


def is_refitted(model: Path) -> bool:
    """Whether it, or one of its members, has learnt from dev's labels."""
    members = (folder for folder, _ in member_folders(model))
    return bool(read_model_info(model).settings.get("refit")) or any(map(is_refitted, members))
