"""What a run's jobs have in common, over all their starts: the GPU time spent, and the nodes that failed.

Each start writes files of its own into the run's folder, so no lock is needed.
"""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sarto.configs.records import find_note, write_note
from sarto.jobs.runtime.job import Attempt, Job

GPU_TIME = ".gpu-time"
NODE_FAULTS = ".node-faults"

_FAULTS_TO_EXCLUDE = 2
# Where more nodes than this fail, the job is the likelier cause.
_MOST_EXCLUDED = 8
_SECONDS_BETWEEN_WRITES = 10


@dataclass(frozen=True)
class RunRecord:
    folder: Path

    @classmethod
    def of(cls, job: Job) -> "RunRecord":
        return cls(job.store.path.parent / job.orders.run)

    def gpu_hours(self) -> float:
        return sum(start["gpu_hours"] for start in self._read(GPU_TIME))

    def bad_nodes(self) -> list[str]:
        """The worst first."""
        faults = Counter(fault["node"] for fault in self._read(NODE_FAULTS)).most_common(_MOST_EXCLUDED)
        return [node for node, count in faults if count >= _FAULTS_TO_EXCLUDE]

    def jobs(self) -> list[Job]:
        """Those that this run submitted itself."""
        linked = (Job(orders.parent.resolve()) for orders in self.folder.glob("logs/*/orders.json"))
        return [job for job in linked if job.orders.run == self.folder.name]

    def note(self, subject: str, attempt: Attempt, **facts: object) -> None:
        """Neither a full disk nor a run's folder that was deleted is a reason to end a job."""
        with suppress(OSError):
            (self.folder / subject).mkdir(exist_ok=True)
            job = attempt.folder.parents[1].name
            write_note(self.folder / subject / f"{job}.{attempt.folder.name}.json", facts)

    def _read(self, subject: str) -> list[Any]:
        found = []
        for path in sorted((self.folder / subject).glob("*.json")):
            with suppress(OSError):
                found.append(find_note(path))
        return list(filter(None, found))


class GpuClock:
    """Charges one start of a job to its run, and knows when the run's budget is spent."""

    def __init__(self, job: Job, attempt: Attempt) -> None:
        self._run, self._attempt, self._budget = RunRecord.of(job), attempt, job.orders.budget
        self._gpus = job.orders.shape.gpus
        self._hours = self._hours_of_others = 0.0
        self._written = -float("inf")

    def advance(self, seconds: float) -> None:
        self._hours += self._gpus * seconds / 3600
        if time.monotonic() - self._written >= _SECONDS_BETWEEN_WRITES:
            self.write()

    def write(self) -> None:
        if self._gpus:
            self._written, hours = time.monotonic(), self._hours
            self._run.note(GPU_TIME, self._attempt, gpu_hours=hours)
            if self._budget:
                self._hours_of_others = max(self._hours_of_others, self._run.gpu_hours() - hours)

    @property
    def over_budget(self) -> bool:
        return bool(self._gpus and self._budget and self._hours + self._hours_of_others >= self._budget)
