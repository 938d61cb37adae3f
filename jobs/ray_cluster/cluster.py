"""A private Ray cluster over a job's nodes, as each node's task sees it. The first task leads.

The task never imports Ray, which takes over signal handlers and ends any process that loses the head.
It starts `node` under a `reaper`, and talks to it over a socket pair.
"""

import json
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any

from sarto.configs.errors import SartoError
from sarto.jobs.ray_cluster.environment import Home, private_home
from sarto.jobs.runtime import signals
from sarto.jobs.runtime.failure import LostProcess
from sarto.jobs.runtime.fork_client import python_command
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.runtime.rendezvous import Rendezvous
from sarto.slurm.in_job.allocation import Allocation

_SECONDS_BETWEEN_PULSES = 1.0
_SECONDS_WITHOUT_A_WARNING = 15
"""How long trials are waited for, when the cluster ends for another reason than a signal."""

Driver = Callable[[Allocation, Callable[[Any], None]], None]
"""Is pickled, and called in the head's process. Its second argument has the task deal with a message."""


@dataclass(frozen=True)
class Link:
    connection: Connection
    reaper: subprocess.Popen[bytes]
    log: IO[str]

    def acknowledge(self) -> None:
        with suppress(ConnectionError):  # `receive` reports it.
            self.connection.send(None)

    def receive(self) -> Any:
        """The next message, or None if none comes soon."""
        with suppress(EOFError, ConnectionError):
            if self.connection.poll(0.2):
                return self.connection.recv()
            if self.reaper.poll() is None:
                return None
        self.close()
        self.log.seek(0)
        lines = deque((line.rstrip() for line in self.log if line.strip()), 30)
        print(*lines, sep="\n", file=sys.stderr)
        raise LostProcess(f"Ray ended on {socket.gethostname()}. {lines[-1] if lines else ''}")

    def close(self) -> None:
        """Returns once all of this node's Ray processes are gone."""
        assert self.reaper.stdin
        self.reaper.stdin.close()
        self.reaper.wait()


@contextmanager
def ray_cluster(
    allocation: Allocation, monitor: Monitor, driver: Driver | None, imports: Sequence[str] = ()
) -> Iterator[Iterator[Any]]:
    """Call in one task a node. The first has a driver, and reads as many of its messages as it wants.

    The others get no message: they wait in the iterator until the first is done. `imports` are the
    modules that workers will need.
    """
    slots_per_node(allocation)
    if monitor.stopping:
        raise Interrupted
    rendezvous = Rendezvous(allocation.exchange if allocation.ranks > 1 else None)
    with private_home() as home, _start_node(home, allocation, rendezvous, driver, imports) as link:
        try:
            yield _messages(monitor, rendezvous, home, link)
        except Interrupted:
            # The runner ends this task when the site's `warning` has nearly run out.
            _leave("stopped", allocation, rendezvous, home, link, math.inf)
            raise
        except Exception:
            # The others are not told. If one of them exited first, srun would end this task before it
            # had recorded the cause.
            home.stop_trials(_SECONDS_WITHOUT_A_WARNING)
            raise
        _leave("done", allocation, rendezvous, home, link, _SECONDS_WITHOUT_A_WARNING)


def slots_per_node(allocation: Allocation) -> int:
    """How many trials fit on a node at once. Ray would wait for ever for a share that no node has."""
    slots = allocation.cpus // allocation.cpus_per_trial
    share, gpus = allocation.gpus_per_trial, allocation.gpus_per_node
    if share:
        # A fraction cannot be pieced together from the remainders of two GPUs.
        slots = min(slots, gpus * math.floor(1 / share + 1e-9) if share < 1 else gpus // math.ceil(share))
    if slots == 0:
        raise SartoError(
            f"a trial needs {allocation.cpus_per_trial} CPUs and {share:g} GPUs, but the job has "
            f"{allocation.cpus} CPUs and {gpus} GPUs a node. Lower `cpus_per_trial` or `gpus_per_trial`."
        )
    return slots


@contextmanager
def _start_node(
    home: Home, allocation: Allocation, rendezvous: Rendezvous, driver: Driver | None, imports: Sequence[str]
) -> Iterator[Link]:
    home.orders.write_bytes(pickle.dumps((allocation, rendezvous, driver, imports)))
    home.variables.write_text(json.dumps(dict(os.environ)))
    ours, theirs = Pipe()
    arguments = [str(home.folder), str(theirs.fileno())]
    with ours, home.log.open("a+", errors="replace") as log:
        # Slurm signals every process of a job. Ray's would install handlers over an inherited SIG_IGN,
        # but they leave an inherited mask alone.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*signals.STOP_SIGNALS, signal.SIGUSR1})
        try:
            reaper = subprocess.Popen(
                [*python_command(), "-m", "sarto.jobs.ray_cluster.reaper", *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                cwd=home.folder,
                env=home.environment(allocation.cpus_per_trial),
                start_new_session=True,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        with closing(Link(ours, reaper, log)) as link:
            yield link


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


def _leave(
    outcome: str, allocation: Allocation, rendezvous: Rendezvous, home: Home, link: Link, seconds: float
) -> None:
    """Trials die with the head, so it goes last. A full disk must not keep them from being stopped."""
    with suppress(OSError):
        rendezvous.post(f"end.{allocation.rank}", outcome)
    home.stop_trials(seconds)
    if allocation.rank:
        link.close()
        with suppress(OSError):
            rendezvous.post(f"left.{allocation.rank}", True)
        return
    deadline = time.monotonic() + 2 * seconds
    while len(rendezvous.read("left.")) < allocation.ranks - 1 and time.monotonic() < deadline:
        time.sleep(0.05)
