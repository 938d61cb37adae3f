"""What the tasks of a job tell each other through a shared folder, such as the first one's address."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sarto.configs.atomic import atomically


@dataclass(frozen=True)
class Rendezvous:
    """With no folder, as in a job of one task, nothing is posted and nothing is found."""

    folder: Path | None

    def post(self, name: str, content: object) -> None:
        """Only the user can read it, since it may be a token."""
        if self.folder:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with atomically(self.folder / name, durable=False) as aside:
                aside.touch(mode=0o600)
                aside.write_text(json.dumps(content))

    def read(self, prefix: str) -> list[Any]:
        """Found by listing, the folder's parent too: NFS remembers for a while that a name was missing."""
        found = []
        if self.folder and self.folder in self.folder.parent.iterdir():
            for path in sorted(self.folder.glob(f"{prefix}*")):
                with suppress(OSError):  # One that is replaced meanwhile goes stale on NFS.
                    found.append(json.loads(path.read_text()))
        return found

    def wait(self, name: str, check: Callable[[], None]) -> Any:
        """`check` is called between looks, and raises to give up."""
        while not (found := self.read(name)):
            check()
            time.sleep(0.1)
        return found[0]
