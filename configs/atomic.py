"""Files and folders that a reader finds whole or not at all, also after a crash or a full disk."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomically(path: Path, *, reuse: str | None = None, durable: bool = True) -> Iterator[Path]:
    """Where to write a file or a folder, which takes the place of `path` when the block ends.

    A sole writer of large files names that place with `reuse`, so that kills do not pile up leftovers.
    """
    aside = path.with_name(reuse or f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    if reuse:
        _remove(aside)
    try:
        yield aside
        for file in filter(Path.is_file, (aside, *aside.rglob("*")) if durable else ()):
            with file.open("rb") as written:
                os.fsync(written.fileno())
        aside.replace(path)
    finally:
        _remove(aside)


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    with atomically(path, durable=durable) as aside:
        aside.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_leftovers(folder: Path) -> None:
    """Delete what killed writers left half written. Only for when no other process writes there."""
    for path in list(folder.rglob(".*.tmp")):
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
