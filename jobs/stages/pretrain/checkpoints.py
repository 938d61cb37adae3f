"""Checkpoints that hold whole tensors, and so load on any number of ranks at any ZeRO stage."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sarto.configs.atomic import atomically, link_tree
from sarto.configs.checkpoints import RECORD, digest, newest_whole, write_checked
from sarto.configs.records import read_record

if TYPE_CHECKING:  # The planner looks at checkpoints too.
    import torch

_KEPT = 2


@dataclass
class State:
    """All there is to resume from, besides tensors: data order, masks and dropout follow from the step."""

    step: int = 0
    """Steps done."""
    tokens: int = 0
    seconds: float = 0.0
    """Spent in those steps."""
    loss_scale: float = 1.0
    held_out_losses: dict[str, float] = field(default_factory=dict)
    """By steps done."""


@dataclass(frozen=True)
class Checkpoints:
    """One folder for each, named for its step. Only the first rank writes or deletes."""

    folder: Path

    def write(self, state: State, parts: Iterable[tuple[str, dict[str, "torch.Tensor"]]]) -> None:
        """Build it aside, publish it by rename, and only then prune."""
        from safetensors.torch import save_file

        with atomically(self._path(state.step), reuse="partial") as aside:
            aside.mkdir(parents=True)
            digests = {}
            for name, tensors in parts:
                save_file(tensors, file := aside / f"{name}.safetensors")
                digests[file.name] = digest(file)
            write_checked(aside / RECORD, {"state": asdict(state), "files": digests})
        for step in self.steps()[:-_KEPT]:
            shutil.rmtree(self._path(step), ignore_errors=True)

    def steps(self) -> list[int]:
        return sorted(
            int(path.name[5:]) for path in self.folder.glob("*") if re.fullmatch(r"step-\d+", path.name)
        )

    def latest_whole(self) -> int:
        """The step of the newest one that is as it was written, or 0. Newer, torn ones are deleted."""
        steps = {self._path(step): step for step in reversed(self.steps())}
        return steps[path] if (path := newest_whole(steps)) else 0

    def adopt(self, other: "Checkpoints", step: int) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomically(self._path(step), reuse="partial") as aside:
            link_tree(other._path(step), aside)

    def state(self, step: int) -> State:
        return State(**read_record(self._path(step) / RECORD)["state"])

    def tensors(self, step: int, part: str) -> dict[str, "torch.Tensor"]:
        from safetensors.torch import load_file

        return load_file(self._path(step) / f"{part}.safetensors")

    def _path(self, step: int) -> Path:
        return self.folder / f"step-{step:08}"
