"""Another Slurm than the machine's own: from a prefix, or from the root of another Debian release.

Each host of the sandbox mounts it over the machine's Slurm, so it is found whatever PATH holds.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from sarto.configs.errors import InputError, SartoError
from sarto.slurm.sandbox.packages import SYSTEM_PATH, install, program, require_root

ROOTS = Path("/var/lib/sarto-slurm")
_DAEMONS = ("slurmctld", "slurmd", "slurmstepd", "slurmdbd")
_NEEDED = (*_DAEMONS, "sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")
_OPTIONAL = ("salloc", "sattach", "sbcast", "sdiag", "sprio", "sreport", "sshare", "sstat", "strigger")
_DEBIAN_PLUGINS = "usr/lib/*/slurm-wlm"


@dataclass(frozen=True)
class Build:
    programs: dict[str, Path]
    # Only a root has these. A prefix's programs run as they are, and know where their plugins lie.
    plugins: Path | None = None
    loader: Path | None = None

    def mounts(self, folder: Path) -> dict[Path, Path]:
        """What covers each of the machine's files. A root's programs are copied to `folder` for that."""
        sources = dict(self.programs)
        covered = {}
        if self.plugins and self.loader:
            sources = {
                name: _relocate(path, folder / name, self.plugins, self.loader)
                for name, path in sources.items()
            }
            covered = dict.fromkeys(Path("/").glob(_DEBIAN_PLUGINS), self.plugins)
        for name, source in sources.items():
            if own := shutil.which(name, path=SYSTEM_PATH):
                covered[Path(own).resolve()] = source
        return covered


def _relocate(source: Path, copy: Path, plugins: Path, loader: Path) -> Path:
    """Tie a program to its root's glibc. Unlike LD_LIBRARY_PATH or chroot, this does not reach jobs."""
    shutil.copyfile(source, copy)
    copy.chmod(0o755)
    # An RPATH, unlike a RUNPATH, also holds for the libraries that plugins need.
    libraries = ["--force-rpath", "--set-rpath", f"{plugins}:{plugins.parent}"]
    for options in (libraries, ["--set-interpreter", str(loader)]):
        done = subprocess.run([program("patchelf"), *options, copy], capture_output=True, text=True)
        if done.returncode:
            raise SartoError(f"patchelf cannot adapt {source}: {done.stderr.strip()}")
    return copy


def find_build(name: str) -> Build:
    """`name` is a Debian release that was installed, or else a folder."""
    folder = ROOTS / name if name.isalpha() and (ROOTS / name).is_dir() else Path(name).resolve()
    if not folder.is_dir():
        raise InputError(
            f"There is no Slurm at '{name}'. Name a prefix or a Debian root, or fetch a Debian release's "
            "Slurm, as in `sarto sandbox install --slurm trixie`."
        )
    plugins = next(folder.glob(_DEBIAN_PLUGINS), None)
    prefix = folder / "usr" if plugins else folder
    programs = {}
    for one in _NEEDED + _OPTIONAL:
        # In a Debian root, a daemon's plain name is an absolute link, which leads to the machine's own.
        places = [prefix / f"sbin/{one}-wlm", prefix / "sbin" / one, prefix / "bin" / one]
        if found := next((place for place in places if place.is_file()), None):
            programs[one] = found
    if missing := [one for one in _NEEDED if one not in programs]:
        raise InputError(
            f"{prefix} has no {', '.join(missing)} in its bin or sbin. Name the folder that Slurm was "
            "installed to, or a Debian root with slurmctld, slurmd, slurmdbd and slurm-client."
        )
    if not plugins:
        return Build(programs)
    if not (loader := next(plugins.parent.glob("ld-linux*.so.*"), None)):
        raise InputError(f"{plugins.parent} has no glibc. Add the package libc6 to that root.")
    return Build(programs, plugins, loader)


def install_release(release: str) -> Path:
    """Unpack a Debian release's Slurm and its libraries, unless they are there. No package's script runs."""
    if not (release.isascii() and release.isalpha()):
        raise InputError(f"{release!r} is not the name of a Debian release, such as trixie.")
    install({"patchelf": "patchelf", "mmdebstrap": "mmdebstrap"})
    root = ROOTS / release
    if root.is_dir():
        return root
    require_root()
    ROOTS.mkdir(exist_ok=True)
    ROOTS.chmod(0o755)
    command = [program("mmdebstrap"), "--variant=extract", "--include=slurmctld,slurmd,slurmdbd,slurm-client"]
    with tempfile.TemporaryDirectory(dir=ROOTS, prefix=".partial-") as partial:
        # apt downloads as a user of its own.
        Path(partial).chmod(0o755)
        command += [release, f"{partial}/root", *_mirror()]
        environment = os.environ | {"PATH": SYSTEM_PATH}
        if subprocess.run(command, env=environment, stdout=sys.__stderr__, umask=0o22).returncode:
            raise SartoError(f"mmdebstrap could not fetch Debian '{release}'. Mend what it reports above.")
        Path(partial, "root").rename(root)
    return root


def _mirror() -> list[str]:
    """The machine's own mirror of Debian. With none, mmdebstrap takes Debian's."""
    command = [program("apt-get"), "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return subprocess.run(command, capture_output=True, text=True).stdout.split()[:1]
