"""The folders of one run of a program. All of them outlive a restart."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from sarto.configs.errors import SartoError
from sarto.configs.records import find_record, write_record
from sarto.jobs.stages.script.code.archive import CodeCopy, unpack
from sarto.jobs.stages.script.code.listing import files_in, holds_no_code
from sarto.jobs.stages.script_outputs import OUTPUT
from sarto.jobs.store.store import Store

Written = dict[Path, tuple[int, int]]
"""Files, each with its size and time."""

CHECKPOINT = re.compile(r"checkpoint|ckpt|state|resume|\.(pt|pth|bin|safetensors|pkl|npz|h5)$", re.I)

_UNPACKED = "unpacked.json"
_MOST_FILES_ELSEWHERE = 2000
"""In each folder, which may be a large data set."""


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

    @property
    def working(self) -> Path:
        return self.copy_of(self.original)

    def copy_of(self, path: Path) -> Path:
        """Copies keep their absolute paths below one folder, so that `../data` leads where it did."""
        return self.root / "work" / path.relative_to("/")

    def prepare(self) -> None:
        """Unpack the code, and link to all else that lies beside the original."""
        for folder in (self.output, self.record, self.checkpoints, self.working):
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
        """What the program has written into these folders."""
        work = self.copy_of(Path("/"))
        paths = (*_walk(self.output), *_walk(self.checkpoints), *_walk(work))
        found = _marks(path for path in paths if not path.is_symlink())
        ours = {work / name: time for name, time in self._unpacked.items()}
        return {path: mark for path, mark in found.items() if ours.get(path) != mark[1]}

    def checkpoints_elsewhere(self, words: Iterable[str]) -> Written:
        """New ones in the user's own folders: those that are linked to, and those that the command names."""
        named = (word.rpartition("=")[2] for word in words)
        places = [
            *(path for path in _walk(self.copy_of(Path("/"))) if path.is_symlink()),
            *(self.original / word for word in named if word.startswith(("/", "../"))),
        ]
        found: Written = {}
        for place in places:
            if not place.name.startswith(".") and not holds_no_code(place):
                files = [place] if os.path.isfile(place) else files_in(place)  # noqa: PTH113
                first = islice(files, _MOST_FILES_ELSEWHERE)
                found |= _marks(f for f in first if CHECKPOINT.search(str(f.relative_to(place.parent))))
        since = (self.root / _UNPACKED).stat().st_mtime_ns
        return {path: mark for path, mark in found.items() if mark[1] > since}

    def collect(self) -> None:
        """Only the output is published. So what the program wrote beside its code moves there too."""
        work, here = self.copy_of(Path("/")), self.working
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


def _marks(files: Iterable[Path]) -> Written:
    marks = {}
    for file in files:
        with suppress(OSError):  # The program may remove an old checkpoint meanwhile.
            marks[file] = (status := file.stat()).st_size, status.st_mtime_ns
    return marks


def _walk(folder: Path) -> Iterator[Path]:
    """Files and links, which are not followed."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            path = Path(entry.path)
            yield from _walk(path) if entry.is_dir(follow_symlinks=False) else [path]
