"""Where a model came from, as far as the store's manifests tell. Outside a store they tell nothing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sarto.configs.records import find_record
from sarto.jobs.models.ensemble.predictor import member_folders
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.store.manifest import MANIFEST
from sarto.jobs.sweep.ledger import SEARCH_FILE, best, read_ledger


@dataclass(frozen=True)
class Source:
    """One entry of the store."""

    folder: Path
    manifest: dict[str, Any]

    def input(self, role: str) -> "Source | None":
        read = self.manifest.get("inputs", {}).get(role)
        return source_of(self.folder.parents[1] / read["kind"] / read["key"]) if read else None


def source_of(folder: Path) -> Source | None:
    manifest = find_record(folder / MANIFEST)
    return Source(folder.resolve(), manifest) if manifest else None


def task_of(model: Path) -> Source | None:
    source = source_of(model)
    return source.input("task") if source else None


def encoder_history(model: Path) -> list[Source]:
    """The base, then each vocabulary and pretraining stage that led to the encoder that was fine-tuned."""
    source, role = source_of(model), "encoder"
    if source and (search := source.input("search")):
        winner = best(read_ledger(search.folder / SEARCH_FILE))
        role = f"encoder.{winner.encoder}" if winner else role
    history: list[Source] = []
    while source and (source := source.input(role)):
        history.insert(0, source)
        role = "encoder"
    return history


def named_columns(model: Path) -> dict[str, str]:
    """The headers that the model's task named for text, label and id. An export carries them along."""
    if task := task_of(model):
        given = task.manifest["settings"].get("columns", {})
        return {role: name for role, name in given.items() if isinstance(name, str)}
    return read_model_info(model).details.get("columns", {})


def numbered_columns(model: Path) -> dict[str, int]:
    """The columns that the model's task gave by number."""
    given = task.manifest["settings"].get("columns", {}) if (task := task_of(model)) else {}
    return {role: number for role, number in given.items() if isinstance(number, int)}


def is_refitted(model: Path) -> bool:
    """Whether it, or one of its members, has learnt from dev's labels."""
    members = (folder for folder, _ in member_folders(model))
    return bool(read_model_info(model).settings.get("refit")) or any(map(is_refitted, members))
