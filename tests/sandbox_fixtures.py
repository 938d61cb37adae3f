"""Real Slurm for the tests."""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import psutil
import pytest

from sarto.configs.errors import SartoError
from sarto.slurm.sandbox.builds import ROOTS
from sarto.slurm.sandbox.cluster import SLURM_VARIABLE, Sandbox
from sarto.slurm.sandbox.hosts import HEAD, NODES
from sarto.slurm.sandbox.packages import missing_packages

SECOND_USER = "backup"  # Not `nobody`, to whom Slurm 26.05 gives no account.
RECENT_RELEASE = "trixie"
SARTO = (sys.executable, "-c", "from sarto.launcher.cli import main; main()")


def pytest_configure():
    """A shell has what it starts in the background ignore Ctrl-C, and every command of a test would too.

    Unlike that, a handler is not inherited.
    """
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: None)


def pytest_report_header():
    return f"recent Slurm: {recent_slurm() or 'not installed, so every test takes the system one'}"


class Cluster(Sandbox):
    """A sandbox, with the faults and limits that tests deal it."""

    nodes = NODES

    @property
    def shared(self):
        """A folder that every user can write to."""
        return self.folder / "shared"

    def popen(self, command, *, host=HEAD, user=None, **options):
        """Start a command. The process is the command itself, so signals reach it."""
        return subprocess.Popen(self.command(command, host=host, user=user), text=True, **options)

    def run(self, command, *, host=HEAD, user=None, check=True, **options):
        """Run a command to its end and capture its output. `options` are those of `subprocess.run`."""
        line = self.command(command, host=host, user=user)
        done = subprocess.run(line, capture_output=True, text=True, errors="replace", **options)
        if check and done.returncode:
            raise SartoError(f"`{command[0]}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def processes(self, host):
        """All that runs on a host, Slurm's daemons included. Process ids are the same inside and outside."""
        return self._host(host).processes()

    def kill_node(self, node):
        """A power cut: the node's peers hear nothing more, not even a closed connection."""
        self._host(HEAD).ip("link", "set", self._host(node).name, "down")
        self._host(node).kill_processes()
        # What the controller does at SlurmdTimeout. A timeout of seconds would down nodes that are only busy.
        down = ("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=Not responding")
        self._admin(*down)
        if int(self._admin("sinfo", "--version").split()[-1].split(".")[0]) >= 24:
            time.sleep(
                2
            )  # Within a second, a newer Slurm takes the dead node to have answered, and puts it back.
            self._admin(*down)

    def revive_node(self, node):
        self._host(HEAD).ip("link", "set", self._host(node).name, "up")
        self._start_node(node)

    def stop_controller(self):
        """Jobs keep running, and `start_controller` finds them again."""
        controller = psutil.Process(int((self.folder / "run/slurmctld.pid").read_text()))
        controller.terminate()
        self._wait("slurmctld", lambda: controller not in self.processes(HEAD))

    def limit_submissions(self, jobs, user="root"):
        """Cap a user's queued and running jobs, array tasks included, or lift the cap. Needs accounting."""
        self._enrol(user)
        self._admin(
            "sacctmgr", "-i", "modify", "user", user, "set", f"MaxSubmitJobs={-1 if jobs is None else jobs}"
        )
        wanted = "MaxSubmitJobs= " if jobs is None else f"MaxSubmitJobs={jobs}("
        self._wait("slurmctld", lambda: wanted in self._association(user))

    def cancel_jobs(self):
        """Return when the queue is empty."""
        if jobs := set(self._admin("squeue", "--noheader", "--format=%F").split()):
            self._admin("scancel", "--quiet", *jobs)
        self._wait("slurmctld", lambda: not self._admin("squeue", "--noheader"))


def require_sandbox():
    """Skip where no sandbox can run, except in CI, where a skip would hide that nothing was tested."""
    if os.geteuid() != 0:
        reason = "the sandbox cluster needs root"
    elif missing := missing_packages():
        reason = f"the sandbox cluster needs {', '.join(missing)}: run `sarto sandbox install`"
    else:
        return
    (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(reason)


def recent_slurm():
    """For `slurm=`. None, where that release is not installed, leaves the machine's own."""
    return os.environ.get(SLURM_VARIABLE) or (RECENT_RELEASE if (ROOTS / RECENT_RELEASE).is_dir() else None)


def unique_name():
    return f"test-{os.getpid()}-{uuid.uuid4().hex[:6]}"


def wait_for(condition, seconds=120):
    """The first true result. The limit is only there to end a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.2)
    return result


def submit(cluster, script, *options, user=None):
    """Queue a line of shell, and return the job's id."""
    command = ["sbatch", "--parsable", "--output=/dev/null", *options, "--wrap", script]
    return cluster.run(command, user=user, cwd=cluster.shared).stdout.strip()


def job_field(cluster, job, field="State"):
    command = ["squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={field}:0"]
    return cluster.run(command).stdout.strip()


@contextmanager
def running_sandbox(**options):
    """A cluster of one's own, with the options of `Sandbox.up`."""
    require_sandbox()
    sandbox = Cluster(unique_name())
    sandbox.up(**options)
    try:
        yield sandbox
    finally:
        sandbox.down()


@pytest.fixture(scope="session")
def cluster():
    """The cluster that tests share. Each leaves it with both nodes up, no limits and no jobs."""
    with running_sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def recent_cluster():
    """The same on a recent Slurm. A module moves to it by returning it from a `cluster` of its own."""
    with running_sandbox(slurm=recent_slurm()) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def cluster_without_accounting():
    with running_sandbox(accounting=False) as sandbox:
        yield sandbox
