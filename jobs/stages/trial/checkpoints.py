"""A trial's checkpoints: files that are whole or absent."""

import os
from pathlib import Path
from typing import Any

import torch

from sarto.configs.errors import SartoError

_FORMAT = 1


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # One name for all, so that kills in mid-write do not pile up gigabytes.
    aside = path.with_name("partial")
    try:
        with aside.open("wb") as file:
            torch.save({"format": _FORMAT, **content}, file)
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    except RuntimeError as error:
        # On a full disk torch fails again while closing its archive, and that error hides the cause.
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise
    finally:
        aside.unlink(missing_ok=True)


def load_checkpoint(path: Path) -> dict[str, Any]:
    content: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    if content["format"] > _FORMAT:
        raise SartoError(f"{path} has format {content['format']}, from a newer Sarto. Upgrade to resume.")
    return content
