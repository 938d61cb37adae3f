"""A stage: one result in the store, named by all that makes it."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypedDict


def digest_of(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


class Labels(TypedDict, total=False):
    """What a stage is in its recipe. None of it is in its key."""

    corpus: str
    task: str
    encoder: str
    encoders: list[str]
    fill_mask: str
    group: str
    seed: int
    ensemble: str
    bytes: int
    """The size of its text or its weights."""
    peers: int
    """How many trials can start at the same moment as this one."""


@dataclass(frozen=True)
class Stage:
    name: str
    """What one recipe calls it, such as `pretrain/mbert`. Two names can have one key."""
    kind: str
    key: str
    settings: dict[str, Any]
    """As they are stored. Its kind's `read` gives them their type."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The names of the stages that it reads, by role."""
    reads: dict[str, str] = field(default_factory=dict)
    """Their entries, by role."""
    labels: Labels = field(default_factory=lambda: Labels())
    family: str | None = None
    """Stages of one family differ only in `size`, and a larger one builds on the smaller ones."""
    size: int = 1

    @property
    def entry(self) -> str:
        """Its path within the store."""
        return f"{self.kind}/{self.key}"


def entries_read(stages: Iterable[Stage]) -> set[str]:
    return {entry for stage in stages for entry in stage.reads.values()}
