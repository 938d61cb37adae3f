"""What a task hears from the scheduler, and its signs of life.

Slurm sends USR2 ahead of the time limit, and TERM on preemption, `scancel` and a requeue. A handler only
takes note: saving needs every rank, so it happens later, at a point that they all reach.
"""

import os
import signal
import time
from contextlib import suppress
from types import FrameType

STOP_SIGNALS = (signal.SIGUSR2, signal.SIGTERM, signal.SIGINT)

_received: list[signal.Signals] = []
_wakeups: list[int] = []
_last_beat = time.monotonic()


def _note(number: int, _frame: FrameType | None) -> None:
    _received.append(signal.Signals(number))


def listen() -> None:
    """Take the stop signals over from Submitit, which would checkpoint inside the handler, on one rank."""
    beat()  # A forked task has this module from its server, which may have imported it hours ago.
    for number in STOP_SIGNALS:
        signal.signal(number, _note)
    # A handler waits for the main thread, which may be stuck in a collective. This pipe is written at once.
    reader, writer = os.pipe()
    for end in (reader, writer):
        os.set_blocking(end, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    _wakeups.append(reader)


def received() -> signal.Signals | None:
    """The first stop signal that this process got. Any thread may ask."""
    for reader in _wakeups:
        with suppress(BlockingIOError):
            _received.extend(
                signal.Signals(number) for number in os.read(reader, 64) if number in STOP_SIGNALS
            )
    return _received[0] if _received else None


def beat() -> None:
    global _last_beat
    _last_beat = time.monotonic()


def excuse(seconds: float) -> None:
    """Time in which this process was not allowed to run is not its silence."""
    global _last_beat
    _last_beat = min(time.monotonic(), _last_beat + seconds)


def silence() -> float:
    """Seconds since the last sign of life."""
    return time.monotonic() - _last_beat
