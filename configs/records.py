"""JSON records that carry a format version. Each reader annotates the result with its record's type."""

import errno
import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import InputError, SartoError

_READS_OF_A_STALE_FILE = 6


class DamagedRecord(SartoError, ValueError):
    """A file that Sarto wrote is no longer as it was."""


def write_record(path: Path, record: Mapping[str, object], version: int = 1) -> None:
    """Store a JSON object under its format version."""
    write_atomically(path, _text(record, version))


def write_record_over(reserve: Path, path: Path, record: Mapping[str, object]) -> None:
    """For a full disk. The record takes the blocks of a larger file, which nobody else can then grab."""
    try:
        with reserve.open("r+b") as file:
            file.truncate(file.write(_text(record, 1).encode()))
        reserve.replace(path)
    except OSError:  # A copy-on-write file system needs room to overwrite.
        reserve.unlink(missing_ok=True)
        write_record(path, record)


def read_record(path: Path, version: int = 1) -> Any:
    """Read what `write_record` stored, refusing a format that is newer than the caller knows."""
    return _parse(path, _read(path), version)


def find_record(path: Path, version: int = 1) -> Any:
    """The same, or None where there is no such file. Some purges empty a file and leave its name."""
    try:
        return _parse(path, content, version) if (content := _read(path)) else None
    except FileNotFoundError:
        return None


def write_note(path: Path, record: Mapping[str, object]) -> None:
    """A record that is soon replaced, such as progress. It is not flushed, so its writer need not wait."""
    write_atomically(path, _text(record, 1), durable=False)


def find_note(path: Path) -> Any:
    """None also where a crash has damaged it."""
    try:
        return find_record(path)
    except DamagedRecord:
        return None


def read_content(path: Path) -> Any:
    """A record less its format number, to put inside another."""
    return {key: value for key, value in read_record(path).items() if key != "format"}


def _text(record: Mapping[str, object], version: int) -> str:
    return json.dumps({"format": version, **record}, indent=1, allow_nan=False) + "\n"


def _read(path: Path) -> bytes:
    """On NFS, a file that another host replaces goes stale under its reader. Opening it again mends that."""
    for number in range(_READS_OF_A_STALE_FILE - 1):
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            time.sleep(0.02 * 3**number)
    return path.read_bytes()


def _parse(path: Path, content: bytes, version: int) -> Any:
    try:
        record = json.loads(content)
        is_newer = record["format"] > version
    except (ValueError, KeyError, TypeError):
        raise DamagedRecord(
            f"{path} is damaged. Restore it, or delete it and run its recipe again."
        ) from None
    if is_newer:
        raise InputError(f"{path} has format {record['format']}, from a newer Sarto. Upgrade to read it.")
    return record
