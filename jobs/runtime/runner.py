"""One task of a job: it runs the job's stages in order, publishes them, and records how it ended."""

import faulthandler
import importlib
import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from signal import SIGTERM, SIGUSR2
from typing import Any, NoReturn

from submitit import JobEnvironment

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import SartoError
from sarto.configs.records import find_note
from sarto.configs.units import format_duration
from sarto.jobs.encoders.files.own_code import trust_store
from sarto.jobs.runtime import signals
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.failure import FailureKind, describe, print_error
from sarto.jobs.runtime.garbage import collect_less_often
from sarto.jobs.runtime.job import (
    RELAY_VARIABLE,
    STATUS_LINE,
    TRY_VARIABLE,
    Failure,
    Job,
    Outcome,
    Step,
    TaskRecord,
    jobs_of,
)
from sarto.jobs.runtime.monitor import PROGRESS, Interrupted, Monitor, describe_progress
from sarto.jobs.runtime.provenance import Meter, provenance
from sarto.jobs.runtime.rendezvous import Rendezvous
from sarto.jobs.runtime.run_record import GpuClock
from sarto.jobs.stages.kind import StageKind
from sarto.jobs.stages.reuse import FinishedWork
from sarto.jobs.store.stage import Stage
from sarto.slurm.in_job.allocation import Allocation
from sarto.slurm.in_job.placement import device_variables, find_allocation

_BYTES_FOR_A_FAILURE, _BYTES_FOR_AN_OUTCOME = 32_768, 4096
_TICK = 0.5
_LONGEST_TICK = 3
"""Seconds. A longer one means that this thread could not run, as in a suspended job."""
_LONGEST_CHARGE = 60
"""A shorter gap may be a library's or a slow disk's doing, and so counts against the budget."""


def main() -> NoReturn:
    """What Submitit calls, in the job's folder."""
    signals.listen()
    collect_less_often()
    Runner(Job(Path.cwd()), os.environ[TRY_VARIABLE], JobEnvironment().global_rank).run()


def batches(steps: Sequence[Step]) -> list[list[Step]]:
    """Neighbours that run together make one, unless one reads another. Each other step has its own."""
    found: list[list[Step]] = []
    for step in steps:
        last, reads = found[-1] if found else [], step.stage.reads.values()
        alike = last and step.together and last[0].together and last[0].module == step.module
        if alike and not any(other.stage.entry in reads for other in last):
            last.append(step)
        else:
            found.append([step])
    return found


