"""A job's folder: what it is to do, and what came of each of its starts."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, Unpack

from sarto.configs.records import find_record, read_record, write_record, write_record_over
from sarto.jobs.runtime.failure import FailureKind
from sarto.jobs.store.stage import Stage
from sarto.jobs.store.store import Store
from sarto.slurm.submit.request import Shape

TRY_VARIABLE = "SARTO_TRY"
"""Names the attempt that a task belongs to."""
RELAY_VARIABLE = "SARTO_RELAY"
"""With a dot and a signal's name, a file that appears when Slurm sends that signal to a task's wrapper."""
STATUS_LINE = "status-line"
PREEMPTED = "preempted"

Outcome = Literal["done", "failed", "interrupted"]


class TaskRecord(TypedDict):
    """One task of one start. One that was killed has no `outcome`, and a `signal` only if it was warned."""

    task: int
    host: str
    pid: int
    started: float
    node: NotRequired[str]
    """Slurm's name for the host."""
    signal: NotRequired[str | None]
    outcome: NotRequired[Outcome]


class Failure(TaskRecord):
    entry: str
    kind: FailureKind
    message: str
    fatal: bool
    at: NotRequired[float]
    """Added as it is written."""


@dataclass(frozen=True)
class Verdict:
    action: Literal["done", "again", "failed", "stopped", "ended"]
    """`stopped` was asked for by a person. `ended` is Slurm's own doing, and Slurm decides what follows."""
    cause: str = ""
    advice: str = ""


class Submission(TypedDict, total=False):
    """Slurm's jobs have a `name`, `ids` and `held`, and this machine's a `host`, `processes` and `over`."""

    code: str
    backend: str
    name: str
    ids: list[str]
    held: bool
    exclude: str
    """The nodes that the site excludes."""
    spare_nodes: int
    """How many more can be excluded, with enough left to run it."""
    host: str
    processes: list[tuple[int, float]]
    over: bool


@dataclass(frozen=True)
class Step:
    """A stage, and how a job runs it."""

    stage: Stage
    module: str
    """The one that has its `KIND`."""
    on_every_task: bool = False
    together: bool = False
    """Whether its kind takes all such stages at once, through `run_all`."""


@dataclass(frozen=True)
class Orders:
    """All that a job needs. It never reads the recipe or the site, which may change while it waits."""

    name: str
    steps: tuple[Step, ...]
    shape: Shape
    interface: str | None
    memory: int | None
    warning: int
    stall_timeout: int
    max_idle_restarts: int
    run: str = ""
    """The name of the run that submitted it."""
    budget: float | None = None


