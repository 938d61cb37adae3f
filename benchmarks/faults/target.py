"""A running job as a fault finds it: its processes, and what they are doing."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import psutil

from benchmarks.faults.deck import SAVING, START_UP, TRAINING
from benchmarks.faults.workloads import Workload
from sarto.jobs.runtime.job import Attempt, Job, all_jobs
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store
from tests.sandbox_fixtures import Cluster


@dataclass
class Target:
    """One start of a job."""

    workload: Workload
    job: Job
    attempt: Attempt
    tasks: list[psutil.Process]
    hosts: list[str]
    """Of each task."""
    since: float
    """When it started, or was last struck. A half-written checkpoint from before is a dead writer's."""
    _processes: list[psutil.Process] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.attempt.folder.stem

    @property
    def is_long(self) -> bool:
        return any(stage.name == self.workload.stage for stage in self.job.stages)

    def stage(self) -> Stage | None:
        """The one that it is working on."""
        return next((stage for stage in self.job.stages if not self.job.store.is_current(stage)), None)

    def lives(self) -> bool:
        return all(map(is_alive, self.tasks))

    def phase(self) -> str:
        """Start-up lasts until this start's first save."""
        if not self.attempt.saved.exists():
            return START_UP
        for partial in self._scratch.glob(self.workload.partial) if self._scratch else ():
            with suppress(FileNotFoundError):
                if partial.stat().st_mtime > self.since:
                    return SAVING
        return TRAINING

    def workers(self) -> list[tuple[str, psutil.Process]]:
        found = []
        for host, task in zip(self.hosts, self.tasks, strict=True):
            for process in _family(task):
                with suppress(psutil.Error):
                    line = " ".join(process.cmdline())
                    found += [
                        (f"{name} on {host}", process) for name in self.workload.workers if name in line
                    ]
        return found

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """A save takes milliseconds, and dealing a fault takes longer."""
        send(self._processes, signal.SIGSTOP)
        try:
            yield
        finally:
            send(self._processes, signal.SIGCONT)

    def take_stock(self) -> None:
        """Listing the processes is too slow to do between seeing a save and freezing it."""
        self._processes = [process for task in self.tasks for process in reversed(_family(task))]

    @cached_property
    def _scratch(self) -> Path | None:
        stages = [stage for stage in self.job.stages if stage.name == self.workload.stage]
        return self.job.store.scratch(stages[0]) if stages else None


def find_target(workload: Workload, store: Store, cluster: Cluster) -> Target | None:
    """A job whose tasks have all started, and none has been told to stop."""
    for job in all_jobs(store):
        for attempt in job.attempts()[-1:]:
            records = attempt.tasks()
            if len(records) < job.orders.shape.tasks or any("signal" in task for task in records):
                continue
            with suppress(psutil.NoSuchProcess):
                tasks = [psutil.Process(task["pid"]) for task in records]
                hosts, started = [task["host"] for task in records], min(task["started"] for task in records)
                target = Target(workload, job, attempt, tasks, hosts, started)
                # A dead task's process id may by now be another program's.
                if target.lives() and all(
                    task in cluster.processes(host) and task.cwd() == str(job.folder)
                    for task, host in zip(tasks, hosts, strict=True)
                ):
                    return target
    return None


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _family(task: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [task, *task.children(recursive=True)]
    return []