class Runner:
    def __init__(self, job: Job, attempt: str, number: int) -> None:
        self.job, self.store, self.number = job, job.store, number
        self.attempt = job.attempt(attempt)
        self.state = TaskRecord(task=number, host=socket.gethostname(), pid=os.getpid(), started=time.time())
        if node := os.environ.get("SLURMD_NODENAME"):
            self.state["node"] = node
        self.current: Stage = job.stages[0]
        self.failed: set[str] = set()
        self.meter = Meter(attempt, job.orders.shape)
        # A task that cannot say how it ended is taken for killed.
        self.room_for_a_failure = self.attempt.reserve(f"failure-{number}", _BYTES_FOR_A_FAILURE)
        self.room_for_the_outcome = self.attempt.reserve(f"task-{number}", _BYTES_FOR_AN_OUTCOME)
        self.gpu_clock = GpuClock(job, self.attempt)
        self.state_lock = threading.Lock()

    def run(self) -> NoReturn:
        self.attempt.write(f"task-{self.number}", self.state)
        # srun gives only the highest status of all its tasks, which is often that of one that it killed.
        faulthandler.enable(self.attempt.crash_file(self.number).open("w"))
        self._charge(0)
        print(f"Task {self.number} starts on {self.state['host']}, attempt {self.attempt.folder.name}.")
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self._run_steps()
        except Interrupted:
            self._exit("interrupted")
        except Exception as error:
            # The signal also reaches child processes and peers, so whatever fails after it is its doing.
            if signals.received():
                traceback.print_exc()
                self._exit("interrupted")
            self._fail(self.current, error, fatal=True)
        self._exit("failed" if self.failed else "done")

    def _run_steps(self) -> None:
        orders = self.job.orders
        trust_store(self.store.path)
        if self._must_stop():
            raise Interrupted
        if self.job.idle_starts(self.attempt) > orders.max_idle_restarts:
            raise SartoError(
                f"The job was started {orders.max_idle_restarts} times in a row and saved nothing. "
                "Look for lost nodes with `sarto why`, or raise the site's `max_idle_restarts`."
            )
        os.environ.update(device_variables(orders.shape, orders.interface, os.environ))
        allocation = find_allocation(orders.shape, orders.interface, orders.memory)
        for number, batch in enumerate(batches(orders.steps)):
            self.current = batch[0].stage
            exchange = self.attempt.folder / f"exchange-{number}"
            steps = self._agree(batch, exchange)
            if not steps or (self.number and not steps[0].on_every_task):
                continue
            alone = not steps[0].on_every_task and not orders.shape.workers
            given = replace(allocation, ranks=1, nodes=1) if alone else allocation
            try:
                self._run_batch(steps, replace(given, exchange=exchange))
            except Exception as error:
                if signals.received() or steps[0].on_every_task:
                    raise
                self._fail(self.current, error, fatal=False)

    def _agree(self, batch: Sequence[Step], exchange: Path) -> list[Step]:
        """The first task says what is left to do, once it has published all that came before."""
        rendezvous = Rendezvous(exchange)
        if self.number == 0:
            done = FinishedWork(self.store)
            rendezvous.post("stages", [step.stage.entry for step in batch if self._is_due(step, done)])
        due = rendezvous.wait("stages", Monitor().check)
        return [step for step in batch if step.stage.entry in due]

    def _is_due(self, step: Step, done: FinishedWork) -> bool:
        stage = step.stage
        if self.job not in jobs_of(self.store, stage)[-2 if self.job.orders.shape.workers else -1 :]:
            raise SartoError(f"Another job has taken {stage.name} over.")
        if not self.failed.isdisjoint(stage.reads.values()):
            self.failed.add(stage.entry)
            return False
        if self.store.is_current(stage):
            return False
        kind = importlib.import_module(step.module).KIND
        if self.job.orders.shape.workers or not done.reuse_for(kind, stage):
            return True
        self.attempt.saved.touch()
        print(f"Reused an earlier result for {stage.name}.")
        return False

    def _run_batch(self, steps: Sequence[Step], allocation: Allocation) -> None:
        print(f"Running {', '.join(step.stage.name for step in steps)}.")
        stages = {step.stage.name: step.stage for step in steps}
        kind = importlib.import_module(steps[0].module).KIND
        contexts = [self._prepare(stage, kind, allocation) for stage in stages.values()]
        if self.number == 0:
            self.meter.start(context.scratch for context in contexts)
        finish = partial(self._finish, kind, stages)
        if steps[0].together:
            kind.run_all(contexts, finish)
        elif self.job.orders.shape.workers:
            kind.share(contexts[0])
        else:
            kind.run(contexts[0])
            if self.number == 0:
                finish(contexts[0], None)

    def _prepare(self, stage: Stage, kind: StageKind[Any], allocation: Allocation) -> Context:
        scratch, inputs = self.store.scratch(stage), self.store.inputs(stage)
        monitor = Monitor(scratch / PROGRESS if allocation.rank == 0 else None, self.attempt.saved)
        context = Context(stage.name, kind.read_in_job(stage, inputs), inputs, scratch, allocation, monitor)
        self.store.begin(stage)
        return context

    def _finish(
        self, kind: StageKind[Any], stages: dict[str, Stage], context: Context, error: BaseException | None
    ) -> None:
        stage = stages[context.name]
        if error:
            self._fail(stage, error, fatal=False)
            return
        self.meter.stop(context.scratch)
        self.store.publish(stage, provenance(context.scratch, kind.origin(stage)))
        self.attempt.saved.touch()
        print(f"Published {stage.name}.")

    def _fail(self, stage: Stage, error: BaseException, fatal: bool) -> None:
        self._record_failure(stage, *describe(error), fatal)
        with suppress(OSError):
            print_error(error)

    def _record_failure(self, stage: Stage, kind: FailureKind, message: str, fatal: bool) -> None:
        """A fatal failure ends the task. After any other, it goes on with the stages that it still can."""
        self.failed.add(stage.entry)
        failure = Failure(**self.state, entry=stage.entry, kind=kind, message=message[:4000], fatal=fatal)
        with suppress(OSError):
            name = f"failure-{self.number}-{len(self.failed)}-{fatal:d}"
            self.attempt.write(name, failure, self.room_for_a_failure)
        self.meter.stop(self.store.scratch(stage))

    def _exit(self, outcome: Outcome, for_all: bool = False) -> NoReturn:
        """At once, since libraries' exit handlers wait for peers that may be gone.

        An interrupted task exits with 0: any other status has srun kill the ranks that are still saving.
        `for_all` is for when that is wanted.
        """
        signal = signals.received()
        self.meter.charge()
        if self.number == 0:
            self.gpu_clock.write()
        with suppress(OSError), self.state_lock:
            self.room_for_a_failure.unlink(missing_ok=True)
            self.attempt.crash_file(self.number).unlink(missing_ok=True)
            self.state.update({"outcome": outcome, "signal": signal.name if signal else None})
            self.attempt.write(f"task-{self.number}", self.state, self.room_for_the_outcome)
            self.room_for_the_outcome.unlink(missing_ok=True)
            print(f"Task {self.number}: {outcome}{f' after {signal.name}' if signal else ''}.", flush=True)
            sys.stderr.flush()
        os._exit(int(for_all or outcome == "failed"))

    def _watch(self) -> None:
        """End a task that is stuck or cancelled, or that is not done saving as its time runs out."""
        orders = self.job.orders
        last, warned_at = time.monotonic(), None
        for tick in count():
            time.sleep(_TICK)
            elapsed, last = time.monotonic() - last, time.monotonic()
            if elapsed > _LONGEST_TICK:
                signals.excuse(elapsed)
            self._charge(elapsed if elapsed < _LONGEST_CHARGE else 0)
            if signal := signals.received():
                if not warned_at:
                    warned_at = time.monotonic()
                    with suppress(OSError), self.state_lock:  # It may be killed before it can say more.
                        self.state["signal"] = signal.name
                        self.attempt.write(f"task-{self.number}", self.state)
                # Past the limit, Slurm would record a timeout and cancel all that waits on this job.
                if time.monotonic() - warned_at > orders.warning * 0.75:
                    self._exit("interrupted", for_all=True)
            elif signals.silence() > orders.stall_timeout:
                faulthandler.dump_traceback()
                silence = format_duration(orders.stall_timeout)
                self._record_failure(self.current, "stuck", f"no sign of life for {silence}", fatal=True)
                self._exit("failed")
            if not signals.received():
                if tick % 4 == 0 and self._must_stop():
                    os.kill(os.getpid(), SIGTERM)
                elif relayed := self._relayed_signal():
                    os.kill(os.getpid(), relayed)
            if self.number == 0 and tick % 20 == 0:
                with suppress(OSError):
                    self._write_status_line()
                self.meter.charge()

    def _must_stop(self) -> bool:
        return self.job.cancelled.exists() or self.attempt.over_budget.exists()

    def _relayed_signal(self) -> int | None:
        """Behind a site's wrapper, a task hears of Slurm's signals through files."""
        if prefix := os.environ.get(RELAY_VARIABLE):
            return next((s for s in (SIGUSR2, SIGTERM) if Path(f"{prefix}.{s.name}").exists()), None)
        return None

    def _charge(self, seconds: float) -> None:
        if self.number == 0:
            self.gpu_clock.advance(seconds)
            if self.gpu_clock.over_budget and not signals.received():
                with suppress(OSError):
                    self.attempt.over_budget.touch()
                os.kill(os.getpid(), SIGTERM)

    def _write_status_line(self) -> None:
        progress = find_note(self.store.scratch(self.current) / PROGRESS)
        fresh = progress and progress["at"] >= self.state["started"]
        line = f"sarto: {self.current.kind} {describe_progress(progress) if fresh else 'starting'}"
        write_atomically(self.job.folder / STATUS_LINE, line)
