"""What a sweep knows of its trials. It is all the state that sampling and early stopping need."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from sarto.configs.checkpoints import is_whole, newest_whole, write_checked
from sarto.configs.records import DamagedRecord, find_record, read_record, write_record

LEDGER_FILE = "ledger.json"
SEARCH_FILE = "search.json"
_COPIES = (LEDGER_FILE, "ledger.copy.json")

Mode = Literal["max", "min"]
"""Which end of the scores is the good one."""
TrialState = Literal["running", "finished", "stopped", "failed", "lost"]
"""A trial `failed` by an error of its own. It was `lost` if it was killed, or ran out of memory."""


@dataclass(frozen=True)
class Entry:
    """One trial of a sweep."""

    number: int
    """Its place in the order of drawing, from 1."""
    settings: dict[str, Any]
    """The values drawn from the space."""
    encoder: int | None = None
    """The position of its encoder in the group's list."""
    state: TrialState = "running"
    curve: tuple[dict[str, float], ...] = ()
    """For each epoch, its `epoch` and its figures, `score` among them."""
    error: str | None = None
    score: float | None = None
    """That of its best epoch."""

    @property
    def name(self) -> str:
        return f"trial-{self.number}"

    def scored(self, point: dict[str, float], mode: Mode) -> "Entry":
        curve = (*self.curve, point)
        return replace(self, curve=curve, score=(max if mode == "max" else min)(p["score"] for p in curve))


def best(entries: Sequence[Entry], mode: Mode = "max") -> Entry | None:
    """The winner. Among equal scores, one that ran to its end comes first, and then the earliest."""
    scored = [entry for entry in entries if entry.curve and entry.state in ("finished", "stopped")]
    scored.sort(key=lambda entry: entry.state != "finished")
    return (max if mode == "max" else min)(scored, key=lambda entry: entry.score or 0, default=None)


def write_ledger(path: Path, entries: Sequence[Entry], mode: Mode = "max") -> None:
    write_record(path, _record(entries, mode))


def save_ledger(scratch: Path, entries: Sequence[Entry], mode: Mode) -> None:
    """An unfinished sweep's checkpoint. It is stored twice, as ended trials have left nothing else."""
    for name in _COPIES:
        write_checked(scratch / name, _record(entries, mode))


def saved_ledger(scratch: Path) -> list[Entry] | None:
    path = newest_whole(scratch / name for name in _COPIES)
    return read_ledger(path) if path else None


def forget_ledger(scratch: Path) -> None:
    for name in _COPIES:
        (scratch / name).unlink(missing_ok=True)


def _record(entries: Sequence[Entry], mode: Mode) -> dict[str, Any]:
    winner = best(entries, mode)
    return {"winner": winner and winner.number, "trials": [vars(entry) for entry in entries]}


def read_ledger(path: Path) -> list[Entry]:
    return _entries(path, read_record(path))


def find_ledger(path: Path) -> Any:
    """The record, for those who only watch. An unfinished sweep's is its first whole copy, if it has one."""
    if path.name == LEDGER_FILE:
        for copy in filter(is_whole, map(path.with_name, _COPIES)):
            with suppress(DamagedRecord):  # An earlier release's has no checksum.
                return _found(copy)
        return None
    return _found(path)


def _found(path: Path) -> Any:
    if record := find_record(path):
        _entries(path, record)
    return record


def _entries(path: Path, record: Any) -> list[Entry]:
    with suppress(KeyError, TypeError):
        if "winner" in record:
            return [Entry(**{**trial, "curve": tuple(trial["curve"])}) for trial in record["trials"]]
    raise DamagedRecord(f"{path} is damaged. Restore it, or delete it and run its recipe again.")
