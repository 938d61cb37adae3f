"""Stands in for a Python process, which a `fork_server` starts with its libraries already imported.

Run as `fork_client.py IMPORTS ARGUMENT...`, where `python ARGUMENT...` would be. The process gets this one's
environment, folder, open files and signals, and neither outlives the other. Where no server answers, this
becomes that process. Only the standard library is used, so that it starts at once.
"""

import json
import os
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn, TypedDict

SERVER_VARIABLE = "SARTO_FORK_SERVER"
"""The path of the server's socket."""
_FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


class Request(TypedDict):
    """Follows the open files, as a line of JSON. The answer is the process's id, and later its status."""

    arguments: list[str]
    imports: list[str]
    descriptors: list[int]
    environment: dict[str, str]
    folder: str
    group: int
    blocked: list[int]
    ignored: list[int]


def python_command(imports: Sequence[str] = (), client: object = __file__) -> list[str]:
    """The words to use in place of `python`, for a process that needs these modules."""
    return [sys.executable, "-I", "-S", str(client), ",".join(imports)]


def run(arguments: list[str], imports: list[str], descriptors: list[int]) -> NoReturn:
    request = Request(
        arguments=arguments,
        imports=imports,
        descriptors=descriptors,
        environment=dict(os.environ),
        folder=os.getcwd(),  # noqa: PTH109
        group=os.getpgrp(),
        blocked=list(signal.pthread_sigmask(signal.SIG_BLOCK, ())),
        ignored=[number for number in signal.valid_signals() if signal.getsignal(number) == signal.SIG_IGN],
    )
    try:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(os.environ[SERVER_VARIABLE])
        lifeline, _held_until_death = os.pipe()
        socket.send_fds(connection, [b"\n"], [lifeline, *descriptors])
        connection.sendall(json.dumps(request).encode() + b"\n")
        answers = connection.makefile()
        pid = int(answers.readline())
    except (KeyError, OSError, ValueError):
        os.execv(sys.executable, [sys.executable, *arguments])

    def forward(number: int, _frame: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid, number)

    for number in _FORWARDED:
        signal.signal(number, forward)
    for descriptor in descriptors:  # Their other ends must see the process close them.
        os.close(descriptor)
    # The process holds the connection too. So if the server is killed, only the status is lost.
    status = int(answers.readline() or 1)
    os._exit(status if status >= 0 else 128 - status)


def _inherited() -> list[int]:
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with suppress(OSError):  # One of them was the listing's own.
            if os.get_inheritable(descriptor):
                found.append(descriptor)
    return found


if __name__ == "__main__":
    run(sys.argv[2:], list(filter(None, sys.argv[1].split(","))), _inherited())
