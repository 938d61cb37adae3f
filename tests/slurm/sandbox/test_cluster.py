import os
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from sarto.configs.errors import SartoError
from sarto.configs.loading.load import load_site
from tests.sandbox_fixtures import (
    SARTO,
    SECOND_USER,
    Cluster,
    job_field,
    submit,
    unique_name,
    wait_for,
)

pytestmark = pytest.mark.slurm


@pytest.fixture(autouse=True)
def empty_queue(cluster):
    yield
    cluster.cancel_jobs()


def sarto(*arguments, **options):
    return subprocess.run([*SARTO, "sandbox", *arguments], capture_output=True, text=True, **options)


def traces(sandbox):
    return [*Path("/run/netns").glob(f"sarto.{sandbox.name}.*"), *sandbox.folder.parent.glob(sandbox.name)]


def alive(processes):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]


def test_nodes_have_their_own_names_addresses_and_gpus_and_no_way_out(cluster):
    report = 'echo $(hostname) $(hostname -i) $CUDA_VISIBLE_DEVICES $(ip route | cut -d" " -f1)'
    lines = cluster.run(["srun", "--nodes=2", "--gres=gpu:mock:2", "sh", "-c", report]).stdout.splitlines()
    assert sorted(lines) == ["node1 10.77.0.11 0,1 10.77.0.0/24", "node2 10.77.0.12 0,1 10.77.0.0/24"]


def test_its_site_file_is_valid(cluster):
    site = load_site(str(cluster.site))
    assert (site.backend, site.partition) == ("slurm", "main")


def test_exec_keeps_the_folder_environment_arguments_and_status(cluster, tmp_path):
    text = "a b'\"$(touch ran)\n--name"
    script = 'printf "%s|" "$(hostname)" "$PWD" "$KEPT" "$1" "$SARTO_SITE"; exit 7'
    env = {key: value for key, value in os.environ.items() if key != "SARTO_SITE"} | {"KEPT": text}
    done = sarto("exec", "--name", cluster.name, "sh", "-c", script, "sh", text, cwd=tmp_path, env=env)
    assert (done.returncode, done.stdout) == (7, f"head|{tmp_path}|{text}|{text}|{cluster.site}|")
    assert not list(tmp_path.iterdir())


def test_a_second_user_can_run_jobs_and_write_to_the_shared_folder(cluster):
    cluster.run(["srun", "touch", "theirs"], user=SECOND_USER, cwd=cluster.shared)
    assert (cluster.shared / "theirs").owner() == SECOND_USER


def test_a_signal_reaches_the_command_itself(cluster):
    with cluster.popen(["sh", "-c", "echo $$; exec sleep 600"], stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
    assert process.returncode == -signal.SIGTERM


def test_the_urgent_partition_preempts_after_a_warning(cluster, tmp_path):
    script = f"trap 'touch {tmp_path}/warned' TERM; touch {tmp_path}/ready; while :; do sleep 1; done"
    job = submit(cluster, f'srun sh -c "{script}"', "--nodes=2")
    wait_for((tmp_path / "ready").exists)
    urgent = submit(cluster, "true", "--partition=urgent", "--nodes=2", "--exclusive")
    wait_for(lambda: job_field(cluster, urgent) == "COMPLETED")
    assert (tmp_path / "warned").exists()
    assert job_field(cluster, job, "RestartCnt") == "1"


def test_a_killed_node_loses_its_processes_and_its_job_runs_again(cluster, tmp_path):
    job = submit(cluster, f"echo start >> {tmp_path}/starts; sleep 600", "--nodelist=node2")
    wait_for((tmp_path / "starts").exists)
    before = cluster.processes("node2")
    cluster.kill_node("node2")
    try:
        assert len(before) >= 3
        assert not alive(before)
        assert cluster.run(["sinfo", "-h", "-n", "node2", "-o", "%T"]).stdout.startswith("down")
    finally:
        cluster.revive_node("node2")
    wait_for(lambda: (tmp_path / "starts").read_text() == "start\nstart\n")
    assert job_field(cluster, job, "RestartCnt") == "1"


def test_a_limit_on_submitted_jobs_is_enforced_until_it_is_lifted(cluster):
    cluster.limit_submissions(1)
    try:
        submit(cluster, "true", "--hold")
        with pytest.raises(SartoError, match="AssocMaxSubmitJobLimit"):
            submit(cluster, "true", "--hold")
    finally:
        cluster.limit_submissions(None)
    assert submit(cluster, "true", "--hold").isdigit()


def test_a_second_sandbox_comes_and_goes_and_touches_nothing_else(cluster):
    def machine():
        files = {path: path.read_bytes() for path in [Path("/etc/hosts"), *Path("/etc/slurm").glob("*.conf")]}
        return socket.gethostname(), sorted(psutil.net_if_addrs()), files

    before, neighbour, other = machine(), submit(cluster, "sleep 600"), Cluster(unique_name())
    try:
        started = sarto("up", "--name", other.name, "--no-accounting", umask=0o077)
        assert (started.returncode, started.stdout) == (0, f"{other.site}\n")
        assert machine() == before
        assert other.run(["squeue", "--noheader"], user=SECOND_USER).stdout == ""

        again = sarto("up", "--name", other.name)
        assert (again.returncode, "exists" in again.stderr) == (2, True)
        inside = other.run([*SARTO, "sandbox", "down", "--name", other.name], check=False)
        assert (inside.returncode, "Leave it first" in inside.stderr) == (2, True)

        submit(
            other,
            "setsid --fork sh -c 'echo $$ > pid; mv pid left; exec sleep 600'; sleep 600",
            "--nodelist=node1",
        )
        wait_for((other.shared / "left").exists)
        processes = [process for host in ("head", *other.nodes) for process in other.processes(host)]
        assert int((other.shared / "left").read_text()) in [process.pid for process in processes]
        assert traces(other)
    finally:
        stopped = sarto("down", "--name", other.name)
    assert stopped.returncode == 0
    assert (alive(processes), traces(other), machine()) == ([], [], before)
    wait_for(lambda: job_field(cluster, neighbour) == "RUNNING")
    assert "no sandbox" in sarto("down", "--name", other.name).stderr
    assert "is not up" in sarto("exec", "--name", other.name, "true").stderr


def test_a_failed_start_says_why_and_leaves_nothing():
    sandbox = Cluster(unique_name())
    with pytest.raises(SartoError, match=r"(?s)slurmctld ended.*NoSuchSetting"):
        sandbox.up(accounting=False, settings={"NoSuchSetting": "1"})
    assert traces(sandbox) == []


def test_down_clears_up_after_a_start_that_was_killed():
    sandbox = Cluster(unique_name())
    try:
        with subprocess.Popen([*SARTO, "sandbox", "up", "--name", sandbox.name]) as starting:
            wait_for((sandbox.folder / "run/munge.socket").exists)
            starting.kill()
        processes = sandbox.processes("head")
    finally:
        assert sandbox.down()
    assert processes
    assert (alive(processes), traces(sandbox)) == ([], [])


def test_down_spares_what_is_mounted_in_its_folder(tmp_path):
    sandbox = Cluster(unique_name())
    sandbox.shared.mkdir(parents=True)
    (tmp_path / "data").touch()
    subprocess.run(["mount", "--bind", tmp_path, sandbox.shared], check=True)
    try:
        refused = sarto("down", "--name", sandbox.name)
    finally:
        subprocess.run(["umount", sandbox.shared], check=True)
        sandbox.down()
    assert (refused.returncode, "Unmount it" in refused.stderr, (tmp_path / "data").exists()) == (
        2,
        True,
        True,
    )
