"""What stands in a key for a file or folder of the user's that a job reads where it is."""

import glob
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from sarto.configs.errors import InputError
from sarto.jobs.runtime import signals
from sarto.jobs.store.stage import digest_of
from sarto.jobs.store.store import STORE

_BY_CONTENT_BYTES = 32 * 2**20
_BY_CONTENT_FILES = 2000
_LITTER = (".git", "__pycache__", ".DS_Store", ".ipynb_checkpoints")


class Fingerprint(NamedTuple):
    digest: str
    """Of the files' relative paths, sizes and times. A small input counts by content instead of time."""
    bytes: int


def fingerprint(pattern: str) -> Fingerprint:
    roots = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
    try:
        files = [(path.relative_to(root), path, path.stat()) for root in roots for path in _files(Path(root))]
        total = sum(status.st_size for _, _, status in files)
        small = total <= _BY_CONTENT_BYTES and len(files) <= _BY_CONTENT_FILES
        marks = [
            (str(name), status.st_size, file_digest(path) if small else int(status.st_mtime))
            for name, path, status in files
        ]
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
    return Fingerprint(digest_of(marks), total)


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:20]


def check_unchanged(fingerprints: Mapping[str, str]) -> None:
    """A result made from other files than its key names would later be taken for the right one."""
    for pattern, digest in fingerprints.items():
        if fingerprint(pattern).digest != digest:
            raise InputError(
                f"{pattern} has changed since the run was submitted. Run again once it is final."
            )


def _files(path: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and not (path / STORE).is_dir() and (real := os.path.realpath(path)) not in above:
        signals.beat()
        for inner in sorted(path.iterdir()):
            if inner.name not in _LITTER:
                yield from _files(inner, (*above, real))
