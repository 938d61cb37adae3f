"""A program on every rank of a job, started as torchrun would. All must finish for the stage to."""

import math
import os
import socket
import time
from contextlib import suppress

from sarto.jobs.runtime.failure import LostProcess, ProgramFailed, RestartAsked, blames_a_peer
from sarto.jobs.runtime.job import TRY_VARIABLE
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.runtime.rendezvous import Rendezvous
from sarto.jobs.stages.pretrain.stage import environment
from sarto.jobs.stages.script.running.execution import ProgramRun
from sarto.jobs.stages.script.running.program import Program
from sarto.slurm.in_job.allocation import Allocation

_SECONDS_BETWEEN_NOTES = 1
_IDLE_SECONDS_TO_FOLLOW = 10
_SECONDS_TO_FOLLOW = 300


class Ranks:
    """One rank's dealings with the others. When it raises, its task ends, and that ends all the others."""

    def __init__(self, allocation: Allocation, monitor: Monitor) -> None:
        self._allocation, self._monitor = allocation, monitor
        self._notes = Rendezvous(allocation.exchange)
        self._pulse: list[object] = []
        self._looked = self._posted = self._stirred = -math.inf
        self._leaving_since = math.inf

    def run(self, execution: ProgramRun) -> None:
        allocation, again = self._allocation, None
        if allocation.rank == 0:
            with socket.create_server((allocation.address, 0)) as free:
                self._notes.post("first-rank", [allocation.address, free.getsockname()[1]])
        address, port = self._notes.wait("first-rank", self._monitor.check)
        try:
            execution.run(os.environ | torchrun_variables(allocation, address, port), self._attend)
        except RestartAsked as asked:
            self._notes.post("again", again := str(asked))
        except (ProgramFailed, Interrupted) as error:
            if self._monitor.stopping or not self._notes.read("again"):
                if allocation.ranks > 1 and blames_a_peer(str(error)):
                    raise LostProcess(str(error)) from None
                raise
        self._notes.post(f"end.{allocation.rank}", again)
        # Only the first rank waits, so its task is the last to end and cuts no other's saving short.
        while allocation.rank == 0 and len(self._notes.read("end.")) < allocation.ranks:
            if self._monitor.stopping:
                raise Interrupted
            self._share_life()
            time.sleep(0.1)
        if asked_for := self._notes.read("again"):
            raise RestartAsked(asked_for[0]) if allocation.rank == 0 else Interrupted

    def _attend(self, program: Program, alive: bool) -> None:
        now = time.monotonic()
        self._stirred = now if alive else self._stirred
        if self._allocation.ranks == 1 or now - self._looked < _SECONDS_BETWEEN_NOTES:
            return
        self._looked = now
        self._share_life()
        # When one rank has exited to be started again, the others get time to save and do the same.
        if self._notes.read("again"):
            since = self._leaving_since = min(self._leaving_since, now)
            if now - max(since, self._stirred) > _IDLE_SECONDS_TO_FOLLOW or now - since > _SECONDS_TO_FOLLOW:
                program.stop()

    def _share_life(self) -> None:
        """A rank that waits at a barrier is not stuck while another works."""
        if (pulse := self._notes.read("pulse")) != self._pulse:
            self._pulse = pulse
            self._monitor.note()
        elif self._stirred > self._posted:
            self._posted = time.monotonic()
            self._pulse = [[self._allocation.rank, self._posted]]
            with suppress(OSError):
                self._notes.post("pulse", self._pulse[0])


def torchrun_variables(allocation: Allocation, address: str, port: int) -> dict[str, str]:
    on_a_node = allocation.ranks // allocation.nodes
    job, _, restarts = os.environ.get(TRY_VARIABLE, "0.0").partition(".")
    variables = {
        **dict.fromkeys(("RANK", "ROLE_RANK"), allocation.rank),
        **dict.fromkeys(("WORLD_SIZE", "ROLE_WORLD_SIZE"), allocation.ranks),
        **dict.fromkeys(("GROUP_RANK", "NODE_RANK"), allocation.rank // on_a_node),
        "GROUP_WORLD_SIZE": allocation.nodes,
        "LOCAL_WORLD_SIZE": on_a_node,
        "ROLE_NAME": "default",
        "MASTER_ADDR": address,
        "MASTER_PORT": port,
        # Lightning goes by this one, and would otherwise take the job, its signals and its requeueing over.
        "TORCHELASTIC_RUN_ID": job,
        "TORCHELASTIC_RESTART_COUNT": restarts,
    }
    if allocation.ranks > 1 and not allocation.gpus_per_node:
        # As `accelerate launch --cpu` does. Without it, Accelerate and `Trainer` train each rank by itself.
        variables["ACCELERATE_USE_CPU"] = os.environ.get("ACCELERATE_USE_CPU", "true")
    return environment(allocation) | {name: str(value) for name, value in variables.items()}
