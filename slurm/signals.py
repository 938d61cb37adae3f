"""What a task hears from the scheduler, and its signs of life.

Slurm sends USR2 ahead of the time limit, and TERM on preemption, `scancel` and a requeue. A handler only
takes note: saving needs every rank, so it happens later, at a point that they all reach.
"""

import signal
import time
from types import FrameType

STOP_SIGNALS = (signal.SIGUSR2, signal.SIGTERM, signal.SIGINT)

_received: list[signal.Signals] = []
_last_beat = time.monotonic()


def _note(number: int, _frame: FrameType | None) -> None:
    _received.append(signal.Signals(number))


def listen() -> None:
    """Take the stop signals over from Submitit, which would checkpoint inside the handler, on one rank."""
    for number in STOP_SIGNALS:
        signal.signal(number, _note)


def received() -> signal.Signals | None:
    """The first stop signal that this process got."""
    return _received[0] if _received else None


def shield() -> None:
    """Call in a child process: Slurm signals those too, and it is their parent that should end them."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def beat() -> None:
    global _last_beat
    _last_beat = time.monotonic()


def silence() -> float:
    """Seconds since the last sign of life."""
    return time.monotonic() - _last_beat
