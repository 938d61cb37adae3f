"""Real Ray, with trials that train nothing. Two tasks on this machine stand for two nodes."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.jobs.ray_cluster.offline import offline_network
from tests.jobs.ray_cluster.toy_job import events
from tests.sandbox_fixtures import wait_for
from tests.user import ROOT

pytestmark = pytest.mark.slow


@dataclass
class Job:
    folder: Path
    tasks: list

    def events(self, event, name=None):
        return [found for found in events(self.folder, event) if name in (None, found.get("name"))]

    def outcomes(self):
        for task in self.tasks:
            task.wait(240)
        return {left["rank"]: left["outcome"] for left in self.events("left")}

    def processes(self):
        """All that were started for it, whoever their parent is by now."""
        found = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(process.cwd()).is_relative_to(self.folder) or any(
                    process.cwd().startswith(home) for home in self.homes()
                ):
                    found[process.pid] = process
        return list(found.values())

    def homes(self):
        return {start["home"] for start in self.events("started")}

    def remains(self):
        return self.processes() + [home for home in self.homes() if Path(home).exists()]

    def silences(self):
        return [float((self.folder / f"silence-{rank}").read_text()) for rank in range(len(self.tasks))]


@contextmanager
def started(folder, trials, environment=None, **allocation):
    (folder / "job.json").write_text(json.dumps({"trials": trials, "allocation": allocation}))
    (folder / "exchange").mkdir()
    (folder / "code").mkdir()
    (folder / "code/only_on_the_tasks_path.py").touch()
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(environment or {})}
    with offline_network() as offline:
        command = [*offline, sys.executable, "-m", "tests.jobs.ray_cluster.toy_job", folder]
        ranks = range(allocation.get("ranks", 1))
        tasks = [subprocess.Popen([*command, str(rank)], cwd=folder, env=environment) for rank in ranks]
        try:
            yield Job(folder, tasks)
        finally:
            for task in tasks:
                task.kill()
                task.wait()


@contextmanager
def working_on_two_nodes(folder):
    with started(folder, ["work-1", "work-2"], ranks=2, nodes=2, cpus=2) as job:
        wait_for(lambda: len(job.events("started")) == 2)
        yield job


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """One node with two GPUs, run to its end in the environment of someone who uses Ray for other things."""
    trials = ["meet-1", "meet-2", "meet-3", "meet-4", "count-halted", "count-whole"]
    trials += ["refuse", "fill_disk", "misparse", "stumble", "die", "inspect"]
    environment = {
        "CUDA_VISIBLE_DEVICES": "3,5",
        "RAY_ADDRESS": "127.0.0.1:6379",
        "RAY_REDIS_ADDRESS": "127.0.0.1:6379",
        "RAY_AUTH_MODE": "disabled",
        "TMPDIR": str(tmp_path_factory.mktemp("far-too-long-for-a-socket" * 2)),
    }
    shares = {"cpus": 9, "cpus_per_trial": 2, "gpus_per_node": 2, "gpus_per_trial": 0.5}
    with started(tmp_path_factory.mktemp("job"), trials, environment, memory_bytes=2**31, **shares) as job:
        assert job.outcomes() == {0: "done"}
        return job


def test_trials_share_the_gpus_that_the_job_was_given(job):
    starts = [start for start in job.events("started") if start["name"].startswith("meet")]
    assert Counter(start["devices"] for start in starts) == {"3": 2, "5": 2}


def test_ray_gets_only_what_was_allocated(job):
    resources = job.events("inspected")[0]["resources"]
    assert (resources["CPU"], resources["GPU"]) == (9, 2)
    assert resources["memory"] + resources["object_store_memory"] == 2**31


def test_one_node_listens_on_loopback_only_and_has_no_dashboard(job):
    [seen] = job.events("inspected")
    assert {address.removeprefix("::ffff:") for address in seen["listening"]} == {"127.0.0.1"}
    assert any("gcs_server" in command for command in seen["commands"])
    assert not any("dashboard.py" in command for command in seen["commands"])


def test_only_the_holder_of_the_private_token_gets_in(job):
    [seen] = job.events("inspected")
    assert seen["modes"] == [0o700, 0o600]
    assert seen["owner"] == 0
    assert "AuthenticationError" in seen["stranger"]


def test_nothing_tries_to_leave_the_machine(job):
    """The job's network has only loopback, so the kernel counts any other destination as having no route."""
    lines = [line.split() for line in job.events("left")[0]["counters"].splitlines()]
    counters = {
        f"{names[0]}{name}": int(value)
        for names, values in zip(lines[::2], lines[1::2], strict=True)
        for name, value in zip(names[1:], values[1:], strict=True)
    }
    assert counters["Tcp:ActiveOpens"] > 0
    assert counters["Ip:OutNoRoutes"] == 0
    assert counters["Udp:OutDatagrams"] == 0, "a name was looked up"
    assert job.events("inspected")[0]["bootstrap"].strip() == "{}"


def test_workers_import_what_the_task_does_and_the_task_imports_no_ray(job):
    assert job.events("inspected")[0]["code"] == str(job.folder / "code/only_on_the_tasks_path.py")
    assert not job.events("left")[0]["imported_ray"]


