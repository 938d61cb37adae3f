import os
import re
import shutil
import subprocess

import pytest

from sarto.configs.errors import InputError, SartoError
from sarto.slurm.sandbox import builds, packages
from sarto.slurm.sandbox.cluster import SLURM_VARIABLE
from tests.sandbox_fixtures import RECENT_RELEASE, SECOND_USER, recent_slurm, running_sandbox


def test_a_folder_without_slurm_is_refused_with_what_it_lacks(tmp_path):
    with pytest.raises(InputError, match="sarto sandbox install --slurm"):
        builds.find_build(str(tmp_path / "none"))
    (tmp_path / "sbin").mkdir()
    (tmp_path / "sbin/slurmctld").touch()
    with pytest.raises(InputError, match="has no slurmd, slurmstepd, slurmdbd"):
        builds.find_build(str(tmp_path))


@pytest.mark.parametrize("release", ["", "../etc", "--help", "13"])
def test_only_a_releases_name_is_fetched(release):
    with pytest.raises(InputError, match="not the name of a Debian release"):
        builds.install_release(release)


def test_a_release_comes_from_the_machines_mirror_and_a_failed_fetch_leaves_nothing(tmp_path, monkeypatch):
    scripts = {
        "patchelf": "",
        "apt-get": "echo file:///mirror/; echo file:///other/",
        "mmdebstrap": f'/bin/mkdir "$4"; echo "$3 $5" > "$4/from"; [ -e {tmp_path}/online ]',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(packages, "SYSTEM_PATH", str(tmp_path))
    monkeypatch.setattr(builds, "ROOTS", tmp_path / "roots")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.raises(SartoError, match="could not fetch Debian 'trixie'"):
        builds.install_release("trixie")
    assert not list(builds.ROOTS.iterdir())
    (tmp_path / "online").touch()
    assert (builds.install_release("trixie") / "from").read_text() == "trixie file:///mirror/\n"


@pytest.mark.slurm
@pytest.mark.skipif(
    recent_slurm() != RECENT_RELEASE, reason=f"it needs `sarto sandbox install --slurm {RECENT_RELEASE}`"
)
def test_a_roots_slurm_serves_every_host_while_jobs_keep_the_machines_libraries(recent_cluster):
    def outside(*command):
        return subprocess.check_output(command, text=True)

    libc = ("getconf", "GNU_LIBC_VERSION")
    nodes = recent_cluster.run(["env", "PATH=/usr/bin", "scontrol", "show", "nodes"]).stdout
    assert re.findall(r"Version=(\d+\.\d+)", nodes) == ["24.11"] * 2
    job = recent_cluster.run(["srun", "-N2", *libc], user=SECOND_USER, cwd="/")
    assert job.stdout == outside(*libc) * 2


@pytest.mark.slurm
def test_a_prefix_is_used_as_it_is_whatever_its_path(tmp_path, monkeypatch):
    prefix = tmp_path / "my \\slurm"
    (prefix / "bin").mkdir(parents=True)
    for name in builds._NEEDED:
        if own := shutil.which(name, path=packages.SYSTEM_PATH):
            shutil.copy(own, prefix / "bin")
    monkeypatch.setenv(SLURM_VARIABLE, str(prefix))
    with running_sandbox(accounting=False) as cluster:
        cluster.run(["srun", "test", "/usr/sbin/slurmstepd", "-ef", prefix / "bin/slurmstepd"])
