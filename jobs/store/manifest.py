"""What the store keeps about each finished stage. docs/formats.md describes the keys."""

from typing import Any, NotRequired, TypedDict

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
