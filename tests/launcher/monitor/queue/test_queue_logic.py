import io
import os
import subprocess

import pytest
from rich.cells import cell_len
from rich.console import Console

from sarto.launcher.monitor.queue.answers import Answer, Answers, Cached
from sarto.launcher.monitor.queue.filters import Filter
from sarto.launcher.monitor.queue.snapshot import describe
from sarto.launcher.monitor.queue.view import render, render_screen
from sarto.launcher.monitor.usage.totals import summarise
from sarto.slurm.commands import SlurmDown
from sarto.slurm.query.sacct import AccountedJob
from sarto.slurm.query.squeue import QueuedJob
from tests.sandbox_fixtures import SARTO

HOUR = 3600
NOW = 1000 * HOUR
ATTEMPT = AccountedJob(
    "1", "n", "u", "a", ("p",), "COMPLETED", NOW - HOUR, NOW, HOUR, 4 * HOUR, 8, 2, 100, 25, None
)
JOB = QueuedJob(
    *("1", None, 1, "n", "u", "a", ("p",), "PENDING", "Priority", None, NOW - 9 * HOUR, NOW - HOUR, None),
    *(0, HOUR, 1, 8, 2, 100, None, 0, None),
)


def snapshot_of(jobs, attempts=()):
    return describe(
        Answers(Answer(NOW, jobs), Answer(NOW, []), Answer(NOW, attempts), []), Filter(), 24 * HOUR
    )


def test_hours_are_cut_to_the_period_and_every_try_counts():
    earlier = ATTEMPT._replace(
        state="PREEMPTED", start=NOW - 30 * HOUR, end=NOW - 21 * HOUR, elapsed=9 * HOUR
    )
    timeout = ATTEMPT._replace(id="2", state="TIMEOUT", time_limit=HOUR, gpus=0, peak_memory_bytes=None)
    never_ran = ATTEMPT._replace(id="3", state="CANCELLED", start=None, elapsed=0)
    total = summarise([earlier, ATTEMPT, timeout, never_ran], NOW - 24 * HOUR, NOW)["total"]
    assert (total["jobs"], total["gpu_hours"], total["cpu_hours"]) == (2, 2 * (3 + 1), 8 * (3 + 1 + 1))
    assert (total["preempted"], total["timeouts"], total["completed"], total["cancelled"]) == (1, 1, 1, 0)
    assert (total["seconds_used"], total["seconds_asked"]) == (2 * HOUR, 5 * HOUR)
    assert (total["memory_bytes_used"], total["memory_bytes_asked"]) == (50, 200)
    assert total["idle_gpu_hours"] is None


def test_a_running_job_is_not_called_idle_for_a_step_that_has_ended():
    idle = ATTEMPT._replace(peak_gpu_percent=0)
    usage = summarise([idle, idle._replace(id="2", state="RUNNING", end=None)], 0, NOW)
    assert ([job["id"] for job in usage["idle_gpu_jobs"]], usage["total"]["idle_gpu_hours"]) == (["1"], 2)


def test_a_wait_for_resources_starts_when_the_job_became_eligible():
    blocked = JOB._replace(id="2", reason="Dependency", eligible=None)
    snapshot = snapshot_of([JOB, blocked, JOB._replace(id="3", eligible=NOW - 2 * HOUR)])
    assert [job["waited"] for job in snapshot["jobs"]] == [HOUR, 9 * HOUR, 2 * HOUR]
    assert snapshot["longest_waits"] == {
        "resources": ["3", "1"],
        "limit": [],
        "dependency": ["2"],
        "held": [],
    }


def test_answers_and_failures_are_kept_until_they_are_old(monkeypatch):
    outcomes, clock = iter([1, None, 2]), [0]

    def ask():
        if value := next(outcomes):
            return value
        raise SlurmDown("down")

    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    cached, seen = Cached(ask, 300), []
    for clock[0] in (0, 299, 300, 359, 360):
        answer = cached.get()
        seen.append(answer.value or str(answer.error))
    assert seen == [1, 1, "down", "down", 2]


def test_a_crowded_queue_fits_80_columns_with_ids_and_figures_whole():
    long = {"name": "微調整-" * 30, "user": "a-rather-long-user-name", "partitions": ("boost_usr_prod_long",)}
    running = {"state": "RUNNING", "cpus": 12288, "elapsed": 47 * HOUR, "time_limit": 1439 * 60}
    jobs = [JOB._replace(id=f"{12345000 + n}_1000", **long, **(running if n % 2 else {})) for n in range(100)]
    snapshot = snapshot_of(jobs, [ATTEMPT._replace(user=long["user"], cpus=12_345_678)])
    console = Console(file=io.StringIO(), width=80, height=30)
    console.print(render(snapshot, 80, 15))
    view = console.file.getvalue()
    assert max(map(cell_len, view.splitlines())) <= 80
    assert all(part in view for part in ("12345001_1000", "12,288", "1d23h", "23h59m", "12,345,678"))
    assert view.count("and 35 more (--page 2)") == 2
    assert len(console.render_lines(render_screen(snapshot, console, 15))) <= 30 < len(view.splitlines())


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ([], 1, "not on PATH"),
        (["--state=runing"], 2, "Did you mean 'RUNNING'?"),
        (["--since=soon"], 2, "--since"),
    ],
)
def test_bad_options_and_a_machine_without_slurm_get_a_message(tmp_path, options, status, words):
    env = os.environ | {"PATH": str(tmp_path)}
    done = subprocess.run([*SARTO, "queue", *options], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr
