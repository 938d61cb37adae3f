"""Control groups in which a sandbox's nodes enforce memory limits and keep track of their jobs' processes.

Each node gets a group below the caller's own, which a cgroup namespace makes its root. So the caller's limits
still hold, and Slurm sees no other group.
"""

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

from sarto.configs.errors import InputError, SartoError
from sarto.slurm.sandbox.packages import program

SETTINGS = {"ProctrackType": "proctrack/cgroup", "TaskPlugin": "task/cgroup"}
LIMITS = "ConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n"

_MOUNTS = Path("/sys/fs/cgroup")
_CONTROLLERS = ("memory", "freezer")
_JOIN = 'while [ "$1" != -- ]; do echo $$ > "$1/cgroup.procs" || exit; shift; done; shift; exec "$@"'
_MOUNT = f"""
mount -t tmpfs cgroups {_MOUNTS} || exit
for name in {" ".join(_CONTROLLERS)}; do mount --mkdir -t cgroup -o $name $name {_MOUNTS}/$name || exit; done
exec "$@"
"""


def own_groups() -> list[Path]:
    """This process's, for each controller. Empty where it cannot make groups below them."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = dict(line.split(":", 2)[1:] for line in lines)
    groups = [_MOUNTS / name / paths[name].lstrip("/") for name in _CONTROLLERS if name in paths]
    return groups if len(groups) == len(_CONTROLLERS) and all(os.access(g, os.W_OK) for g in groups) else []


def create_groups(links: Path, name: str) -> None:
    """The folder `links` remembers them, for a process that is in other groups itself."""
    if not (parents := own_groups()):
        raise InputError(
            f"To enforce memory limits, the sandbox needs cgroup v1's {' and '.join(_CONTROLLERS)} "
            f"controllers, writable in {_MOUNTS}. This machine lacks them: start it without --cgroups."
        )
    links.mkdir(parents=True)
    for controller, parent in zip(_CONTROLLERS, parents, strict=True):
        (links / controller).symlink_to(parent / name)
        (parent / name).mkdir(exist_ok=True)


def joining(links: Path, command: Sequence[str]) -> list[str]:
    """This comes before entering a host, which hides the machine's cgroup mounts."""
    groups = [str(links / controller) for controller in _CONTROLLERS]
    return [program("bash"), "-c", _JOIN, "sarto", *groups, "--", program("unshare"), "--cgroup", *command]


def mounting(command: Sequence[str]) -> list[str]:
    """And this after."""
    return [program("bash"), "-c", _MOUNT, "sarto", *command]


def thaw(links: Path) -> None:
    """A frozen process cannot be killed."""
    for state in (links / "freezer").resolve().glob("**/freezer.state"):
        with contextlib.suppress(OSError):
            state.write_text("THAWED")


def remove_groups(links: Path) -> None:
    """A group stays busy for a moment after its last process was killed."""
    deadline = time.monotonic() + 60
    for controller in _CONTROLLERS:
        for group, _, _ in os.walk((links / controller).resolve(), topdown=False):
            while Path(group).exists():
                if time.monotonic() > deadline:
                    raise SartoError(f"The cgroup {group} is still in use. Try again when it is empty.")
                try:
                    Path(group).rmdir()
                except OSError:
                    time.sleep(0.05)
