"""Files that other processes read while they are replaced, and records that carry a format version."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError, SartoError


class DamagedRecord(SartoError, ValueError):
    """A file that Sarto wrote is no longer as it was."""


def write_atomically(path: Path, content: str | bytes) -> None:
    """A reader sees the old content or the new, never a part, also after a crash or a full disk."""
    aside = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with aside.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_record(path: Path, record: dict[str, Any], version: int = 1) -> None:
    """Store a JSON object under its format version."""
    write_atomically(path, json.dumps({"format": version, **record}, indent=1, allow_nan=False) + "\n")


def read_record(path: Path, version: int = 1) -> dict[str, Any]:
    """Read what `write_record` stored, refusing a format that is newer than the caller knows."""
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError:
        raise DamagedRecord(
            f"{path} is damaged. Restore it, or delete it and run its recipe again."
        ) from None
    if record["format"] > version:
        raise InputError(f"{path} has format {record['format']}, from a newer Sarto. Upgrade to read it.")
    return record


def find_record(path: Path, version: int = 1) -> dict[str, Any] | None:
    """The same, or None where there is no such file. Some purges empty a file and leave its name."""
    try:
        return read_record(path, version) if path.stat().st_size else None
    except FileNotFoundError:
        return None
