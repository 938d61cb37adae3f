"""An exception, as a cause that a user can act on."""

import errno
import sys
import traceback
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, Signals
from typing import Literal

from sarto.configs.errors import SartoError

FailureKind = Literal["error", "peer", "stuck", "again", "node"]
"""`peer` is what a rank sees when another has died, and is never the cause itself. `node` is hardware."""

CRASHES = {
    "Aborted": SIGABRT,
    "Segmentation fault": SIGSEGV,
    "Bus error": SIGBUS,
    "Illegal instruction": SIGILL,
    "Floating": SIGFPE,
}
"""By how `faulthandler` begins to name each."""

_PEER_PHRASES = (
    "Connection closed by peer",
    "Connection reset by peer",
    "remote process exited",
    "Broken pipe",
    "DistNetworkError",
    "DistStoreError",
    "Timed out waiting",
)
_NODE_PHRASES = (
    "uncorrectable ECC error",
    "uncorrectable NVLink error",
    "busy or unavailable",
    "CUDA driver initialization failed",
    "system not yet initialized",
)
_DISK_PHRASES = ("No space left on device", "Disk quota exceeded")


class LostProcess(SartoError):
    """Another process of the job has gone. The job starts again from what it saved."""


class RestartAsked(SartoError):
    """A user's program has saved, and wants its job started again."""


class ProgramFailed(SartoError):
    """A user's program ended with an error. The message has its last lines, so no traceback is needed."""


def describe_death(signal: int) -> str:
    """What follows a process's name. The kernel's out-of-memory killer sends KILL and no other signal."""
    if signal == SIGKILL:
        return "was killed, perhaps for lack of memory"
    name = Signals(signal).name if signal in set(Signals) else f"signal {signal}"
    return f"crashed with {name}" if signal in CRASHES.values() else f"was ended by {name}"


def blames_a_peer(text: str) -> bool:
    return any(phrase in text for phrase in _PEER_PHRASES)


def blames_the_disk(text: str) -> bool:
    return any(phrase in text for phrase in _DISK_PHRASES)


def print_error(error: BaseException) -> None:
    if isinstance(error, ProgramFailed | RestartAsked):
        print(str(error).partition("\n")[0], file=sys.stderr)
    else:
        traceback.print_exception(error)


def describe(error: BaseException) -> tuple[FailureKind, str]:
    text = str(error) if isinstance(error, SartoError) else f"{type(error).__name__}: {error}"
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or blames_the_disk(text):
        first, *rest = text.split("\n")  # Tables show one line, and it must have the advice.
        said = f"The disk or your quota is full ({first}). Free some, with `sarto gc` too, and run again."
        return "error", "\n".join([said, *rest])
    if isinstance(error, ProgramFailed | RestartAsked):
        return "error" if isinstance(error, ProgramFailed) else "again", text
    if any(phrase in text for phrase in _NODE_PHRASES) and "CUDA" in text:
        return "node", text
    if isinstance(error, LostProcess) or blames_a_peer(text):
        return "peer", text
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in text:
        return "error", f"Out of memory ({text}). Raise `memory` in the site's resources, and run again."
    return "error", text
