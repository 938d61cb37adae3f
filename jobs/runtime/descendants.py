"""All the processes below this one, also those whose parents have gone."""

import ctypes
import os
import signal
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """They become this process's children, so they can be told from any others on the node."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[int]:
    import psutil  # Most supervisors end without needing it, and a sweep starts one for each trial.

    return [process.pid for process in psutil.Process().children(recursive=True)]


def signal_descendants(number: int) -> None:
    for pid in descendants():
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def reap(statuses: dict[int, int] | None = None) -> bool:
    """Collect the children that have ended, with their exit statuses. Returns whether any is left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if statuses is not None:
                statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def kill_descendants() -> None:
    while reap():
        signal_descendants(signal.SIGKILL)
        time.sleep(0.02)
