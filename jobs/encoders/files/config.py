"""A model's JSON files."""

import json
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def refuse_pointer(file: Path) -> None:
    """A clone made without Git LFS has a short note in place of each large file."""
    with file.open("rb") as opened:
        if opened.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(
                f"{file} is a Git LFS pointer, not the file itself. Run `git lfs pull` in that folder, or "
                "download the model with `hf download`."
            )


def read_object(file: Path) -> dict[str, Any]:
    """A file that is not there counts as empty. It is decoded as transformers will decode it."""
    if not file.is_file():
        return {}
    try:
        refuse_pointer(file)
        return dict(json.loads(file.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"{file} cannot be read ({error}). It must be a JSON object, in UTF-8 with no byte-order mark."
        ) from None


def layer_count(config: dict[str, Any]) -> int | None:
    return config.get("num_hidden_layers") or config.get("n_layers")
