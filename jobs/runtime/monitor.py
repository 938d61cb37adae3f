"""A running stage's line to the outside: its progress goes out, and a request to stop comes in."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from sarto.configs.records import write_note
from sarto.configs.units import format_roughly
from sarto.jobs.runtime import signals
from sarto.jobs.runtime.final_metrics import describe_metrics

PROGRESS = "progress.json"

_SECONDS_BETWEEN_WRITES = 1.0
_SECONDS_BETWEEN_REPEATS = 10.0


class TrialProgress(TypedDict):
    name: str
    state: str
    epoch: int
    score: float | None


class Progress(TypedDict, total=False):
    """`progress.json`. A stage gives those of the figures that it has."""

    done: float
    total: float
    unit: str
    phase: str
    loss: float
    tokens_per_second: float
    seconds_left: float
    gpu_percent: float
    gpu_memory_bytes: int
    trials: list[TrialProgress]
    metrics: dict[str, float]
    at: float
    saved_at: float


class Interrupted(BaseException):
    """The stage stopped because it was asked to, and can continue later from what it saved.

    It is no `Exception`, so that code which handles failures lets it pass.
    """


class Monitor:
    """`Monitor()` writes nothing, for code that runs outside a job. One can be sent to another process."""

    def __init__(self, progress_file: Path | None = None, saved_file: Path | None = None) -> None:
        self._progress_file = progress_file
        self._saved_file = saved_file
        self._progress: dict[str, object] = {}
        self._noted = self._written = -math.inf

    @property
    def stopping(self) -> bool:
        """Whether this process was told to stop. Ranks hear of it at different moments, and must agree."""
        return signals.received() is not None

    def check(self) -> None:
        """A place where a stage of one process can stop."""
        self.beat()
        if self.stopping:
            raise Interrupted

    def beat(self) -> None:
        """A sign of life. Without any, `status` flags a stage, and after `stall_timeout` its job is ended.

        `status` hears of it through the progress, which only a monitor that has some may repeat: the file
        of one that has none may be another process's. So a stage notes something before its first long loop.
        """
        self._pulse()
        if self._progress and time.monotonic() - self._written >= _SECONDS_BETWEEN_REPEATS:
            self._write()

    def progress(self, done: float, total: float, unit: str, **figures: object) -> None:
        """Note a `Progress`. It is cheap to call often. A `total` of 0 is one that is not known."""
        if done == total:
            self._noted = -math.inf
        self.note(**figures, done=done, total=total, unit=unit)

    def note(self, **figures: object) -> None:
        """The same for work that has no count. Even with no figures, it is news to `status`."""
        self._pulse()
        self._progress |= {k: v for k, v in figures.items() if not isinstance(v, float) or math.isfinite(v)}
        if time.monotonic() - self._noted >= _SECONDS_BETWEEN_WRITES:
            self._noted = time.monotonic()
            self._write()

    def without_progress(self) -> "Monitor":
        """For a part of a stage, whose saves count for the whole."""
        return Monitor(None, self._saved_file)

    def saved(self) -> None:
        """Say that work was stored which a restart will not repeat. Restarts without any are bounded."""
        self._pulse()
        self._progress["saved_at"] = time.time()
        self._write()
        if self._saved_file:
            self._saved_file.touch()

    def _pulse(self) -> None:
        signals.beat()

    def _write(self) -> None:
        self._written = time.monotonic()
        if self._progress_file:
            with suppress(OSError):  # Losing a progress note is no reason to lose the work.
                write_note(self._progress_file, {**self._progress, "at": time.time()})


def describe_progress(progress: Progress) -> str:
    """One line, such as `120/400 steps, loss 2.31, 5,200 tokens/s, 4m left`."""
    parts = [progress.get("phase")]
    if "total" in progress:
        total = f"/{progress['total']:,.0f}" if progress["total"] else ""
        parts.append(f"{progress['done']:,.0f}{total} {progress['unit']}")
    if progress.get("metrics"):
        parts.append(describe_metrics(progress["metrics"]))
    elif progress.get("loss") is not None:
        parts.append(f"loss {progress['loss']:.3g}")
    if progress.get("tokens_per_second"):
        parts.append(f"{progress['tokens_per_second']:,.0f} tokens/s")
    if progress.get("gpu_percent") is not None:
        parts.append(f"GPU {progress['gpu_percent']:.0f}%")
    if progress.get("seconds_left"):
        parts.append(f"{format_roughly(progress['seconds_left'])} left")
    return ", ".join(filter(None, parts))
