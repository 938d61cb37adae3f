"""A trial's checkpoints: files that are whole or absent."""

from pathlib import Path
from typing import Any

import torch

from sarto.configs.atomic import atomically
from sarto.configs.errors import SartoError

_FORMAT = 1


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


def load_checkpoint(path: Path) -> dict[str, Any]:
    content: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    if content["format"] > _FORMAT:
        raise SartoError(f"{path} has format {content['format']}, from a newer Sarto. Upgrade to resume.")
    return content
