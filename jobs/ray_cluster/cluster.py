"""A private Ray cluster over a job's nodes, as each node's task sees it."""

import pickle
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from sarto.jobs.ray_cluster.environment import Home, private_home
from sarto.jobs.ray_cluster.link import Link, start_node
from sarto.jobs.ray_cluster.slots import slots_per_node
from sarto.jobs.runtime.failure import LostProcess
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.runtime.rendezvous import Rendezvous
from sarto.jobs.sweep.trial import Schedule
from sarto.slurm.in_job.allocation import Allocation

_SECONDS_TO_SAVE = 15
_SECONDS_TO_LEAVE = 30
_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_BETWEEN_PULSES = 1.0


def run_trials(allocation: Allocation, monitor: Monitor, schedule: Schedule | None) -> None:
    """Call in one task a node. Only the first has a schedule, and all return when its trials have ended."""
    slots_per_node(allocation)
    if monitor.stopping:
        raise Interrupted
    rendezvous = Rendezvous(allocation.exchange if allocation.ranks > 1 else None)
    with private_home() as home, start_node(home, allocation.cpus_per_trial) as link:
        task = _Task(allocation, monitor, rendezvous, home, link)
        try:
            if schedule:
                task.lead(schedule)
            else:
                task.follow()
        except Interrupted:
            task.leave("stopped")
            raise
        except Exception:
            # The others are not told. If one of them exited first, srun would end this task before it
            # had recorded the cause.
            home.stop_trials(_SECONDS_TO_SAVE)
            raise
        task.leave("done")


@dataclass(frozen=True)
class _Task:
    allocation: Allocation
    monitor: Monitor
    rendezvous: Rendezvous
    home: Home
    link: Link

    def lead(self, schedule: Schedule) -> None:
        """Answer the driver until no trial is left. It speaks only when a trial has made progress."""
        token = secrets.token_hex(32)
        self.home.token.write_text(token)
        self.link.send((self.allocation, None))
        live, exhausted, pulsed = 0, False, 0.0
        while live or not exhausted:
            message = self._receive()
            match message:
                case None:
                    continue
                case ("head", address):
                    self.rendezvous.post("head", {"address": address, "token": token})
                case ("next",):
                    trial = schedule.next()
                    live, exhausted = live + bool(trial), not trial
                    # As bytes, so that the driver does not import what only the workers need.
                    self.link.send(trial and {"name": trial.name, "trial": pickle.dumps(trial).hex()})
                case ("epoch", name, epoch, figures):
                    goes_on = schedule.epoch(name, epoch, figures)
                    live -= not goes_on
                    self.link.send(goes_on)
                case ("ended", name, error):
                    live -= 1
                    schedule.ended(name, error)
            self.monitor.beat()
            if time.monotonic() - pulsed >= _SECONDS_BETWEEN_PULSES:
                pulsed = time.monotonic()
                with suppress(OSError):  # The next may get through.
                    self.rendezvous.post("pulse", pulsed)

    def follow(self) -> None:
        """Lend this node to the head, and pass its signs of life on to the watchdog."""
        joined = False
        pulse: list[float] = []
        while not self._is_over():
            if not joined and (heads := self.rendezvous.read("head")):
                self.home.token.write_text(heads[0]["token"])
                self.link.send((self.allocation, heads[0]["address"]))
                joined = True
            if (latest := self.rendezvous.read("pulse")) and latest != pulse:
                pulse = latest
                self.monitor.beat()
            self._receive()

    def leave(self, outcome: Literal["done", "stopped"]) -> None:
        """Trials die with the head, so it goes last. A full disk must not keep them from being stopped."""
        rank, others = self.allocation.rank, self.allocation.ranks - 1
        with suppress(OSError):
            self.rendezvous.post(f"end.{rank}", outcome)
        self.home.stop_trials(_SECONDS_TO_SAVE)
        if rank:
            self.link.close()
            with suppress(OSError):
                self.rendezvous.post(f"left.{rank}", True)
            return
        deadline = time.monotonic() + _SECONDS_TO_LEAVE
        while len(self.rendezvous.read("left.")) < others and time.monotonic() < deadline:
            time.sleep(_SECONDS_BETWEEN_LOOKS / 4)

    def _receive(self) -> tuple[Any, ...] | None:
        """The node's next message, if one comes soon. What is said after a stop request is not believed."""
        try:
            message = self.link.receive(_SECONDS_BETWEEN_LOOKS)
        except LostProcess:
            if self._is_over():
                return None
            raise
        return None if self._is_over() else message

    def _is_over(self) -> bool:
        """Whether the head has finished. Raises where this task or another was told to stop."""
        ends = self.rendezvous.read("end.")
        if "done" in ends:
            return True
        if ends or self.monitor.stopping:
            raise Interrupted
        return False
