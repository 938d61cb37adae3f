"""What the tasks of a job tell each other through its exchange folder."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any


class Notes:
    """With no folder, as in a job of one node, nothing is written and nothing is found."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def write(self, name: str, content: Any) -> None:
        """Only the user can read a note, since one holds the cluster's token."""
        if self._folder:
            aside = self._folder / f".ray.{name}"
            aside.touch(mode=0o600)
            aside.write_text(json.dumps(content))
            aside.replace(self._folder / f"ray.{name}")

    def read(self, pattern: str) -> list[Any]:
        """Notes are found by listing the folder: NFS remembers for a while that a name was missing."""
        found = []
        for path in sorted(self._folder.glob(f"ray.{pattern}*")) if self._folder else ():
            with suppress(OSError):  # One that is replaced meanwhile goes stale on NFS.
                found.append(json.loads(path.read_text()))
        return found
