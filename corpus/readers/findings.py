"""What a reader has to say about a file, besides its rows."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError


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

    detected: dict[str, Any] = field(default_factory=dict)
    _warnings: dict[tuple[str, str], tuple[str, int]] = field(default_factory=dict)

    def warn(self, path: Path | str, message: str, place: str = "") -> None:
        first, count = self._warnings.get((str(path), message), (place, 0))
        self._warnings[str(path), message] = (first, count + 1)

    @property
    def warnings(self) -> list[str]:
        return [
            f"{path}{f' {place}' if place else ''}{f' and {count - 1:,} more' if place and count > 1 else ''}: "
            + message
            for (path, message), (place, count) in self._warnings.items()
        ]


def shown(value: object) -> str:
    """A value from a file, short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
