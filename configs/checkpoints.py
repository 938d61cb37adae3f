"""Work that is saved for a restart is verified before it is used. If it is damaged, older work is used.

A checkpoint is a JSON record with checksums of itself and its files, a folder with such a record, or a file
of `torch.save`. That is a zip archive, which has a checksum of each tensor. torch does not verify them.
"""

import errno
import hashlib
import json
import logging
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import xxhash

from sarto.configs.atomic import remove
from sarto.configs.errors import SartoError
from sarto.configs.records import read_record, write_record

log = logging.getLogger(__name__)

RECORD = "checkpoint.json"
"""The record in a checkpoint that is a folder."""


def digest(file: Path) -> str:
    with file.open("rb") as source:
        return hashlib.file_digest(source, xxhash.xxh3_128).hexdigest()


def write_checked(path: Path, record: Mapping[str, Any], root: Path | None = None) -> None:
    """Store a record with its checksum. With `root`, also with those of its `files`, which are below that."""
    if root:
        written = (name for name in record.get("files", ()) if (root / name).exists())
        record = {**record, "digests": {name: digest(root / name) for name in written}}
    write_record(path, {**record, "checksum": _checksum(record)})


def find_checked(path: Path, root: Path | None = None) -> Any:
    """What `write_checked` stored. None if it or one of its files is missing or damaged."""
    try:
        return _verified(path, root or path.parent)
    except FileNotFoundError:
        return None
    except (ValueError, KeyError):
        log.warning("%s or one of its files is damaged. That work is done again.", path)
        return None


def is_whole(checkpoint: Path) -> bool:
    try:
        if checkpoint.suffix == ".json" or checkpoint.is_dir():
            record = checkpoint / RECORD if checkpoint.is_dir() else checkpoint
            _verified(record, record.parent)
            return True
        with checkpoint.open("rb") as file:
            return _is_whole_archive(file)
    except (FileNotFoundError, ValueError, KeyError):
        return False
    except PermissionError as error:
        raise SartoError(
            f"{error.filename} cannot be read by this account. Ask its owner to run `chmod g+rw` on it, or "
            "start the stage over with --redo."
        ) from None


def newest_whole(newest_first: Iterable[Path], usable: Callable[[Path], bool] = is_whole) -> Path | None:
    """The checkpoint to resume from. Damaged ones that are newer are deleted."""
    for checkpoint in filter(Path.exists, newest_first):
        if usable(checkpoint):
            return checkpoint
        log.warning("The checkpoint %s is damaged. Falling back to what came before it.", checkpoint)
        remove(checkpoint)
    return None


def _verified(path: Path, root: Path) -> Any:
    """Records of Sarto 0.1 have no checksum, and only its pretraining gave digests of files."""
    record = read_record(path)
    del record["format"]
    stored = record.pop("checksum", None)
    if stored not in (None, _checksum(record)):
        raise ValueError(path)
    files = record.get("files", ())
    digests = record.pop("digests", files if isinstance(files, dict) else {})
    for name in files:
        if name in digests:
            if digest(root / name) != digests[name]:
                raise ValueError(name)
        elif name.endswith(".json"):  # Another process wrote it after this record, with digests of its own.
            _verified(root / name, root)
        else:
            (root / name).stat()
    return record


def _is_whole_archive(file: IO[bytes]) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            # For an entry that is marked as a folder, torch would return uninitialised memory.
            has_folder = any(
                entry.external_attr & stat.FILE_ATTRIBUTE_DIRECTORY for entry in archive.infolist()
            )
            return not has_folder and archive.testzip() is None
    except OSError as error:
        if error.errno != errno.EINVAL:  # That is a seek to a damaged offset. Any other is the disk's.
            raise
        return False
    except (zipfile.BadZipFile, EOFError, RuntimeError, zlib.error):  # Damaged headers give all of these.
        return False


def _checksum(record: Mapping[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(record).encode())