def test_rays_processes_outlive_slurms_signals(job):
    assert len(job.events("started", "inspect")) == 1
    assert job.events("ended", "inspect")[0]["error"] is None


def test_trials_run_at_the_jobs_own_priority(job):
    assert job.events("inspected")[0]["niceness"] == os.nice(0)


def test_workers_are_reused(job):
    pids = [start["pid"] for start in job.events("started")]
    assert job.events("started", "count-halted")[0]["pid"] in pids[:4]


def test_a_worker_is_not_reused_after_an_unforeseen_error(job):
    for name in ("fill_disk", "misparse"):
        [failed] = job.events("started", name)
        assert [start for start in job.events("started") if start["pid"] == failed["pid"]][-1] == failed
        assert len(job.events("ended", name)) == 1


def test_a_trial_that_is_told_to_stop_trains_no_further(job):
    assert [found["epoch"] for found in job.events("trained", "count-halted")] == [1, 2]
    assert [found["state"] for found in job.events("ended", "count-halted")] == ["stopped"]
    assert job.events("tidied", "count-halted")
    assert [found["figures"]["score"] for found in job.events("epoch", "count-whole")] == [0.1, 0.2, 0.3]


def test_a_trials_own_error_arrives_and_is_not_retried(job):
    ended = {found["name"]: found for found in job.events("ended")}
    assert ended["refuse"]["error"] == "SartoError('a known cause')"
    assert ended["fill_disk"]["errno"] == errno.ENOSPC
    assert "JSONDecodeError: Expecting property name" in ended["misparse"]["error"]
    assert "in misparse" in ended["misparse"]["notes"][0]
    assert len(job.events("started", "misparse")) == 1


def test_a_lost_worker_is_replaced_a_bounded_number_of_times(job):
    assert job.events("ended", "stumble")[0]["error"] is None
    assert len(job.events("started", "die")) == 3
    assert "died 3 times" in job.events("ended", "die")[0]["error"]
    assert job.events("ended", "die")[0]["state"] == "lost"


def test_a_worker_that_is_lost_between_two_trials_costs_neither_trial(tmp_path):
    with started(tmp_path, ["count-before", "deadly", "count-after"]) as job:
        assert job.outcomes() == {0: "done"}
        assert job.events("killed")[0]["pid"] == job.events("started", "count-before")[0]["pid"]
        assert [found["state"] for found in job.events("ended")] == ["finished"] * 3


def test_a_log_starts_with_host_and_devices_and_holds_all_output_of_all_tries(job):
    def header(start):
        return f"host={socket.gethostname()} CUDA_VISIBLE_DEVICES={start['devices']}"

    def log(name):
        return (job.folder / f"{name}.log").read_text().splitlines()

    assert log("count-whole") == [
        header(job.events("started", "count-whole")[0]),
        "from Python",
        "from a library",
    ]
    assert log("stumble") == [header(start) for start in job.events("started", "stumble")]
    assert log("refuse")[-1].endswith("SartoError: a known cause")


def test_nothing_is_left_behind(job):
    assert not job.remains()


def test_two_nodes_beat_while_trials_do_and_save_on_a_stop(tmp_path):
    with working_on_two_nodes(tmp_path) as job:
        assert len(job.homes()) == 2, "both trials were put on one node"
        assert (tmp_path / "exchange/head").stat().st_mode & 0o777 == 0o600
        (tmp_path / "stuck").touch()
        wait_for(lambda: min(job.silences()) > 4)
        (tmp_path / "stuck").unlink()
        wait_for(lambda: max(job.silences()) < 4)
        processes = job.processes()
        assert len(processes) > 10
        for process in sorted(processes, key=lambda process: -process.pid):
            process.send_signal(signal.SIGUSR2)
        assert job.outcomes() == {0: "Interrupted()", 1: "Interrupted()"}
        assert len(job.events("saved")) == len(job.events("started")) == 2
        assert not job.events("ended")
        assert not job.remains()


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """Three jobs, each just after a fault. Ray takes a while to notice one, so they wait side by side."""
    with ExitStack() as stack:
        jobs = {}
        for victim in (0, 1):
            jobs[victim] = stack.enter_context(working_on_two_nodes(tmp_path_factory.mktemp("job")))
            jobs[victim].tasks[victim].kill()
        jobs["raylet"] = job = stack.enter_context(started(tmp_path_factory.mktemp("job"), ["work"]))
        wait_for(lambda: job.events("started"))
        next(process for process in job.processes() if process.name() == "raylet").kill()
        yield jobs


@pytest.mark.parametrize("victim", [0, 1], ids=["head", "other"])
def test_a_killed_task_leaves_nothing_and_ends_the_job(broken, victim):
    job = broken[victim]
    assert job.outcomes()[1 - victim].startswith("LostProcess")
    assert not job.events("ended")
    wait_for(lambda: not job.remains())


def test_a_dead_daemon_ends_the_job_with_its_cause_and_fails_no_trial(broken):
    job = broken["raylet"]
    assert job.outcomes()[0].startswith("LostProcess")
    assert "raylet" in job.outcomes()[0]
    assert not job.events("ended")
    assert not job.remains()
