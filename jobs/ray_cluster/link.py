"""A task's line to the Ray processes on its node.

The task never imports Ray, which takes over signal handlers and ends any process that loses the head.
It starts `node` under a `reaper`, and talks to it over a socket pair.
"""

import pickle
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any

from sarto.jobs.ray_cluster.environment import Home
from sarto.jobs.runtime import signals
from sarto.jobs.runtime.failure import LostProcess
from sarto.jobs.runtime.rendezvous import Rendezvous
from sarto.slurm.in_job.allocation import Allocation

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
def start_node(
    home: Home, allocation: Allocation, rendezvous: Rendezvous, driver: Driver | None
) -> Iterator[Link]:
    home.orders.write_bytes(pickle.dumps((allocation, rendezvous, driver)))
    ours, theirs = Pipe()
    arguments = [str(home.folder), str(theirs.fileno())]
    node = [sys.executable, "-m", "sarto.jobs.ray_cluster.node", *arguments]
    with ours, home.log.open("a+", errors="replace") as log:
        # Slurm signals every process of a job. Ray's would install handlers over an inherited SIG_IGN,
        # but they leave an inherited mask alone.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*signals.STOP_SIGNALS, signal.SIGUSR1})
        try:
            reaper = subprocess.Popen(
                [sys.executable, "-m", "sarto.jobs.ray_cluster.reaper", *arguments, *node],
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
