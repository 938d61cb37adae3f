"""What the store keeps about each finished stage. docs/formats.md describes the keys."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from sarto.configs.records import find_record

MANIFEST = "manifest.json"


class Origin(TypedDict):
    """Where a base encoder came from. A folder has no revision."""

    model: str
    revision: str | None


class Input(TypedDict):
    kind: str
    key: str
    digest: str | None


class Provenance(TypedDict):
    seconds: float
    cpus: float
    gpus: float
    versions: dict[str, str]
    published: int
    origin: NotRequired[Origin]


class Manifest(Provenance):
    kind: str
    key: str
    settings: dict[str, Any]
    inputs: dict[str, Input]
    family: str | None
    size: int
    files: dict[str, int]
    digest: str
    reused: NotRequired[str]
    """The key of the stage that computed these files, where that is another."""


@dataclass(frozen=True)
class StoreEntry:
    folder: Path
    manifest: Manifest

    def input(self, role: str) -> "StoreEntry | None":
        read = self.manifest.get("inputs", {}).get(role)
        return entry_at(self.folder.parents[1] / read["kind"] / read["key"]) if read else None


def entry_at(folder: Path) -> StoreEntry | None:
    manifest = find_record(folder / MANIFEST)
    return StoreEntry(folder.resolve(), manifest) if manifest else None
