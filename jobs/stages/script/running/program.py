"""A user's program while it runs, as the task sees it through its supervisor."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

from sarto.jobs.runtime import supervisor
from sarto.jobs.runtime.supervisor import Exit, Launch

_TAIL_BYTES = 8192
_TAIL_LINES = 15


class Program:
    def __init__(self, process: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        self.printed = 0
        """Bytes of output so far."""
        self._process, self._tail = process, b""
        self._copier = threading.Thread(target=self._copy, args=[log], daemon=True)
        self._copier.start()

    @property
    def pid(self) -> int:
        """Its supervisor's, which lives until all of the program has gone."""
        return self._process.pid

    def wait(self, seconds: float) -> Exit | None:
        assert self._process.stdout
        if not select.select([self._process.stdout], [], [], seconds)[0]:
            return None
        answer = self._process.stdout.read()
        self._copier.join(1)
        return Exit(*json.loads(answer)) if answer else Exit(self._process.wait() or 1)

    def stop(self) -> None:
        """Ask it to save and stop. Asking again changes nothing."""
        self._process.send_signal(supervisor.STOP_REQUEST)

    def kill(self) -> None:
        """Returns once all its processes are gone."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        self._process.wait()
        self._copier.join(1)

    def cpu_seconds(self) -> float:
        """Of all its processes, ended ones too, less the supervisor's own."""
        seconds = 0.0
        with suppress(psutil.Error):
            top = psutil.Process(self.pid)
            seconds += sum(top.cpu_times()[2:4])
            for process in top.children(recursive=True):
                with suppress(psutil.Error):
                    seconds += sum(process.cpu_times()[:4])
        return seconds

    def last_lines(self) -> list[str]:
        """As a terminal would show them: a progress bar leaves only its last state."""
        lines = (
            line.rstrip().rpartition("\r")[2] for line in self._tail.decode(errors="replace").split("\n")
        )
        return [line[:240] for line in lines if line.strip()][-_TAIL_LINES:]

    def _copy(self, log: IO[bytes]) -> None:
        assert self._process.stderr
        with self._process.stderr as output:
            while chunk := os.read(output.fileno(), 65536):
                self.printed += len(chunk)
                self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
                with suppress(OSError, ValueError):  # A full disk must not block the program.
                    log.write(chunk)


@contextmanager
def started(launch: Launch, log: Path | None) -> Iterator[Program]:
    """Its output goes to `log`, or else to this process's own. Nothing of it outlives the block."""
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "wb", 0) if log is None else log.open("ab", 0) as output:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, supervisor.SIGNALS)
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", supervisor.__name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        assert process.stdin
        assert process.stdout
        program = Program(process, output)
        try:
            process.stdin.write(json.dumps(launch).encode() + b"\n")
            process.stdin.flush()
            yield program
        finally:
            program.kill()
            process.stdout.close()
