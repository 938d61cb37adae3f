"""What a reader has to say about a file, besides its rows."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from sarto.configs.errors import InputError


class Detected(TypedDict, total=False):
    """How a file was read, as `sarto inspect` shows it."""

    format: str
    compression: str | None
    encoding: str | None
    delimiter: str | None
    quoting: bool | None
    sheet: str
    header: bool
    skip_lines: int
    columns: dict[str, int | str | list[int | str]]
    left_out: list[int | str]
    comments: int


class Unreadable(InputError):
    """A file holds no text that can be read. A corpus skips and lists such a file."""

    def __init__(self, path: Path | str, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}."


@dataclass
class Notes:
    """Filled in as a file is read. A warning that applies to many lines is kept once, with their count."""

    detected: Detected = field(default_factory=Detected)
    others: list[str] = field(default_factory=list)
    """Warnings that come worded in full."""
    for_prediction: bool = False
    """The rows are to get answers, which users match to them by position."""
    _warnings: dict[tuple[str, str], tuple[str, int]] = field(default_factory=dict)

    def warn(self, path: Path | str, message: str, place: str = "", times: int = 1) -> None:
        first, count = self._warnings.get((str(path), message), (place, 0))
        self._warnings[str(path), message] = (first, count + times)

    @property
    def warnings(self) -> list[str]:
        lines = []
        for (path, message), (place, count) in self._warnings.items():
            more = f" and {count - 1:,} more" if count > 1 else ""
            lines.append(f"{path} {place}{more}: {message}" if place else f"{path}: {message}")
        return lines + self.others


def shown(value: object) -> str:
    """A value from a file, short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
