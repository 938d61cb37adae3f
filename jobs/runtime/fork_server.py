"""Imports libraries once, and forks a process for each `fork_client`. Importing torch takes seconds.

Run as `fork_server DESCRIPTOR MODULE...`, with a listening socket. It imports the modules while it has
nothing else to do, and ends when its standard input closes. It must never compute or touch a GPU: neither
OpenMP's threads nor CUDA survive a fork. If an import fails it ends, and clients then start afresh.
"""

import fcntl
import gc
import json
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from sarto.jobs.runtime.fork_client import Request

_MOST_DESCRIPTORS = 253
_SECONDS_FOR_COMPANIONS = 0.3
"""A job's other processes are asked for just after its first, and should not have to wait for an import."""


def may_fork(gpus: int, environment: Mapping[str, str]) -> bool:
    """Not with GPUs, since libraries look for those as they are imported. `SARTO_FORK=0` also forbids it."""
    return sys.platform == "linux" and not gpus and environment.get("SARTO_FORK") != "0"


def listen(path: Path) -> socket.socket:
    """Whoever can reach `path` can run code as this user, so its folder must be private."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen(socket.SOMAXCONN)
    return listener


class ForkServer:
    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._clients: dict[int, socket.socket] = {}
        self._environment = dict(os.environ)
        gc.disable()  # Collections would take a sixth of the time of the imports, and find next to nothing.
        signal.signal(signal.SIGCHLD, lambda *_: self._report_ends())

    def load(self, modules: Iterable[str]) -> None:
        for module in modules:
            import_module(module)

    def serve(self, ahead: Sequence[str] = (), until_closed: Sequence[int] = ()) -> None:
        """Returns in the server once `until_closed` is, and in each forked process once its program has."""
        waiting, pause = list(ahead), 0.0
        watched = [self._listener.fileno(), *until_closed]
        while True:
            ready = select.select(watched, [], [], pause if waiting else 1)[0]
            self._report_ends()
            if any(descriptor in ready for descriptor in until_closed):
                return
            if not ready:
                self.load(waiting[:1])
                waiting, pause = waiting[1:], 0
            elif request := self._fork(self._listener.accept()[0]):
                return _run(request["arguments"])
            else:
                pause = _SECONDS_FOR_COMPANIONS

    def _fork(self, client: socket.socket) -> Request | None:
        """The request in the new process, and None in the server."""
        received: list[int] = []
        try:
            received = socket.recv_fds(client, 1, _MOST_DESCRIPTORS)[1]
            with client.makefile() as lines:
                request: Request = json.loads(lines.readline())
        except (OSError, ValueError):  # It was killed as it asked.
            client.close()
        else:
            self.load(request["imports"])
            sys.stdout.flush()
            gc.freeze()
            if not (pid := os.fork()):
                self._become(request, client, received)
                return request
            self._clients[pid] = client
        for descriptor in received:
            os.close(descriptor)
        self._report_ends()
        return None

    def _report_ends(self) -> None:
        """Also a signal handler, so that a job's end does not wait for an import."""
        for pid in list(self._clients):
            with suppress(OSError):  # The handler may have come in between, or the client has gone.
                if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                    with self._clients.pop(pid) as client:
                        client.sendall(b"%d\n" % os.waitstatus_to_exitcode(ended[1]))

    def _become(self, request: Request, client: socket.socket, received: list[int]) -> None:
        """Make this process what the client's own would have been."""
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
            signal.signal(number, signal.SIG_IGN if number in request["ignored"] else usual)
        for other in (self._listener, *self._clients.values()):
            other.close()
        if request["group"] != os.getpgrp():
            os.setsid()
        signal.pthread_sigmask(signal.SIG_SETMASK, request["blocked"])
        above = max(request["descriptors"], default=2) + 1
        connection, lifeline, *files = (_moved(each, above) for each in (client.detach(), *received))
        _die_with(lifeline)
        os.write(connection, b"%d\n" % os.getpid())
        for file, descriptor in zip(files, request["descriptors"], strict=True):
            os.dup2(file, descriptor)
            os.close(file)
        os.chdir(request["folder"])
        set_by_imports = dict(os.environ.items() - self._environment.items())
        os.environ.clear()
        os.environ.update(set_by_imports | request["environment"])
        tempfile.tempdir = None
        threads = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
        if threads.isdecimal() and threads != self._environment.get("OMP_NUM_THREADS"):
            _use_threads(int(threads))
        gc.enable()


def _moved(descriptor: int, least: int) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, least)
    os.close(descriptor)
    return moved


def _die_with(pipe: int) -> None:
    """Have the kernel kill this process when the pipe's other end closes."""
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        os.read(pipe, 1)
        os._exit(1)


def _use_threads(count: int) -> None:
    """These libraries have already read OMP_NUM_THREADS. Threads change speed, and also rounding."""
    if "numpy" in sys.modules:
        from threadpoolctl import threadpool_limits

        threadpool_limits(count, "openmp" if "OPENBLAS_NUM_THREADS" in os.environ else None)
    if torch := sys.modules.get("torch"):
        for_mkl = os.environ.get("MKL_NUM_THREADS", "")  # Torch prefers this one.
        torch.set_num_threads(int(for_mkl) if for_mkl.isdecimal() else count)
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.set_cpu_count(count)


def _run(arguments: list[str]) -> None:
    """As `python` would, with the server's own options."""
    while arguments[0].startswith("-") and arguments[0] != "-m":
        del arguments[0]
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    ForkServer(socket.socket(fileno=int(sys.argv[1]))).serve(sys.argv[2:], [sys.stdin.fileno()])
