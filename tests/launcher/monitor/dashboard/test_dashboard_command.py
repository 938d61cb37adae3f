import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
import pytest

from tests.sandbox_fixtures import SARTO, job_field, submit, wait_for

# A program, because the sandbox's head has a loopback of its own.
VISIT = """
import json, sys, urllib.request as web
browser = web.build_opener(web.ProxyHandler({}), web.HTTPCookieProcessor())
browser.open(sys.argv[1])
print(json.dumps([browser.open(sys.argv[1].split("/?")[0] + path).read().decode() for path in sys.argv[2:]]))
"""


@contextmanager
def dashboard(training, path, wrap=list):
    """Gives the process, its address, and a function that reads pages as a browser with the token would."""
    folder = training.workspace.path
    env = os.environ | {"XDG_CONFIG_HOME": str(folder.parent), "PATH": str(path)}
    command = wrap([*SARTO, "dashboard", "--workspace", str(folder)])
    with subprocess.Popen(
        command, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as server:
        try:
            address = server.stdout.readline().strip()
            assert address, server.stderr.read()
            visit = wrap([sys.executable, "-c", VISIT, address])
            yield (
                server,
                urlsplit(address),
                lambda *paths: json.loads(subprocess.check_output([*visit, *paths])),
            )
        finally:
            server.kill()


@pytest.mark.slow
def test_without_slurm_it_says_so_and_shows_the_runs_on_loopback_alone(training, tmp_path):
    with dashboard(training, path=tmp_path) as (server, address, visit):
        metrics, overview = visit("/metrics", "/")
        assert "sarto_slurm_up 0.0" in metrics
        assert all(part in overview for part in ("is not on PATH", "vocab/wide"))
        sockets = psutil.Process(server.pid).net_connections()
        assert [tuple(s.laddr) for s in sockets if s.status == "LISTEN"] == [("127.0.0.1", address.port)]
        server.send_signal(signal.SIGINT)
        later, messages = server.communicate()
    assert (server.returncode, later) == (0, "")
    assert re.search(
        rf"ssh -N -L {address.port}:127.0.0.1:{address.port} \S*{socket.gethostname()}", messages
    )
    lasting = (tmp_path / "sarto" / "metrics-token").read_text().strip()
    assert not [token for token in (address.query.removeprefix("token="), lasting) if token in messages]


@pytest.mark.slow
def test_a_port_in_use_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run([*SARTO, "dashboard", f"--port={port}"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"Port {port} is in use" in done.stderr


@pytest.mark.slurm
def test_many_visits_cost_the_controller_few_queries(cluster, training, tmp_path):
    calls, spy = tmp_path / "calls", tmp_path / "squeue"
    spy.write_text(
        f'#!/bin/sh\ndate +%s.%N >> {shlex.quote(str(calls))}\nexec {shutil.which("squeue")} "$@"\n'
    )
    spy.chmod(0o755)
    try:
        running = submit(cluster, "sleep 600", "--gres=gpu:1", f"--job-name={training.odd}")
        submit(cluster, "true", "--hold", "--array=1-30")
        wait_for(lambda: job_field(cluster, running) == "RUNNING")
        with dashboard(training, f"{tmp_path}:{os.environ['PATH']}", cluster.command) as (_, _, visit):
            metrics, queue, *_ = visit("/metrics", "/queue", *["/", "/queue?user=root", "/metrics"] * 10)
    finally:
        cluster.cancel_jobs()
    for line in (
        'sarto_queue_jobs{partition="main",state="PENDING",user="root"} 30.0',
        'sarto_queue_gpus{partition="main",state="RUNNING",user="root"} 1.0',
        'sarto_partition_gpus{partition="main",state="free"} 3.0',
    ):
        assert line in metrics
    assert all(part in queue for part in ("&lt;img src=x", "\\x1b[31m", "_* (30)"))
    times = [float(line) for line in calls.read_text().split()]
    assert len(times) <= 1 + (times[-1] - times[0]) / 10
