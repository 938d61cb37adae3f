"""A private Ray cluster over a job's nodes, as each node's task sees it. The first task leads."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sarto.jobs.ray_cluster.environment import Home, private_home
from sarto.jobs.ray_cluster.link import Driver, Link, start_node
from sarto.jobs.ray_cluster.slots import slots_per_node
from sarto.jobs.runtime.failure import LostProcess
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.runtime.rendezvous import Rendezvous
from sarto.slurm.in_job.allocation import Allocation

_SECONDS_TO_LEAVE = 30
_SECONDS_BETWEEN_PULSES = 1.0


@contextmanager
def ray_cluster(allocation: Allocation, monitor: Monitor, driver: Driver | None) -> Iterator[Iterator[Any]]:
    """Call in one task a node. The first has a driver, and reads as many of its messages as it wants.

    The others get no message: they wait in the iterator until the first is done.
    """
    slots_per_node(allocation)
    if monitor.stopping:
        raise Interrupted
    rendezvous = Rendezvous(allocation.exchange if allocation.ranks > 1 else None)
    with private_home() as home, start_node(home, allocation, rendezvous, driver) as link:
        try:
            yield _messages(monitor, rendezvous, home, link)
        except Interrupted:
            _leave("stopped", allocation, rendezvous, home, link)
            raise
        except Exception:
            # The others are not told. If one of them exited first, srun would end this task before it
            # had recorded the cause.
            home.stop_trials()
            raise
        _leave("done", allocation, rendezvous, home, link)


def _messages(monitor: Monitor, rendezvous: Rendezvous, home: Home, link: Link) -> Iterator[Any]:
    """Meanwhile, a sign of life from a trial on any node counts as one from this task."""

    def is_over() -> bool:
        ends = rendezvous.read("end.")
        if "done" not in ends and (ends or monitor.stopping):
            raise Interrupted
        return bool(ends)

    pulsed, pulse = 0.0, None
    while True:
        try:
            message = link.receive()
        except LostProcess:
            if is_over():
                return
            raise
        if is_over():  # Before the message, since a stop request may be what made a trial fail.
            return
        if message:
            yield message
            link.acknowledge()
        if time.monotonic() - pulsed >= _SECONDS_BETWEEN_PULSES:
            pulsed = time.monotonic()
            with suppress(OSError):  # No trial here gave one, or the disk is full.
                home.pulse.unlink()
                monitor.beat()
                rendezvous.post("pulse", pulsed)
            if (latest := rendezvous.read("pulse")) and latest != pulse:
                pulse = latest
                monitor.beat()


def _leave(outcome: str, allocation: Allocation, rendezvous: Rendezvous, home: Home, link: Link) -> None:
    """Trials die with the head, so it goes last. A full disk must not keep them from being stopped."""
    with suppress(OSError):
        rendezvous.post(f"end.{allocation.rank}", outcome)
    home.stop_trials()
    if allocation.rank:
        link.close()
        with suppress(OSError):
            rendezvous.post(f"left.{allocation.rank}", True)
        return
    deadline = time.monotonic() + _SECONDS_TO_LEAVE
    while len(rendezvous.read("left.")) < allocation.ranks - 1 and time.monotonic() < deadline:
        time.sleep(0.05)
