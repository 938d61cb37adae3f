"""A sandbox's machines: a network namespace each, on a private bridge, with no route to anywhere else."""

import contextlib
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from sarto.configs.errors import SartoError
from sarto.slurm.sandbox.packages import program

HEAD = "head"
NODES = ("node1", "node2")
# No sandbox sees another's network, or the machine's, so all can use the same addresses and ports.
ADDRESSES = {HEAD: "10.77.0.1", "node1": "10.77.0.11", "node2": "10.77.0.12"}
INTERFACE = "eth0"

# `ip netns exec` has made the mounts private. Covering /etc/slurm keeps a command that has lost SLURM_CONF
# from reading the machine's own. A sandbox has an fstab if its Slurm is not the machine's.
_ENTER = """
echo "$1" > /proc/sys/kernel/hostname && "$3" --bind "$2/hosts" /etc/hosts || exit
if [ -d /etc/slurm ]; then "$3" --bind "$2" /etc/slurm || exit; fi
if [ -e "$2/fstab" ]; then "$3" --all --fstab "$2/fstab" || exit; fi
shift 3
exec "$@"
"""


@dataclass(frozen=True)
class Host:
    sandbox: str
    name: str

    @property
    def namespace(self) -> str:
        return f"sarto.{self.sandbox}.{self.name}"

    @property
    def _file(self) -> Path:
        return Path("/run/netns", self.namespace)

    def exists(self) -> bool:
        return self._file.exists()

    def enter(self, etc: Path, command: Sequence[str]) -> list[str]:
        """The command line that runs `command` on this host. Each step execs the next: it is one process."""
        isolate = [program("ip"), "netns", "exec", self.namespace, program("unshare"), "--uts"]
        shell = [program("bash"), "-c", _ENTER, "sarto", self.name, str(etc), program("mount")]
        return [*isolate, *shell, *command]

    def ip(self, *arguments: str) -> None:
        _ip("-netns", self.namespace, *arguments)

    def processes(self) -> list[psutil.Process]:
        """All that runs here, also what has left its parent and its session."""
        found = []
        for process in psutil.process_iter(["name"]):
            with contextlib.suppress(OSError):
                if self._file.samefile(f"/proc/{process.pid}/ns/net"):
                    found.append(process)
        return found

    def kill_processes(self) -> None:
        deadline = time.monotonic() + 60
        while processes := self.processes():
            if time.monotonic() > deadline:
                pids = ", ".join(str(process.pid) for process in processes)
                raise SartoError(f"Processes {pids} on {self.name} do not end. Try again when they have.")
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(0.02)

    def remove(self) -> None:
        self.kill_processes()
        if self.exists():
            _ip("netns", "delete", self.namespace)


def create_hosts(sandbox: str) -> None:
    head = Host(sandbox, HEAD)
    for name, address in ADDRESSES.items():
        host = Host(sandbox, name)
        _ip("netns", "add", host.namespace)
        if host == head:
            head.ip("link", "add", INTERFACE, "type", "bridge")
        else:
            head.ip("link", "add", name, "type", "veth", "peer", "name", INTERFACE, "netns", host.namespace)
            head.ip("link", "set", name, "master", INTERFACE, "up")
        # A bridge would otherwise take its address from a port, and neighbours would keep the old one.
        host.ip(
            "link", "set", INTERFACE, "address", f"02:00:00:00:00:{int(address.split('.')[-1]):02x}", "up"
        )
        host.ip("address", "add", f"{address}/24", "dev", INTERFACE)
        host.ip("link", "set", "lo", "up")


def _ip(*arguments: str) -> None:
    done = subprocess.run([program("ip"), *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SartoError(
            f"`ip {' '.join(arguments)}` failed: {done.stderr.strip()}. The sandbox needs network "
            "namespaces, bridges and veth pairs; in a container, that takes --privileged."
        )
