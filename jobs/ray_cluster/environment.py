"""Ray's private folder on a node, and the environment that keeps Ray to the job."""

import fcntl
import json
import os
import shutil
import site
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from sarto.configs.errors import SartoError

# Not TMPDIR: it may be on a shared disk, and Ray's socket paths leave its folder 43 bytes.
_PLACES = (Path("/tmp"), Path("/dev/shm"))
_PREFIX = "sarto-ray-"

_SETTINGS = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray finds its address by connecting to a public DNS server, and swaps loopback for the
    # answer. Nodes that are given their address still form a cluster.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # It watches the whole machine, and would kill trials for the memory that other jobs use.
    "RAY_memory_monitor_refresh_ms": "0",
    # One worker for each core would be started, where one for each trial is needed.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # The cores are the job's own. At Ray's default of 15, trials starve wherever a machine is shared.
    "RAY_worker_niceness": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    # Imports from a busy shared disk can take minutes.
    "RAY_worker_register_timeout_seconds": "600",
    # A dead node is noticed after ten checks, and a dead head after 20 seconds.
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_failure_threshold": "10",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "20",
    # A worker is reused once its stopped trial has tidied up, which can take longer than Tune's two seconds.
    "TUNE_FUNCTION_THREAD_TIMEOUT_S": "600",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
}


class Home:
    """Serves as HOME, working directory and temporary folder to all of Ray's processes on a node."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.token, self.orders, self.log = folder / "token", folder / "orders", folder / "node.log"
        # Ray opens its temporary folder to every user, so it gets one inside this one.
        self.ray = folder / "ray"
        # The task and its node's trials talk through empty files. A trial is busy while it has work to save.
        self.stop, self.pulse, self.busy = folder / "stop", folder / "pulse", self.busy_mark(os.getpid())
        self.variables = folder / "variables"

    def busy_mark(self, pid: int) -> Path:
        return self.folder / f"busy.{pid}"

    def task_variables(self) -> dict[str, str]:
        """The environment of this node's task, without Ray's changes to it."""
        return json.loads(self.variables.read_text())

    def stop_trials(self, seconds: float) -> None:
        """Ask them to save and stop, and wait a while for them."""
        with suppress(OSError):  # The reaper may have removed them, and the folder, already.
            self.stop.touch()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and any(
            _lives(int(mark.suffix[1:])) for mark in self.folder.glob("busy.*")
        ):
            time.sleep(0.05)

    def environment(self, threads: int) -> dict[str, str]:
        """The task's own, less any Ray settings, which could name another cluster or a server."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "TUNE_"))}
        return {
            **inherited,
            **_SETTINGS,
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "RAY_AUTH_TOKEN_PATH": str(self.token),
            "OMP_NUM_THREADS": str(threads),
            # Another HOME and working directory must not change which code is imported.
            "PYTHONUSERBASE": site.getuserbase(),
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        }


def _lives(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def folder_on_the_node() -> Path:
    place = next((place for place in _PLACES if os.access(place, os.W_OK | os.X_OK)), None)
    if place is None:
        raise SartoError("This job needs a folder on the node, but neither /tmp nor /dev/shm can be written.")
    return place


@contextmanager
def private_home() -> Iterator[Home]:
    """A new folder that only this user can enter, removed afterwards."""
    _remove_abandoned(place := folder_on_the_node())
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=place))
    try:
        with (folder / "lock").open("w") as lock:
            with suppress(OSError):  # Where there are no locks, the folder stays unmarked and is never swept.
                fcntl.flock(lock, fcntl.LOCK_EX)
                print(socket.gethostname(), file=lock, end="", flush=True)
            # Without this file, Ray's usage module asks three clouds' metadata servers where it runs.
            (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
            (folder / "token").touch(mode=0o600)
            yield Home(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(place: Path) -> None:
    """When Slurm kills all of a job's processes at once, none is left to tidy up."""
    for folder in place.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                with (folder / "lock").open("r+") as lock:
                    if lock.read() == socket.gethostname():
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(folder)
