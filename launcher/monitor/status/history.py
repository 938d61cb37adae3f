"""What a job has left on disk. Each file is read once, because hundreds of stages can share a job."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sarto.jobs.runtime.job import Attempt, Failure, Job, Verdict
from sarto.launcher.backends.backends import ids_of

_TAIL_LINES = 6


@dataclass(frozen=True)
class JobHistory:
    job: Job

    @cached_property
    def ids(self) -> list[str]:
        return ids_of(self.job)

    @cached_property
    def cancelled(self) -> bool:
        return self.job.cancelled.exists()

    @property
    def is_array(self) -> bool:
        return bool(self.job.orders.shape.workers)

    @cached_property
    def attempts(self) -> list[Attempt]:
        return self.job.attempts()

    @cached_property
    def verdicts(self) -> list[Verdict | None]:
        """One for each start. A start that is under way has none, and nor has one that was killed."""
        return [attempt.verdict() for attempt in self.attempts]

    @cached_property
    def verdict(self) -> Verdict | None:
        """The last start's, or that of any worker of an array that failed."""
        failed = (verdict for verdict in self.verdicts if verdict and verdict.action == "failed")
        return next(failed, self.verdicts[-1] if self.verdicts else None)

    @cached_property
    def failures(self) -> dict[str, Failure]:
        """By entry, the first error that each stage itself raised in the last start."""
        failures = [failure for attempt in self._latest for failure in attempt.failures()]
        return {f["entry"]: f for f in reversed(failures) if f["kind"] == "error" or not f["fatal"]}

    @cached_property
    def task_starts(self) -> list[float]:
        """When each task of the last start began."""
        return [task["started"] for attempt in self._latest for task in attempt.tasks()]

    @property
    def _latest(self) -> list[Attempt]:
        return self.attempts if self.is_array else self.attempts[-1:]

    @cached_property
    def logs(self) -> dict[Path, float]:
        """Those that are not empty, each with the time of its last line."""
        found = ((path, path.stat()) for path in self.job.folder.glob("*.out"))
        return {path: facts.st_mtime for path, facts in found if facts.st_size}

    @cached_property
    def task_tail(self) -> list[str]:
        """The end of the newest task's log, or of the batch script's where no task wrote."""
        return _tail(max(self.logs, key=lambda p: ("batch" not in p.name, self.logs[p]), default=None))

    @cached_property
    def newest_tail(self) -> list[str]:
        return _tail(max(self.logs, key=self.logs.__getitem__, default=None))


def _tail(log: Path | None) -> list[str]:
    if log is None:
        return []
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4096))
        lines = file.read().decode(errors="replace").splitlines()
    return [line for line in lines if line.strip()][-_TAIL_LINES:]
