"""A stage: one result in the store, named by all that makes it."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypedDict


def digest_of(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


class Labels(TypedDict, total=False):
    """What a stage is in its recipe. Changing a label changes no key."""

    corpus: str
    task: str
    encoder: str
    encoders: list[str]
    fill_mask: str
    group: str
    seed: int
    ensemble: str
    script: str
    metric: str
    bytes: int
    """The size of its text or its weights."""
    peers: int
    """How many trials can start at the same moment as this one."""
    awaited: dict[str, list[str]]
    """For each of its locations that a script writes, that input's role and the path within its output."""
    files: dict[str, str]
    """The user's files that it reads beside those, with their fingerprints at submission."""
    identity: Any
    """For a stage that can be reused, the settings that its key is made of."""
    auto_precision: bool
    """Its settings and key say bf16 because the recipe says `auto`. A GPU without bf16 may use fp16."""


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


def changed_settings(earlier: Stage, stage: Stage) -> Iterator[str]:
    """Such as `lr changed`. A setting that the earlier one's release did not have is no change."""

    def changed(then: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
        for name, value in now.items():
            if isinstance(value, dict) and isinstance(then.get(name), dict):
                yield from changed(then[name], value)
            elif then.get(name, value) != value:
                yield "its files changed" if name == "fingerprint" else f"{name} changed"

    return changed(earlier.settings, stage.settings)


def entries_read(stages: Iterable[Stage]) -> set[str]:
    return {entry for stage in stages for entry in stage.reads.values()}
