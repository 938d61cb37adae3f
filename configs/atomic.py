"""Files and folders that a reader finds whole or not at all, also after a crash or a full disk."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomically(path: Path, *, reuse: str | None = None, durable: bool = True) -> Iterator[Path]:
    """Where to write a file or a folder, which takes the place of `path` when the block ends.

    A sole writer of large files names that place with `reuse`, so that kills do not pile up leftovers.
    """
    aside = path.with_name(reuse or f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    if reuse:
        remove(aside)
    try:
        yield aside
        follow_umask(aside)
        for file in filter(Path.is_file, (aside, *aside.rglob("*")) if durable else ()):
            with file.open("rb") as written:
                os.fsync(written.fileno())
        aside.replace(path)
    finally:
        remove(aside)


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    with atomically(path, durable=durable) as aside:
        aside.write_bytes(content.encode() if isinstance(content, str) else content)


def follow_umask(folder: Path) -> None:
    """safetensors makes its files private, whatever the umask. Give them the access that their folder has.

    A file with other links is left alone: it may belong to the hub's cache.
    """
    for file in folder.rglob("*.safetensors") if folder.is_dir() else ():
        with suppress(OSError):  # It is another account's, or the file system has no modes.
            if not file.is_symlink() and file.is_file() and file.stat().st_nlink == 1:
                file.chmod(file.parent.stat().st_mode & 0o666)


def link_tree(source: Path, target: Path) -> None:
    """A copy that takes no room, where the file system has hard links. Neither side may be written to."""
    target.mkdir(parents=True, exist_ok=True)
    for old in source.iterdir():
        new = target / old.name
        if old.is_dir() and not old.is_symlink():
            link_tree(old, new)
        else:
            link_file(old, new)


def link_file(source: Path, target: Path) -> None:
    """The same for one file."""
    target.unlink(missing_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:  # Some parallel file systems link within one folder only.
        shutil.copy(source, target, follow_symlinks=False)


def remove_leftovers(folder: Path) -> None:
    """Delete what killed writers left half written. Only for when no other process writes there."""
    for path in list(folder.rglob(".*.tmp")):
        remove(path)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
