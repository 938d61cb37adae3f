"""Checkpoints that hold whole tensors, and so load on any number of ranks at any ZeRO stage."""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from sarto.configs.atomic import atomically
from sarto.configs.records import read_record, write_record

if TYPE_CHECKING:  # The planner looks at checkpoints too.
    import torch

log = logging.getLogger(__name__)

RECORD = "checkpoint.json"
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
                digests[file.name] = _digest(file)
            write_record(aside / RECORD, {"state": asdict(state), "files": digests})
        for step in self.steps()[:-_KEPT]:
            shutil.rmtree(self._path(step), ignore_errors=True)

    def steps(self) -> list[int]:
        return sorted(
            int(path.name[5:]) for path in self.folder.glob("*") if re.fullmatch(r"step-\d+", path.name)
        )

    def latest_whole(self) -> int:
        """The step of the newest one that is as it was written, or 0. Newer, torn ones are deleted."""
        for step in reversed(self.steps()):
            path = self._path(step)
            try:
                files = read_record(path / RECORD)["files"]
                if all(_digest(path / name) == digest for name, digest in files.items()):
                    return step
            except (FileNotFoundError, ValueError, KeyError):
                pass
            log.warning("The checkpoint of step %d is damaged. Falling back to what came before it.", step)
            shutil.rmtree(path)
        return 0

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


def link_tree(source: Path, target: Path) -> None:
    """A copy that takes no room, where the file system has hard links. Neither side may be written to."""

    def link(old: str, new: str) -> None:
        Path(new).unlink(missing_ok=True)
        try:
            os.link(old, new)
        except OSError:
            shutil.copy(old, new)

    shutil.copytree(source, target, copy_function=link, dirs_exist_ok=True)


def _digest(file: Path) -> str:
    with file.open("rb") as source:
        return hashlib.file_digest(source, xxhash.xxh3_128).hexdigest()
