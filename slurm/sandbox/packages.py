"""The system's programs that a sandbox is made of, and their installation from Debian's packages."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sarto.configs.errors import InputError, SartoError

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# MariaDB's core package is the server alone, with no service and no database of the system's.
PACKAGES = {
    "slurmctld": "slurmctld",
    "slurmd": "slurmd",
    "slurmdbd": "slurmdbd",
    "sbatch": "slurm-client",
    "munged": "munge",
    "mariadbd": "mariadb-server-core",
    "my_print_defaults": "mariadb-client-core",
    "ip": "iproute2",
    "mount": "mount",
    "setpriv": "util-linux",
}
_SERVICES = ("slurmctld", "slurmd", "slurmdbd", "munge")
_POLICY = Path("/usr/sbin/policy-rc.d")


def program(name: str) -> str:
    """The system's own copy, whatever the caller's PATH holds."""
    if path := shutil.which(name, path=SYSTEM_PATH):
        return path
    remedy = "Install that package" if name == "patchelf" else "Run `sarto sandbox install`"
    raise InputError(f"The sandbox needs `{name}`. {remedy}, as root.")


def missing_packages(wanted: Mapping[str, str] = PACKAGES) -> list[str]:
    return [package for name, package in wanted.items() if not shutil.which(name, path=SYSTEM_PATH)]


def require_root() -> None:
    if os.geteuid() != 0:
        raise InputError("The sandbox needs root, for its network namespaces. Run this with `sudo -E`.")


def install(wanted: Mapping[str, str] = PACKAGES) -> list[str]:
    """Install what is missing and name it. No service is started, now or at the next boot."""
    if not (packages := missing_packages(wanted)):
        return []
    require_root()
    if not shutil.which("apt-get", path=SYSTEM_PATH):
        raise InputError(f"This system has no apt. Install its equivalents of: {', '.join(packages)}.")
    with _no_service_starts(_POLICY):
        _apt("update")
        _apt("install", "--yes", "--no-install-recommends", "--no-upgrade", "--no-remove", *packages)
    for service in _SERVICES:
        if service in packages:
            # Debian enables what it installs. A service that was there before stays as it was.
            subprocess.run([program("update-rc.d"), service, "disable"], capture_output=True)
    return packages


def _apt(*arguments: str) -> None:
    # needrestart would otherwise restart other services when apt has finished.
    quiet = {"PATH": SYSTEM_PATH, "DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
    command = [program("apt-get"), "-qq", *arguments]
    if subprocess.run(command, env=os.environ | quiet, stdout=sys.__stderr__).returncode:
        raise SartoError(f"`apt-get {arguments[0]}` failed. Mend what it reports above, and try again.")


@contextmanager
def _no_service_starts(policy: Path) -> Iterator[None]:
    """Packages ask this script before they start a service, and 101 means no. One in place is put back."""
    kept = policy.with_name(f"{policy.name}.before-sarto")
    if os.path.lexists(policy) and not os.path.lexists(kept):
        policy.rename(kept)
    try:
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
        yield
    finally:
        policy.unlink(missing_ok=True)
        if os.path.lexists(kept):
            kept.rename(policy)