@dataclass(frozen=True)
class Attempt:
    """One start of a job."""

    folder: Path

    @property
    def saved(self) -> Path:
        """Exists once this start has stored work that the next will not repeat."""
        return self.folder / "saved"

    @property
    def over_budget(self) -> Path:
        """Exists once the first task has found the run's budget spent. All tasks then save and stop."""
        return self.folder / "over-budget"

    def was_evicted(self) -> bool:
        """Whether Slurm took its nodes away, which says nothing about the job's health."""
        if verdict := self.verdict():
            return verdict.action == "ended" or verdict.cause == PREEMPTED
        return any(task.get("signal") == "SIGTERM" for task in self.tasks())

    def crash_file(self, task: int) -> Path:
        """Has the stacks of a task that crashed."""
        return self.folder / f"crash-{task}"

    def tasks(self) -> list[TaskRecord]:
        return sorted(self._records("task"), key=lambda task: task["task"])

    def failures(self) -> list[Failure]:
        """The first comes first."""
        return sorted(self._records("failure"), key=lambda failure: failure["at"])

    def verdict(self) -> Verdict | None:
        record = find_record(self.folder / "verdict.json")
        return record and Verdict(record["action"], record["cause"], record.get("advice", ""))

    def _records(self, kind: str) -> list[Any]:
        return list(filter(None, map(find_record, self.folder.glob(f"{kind}-*.json"))))

    def reserve(self, name: str, size: int) -> Path:
        """Room for one record, to `write` when the disk is full."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (path := self.folder / f"reserve-{name}").write_bytes(bytes(size))
        return path

    def write(self, name: str, record: Mapping[str, object], reserve: Path | None = None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        path, record = self.folder / f"{name}.json", {**record, "at": time.time()}
        try:
            write_record(path, record)
        except OSError:
            if not reserve:
                raise
            write_record_over(reserve, path, record)


@dataclass(frozen=True)
class Job:
    folder: Path

    @property
    def store(self) -> Store:
        return Store.around(self.folder)

    @cached_property
    def orders(self) -> Orders:
        status = (path := self.folder / "orders.json").stat()
        return _read_orders(path, (status.st_ino, status.st_size, status.st_mtime_ns))

    @property
    def stages(self) -> list[Stage]:
        return [step.stage for step in self.orders.steps]

    @property
    def cancelled(self) -> Path:
        """Exists once `sarto cancel` has ended the job, so that nothing can start it again."""
        return self.folder / "cancelled"

    def create(self, orders: Orders) -> None:
        """Make the folder, and claim the stages. Call with the workspace's lock held."""
        self.folder.mkdir(parents=True)
        write_record(self.folder / "orders.json", {"orders": asdict(orders)})
        for stage in self.stages:
            path = claim_file(self.store, stage.entry)
            path.parent.mkdir(exist_ok=True)
            earlier = [job.folder.name for job in jobs_of(self.store, stage)]
            write_record(path, {"jobs": [*earlier, self.folder.name]})

    def submission(self) -> Submission:
        return find_record(self.folder / "submission.json") or Submission()

    def note_submission(self, **facts: Unpack[Submission]) -> None:
        write_record(self.folder / "submission.json", self.submission() | facts)

    def attempt(self, name: str) -> Attempt:
        return Attempt(self.folder / "attempts" / name)

    def attempts(self) -> list[Attempt]:
        """In order. Each is named by its job's id and restart count."""
        folders = (self.folder / "attempts").glob("*.*")
        return [Attempt(path) for path in sorted(folders, key=lambda p: [int(n) for n in p.name.split(".")])]

    def idle_starts(self, last: Attempt) -> int:
        """How many starts in a row, up to this one, saved nothing. An array's workers each have their own.

        Preempted starts are not counted: on a scavenger partition, a healthy job has many.
        """
        count = 0
        for attempt in self.attempts():
            if not self.orders.shape.workers or attempt.folder.stem == last.folder.stem:
                counts = attempt == last or not attempt.was_evicted()  # The last has no verdict yet.
                count = 0 if attempt.saved.exists() else count + counts
            if attempt == last:
                break
        return count


@lru_cache(maxsize=256)
def _read_orders(path: Path, _version: object) -> Orders:
    """A job is looked up through each of its stages, and can have hundreds."""
    record = read_record(path)["orders"]
    steps = tuple(Step(**{**step, "stage": Stage(**step["stage"])}) for step in record["steps"])
    return Orders(**{**record, "steps": steps, "shape": Shape(**record["shape"])})


def claim_file(store: Store, entry: str) -> Path:
    return store.path / "claims" / f"{entry.replace('/', '-')}.json"


def jobs_of(store: Store, stage: Stage) -> list[Job]:
    """Every job that was given a stage, in order. Only the last, with an array before it, may write to it."""
    claim = find_record(claim_file(store, stage.entry)) or {"jobs": []}
    return _recorded(store.path / "jobs" / name for name in claim["jobs"])


def all_jobs(store: Store) -> list[Job]:
    return _recorded(store.path.glob("jobs/*"))


def _recorded(folders: Iterable[Path]) -> list[Job]:
    """Less those that a purge or `gc` has taken."""
    orders = (folder / "orders.json" for folder in folders)
    return [Job(path.parent) for path in orders if path.exists() and path.stat().st_size]
