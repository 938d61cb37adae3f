"""What a sweep knows of its trials. It is all the state that sampling and early stopping need."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from sarto.configs.records import read_record, write_record

LEDGER_FILE = "ledger.json"
SEARCH_FILE = "search.json"


@dataclass(frozen=True)
class Entry:
    """One trial of a sweep."""

    number: int
    """Its place in the order of drawing, from 1."""
    settings: dict[str, Any]
    """The values drawn from the space."""
    encoder: int | None
    """The position of its encoder in the group's list."""
    state: Literal["running", "finished", "stopped", "failed"] = "running"
    curve: tuple[dict[str, float], ...] = ()
    """For each epoch, its `epoch` and its dev figures, `score` among them."""
    error: str | None = None

    @property
    def name(self) -> str:
        return f"trial-{self.number}"

    @property
    def score(self) -> float | None:
        """That of its best epoch."""
        return max((point["score"] for point in self.curve), default=None)


def best(entries: Sequence[Entry]) -> Entry | None:
    """The winner. Among equal scores, one that ran to its end comes first, and then the earliest."""
    scored = [entry for entry in entries if entry.curve and entry.state in ("finished", "stopped")]
    return max(scored, key=lambda entry: (entry.score, entry.state == "finished"), default=None)


def write_ledger(path: Path, entries: Sequence[Entry]) -> None:
    winner = best(entries)
    trials = [{**asdict(entry), "score": entry.score} for entry in entries]
    write_record(path, {"winner": winner.number if winner else None, "trials": trials})


def read_ledger(path: Path) -> list[Entry]:
    names = [field.name for field in fields(Entry) if field.name != "curve"]
    return [
        Entry(**{name: trial[name] for name in names}, curve=tuple(trial["curve"]))
        for trial in read_record(path)["trials"]
    ]
