"""Resumable jobs, one for each shard, on worker processes.

`concurrent.futures` will not do. Slurm's signals reach the workers too, so they must ignore TERM, and its
pool then hangs as it tries to end them.
"""

import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sarto.configs.checkpoints import find_checked, write_checked
from sarto.configs.errors import SartoError

Job = TypeVar("Job")
Record = TypeVar("Record", bound=Mapping[str, object])
_Results = Generator[tuple[str, Record], None, None]

_STOP_SIGNALS = (signal.SIGUSR2, signal.SIGTERM, signal.SIGINT)
_pulse: ContextVar[Callable[[], None]] = ContextVar("pulse", default=lambda: None)
_parent: ContextVar[Connection | None] = ContextVar("parent", default=None)
_OFFER = "offer"


class Watcher(Protocol):
    """The part of a stage's monitor that corpus work uses."""

    @property
    def stopping(self) -> bool: ...
    def check(self) -> None: ...
    def progress(self, done: float, total: float, unit: str, **figures: Any) -> None: ...
    def saved(self) -> None: ...


@dataclass(frozen=True)
class _Part:
    """What a job handed over. It passes through the parent as it was pickled."""

    work: bytes

    def do(self) -> bool:
        pickle.loads(self.work)()
        return True


@dataclass(frozen=True)
class Pool:
    """`cpus` processes. In an array of `ranks` workers, they take every `ranks`-th job from `rank` on."""

    watcher: Watcher
    cpus: int = 1
    rank: int = 0
    ranks: int = 1

    def run(
        self,
        function: Callable[[Job], Record],
        jobs: Mapping[str, Job],
        scratch: Path,
        phase: str,
        *,
        divisible: bool = False,
    ) -> dict[str, Record]:
        """Do those of this pool's jobs that are not done, and return each one's record, in the order given.

        A record is a JSON object, kept as `scratch/phase/NAME.json`. Under `files` it may list what its job
        wrote, relative to `scratch`: the job is done again if one is gone or damaged. `function` is pickled
        once for each process, so it can keep a cache from job to job. Where jobs are `divisible`, through
        `hand_over`, even a single one gets all the processes.
        """
        folder = scratch / phase
        folder.mkdir(parents=True, exist_ok=True)
        names = list(jobs)[self.rank :: self.ranks]
        records: dict[str, Record] = {}
        for name in names:
            if (stored := find_checked(folder / f"{name}.json", scratch)) is not None:
                records[name] = stored
                self.watcher.progress(len(records), len(names), "shards", phase=phase)
        missing = {name: jobs[name] for name in names if name not in records}
        self.watcher.progress(len(records), len(names), "shards", phase=phase)
        count = self.cpus if divisible and missing else min(self.cpus, len(missing))
        results = self._here(function, missing) if count <= 1 else self._on_workers(function, missing, count)
        with closing(results):
            for name, record in results:
                write_checked(folder / f"{name}.json", record, scratch)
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

    def _on_workers(
        self, function: Callable[[Job], Record], jobs: Mapping[str, Job], count: int
    ) -> _Results[Record]:
        waiting: deque[tuple[str, object]] = deque(jobs.items())
        workers: dict[Connection, BaseProcess] = {}
        busy: dict[Connection, tuple[str, bool]] = {}  # A job's name, and whether this is only a part of it.

        def hand_out() -> None:
            for pipe in [pipe for pipe in workers if pipe not in busy][: len(waiting)]:
                name, job = waiting.popleft()
                busy[pipe] = name, isinstance(job, _Part)
                with _alive(workers[pipe], name):
                    pipe.send(job)

        try:
            workers.update(_start_worker() for _ in range(count))
            for pipe, process in workers.items():
                with _alive(process, waiting[0][0]):
                    pipe.send(function)
            hand_out()
            while busy:
                ready = wait(list(busy), timeout=0.5)
                # Checking is also a sign of life, which silent workers must not be given credit for.
                if ready or self.watcher.stopping:
                    self.watcher.check()
                for pipe in [pipe for pipe in busy if pipe in ready]:
                    name, is_part = busy[pipe]
                    with _alive(workers[pipe], name):
                        if (answer := pipe.recv()) == _OFFER:
                            pipe.send(not waiting)
                            continue
                    if isinstance(answer, Exception):
                        raise answer
                    if isinstance(answer, _Part):
                        waiting.append((name, answer))
                    elif answer is not None:
                        del busy[pipe]
                        if is_part:
                            self.watcher.saved()
                        else:
                            yield name, answer
                    hand_out()
        finally:
            for pipe, process in workers.items():
                process.kill()
                process.join()
                pipe.close()


def pulse() -> None:
    """Call now and then in a long job. It is a sign of life, and a place where the job can be stopped."""
    _pulse.get()()


def hand_over(prepare: Callable[[], Callable[[], object]]) -> bool:
    """Have another process do a part of this job, if one would otherwise be idle. Says whether one will.

    Only then is `prepare` called, for the work to send. That work is done before `Pool.run` returns, but
    maybe after this job's record is stored: so list what it writes under the record's `files`.
    """
    if (pipe := _parent.get()) is None:
        return False
    pipe.send(_OFFER)
    if wanted := pipe.recv():
        pipe.send(_Part(pickle.dumps(prepare())))
    return bool(wanted)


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
    """A worker's life. It sends None (a pulse), offers and parts of its job, then a record or an error."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # Each worker has one core.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    _pulse.set(lambda: pipe.send(None))
    _parent.set(pipe)
    with suppress(EOFError, ConnectionError):  # The parent was killed.
        function = pipe.recv()
        while True:
            job = pipe.recv()
            try:
                pipe.send(job.do() if isinstance(job, _Part) else function(job))
            except Exception as error:
                error.add_note(traceback.format_exc())
                pipe.send(error)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
