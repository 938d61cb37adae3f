"""Real ranks for tests: processes that are started once, and then run one pretrain stage after another."""

import multiprocessing
import os
import signal
import tempfile
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sarto.configs.schema.pretrain import Pretrain
from sarto.jobs.runtime import signals
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.stages.pretrain import stage
from sarto.jobs.stages.pretrain.checkpoints import Checkpoints
from sarto.slurm.in_job.allocation import Allocation

PATCHES = ExitStack()


def undo_patches():
    PATCHES.close()


class Signalled(Monitor):
    """Its process gets the time-limit warning just before its pass number `passes`, counted from 0."""

    def __init__(self, passes, progress_file):
        super().__init__(progress_file)
        self.passes = passes

    @property
    def stopping(self):
        if self.passes == 0:
            os.kill(os.getpid(), signal.SIGUSR2)
        self.passes -= 1
        return super().stopping


def die_when_signalled():
    signal.signal(signal.SIGUSR2, signal.SIG_DFL)


def _run(context, before):
    signals._received.clear()
    signals.listen()
    if before:
        before()
    try:
        stage.run(context)
    except Interrupted:
        return "interrupted"
    return "done"


def _process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@dataclass
class Ranks:
    gpu: bool = False

    def __post_init__(self):
        self.processes = [_process() for _ in range(3)]

    def attempt(self, scratch, inputs, settings, ranks=1, stop_at=-1, before=None):
        """Each rank's outcome. Only the last rank is signalled, or runs `before`."""
        (scratch / "out").mkdir(parents=True, exist_ok=True)
        exchange = Path(tempfile.mkdtemp(dir=scratch))
        futures = []
        for rank in range(ranks):
            last = rank == ranks - 1
            allocation = Allocation(rank, ranks, rank, gpus_per_node=ranks * self.gpu, exchange=exchange)
            monitor = Signalled(stop_at if last else -1, None if rank else scratch / "progress.json")
            context = Context(
                "pretrain", Pretrain(**{"corpus": "text", **settings}), inputs, scratch, allocation, monitor
            )
            futures.append(self.processes[rank].submit(_run, context, before if last else None))
        wait(futures, return_when=FIRST_COMPLETED)
        if wait(futures, timeout=60).not_done:  # In a job, Slurm ends ranks that wait for a failed one.
            self.close()
        outcomes = [future.exception() or future.result() for future in futures]
        if any(isinstance(outcome, BrokenProcessPool) for outcome in outcomes):
            self.close()
            self.__post_init__()
        return outcomes

    def train(self, scratch, inputs, settings, ranks=1):
        for outcome in self.attempt(scratch, inputs, settings, ranks):
            if outcome != "done":
                raise outcome
        return scratch / "out"

    def close(self):
        for pool in self.processes:
            for process in (pool._processes or {}).values():
                process.kill()
            pool.shutdown()


def saved(scratch):
    return Checkpoints(scratch / "checkpoints").steps()
