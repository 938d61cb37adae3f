"""JSON records that carry a format version. Each reader annotates the result with its record's type."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import InputError, SartoError


class DamagedRecord(SartoError, ValueError):
    """A file that Sarto wrote is no longer as it was."""


def write_record(path: Path, record: Mapping[str, object], version: int = 1) -> None:
    """Store a JSON object under its format version."""
    write_atomically(path, json.dumps({"format": version, **record}, indent=1, allow_nan=False) + "\n")


def read_record(path: Path, version: int = 1) -> Any:
    """Read what `write_record` stored, refusing a format that is newer than the caller knows."""
    try:
        record = json.loads(path.read_bytes())
    except ValueError:
        raise DamagedRecord(
            f"{path} is damaged. Restore it, or delete it and run its recipe again."
        ) from None
    if record["format"] > version:
        raise InputError(f"{path} has format {record['format']}, from a newer Sarto. Upgrade to read it.")
    return record


def find_record(path: Path, version: int = 1) -> Any:
    """The same, or None where there is no such file. Some purges empty a file and leave its name."""
    try:
        return read_record(path, version) if path.stat().st_size else None
    except FileNotFoundError:
        return None


def read_content(path: Path) -> Any:
    """A record less its format number, to put inside another."""
    return {key: value for key, value in read_record(path).items() if key != "format"}
