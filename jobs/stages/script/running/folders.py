"""The folders of one run of a program. All of them outlive a restart."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sarto.configs.errors import SartoError
from sarto.configs.records import find_record, write_record
from sarto.jobs.stages.script.code.archive import CodeCopy, unpack
from sarto.jobs.stages.script_outputs import OUTPUT
from sarto.jobs.store.store import Store

Written = dict[Path, tuple[int, int]]
"""Files, each with its size and time."""

_UNPACKED = "unpacked.json"


@dataclass(frozen=True)
class Folders:
    root: Path
    original: Path
    """The user's folder, which the program runs in a copy of."""
    code: CodeCopy

    @property
    def output(self) -> Path:
        return self.root / "out" / OUTPUT

    @property
    def record(self) -> Path:
        return self.root / "out" / "record"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def metrics(self) -> Path:
        return self.record / "metrics.jsonl"

    @property
    def archive(self) -> Path:
        return Store.around(self.root).path / self.code.archive

    def copy_of(self, path: Path) -> Path:
        """Copies keep their absolute paths below one folder, so that `../data` leads where it did."""
        return self.root / "work" / path.relative_to("/")

    def prepare(self) -> None:
        """Unpack the code, and link to all else that lies beside the original."""
        for folder in (self.output, self.record, self.checkpoints, self.copy_of(self.original)):
            folder.mkdir(parents=True, exist_ok=True)
        work, earlier = self.copy_of(Path("/")), find_record(self.root / _UNPACKED)
        if not earlier or earlier["archive"] != self.code.archive:
            if not self.archive.exists():
                raise SartoError("The copy of the script's code is no longer in the store. Run again.")
            for name in earlier["files"] if earlier else ():
                (work / name).unlink(missing_ok=True)
            for link in [path for path in _walk(work) if path.is_symlink()]:
                link.unlink()  # Or unpacking could write through one, into the user's own files.
            files = {name: (work / name).stat().st_mtime_ns for name in unpack(self.archive, work)}
            write_record(self.root / _UNPACKED, {"archive": self.code.archive, "files": files})
        holders = {Path("/", name).parent for name in self._unpacked}
        inner = {up for folder in holders for up in (folder, *folder.parents) if self.original in up.parents}
        beside = [path for folder in (self.original, *inner) if folder.is_dir() for path in folder.iterdir()]
        for path in (*beside, *map(Path, self.code.neighbours)):
            # Python must not keep what it compiles from the copy beside the originals.
            if path.name != "__pycache__" and not os.path.lexists(link := self.copy_of(path)):
                link.symlink_to(path)

    def written(self) -> Written:
        """What the program has written, wherever that was."""
        found, work = {}, self.copy_of(Path("/"))
        for path in (*_walk(self.output), *_walk(self.checkpoints), *_walk(work)):
            with suppress(OSError):  # It may remove an old checkpoint meanwhile.
                if not path.is_symlink():
                    found[path] = (status := path.stat()).st_size, status.st_mtime_ns
        ours = {work / name: time for name, time in self._unpacked.items()}
        return {path: mark for path, mark in found.items() if ours.get(path) != mark[1]}

    def collect(self) -> None:
        """Only the output is published. So what the program wrote beside its code moves there too."""
        work, here = self.copy_of(Path("/")), self.copy_of(self.original)
        for link in [path for path in _walk(self.output) if path.is_symlink()]:
            self._mend(link)
        for path in self.written():
            if work in path.parents and "__pycache__" not in path.parts:
                target = self.output / os.path.relpath(path, here).replace("../", "")
                if os.path.lexists(target) or any(up.is_file() for up in target.parents):
                    target = self.output / "working-folder" / target.relative_to(self.output)
                target.parent.mkdir(parents=True, exist_ok=True)
                path.rename(target)
        with suppress(OSError):
            os.link(self.archive, self.record / "code.zip")

    def _mend(self, link: Path) -> None:
        """A link must still lead somewhere once the output has moved and the other folders have gone."""
        target = link.resolve()
        link.unlink()
        if target.is_relative_to(self.output):
            link.symlink_to(os.path.relpath(target, link.parent))
        elif target.is_relative_to(self.root) and target.exists():
            (shutil.copytree if target.is_dir() else shutil.copy)(target, link)
        else:
            link.symlink_to(target)

    @cached_property
    def _unpacked(self) -> dict[str, int]:
        return (find_record(self.root / _UNPACKED) or {"files": {}})["files"]


def _walk(folder: Path) -> Iterator[Path]:
    """Files and links, which are not followed."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            path = Path(entry.path)
            yield from _walk(path) if entry.is_dir(follow_symlinks=False) else [path]
