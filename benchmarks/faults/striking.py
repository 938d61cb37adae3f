"""How each kind of fault is caused."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.faults.deck import Fault
from benchmarks.faults.target import Target, is_alive
from tests.sandbox_fixtures import Cluster, job_field, submit

T = TypeVar("T")

_SECONDS_OF_OUTAGE = (3, 15)
_SECONDS_OF_FULL_DISK = 90


@dataclass
class Strike:
    """Each method causes its fault on entry, while the job is frozen, and ends it on exit."""

    fault: Fault
    target: Target
    cluster: Cluster
    disk: Path
    victim: str | None = None
    """Stays None if the fault hit nothing."""

    def causing(self) -> AbstractContextManager[None]:
        return contextmanager(getattr(self, self.fault.kind.replace(" ", "_")))()

    def preemption(self) -> Iterator[None]:
        submit(self.cluster, "true", "--partition=urgent", "--nodes=2", "--exclusive")
        if _within(60, lambda: job_field(self.cluster, self.target.id, "PreemptTime")[:1].isdigit()):
            self.victim = "the job"
        yield
        self._await_the_end()

    def lost_node(self) -> Iterator[None]:
        self.victim = node = self._pick(sorted(set(self.target.hosts)))
        self.cluster.kill_node(node)
        yield
        self.cluster.revive_node(node)
        self._await_the_end()

    def controller_outage(self) -> Iterator[None]:
        shortest, longest = _SECONDS_OF_OUTAGE
        seconds = shortest + self.fault.pick * (longest - shortest)
        self.cluster.stop_controller()
        self.victim = f"slurmctld for {seconds:.0f} s"
        yield
        time.sleep(seconds)
        self.cluster.start_controller()

    def killed_rank(self) -> Iterator[None]:
        rank = self._pick(range(len(self.target.tasks)))
        self.target.tasks[rank].kill()
        self.victim = f"rank {rank} on {self.target.hosts[rank]}"
        yield
        self._await_the_end()

    def killed_worker(self) -> Iterator[None]:
        if workers := self.target.workers():
            name, process = self._pick(workers)
            process.kill()
            self.victim = name
        yield
        time.sleep(2)  # Its job may end of this, and is then no target for the next fault.

    def full_disk(self) -> Iterator[None]:
        """It hits if the job ends unfinished, which nothing but a failed write can then have caused."""
        filler = self.disk / "filler"

        def has_ended() -> bool:
            _fill(filler)  # Again, since pruning a checkpoint makes room.
            return not any(map(is_alive, self.target.tasks))

        _fill(filler)
        try:
            yield
            if _within(_SECONDS_OF_FULL_DISK, has_ended, pause=0.02) and self.target.stage():
                self.victim = "the workspace"
                # So the batch script meets the full disk too.
                _within(30, lambda: has_ended() and job_field(self.cluster, self.target.id) != "RUNNING")
        finally:
            filler.unlink()

    def _pick(self, choices: Sequence[T]) -> T:
        return choices[int(self.fault.pick * len(choices))]

    def _await_the_end(self) -> None:
        _within(120, lambda: not any(map(is_alive, self.target.tasks)))


def _within(seconds: float, condition: Callable[[], bool], pause: float = 0.5) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return met


def _fill(filler: Path) -> None:
    with suppress(OSError), filler.open("ab") as file:
        while (disk := os.statvfs(filler)).f_bavail:
            os.posix_fallocate(file.fileno(), filler.stat().st_size, disk.f_bavail * disk.f_frsize)
