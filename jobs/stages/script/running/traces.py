"""What a program leaves on the disk while it runs: its metrics, and work that a restart will not repeat."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from sarto.configs.records import find_record, write_record
from sarto.jobs.stages.script.running.folders import CHECKPOINT, Folders, Written
from sarto.jobs.stages.script.running.metrics import (
    Point,
    Reported,
    mend_last_line,
    metric_files,
    read_metrics,
)

_EARLIER = "earlier-starts.json"
_LOG = re.compile(r"(^|[/_.-])(logs?|wandb|mlruns|tensorboard|tfevents|pycache)([/_.-]|$)|\.(out|err)$", re.I)


class EarlierStarts(TypedDict):
    restarts: list[int]
    """How many points had been reported as each restart began."""
    most_bytes: int
    """The most output that any of them left."""
    furthest: list[float]
    """The latest epoch and step that any of them reported."""


class Traces:
    """Of one start. Make it before the program runs."""

    def __init__(self, folders: Folders, metrics: str | None, words: Sequence[str]) -> None:
        """`words` are the command's, with its parameters."""
        self._folders, self._metrics, self._words = folders, metrics, words
        self.points: list[Point] = []
        self.reported = Reported()
        self.saves = 0
        self._files: list[Path] = []
        self._read: object = None
        self._earlier: EarlierStarts = find_record(folders.root / _EARLIER) or EarlierStarts(
            restarts=[], most_bytes=0, furthest=[]
        )
        self._written = self._counted = self._look()
        self.read()
        self._before_the_stop = self._written
        if self._written or self._files:
            self._take_over()
        self._first_points = self.points

    def _take_over(self) -> None:
        earlier, work = self._earlier, self._work(self._written)
        earlier["most_bytes"] = max(earlier["most_bytes"], self._bytes(work))
        earlier["furthest"] = max(earlier["furthest"], self._position())
        if self._metrics is None and not work:  # With nothing to resume from, it will report all anew.
            self._folders.metrics.unlink(missing_ok=True)
            earlier["restarts"] = []
        else:
            earlier["restarts"].append(len(self.reported.points))
            for file in (file for file in self._files if file.suffix == ".jsonl"):
                mend_last_line(file)
        write_record(self._folders.root / _EARLIER, earlier)
        self.read()

    def read(self) -> bool:
        """Bring `points` up to date. Returns whether their files have changed."""
        folders = self._folders
        with suppress(FileNotFoundError):  # `Trainer` removes old checkpoints.
            if self._metrics is None:
                self._files = list(filter(Path.is_file, [folders.metrics]))
            else:
                self._files = metric_files(self._metrics, (folders.output, folders.checkpoints)) or [
                    # Not what the user's own folder had, which another run may have left there.
                    file
                    for file in metric_files(self._metrics, [folders.working])
                    if self._is_own(file)
                ]
            state = [(file, (status := file.stat()).st_size, status.st_mtime_ns) for file in self._files]
            if state != self._read:
                self.reported, self._read = read_metrics(self._files), state
                self.points = self.reported.without_repeats(self._earlier["restarts"])
                return True
        return False

    def scan(self, stopping: bool) -> bool:
        """Look at its files. Returns whether any has changed."""
        previous, self._written = self._written, self._look()
        if not stopping:  # The one before, as Slurm's signal can reach the program ahead of this process.
            self._before_the_stop = previous
        return self._written != previous

    def has_saved(self, on_purpose: bool = False) -> bool:
        """Whether it has saved more since this last said so. `on_purpose` is for one that exited to restart.

        Only a guess is possible. Output counts where it has outgrown that of earlier starts, since a program
        that starts over writes the same again. For the same reason, nothing counts while steps are repeated.
        """
        work = self._work(self._written)
        changed = [path for path in work if work[path] != self._counted.get(path)]
        grown = self._bytes(work) > self._earlier["most_bytes"]
        at_the_stop = on_purpose and any(work[path] != self._before_the_stop.get(path) for path in changed)
        is_behind = self.points != self._first_points and [] < self._position() <= self._earlier["furthest"]
        if changed and not is_behind and (grown or at_the_stop or any(map(self._is_checkpoint, changed))):
            self._counted, self.saves = self._written, self.saves + 1
            return True
        return False

    def _is_own(self, file: Path) -> bool:
        return file in self._written and file.resolve().is_relative_to(self._folders.root.resolve())

    def _look(self) -> Written:
        return self._folders.written() | self._folders.checkpoints_elsewhere(self._words)

    def _work(self, written: Written) -> Written:
        """Less logs and metrics."""
        return {
            path: mark
            for path, mark in written.items()
            if path not in self._files and not _LOG.search(path.name)
            if self._is_checkpoint(path) or not _LOG.search(self._name(path))
        }

    def _is_checkpoint(self, path: Path) -> bool:
        return bool(CHECKPOINT.search(self._name(path)))

    def _name(self, path: Path) -> str:
        """Less the folders that the program did not choose."""
        ours = (folder for folder in (self._folders.working, self._folders.root) if folder in path.parents)
        return str(path.relative_to(next(ours, "/")))

    def _bytes(self, paths: Iterable[Path]) -> int:
        return sum(1 + self._written[path][0] for path in paths)

    def _position(self) -> list[float]:
        places = ([max(0, p.figures.get("epoch", 0)), p.step] for p in self.points if p.step is not None)
        return max(places, default=[])
