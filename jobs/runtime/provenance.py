"""What a result cost, over all its restarts, and the software that made it."""

import platform
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TypedDict

from sarto.configs.records import read_record, write_record
from sarto.jobs.runtime.monitor import PROGRESS
from sarto.jobs.store.manifest import Origin, Provenance
from sarto.slurm.submit.request import Shape

_PACKAGES = ("sarto", "torch", "transformers", "tokenizers", "deepspeed", "ray", "pyarrow", "scikit-learn")


class Usage(TypedDict):
    """What one start of a job spent on a stage."""

    seconds: float
    cpus: int
    gpus: int


class Meter:
    """Shares a job's time equally among the stages that are under way, noted in their scratch folders.

    Trials wait for a free slot, and are under way once they report progress. While none is, all share.
    """

    def __init__(self, attempt: str, shape: Shape) -> None:
        self._file = f"usage-{attempt}.json"
        self._cpus, self._gpus = shape.tasks * shape.cpus_per_task, shape.nodes * shape.gpus_per_node
        self._seconds: dict[Path, float] = {}
        self._waiting: dict[Path, bytes | None] = {}
        """The stages that have not begun, with the progress that an earlier start left."""
        self._since = time.monotonic()
        self._lock = threading.RLock()

    def start(self, scratches: Iterable[Path]) -> None:
        with self._lock:
            self._seconds = dict.fromkeys(scratches, 0.0)
            self._waiting = {scratch: _progress(scratch) for scratch in self._seconds}

    def charge(self, only: Path | None = None) -> None:
        """With `only`, the other stages' time is counted and not yet written."""
        with self._lock:
            elapsed, self._since = time.monotonic() - self._since, time.monotonic()
            self._waiting = {s: left for s, left in self._waiting.items() if _progress(s) == left}
            charged = self._seconds.keys() - self._waiting.keys() or self._seconds.keys()
            for scratch in charged:
                self._seconds[scratch] += elapsed / len(charged)
            for scratch, seconds in self._seconds.items():
                usage = Usage(seconds=seconds, cpus=self._cpus, gpus=self._gpus)
                if only in (None, scratch):
                    with suppress(OSError):
                        write_record(scratch / self._file, usage)

    def stop(self, scratch: Path) -> None:
        with self._lock:
            self._waiting.pop(scratch, None)
            self.charge(scratch)
            self._seconds.pop(scratch, None)


def _progress(scratch: Path) -> bytes | None:
    with suppress(OSError):
        return (scratch / PROGRESS).read_bytes()
    return None


def provenance(scratch: Path, origin: Origin | None = None) -> Provenance:
    """For a manifest. `cpus` and `gpus` are means over `seconds`, as restarts can differ in size."""
    starts: list[Usage] = [read_record(path) for path in scratch.glob("usage-*.json")]
    seconds = sum(start["seconds"] for start in starts)
    cpus = round(sum(start["cpus"] * start["seconds"] for start in starts) / (seconds or 1), 3)
    gpus = round(sum(start["gpus"] * start["seconds"] for start in starts) / (seconds or 1), 3)
    facts = Provenance(
        seconds=round(seconds, 1), cpus=cpus, gpus=gpus, versions=_versions(), published=round(time.time())
    )
    if origin:
        facts["origin"] = origin
    return facts


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
