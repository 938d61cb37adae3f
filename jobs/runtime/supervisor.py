"""The process between a task and a user's program. It passes a stop on, and leaves no process behind.

It reads a `Launch` as one line of JSON, and prints an `Exit`. `STOP_REQUEST` has it stop the program.
When its input closes, which the kernel sees to even if the task is killed, it kills all that it started.
It must be started with its `SIGNALS` blocked. Those that are pending then show what it was sent.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sarto.jobs.runtime.descendants import (
    adopt_orphans,
    descendants,
    kill_descendants,
    reap,
    signal_descendants,
)

FROM_SLURM = {signal.SIGTERM, signal.SIGUSR2}
"""Slurm may send these to every process of a job."""
STOP_REQUEST = signal.SIGURG
SIGNALS = {*FROM_SLURM, STOP_REQUEST}

_SECONDS_BETWEEN_LOOKS = 0.02
_SECONDS_FOR_A_LATE_SIGNAL = 0.05
_SECONDS_FOR_LEFTOVERS = 1
_SECONDS_FOR_THE_DEAF = 10
_SECONDS_BETWEEN_SEARCHES = 1


class Launch(NamedTuple):
    command: list[str]
    folder: str
    environment: dict[str, str]
    signal: int
    """What tells the program to save and stop."""
    stop_file: str | None = None
    """Its appearing is a request to stop too."""


class Exit(NamedTuple):
    status: int
    """Negative for the signal that killed the program."""
    stopped: bool = False
    """Whether it was told to stop, by the task or by Slurm. It is then unfinished, whatever its status."""
    refusal: str | None = None
    """Why it could not be started."""


class Supervisor:
    def __init__(self, launch: Launch) -> None:
        self._launch, self._told = launch, False
        self._searched, self._terminated = time.monotonic(), set[int]()

    def run(self) -> Exit:
        launch, statuses = self._launch, dict[int, int]()
        if self._is_stopped():
            return Exit(0, stopped=True)
        try:
            program = subprocess.Popen(
                launch.command,
                cwd=launch.folder,
                env=launch.environment,
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
                preexec_fn=partial(_set_signals, launch.signal),
                process_group=0,  # Or a shell's `kill 0` would reach this process too.
            )
        except OSError as error:
            return Exit(127, refusal=error.strerror)
        while reap(statuses) and program.pid not in statuses:
            self._listen()
        program.returncode = statuses[program.pid]
        # Slurm signals one process after another, and a quick program can be gone before it gets here.
        time.sleep(_SECONDS_FOR_A_LATE_SIGNAL)
        self._wait_for_the_rest(stopped := self._is_stopped())
        return Exit(program.returncode, stopped)

    def _is_stopped(self) -> bool:
        return self._told or bool(FROM_SLURM & signal.sigpending())

    def _listen(self) -> None:
        if select.select([sys.stdin], [], [], _SECONDS_BETWEEN_LOOKS)[0]:
            raise SystemExit
        stop_file = self._launch.stop_file
        asked = STOP_REQUEST in signal.sigpending() or (stop_file and Path(stop_file).exists())
        if asked and not self._told:
            self._told = True
            # Many programs take a second signal as an order to quit without saving.
            if self._launch.signal not in signal.sigpending():
                signal_descendants(self._launch.signal)
        if self._launch.signal != signal.SIGTERM and signal.SIGTERM not in signal.sigpending():
            self._end_the_terminated()

    def _end_the_terminated(self) -> None:
        """A TERM that did not come here too is not Slurm's. `multiprocessing.Pool` ends its workers so."""
        if time.monotonic() - self._searched < _SECONDS_BETWEEN_SEARCHES:
            return
        earlier, self._searched = self._terminated, time.monotonic()
        self._terminated = {pid for pid in descendants() if _has(pid, "ShdPnd", signal.SIGTERM)}
        for pid in earlier & self._terminated:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)

    def _wait_for_the_rest(self, stopped: bool) -> None:
        """A shell dies of the signal at once, while the program that it wraps is still saving."""
        deadline = time.monotonic() + (_SECONDS_FOR_THE_DEAF if stopped else _SECONDS_FOR_LEFTOVERS)
        while reap():
            if time.monotonic() > deadline:
                if not stopped or all(_has(pid, "SigIgn", self._launch.signal) for pid in descendants()):
                    return
                deadline += 1
            self._listen()


def _set_signals(wanted: int) -> None:
    """In the program's process. Slurm's other signal would kill it before it had heard its own."""
    for number in FROM_SLURM - {wanted}:
        signal.signal(number, signal.SIG_IGN)
    signal.signal(wanted, signal.SIG_DFL)
    # An ignored signal that is also blocked stays pending, where it can be seen.
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGTERM} - {wanted})


def _has(pid: int, signals: str, number: int) -> bool:
    """Whether a signal is in one of a process's sets, as the kernel names them."""
    with suppress(OSError):
        mask = Path(f"/proc/{pid}/status").read_text().partition(f"{signals}:")[2].split()[0]
        return bool(int(mask, 16) >> (number - 1) & 1)
    return False


def main() -> None:
    adopt_orphans()
    try:
        ending = Supervisor(Launch(*json.loads(sys.stdin.readline()))).run()
    finally:
        kill_descendants()
    print(json.dumps(ending))


if __name__ == "__main__":
    main()
