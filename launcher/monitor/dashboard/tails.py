"""The end of a stage's logs, however long they are."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

LINES = 200
_BYTES = 1 << 16


def read_tails(files: Mapping[str, Path]) -> dict[str, list[str]]:
    """The last lines of each log, by its title. Earlier logs are left out once there are lines enough."""
    tails: dict[str, list[str]] = {}
    for title, path in reversed(list(files.items())):
        if sum(map(len, tails.values())) >= LINES:
            break
        with suppress(FileNotFoundError):  # It is being published, and is found in its new place next time.
            if lines := _last_lines(path):
                tails[title] = lines
    return dict(reversed(tails.items()))


def _last_lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _BYTES))
        lines = file.read(_BYTES).splitlines()
    whole = lines[1:] if start and len(lines) > 1 else lines
    return [line.decode(errors="replace") for line in whole[-LINES:]]
