"""Whole graphs on real Slurm: what is submitted, shared and taken back."""

import json
import os
import re
import signal

import pytest

from sarto.configs.schema.values import PRESETS
from tests.sandbox_fixtures import SARTO, wait_for
from tests.user import QUICK, REQUESTS

pytestmark = pytest.mark.slurm


@pytest.fixture(scope="module")
def cluster(recent_cluster):
    return recent_cluster


def gated(user):
    """An override under which jobs start, but do nothing until the file `gate` exists."""
    return f"site.setup=['until [ -e {user.folder}/gate ]; do sleep 0.2; done']"


def test_the_scripts_of_a_dry_run_are_those_submitted_and_a_finished_run_submits_nothing(user):
    file = user.write(QUICK)
    shown = user.sarto("run", file, "--dry-run", "--show-scripts").stdout
    assert not user.workspace.exists()
    assert "Weighted F1" in user.sarto("run", file, "--wait").stdout
    scripts = [path.read_text() for path in user.workspace.glob("recipe/logs/*/job.sbatch")]
    assert len(scripts) == shown.count("#!/bin/bash") == 3
    assert all(re.sub(r"#SBATCH --(hold|dependency=.*)\n", "", script) in shown for script in scripts)
    user.wait_for_an_empty_queue()
    assert "nothing to submit" in user.sarto("run", file).stderr
    assert not user.queue()

    user.sarto("run", file, "--redo", "finetune", "site.partition=nope", status=2)
    assert user.status()["state"] == "done"

    model = user.workspace / "recipe/ensembles/final"
    here = user.sarto("predict", model, REQUESTS["test"]).stdout
    assert user.sarto("predict", model, REQUESTS["test"], "--site", user.cluster.site).stdout == here


def test_two_runs_share_a_running_stage_which_cancel_and_gc_then_spare(user):
    file = user.write(QUICK)
    user.sarto("run", file, "name=first", gated(user))
    first = set(user.queue())
    user.sarto("run", file, "name=second", "ensembles.final.method=mean")
    second = set(user.queue()) - first
    assert (len(first), len(second)) == (3, 2)
    assert "nothing to submit" not in user.sarto("run", file, "name=first").stderr
    assert set(user.queue()) == first | second

    assert "'second' waits on it" in user.sarto("cancel", "first").stderr
    wait_for(lambda: set(user.queue()) == {min(first, key=int)} | second)
    user.sarto("gc", "--yes")
    (user.folder / "gate").touch()
    user.wait_for_an_empty_queue()
    assert (user.status("first")["state"], user.status("second")["state"]) == ("stopped", "done")


def test_a_dead_run_waits_on_nothing_and_an_earlier_recipes_jobs_are_pointed_out(user):
    file = user.write(QUICK)
    user.sarto("run", file, "name=dead", gated(user))
    user.cluster.cancel_jobs()
    user.sarto("run", file, gated(user))
    earlier = sorted(user.queue(), key=int)
    assert "Cancel it first" in user.sarto("run", file, "--redo", "task", status=2).stderr
    assert (
        f"scancel {' '.join(earlier)}"
        in user.sarto("run", file, "finetune.ngrams.linear_c=2", gated(user)).stderr
    )
    assert user.sarto("cancel", "recipe").stderr.count("Cancelled") == 6
    user.wait_for_an_empty_queue()


def test_ctrl_c_while_waiting_cancels_the_run(user):
    waiting = user.start(*SARTO, "run", user.write(QUICK), gated(user), "--wait")
    while "running" not in (line := waiting.stderr.readline()):
        assert line
    waiting.send_signal(signal.SIGINT)
    assert "was stopped" in waiting.communicate()[1]
    user.wait_for_an_empty_queue()
    assert user.status()["state"] == "stopped"


def test_stages_share_jobs_under_a_limit_and_nothing_is_left_where_even_that_is_too_many(user):
    file = user.write(QUICK)
    user.cluster.limit_submissions(1)
    try:
        assert "room for 1 more" in user.sarto("run", file, gated(user)).stderr
        queued = user.queue().keys()
        assert len(queued) == 1
        refusal = user.sarto("run", file, "name=other", "finetune.ngrams.linear_c=2", status=1).stderr
        assert "as many jobs in the queue as Slurm allows" in refusal
        assert user.queue().keys() == queued
        (user.folder / "gate").touch()
        user.wait_for_an_empty_queue()
    finally:
        user.cluster.limit_submissions(None)
    assert user.status()["state"] == "done"


def test_a_request_that_slurm_refuses_queues_nothing(user):
    refusal = user.sarto("run", user.write(QUICK), "site.resources.report={partition: nope}", status=2).stderr
    assert "job for report" in refusal
    assert "--partition=nope" in refusal
    assert not user.queue()


@pytest.mark.parametrize("mishap", ["exit 1", "kill -KILL $PPID; exit"])
def test_a_submission_that_breaks_half_way_orphans_nothing(user, mishap):
    # Slurm cannot be made to fail at the third job on demand, so sbatch is wrapped.
    wrapper = user.folder / "bin/sbatch"
    wrapper.parent.mkdir()
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *jobs/report-*) {mishap};; esac\nPATH=${{PATH#*:}} exec sbatch "$@"\n'
    )
    wrapper.chmod(0o755)
    file, path = user.write(QUICK), f"PATH={wrapper.parent}:{os.environ['PATH']}"
    user.shell("env", path, *SARTO, "run", file, status=1 if mishap == "exit 1" else -signal.SIGKILL)
    if mishap == "exit 1":
        assert not user.queue()
    else:
        assert list(user.queue().values()) == ["PENDING", "PENDING"]
        assert "cut short" in user.stage("finetune/ngrams/linear-seed1")["why"]
        assert user.sarto("run", file, "--wait").stderr.count("Submitted") == 1


def test_a_corpus_is_sharded_by_an_array_with_the_result_of_one_job(user):
    lines = (PRESETS / "demo/notices.txt").read_text().splitlines()
    (user.folder / "big.txt").write_text("".join(f"{n} {line}\n" for n in range(400) for line in lines))
    file = user.write({"corpora": {"big": {"domains": {"all": "big.txt"}, "near_duplicates": 0.8}}})
    manifest = user.workspace / "recipe/corpora/big/manifest.json"
    # Also what an account that may only run jobs with a GPU needs.
    array = "site.resources.corpus={nodes: 2, cpus_per_node: 1, gpus_per_node: 1}"
    user.cluster.limit_submissions(1)
    try:
        user.sarto("run", file, array, gated(user))
        assert len(user.queue()) == 1
    finally:
        user.cluster.cancel_jobs()
        user.cluster.limit_submissions(None)
    assert "shard/big+array" in user.sarto("run", file, array, "--wait").stderr
    by_array = json.loads(manifest.read_text())["digest"]
    assert len(list(user.workspace.glob("recipe/logs/shard-array-*/attempts/*/saved"))) == 2
    user.sarto("run", file, "--site", "local", "--redo", "shard")
    assert json.loads(manifest.read_text())["digest"] == by_array
