"""Resumable jobs, one for each shard, on worker processes.

`concurrent.futures` will not do. Slurm's signals reach the workers too, so they must ignore TERM, and its
pool then hangs as it tries to end them.
"""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sarto.configs.errors import SartoError
from sarto.configs.records import find_record, write_record

Job = TypeVar("Job")
Record = TypeVar("Record", bound=Mapping[str, object])
_Results = Generator[tuple[str, Record], None, None]

_STOP_SIGNALS = (signal.SIGUSR2, signal.SIGTERM, signal.SIGINT)
_pulse: ContextVar[Callable[[], None]] = ContextVar("pulse", default=lambda: None)


class Watcher(Protocol):
    """The part of a stage's monitor that corpus work uses."""

    @property
    def stopping(self) -> bool: ...
    def check(self) -> None: ...
    def progress(self, done: float, total: float, unit: str, **figures: Any) -> None: ...
    def saved(self) -> None: ...


@dataclass(frozen=True)
class Pool:
    """`cpus` processes. In an array of `ranks` workers, they take every `ranks`-th job from `rank` on."""

    watcher: Watcher
    cpus: int = 1
    rank: int = 0
    ranks: int = 1

    def run(
        self, function: Callable[[Job], Record], jobs: Mapping[str, Job], scratch: Path, phase: str
    ) -> dict[str, Record]:
        """Do those of this pool's jobs that are not done, and return each one's record, in the order given.

        A record is a JSON object, kept as `scratch/phase/NAME.json`. Under `files` it may list what its job
        wrote, relative to `scratch`: the job is done again if one of those is gone. `function` is pickled
        once for each process, so it can keep a cache from job to job.
        """
        folder = scratch / phase
        folder.mkdir(parents=True, exist_ok=True)
        names = list(jobs)[self.rank :: self.ranks]
        stored = {name: finished(folder / f"{name}.json", scratch) for name in names}
        records = {name: record for name, record in stored.items() if record is not None}
        missing = {name: jobs[name] for name in names if name not in records}
        self.watcher.progress(len(records), len(names), "shards", phase=phase)
        alone = min(self.cpus, len(missing)) <= 1
        with closing((self._here if alone else self._on_workers)(function, missing)) as results:
            for name, record in results:
                write_record(folder / f"{name}.json", record)
                records[name] = record
                self.watcher.saved()
                self.watcher.progress(len(records), len(names), "shards", phase=phase)
        return {name: records[name] for name in names}

    def _here(self, function: Callable[[Job], Record], jobs: Mapping[str, Job]) -> _Results[Record]:
        token = _pulse.set(self.watcher.check)
        try:
            for name, job in jobs.items():
                self.watcher.check()
                yield name, function(job)
        finally:
            _pulse.reset(token)

    def _on_workers(self, function: Callable[[Job], Record], jobs: Mapping[str, Job]) -> _Results[Record]:
        waiting = iter(jobs)
        workers: dict[Connection, BaseProcess] = {}
        busy: dict[Connection, str] = {}

        def hand_out(pipe: Connection, *first: object) -> None:
            if (name := next(waiting, None)) is not None:
                busy[pipe] = name
                with _alive(workers[pipe], name):
                    for message in (*first, jobs[name]):
                        pipe.send(message)

        try:
            workers.update(_start_worker() for _ in range(min(self.cpus, len(jobs))))
            for pipe in workers:
                hand_out(pipe, function)
            while busy:
                ready = wait(list(busy), timeout=0.5)
                # Checking is also a sign of life, which silent workers must not be given credit for.
                if ready or self.watcher.stopping:
                    self.watcher.check()
                for pipe in [pipe for pipe in busy if pipe in ready]:
                    with _alive(workers[pipe], busy[pipe]):
                        answer = pipe.recv()
                    if isinstance(answer, Exception):
                        raise answer
                    if answer is not None:
                        yield busy.pop(pipe), answer
                        hand_out(pipe)
        finally:
            for pipe, process in workers.items():
                process.kill()
                process.join()
                pipe.close()


def finished(path: Path, scratch: Path) -> Any:
    """The record at `path`, or None if that or one of the `files` that it lists is missing."""
    record = find_record(path)
    if record is None or not all((scratch / file).exists() for file in record.get("files", ())):
        return None
    del record["format"]
    return record


def pulse() -> None:
    """Call now and then in a long job. It is a sign of life, and a place where the job can be stopped."""
    _pulse.get()()


@contextmanager
def _alive(process: BaseProcess, name: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError):
        process.join(timeout=5)
        code = process.exitcode or 0
        cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
        raise SartoError(
            f"The worker process on shard {name} died ({cause}). If it ran out of memory, give the site's "
            "`corpus` resources more memory or fewer cores. Finished shards are kept."
        ) from None


def _start_worker() -> tuple[Connection, BaseProcess]:
    # Arrow's and the tokenizer's threads do not survive a fork.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    # A child inherits blocked signals, which shields it from its first instruction on. The first start also
    # launches multiprocessing's tracker, which unblocks some: so that is done beforehand.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    theirs.close()
    return ours, process


def _serve(pipe: Connection) -> None:
    """A worker's life. It answers with None (a pulse), a job's record, or a job's exception."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # Each worker has one core.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    _pulse.set(lambda: pipe.send(None))
    with suppress(EOFError, ConnectionError):  # The parent was killed.
        function = pipe.recv()
        while True:
            job = pipe.recv()
            try:
                pipe.send(function(job))
            except Exception as error:
                error.add_note(traceback.format_exc())
                pipe.send(error)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
