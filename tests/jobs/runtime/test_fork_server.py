"""A forked process is compared with a fresh one, and ends as that would."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from sarto.jobs.runtime import fork_server
from sarto.jobs.runtime.fork_client import SERVER_VARIABLE, python_command
from tests.sandbox_fixtures import wait_for

DESCRIBE = """
import gc, json, os, signal, sys, tempfile
forked = "numpy" in sys.modules
import numpy, threadpoolctl
os.write(int(sys.argv[1]), b"passed")
print(json.dumps({
    "forked": forked, "arguments": sys.argv[1:], "name": __name__, "folder": os.getcwd(), "input": input(),
    "variables": [os.environ.get(name) for name in ("OURS", "SERVERS")], "temporary": tempfile.gettempdir(),
    "ignores": signal.getsignal(signal.SIGHUP) == signal.SIG_IGN, "leads": os.getsid(0) == os.getpid(),
    "collects": gc.isenabled(), "threads": [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
}))
sys.exit(3)
"""
WAIT = """
import os, signal, sys
signal.signal(signal.SIGUSR2, lambda *_: sys.exit(print("warned")))
print(os.getpid(), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def server(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        with fork_server.listen(address := Path(folder, "socket")) as listener:
            process = subprocess.Popen(
                [sys.executable, "-u", "-m", fork_server.__name__, str(listener.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                env=os.environ | {"OMP_NUM_THREADS": "1", "SERVERS": "own"},
            )
        monkeypatch.setenv(SERVER_VARIABLE, str(address))
        with process:
            yield process


def describe(python, folder, threads="2"):
    (folder / "describe.py").write_text(DESCRIBE)
    with (folder / "passed").open("w") as file:
        result = subprocess.run(
            ["nohup", *python, "describe.py", str(file.fileno()), "two words"],
            input="typed\n",
            capture_output=True,
            text=True,
            pass_fds=[file.fileno()],
            cwd=folder,
            env=os.environ | {"OURS": "caf\udce9", "TMPDIR": str(folder), "OMP_NUM_THREADS": threads},
            start_new_session=True,
        )
    assert (result.returncode, (folder / "passed").read_text()) == (3, "passed"), result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def waiting(server, tmp_path):
    (tmp_path / "wait.py").write_text(WAIT)
    with subprocess.Popen([*python_command(), tmp_path / "wait.py"], stdin=-1, stdout=-1) as client:
        process = psutil.Process(int(client.stdout.readline()))
        assert process.ppid() == server.pid
        yield client, process


@pytest.mark.parametrize("threads", ["2", "2,1"])
def test_a_forked_process_differs_from_a_fresh_one_only_in_its_imports(server, tmp_path, threads):
    fresh = describe([sys.executable], tmp_path, threads)
    assert not fresh["forked"]
    assert describe(python_command(["numpy"]), tmp_path, threads) == fresh | {"forked": True}


def test_a_failed_import_ends_the_server_and_processes_then_start_afresh(server, tmp_path):
    assert not describe(python_command(["numpy", "no_such_module"]), tmp_path)["forked"]
    assert server.wait() == 1
    assert not describe(python_command(["numpy"]), tmp_path)["forked"]


def test_a_task_is_not_silent_for_as_long_as_its_server_has_lived(server, tmp_path):
    (script := tmp_path / "task.py").write_text(
        "from sarto.jobs.runtime import signals; import time\n"
        "began = time.monotonic(); signals.listen(); print(signals.silence() <= time.monotonic() - began)"
    )
    assert subprocess.check_output([*python_command(["sarto.jobs.runtime.signals"]), script]) == b"True\n"


def test_signals_reach_the_process(waiting):
    client, _ = waiting
    wait_for(
        lambda: not Path(f"/proc/{client.pid}/fd/1").exists()
    )  # It lets go of its files once it listens.
    client.send_signal(signal.SIGUSR2)
    assert (client.stdout.read(), client.wait()) == (b"warned\n", 0)


def test_the_process_dies_with_its_client(waiting):
    client, process = waiting
    client.kill()
    process.wait(30)
    assert not process.is_running()


def test_the_client_ends_with_its_process(waiting):
    client, process = waiting
    process.kill()
    assert client.wait() == 128 + signal.SIGKILL


def test_the_process_outlives_the_server(server, waiting):
    client, process = waiting
    server.kill()
    server.wait()
    process.send_signal(signal.SIGUSR2)
    assert client.stdout.read() == b"warned\n"
    client.wait(30)
