"""A trial's checkpoints: files of `torch.save`, each with the one before it to fall back on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sarto.configs.atomic import atomically
from sarto.configs.checkpoints import is_whole, newest_whole
from sarto.configs.errors import SartoError

_FORMAT = 1


@dataclass(frozen=True)
class CheckpointFile:
    path: Path
    every: float
    """Seconds between saves within an epoch."""
    needs: Callable[[list[dict[str, float]]], Path | None] = lambda _: None
    """From a checkpoint's history, another file without which it is of no use."""

    @property
    def previous(self) -> Path:
        return self.path.with_suffix(".previous.pt")

    def load(self) -> dict[str, Any] | None:
        """The newest that is whole, if there is one."""
        content = None

        def is_usable(file: Path) -> bool:
            nonlocal content
            if (content := load_checkpoint(file)) is None:
                return False
            other = self.needs(content["history"])
            return other is None or load_checkpoint(other) is not None

        return content if newest_whole((self.path, self.previous), is_usable) else None

    def save(self, content: dict[str, Any]) -> None:
        """There are never more than two on disk, and one of those is always whole."""
        with suppress(FileNotFoundError):
            self.path.replace(self.previous)
        save_checkpoint(self.path, content)

    def remove(self) -> None:
        self.previous.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with atomically(path, reuse="partial") as aside, aside.open("wb") as file:
            torch.save({"format": _FORMAT, **content}, file)
    except RuntimeError as error:
        # On a full disk torch fails again while closing its archive, and that error hides the cause.
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    """None if it is missing or damaged."""
    if not is_whole(path):
        return None
    try:
        content: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    except RuntimeError as error:
        if "PytorchStreamReader" in str(error):  # The archive's headers have no checksum.
            return None
        raise
    if content["format"] > _FORMAT:
        raise SartoError(f"{path} has format {content['format']}, from a newer Sarto. Upgrade to resume.")
    return content
