"""The real runner, on a real disk that someone else keeps full."""

import subprocess
import sys

import pytest

from sarto.jobs.runtime.restart_policy import judge
from sarto.launcher.workspace.runs import Workspace
from tests.bare_stages import bare_stage
from tests.launcher.backends.test_backends import drafts_for

TASK = """
from contextlib import suppress
from pathlib import Path
from sarto.jobs.runtime.job import Job
from sarto.jobs.runtime.runner import Runner

def fill():
    with open("filler", "ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))

def unlink_and_lose_the_room(path, missing_ok=False, unlink=Path.unlink):
    unlink(path, missing_ok)
    with suppress(OSError):
        fill()

def work():
    Path.unlink = unlink_and_lose_the_room
    fill()

runner = Runner(Job(Path.cwd()), "7.0", 0)
runner._run_steps = work
runner.run()
"""


@pytest.fixture
def disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=1M", "sarto-test", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_task_records_a_full_disk_though_others_take_all_the_room_that_it_frees(disk):
    [draft] = drafts_for(Workspace(disk), [bare_stage("vocab/wide", "vocab", 1)])
    draft.create()
    task = subprocess.run([sys.executable, "-c", TASK], cwd=draft.job.folder)
    [attempt] = draft.job.attempts()
    assert attempt.tasks()[0].get("outcome") == "failed"
    verdict = judge(draft.job, attempt, task.returncode)
    assert (verdict.action, verdict.cause.startswith("The disk or your quota is full")) == ("failed", True)
