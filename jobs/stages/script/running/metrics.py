"""What a program reports: JSON, JSON Lines, `Trainer`'s state, or TensorBoard's events."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sarto.configs.atomic import write_atomically
from sarto.jobs.runtime.final_metrics import COUNTERS

TRAINER_STATE = "trainer_state.json"

_SPLITS = ("train", "validation", "val", "eval", "test")
_NOT_A_NUMBER = (None, "n/a", "N/A", "NA")
"""How JSON libraries, people and R write NaN."""


class Point(NamedTuple):
    """Figures that were reported together. They need not be finite."""

    step: float | None
    figures: dict[str, float]


@dataclass(frozen=True)
class Reported:
    points: list[Point] = field(default_factory=list)
    restarts: Collection[int] = ()
    """The positions at which another start of the program took over, where the files show that."""
    is_summary: bool = False
    """Whether it is one JSON object, which a program may overwrite until it ends."""
    fault: str | None = None
    """The first thing that could not be read."""

    def without_repeats(self, restarts: Collection[int] = ()) -> list[Point]:
        """A program that goes back to a checkpoint reports some steps again. The later reports count."""
        kept: list[Point] = []
        unconfirmed: set[str] = set()
        for position, (step, figures) in enumerate(self.points):
            if position in restarts or position in self.restarts:
                unconfirmed = {name for point in kept for name in point.figures}
            if (again := unconfirmed & figures.keys() - {*COUNTERS}) and step is not None:
                for point in kept:
                    for name in again if point.step is not None and point.step >= step else ():
                        point.figures.pop(name, None)
            unconfirmed -= again
            kept.append(Point(step, dict(figures)))
        return [point for point in kept if point.figures.keys() - COUNTERS]


def metric_files(name: str, folders: Iterable[Path]) -> list[Path]:
    """Those that a script's `metrics` means, in the first folder that has any."""
    for folder in folders:
        if Path(name).name == TRAINER_STATE:  # While `Trainer` runs, only its checkpoints have one.
            found = list((folder / name).parent.rglob(TRAINER_STATE))
        elif (folder / name).is_dir():
            found = list((folder / name).rglob("*tfevents*"))
        else:
            found = [folder / name] if (folder / name).exists() else list(folder.glob(name))
        if files := sorted(filter(Path.is_file, found)):
            return files
    return []


def read_metrics(files: Sequence[Path]) -> Reported:
    """Several files are TensorBoard's events, or versions of one file, of which the newest counts."""
    if events := [file for file in files if "tfevents" in file.name]:
        return _read_events(events)
    faulty = []
    for file in sorted(files, key=lambda file: (file.stat().st_mtime_ns, -len(file.parts)), reverse=True):
        if not (reported := _read_json(file)).fault and reported.points:
            return reported
        faulty.append(reported)
    return faulty[0] if faulty else Reported()


def _read_json(file: Path) -> Reported:
    content = file.read_bytes()
    with suppress(ValueError, RecursionError):
        whole = json.loads(content)
        records = whole.get("log_history") if isinstance(whole, dict) else whole
        if isinstance(records, list) and all(isinstance(record, dict) for record in records):
            return Reported(_points(records))
        if isinstance(whole, dict):
            return Reported(_points([whole]), is_summary=file.suffix == ".json")
    lines, fault = [], None
    for number, line in enumerate(content.splitlines(), 1):
        if (record := _object(line)) is not None:
            lines.append(record)
        elif line.strip() and not fault:
            fault = f"{file.name} line {number} is not a JSON object: {line[:60].decode(errors='replace')!r}"
    return Reported(_points(lines), fault=fault)


def mend_last_line(file: Path) -> None:
    """Before a restart appends to it: end a last line that is whole, and drop one that was cut short."""
    whole, newline, last = file.read_bytes().rpartition(b"\n")
    if last:
        write_atomically(file, whole + newline + (b"" if _object(last) is None else last + b"\n"))


def _object(text: bytes) -> dict[str, object] | None:
    try:
        return record if isinstance(record := json.loads(text), dict) else None
    except (ValueError, RecursionError):
        return None


def _points(records: Iterable[dict[str, object]]) -> list[Point]:
    """Text is passed over. But in place of a metric's number it is NaN, or an older value would stand."""
    rows = [dict(_values(record)) for record in records]
    metrics = {name for row in rows for name, value in row.items() if value is not None}
    points = []
    for row in rows:
        figures = {
            name: math.nan if value is None else value
            for name, value in row.items()
            if value is not None or (name in metrics and name not in COUNTERS)
        }
        steps = (figures[name] for name in COUNTERS if 0 <= figures.get(name, -1) < 2**63)
        points.append(Point(next(steps, None), figures))
    return points


def _values(record: dict[str, object], prefix: str = "") -> Iterator[tuple[str, float | None]]:
    """A nested name is joined with dots. None stands for text."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _values(value, f"{prefix}{name}.")
        elif isinstance(value, int | float | str | None) and not isinstance(value, bool):
            try:
                number = math.nan if value in _NOT_A_NUMBER else float(str(value))
            except ValueError:
                number = None
            yield _printable(prefix + name), number


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)[1:-1]


def _read_events(files: Sequence[Path]) -> Reported:
    """Each start of a program has a new file. Keras keeps the same tags apart by a folder for each split."""
    from sarto.jobs.stages.script.running.tensorboard_events import read_scalars

    points: list[Point] = []
    restarts = []
    runs = [(scalars, file) for file in files if (scalars := list(read_scalars(file)))]
    for scalars, file in sorted(runs, key=lambda run: run[0][0].time):
        restarts.append(len(points))
        prefix = f"{file.parent.name}/" if file.parent.name in _SPLITS else ""
        points += [Point(s.step, {_printable(prefix + s.tag): s.value}) for s in scalars]
    return Reported(points, restarts)
