"""A task's line to the Ray processes on its node.

The task never imports Ray, which takes over signal handlers and ends any process that loses the head.
It starts `node` under a `keeper`, and talks to it over a socket pair.
"""

import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any

from sarto.jobs.ray_cluster.environment import Home
from sarto.jobs.runtime import signals
from sarto.jobs.runtime.failure import LostProcess


@dataclass(frozen=True)
class Link:
    connection: Connection
    keeper: subprocess.Popen[bytes]
    log: IO[str]

    def send(self, message: Any) -> None:
        with suppress(ConnectionError):  # `receive` reports it.
            self.connection.send(message)

    def receive(self, seconds: float) -> Any:
        """The next message, or None if none comes in that time."""
        with suppress(EOFError, ConnectionError):
            if self.connection.poll(seconds):
                return self.connection.recv()
            if self.keeper.poll() is None:
                return None
        self.close()
        self.log.seek(0)
        lines = deque((line.rstrip() for line in self.log if line.strip()), 30)
        print(*lines, sep="\n", file=sys.stderr)
        cause = lines[-1] if lines else ""
        raise LostProcess(f"Ray ended on {socket.gethostname()}. {cause}")

    def close(self) -> None:
        """Returns once all of this node's Ray processes are gone."""
        assert self.keeper.stdin
        self.keeper.stdin.close()
        self.keeper.wait()


@contextmanager
def start_node(home: Home, threads: int) -> Iterator[Link]:
    """The node imports Ray, and then waits to be sent its allocation and the head's address."""
    ours, theirs = Pipe()
    arguments = [str(home.folder), str(theirs.fileno())]
    node = [sys.executable, "-m", "sarto.jobs.ray_cluster.node", *arguments]
    with ours, home.log.open("a+", errors="replace") as log:
        # Slurm signals every process of a job. Ray's would install handlers over an inherited SIG_IGN,
        # but they leave an inherited mask alone.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*signals.STOP_SIGNALS, signal.SIGUSR1})
        try:
            keeper = subprocess.Popen(
                [sys.executable, "-m", "sarto.jobs.ray_cluster.reaper", *arguments, *node],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                cwd=home.folder,
                env=home.environment(threads),
                start_new_session=True,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        link = Link(ours, keeper, log)
        try:
            yield link
        finally:
            link.close()
