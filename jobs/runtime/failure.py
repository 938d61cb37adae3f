"""An exception, as a cause that a user can act on."""

import errno
from typing import Literal

from sarto.configs.errors import SartoError

FailureKind = Literal["error", "peer", "stuck"]
"""`peer` is what a rank sees when another has died, and is never the cause itself."""

_PEER_PHRASES = (
    "Connection closed by peer",
    "Connection reset by peer",
    "remote process exited",
    "Broken pipe",
    "DistNetworkError",
    "DistStoreError",
    "Timed out waiting",
)
_DISK_PHRASES = ("No space left on device", "Disk quota exceeded")


class LostProcess(SartoError):
    """Another process of the job has gone. The job starts again from what it saved."""


def describe(error: BaseException) -> tuple[FailureKind, str]:
    text = str(error) if isinstance(error, SartoError) else f"{type(error).__name__}: {error}"
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or any(p in text for p in _DISK_PHRASES):
        return (
            "error",
            f"The disk or your quota is full ({text}). Free some, with `sarto gc` too, and run again.",
        )
    if isinstance(error, LostProcess) or any(phrase in text for phrase in _PEER_PHRASES):
        return "peer", text
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in text:
        return "error", f"Out of memory ({text}). Raise `memory` in the site's resources, and run again."
    return "error", text
