"""The adapter, and each thing that it makes up for. Where one of those tests fails, Submitit has changed."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
import submitit
from submitit.core.utils import FailedJobError

from sarto.slurm.commands import SlurmError
from sarto.slurm.submit.request import Shape
from sarto.slurm.submit.submission import SCRIPT, BatchJob, sbatch_environment
from tests.sandbox_fixtures import job_field
from tests.user import ROOT


def batch(folder, workers=0, **options):
    options = {"job-name": "adapter", **options} | ({"array": f"0-{workers - 1}"} if workers else {})
    return BatchJob(folder, Shape(workers=workers), options, sys.executable, ["cd /"], ["exit $(($? + 1))"])


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def public_methods(kind):
    return {name for name in dir(kind) if not name.startswith("_") and callable(getattr(kind, name))}


def test_a_script_asks_for_our_options_and_none_of_submitits_defaults(tmp_path):
    script = batch(tmp_path, nodes="2", signal="USR2@7", exclusive=True, parsable=True).script()
    assert re.findall("#SBATCH --(.*)", script) == [
        *("exclusive", "job-name=adapter", "nodes=2", "open-mode=append"),
        *(f"output={tmp_path}/%j_batch.out", "signal=USR2@7"),
    ]


def test_teardown_gets_sruns_exit_status_and_sets_the_jobs(tmp_path):
    script = "srun() { return 7; }\n" + batch(tmp_path).script()
    assert subprocess.run(["bash", "-c", script]).returncode == 8


def test_sbatch_gets_the_users_variables_except_where_the_site_speaks(monkeypatch):
    kept = {"SBATCH_ACCOUNT": "mine", "SLURM_CONF": "c", "SQUEUE_USERS": "me"}
    shell = kept | {"SBATCH_PARTITION": "mine", "SBATCH_TIMELIMIT": "5", "SLURM_JOB_ID": "7"}
    for name, value in shell.items():
        monkeypatch.setenv(name, value)
    with sbatch_environment(["partition", "time"]):
        assert shell.keys() & os.environ.keys() == kept.keys()
    assert shell.items() <= os.environ.items()
    with submitit.helpers.clean_env():
        assert not {"SBATCH_ACCOUNT", "SLURM_CONF"} & os.environ.keys()


def test_submitit_can_neither_show_a_script_nor_release_a_job():
    assert public_methods(submitit.SlurmExecutor) == {
        *("affinity", "batch", "job_class", "map_array", "name"),
        *("submit", "submit_array", "update_parameters"),
    }
    assert public_methods(submitit.SlurmJob) == {
        *("awaitable", "cancel", "cancel_at_deletion", "done", "exception", "get_info"),
        *("result", "results", "stderr", "stdout", "submission", "task", "wait"),
    }


def test_submitit_prints_a_commands_error_as_well_as_raising_it(capsys):
    with pytest.raises(FailedJobError, match="refused"):
        submitit.helpers.CommandFunction(["sh", "-c", "echo refused >&2; exit 1"], verbose=False)()
    assert "refused" in capsys.readouterr().err


def submit(folder, workers=0, **options):
    """On the sandbox's head. Prints the id, or the error."""
    try:
        print(json.dumps(batch(folder, workers, **options).submit(print, None)))
    except SlurmError as error:
        print(json.dumps(str(error)))


@pytest.fixture
def on_the_head(cluster, tmp_path):
    def call(workers=0, **options):
        code = f"from {__name__} import *; import pathlib; submit(pathlib.Path.cwd(), {workers}, **{options})"
        env = os.environ | {"PYTHONPATH": str(ROOT), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        done = cluster.run([sys.executable, "-c", code], cwd=tmp_path, env=env)
        assert done.stderr == ""
        return json.loads(done.stdout)

    yield call
    cluster.cancel_jobs()


@pytest.mark.slurm
@pytest.mark.parametrize("workers", [0, 3])
def test_submitit_queues_the_script_that_was_shown_and_on_hold(cluster, on_the_head, tmp_path, workers):
    job = on_the_head(workers)
    assert job_field(cluster, job, "Reason") == "JobHeldUser"
    queued = cluster.run(["scontrol", "write", "batch_script", job, "-"]).stdout
    assert queued == (tmp_path / SCRIPT).read_text()
    assert queued.replace("#SBATCH --hold\n", "") == batch(tmp_path, workers).script()
    assert len(cluster.run(["squeue", "--noheader", "--array"]).stdout.splitlines()) == (workers or 1)


@pytest.mark.slurm
def test_a_refusal_is_said_once_and_a_job_whose_answer_is_lost_is_taken_back(cluster, on_the_head, tmp_path):
    assert "invalid partition" in on_the_head(partition="nope").lower()
    namesake = cluster.run(["sbatch", "--parsable", "--hold", "-J", "adapter", "--wrap=true"]).stdout
    # Slurm cannot be made to drop an answer on demand, so sbatch is wrapped.
    program(tmp_path / "sbatch", 'PATH=${PATH#*:} sbatch "$@"; echo Socket timed out >&2; exit 1')
    assert "controller does not answer" in on_the_head()
    assert job_field(cluster, int(namesake) + 1) == "CANCELLED"
    assert job_field(cluster, int(namesake)) == "PENDING"


@pytest.mark.parametrize(
    ("trouble", "error"), [("", SlurmError), ("kill -INT $PPID", KeyboardInterrupt)], ids=["hung", "ctrl-c"]
)
def test_an_sbatch_that_hangs_or_is_interrupted_is_ended(tmp_path, monkeypatch, trouble, error):
    # Slurm cannot be made to hang on demand.
    program(tmp_path / "sbatch", f"echo $$ > {tmp_path}/pid; {trouble}\nwhile :; do sleep 0.1; done")
    for name in ("srun", "squeue"):
        program(tmp_path / name, "")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr("sarto.slurm.submit.submission.SBATCH_SECONDS", 600 if trouble else 2)
    with pytest.raises(error):
        batch(tmp_path / "job").submit(print, None)
    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((tmp_path / "pid").read_text())).wait(30) == -signal.SIGKILL
