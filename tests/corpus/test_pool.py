import os
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from sarto.configs.errors import InputError, SartoError
from sarto.corpus.pool import Pool, hand_over, pulse
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from tests.monitors import StopsAfter


def act(job):
    if job == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if job == "refuse":
        raise InputError("line 3 is wrong")
    if job == "signals":
        for number in (signal.SIGTERM, signal.SIGUSR2, signal.SIGINT):
            os.kill(os.getpid(), number)
    while job == "forever":
        pulse()
        time.sleep(0.05)
    return {"job": job, "pid": os.getpid()}


def sign(path):
    path.write_text(str(os.getpid()))


def divide(folder):
    assert hand_over(lambda: partial(sign, folder / "part"))
    return {"pid": os.getpid()}


def run(jobs, scratch, cpus=2, monitor=None):
    return Pool(monitor or Monitor(), cpus).run(act, {job: job for job in jobs}, scratch, "work")


def test_workers_survive_the_schedulers_signals(tmp_path):
    records = run(["signals", "a", "b"], tmp_path)
    assert [record["job"] for record in records.values()] == ["signals", "a", "b"]
    assert len({record["pid"] for record in records.values()} - {os.getpid()}) == 2


def test_a_lone_job_hands_a_part_to_an_idle_process(tmp_path):
    records = Pool(Monitor(), 2).run(divide, {"a": tmp_path}, tmp_path, "work", divisible=True)
    assert int((tmp_path / "part").read_text()) not in (records["a"]["pid"], os.getpid())


def test_a_dead_worker_fails_the_work_instead_of_hanging_it(tmp_path):
    with pytest.raises(SartoError, match=r"shard die died \(SIGKILL\)"):
        run(["forever", "die"], tmp_path)


def test_a_workers_error_is_raised_as_it_was(tmp_path):
    with pytest.raises(InputError) as raised:
        run(["forever", "refuse"], tmp_path)
    assert str(raised.value) == "line 3 is wrong"


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_stop_keeps_what_is_finished(tmp_path, cpus):
    with pytest.raises(Interrupted):
        run(["a", "forever"], tmp_path, cpus, StopsAfter(saves=1))
    assert Pool(Monitor()).run(act, {"a": "refuse"}, tmp_path, "work")["a"]["job"] == "a"


def test_a_job_whose_file_is_gone_or_damaged_is_done_again(tmp_path):
    calls = []

    def write(name):
        calls.append(name)
        (tmp_path / name).touch()
        return {"files": [name]}

    Pool(Monitor()).run(write, {"a": "a", "b": "b"}, tmp_path, "work")
    (tmp_path / "b").unlink()
    Pool(Monitor()).run(write, {"a": "a", "b": "b"}, tmp_path, "work")
    (tmp_path / "a").write_text("torn")
    Pool(Monitor()).run(write, {"a": "a", "b": "b"}, tmp_path, "work")
    assert calls == ["a", "b", "b", "a"]


@pytest.mark.slow
def test_workers_end_when_their_parent_is_killed(tmp_path, request):
    code = (
        "import pathlib, sys; from tests.corpus.test_pool import run\n"
        "run(['forever', 'a'], pathlib.Path(sys.argv[1]))"
    )
    parent = psutil.Popen(
        [sys.executable, "-c", code, tmp_path], cwd=request.config.rootpath, stderr=subprocess.DEVNULL
    )
    while not (tmp_path / "work" / "a.json").exists():
        assert parent.poll() is None
        time.sleep(0.05)
    workers = parent.children()
    parent.kill()
    parent.wait()
    _, alive = psutil.wait_procs(workers, timeout=20)
    assert len(workers) >= 2
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
