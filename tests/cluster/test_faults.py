"""Real pretraining on two nodes, through what a cluster does to it."""

import os
import signal

import pytest

from sarto.configs.records import find_record
from sarto.configs.schema.values import PRESETS
from sarto.jobs.runtime.curves import read_curves
from sarto.jobs.runtime.job import jobs_of
from tests.sandbox_fixtures import submit, wait_for
from tests.tiny_models import tiny_model

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(1200)]

STAGE = "pretrain/adapted"


@pytest.fixture(scope="module")
def cluster(recent_cluster):
    return recent_cluster


def recipe(user, steps):
    tiny_model(user.folder / "tiny")
    pretrain = {"corpus": "town", "max_steps": steps, "batch_size": 16, "lr": 1e-3, "checkpoint_steps": 10}
    return user.write(
        {
            "corpora": {
                "town": {"domains": {"notices": str(PRESETS / "demo" / "notices.txt")}, "held_out": 0.1}
            },
            "encoders": {"adapted": {"base": "./tiny", "pretrain": pretrain}},
        }
    )


class Training:
    def __init__(self, user):
        self.user, self.run = user, user.run()
        [self.stage] = self.run.select(STAGE)
        self.job = jobs_of(self.run.store, self.stage)[-1]
        [self.id] = self.job.submission()["ids"]

    def step(self):
        return (find_record(self.run.store.scratch(self.stage) / "progress.json") or {}).get("done", 0)

    def wait_until_it_has_saved(self, restarts):
        wait_for(self.job.attempt(f"{self.id}.{restarts}").saved.exists, 400)

    def verdict(self, restarts):
        verdict = wait_for(self.job.attempt(f"{self.id}.{restarts}").verdict, 200)
        return verdict.action, verdict.cause

    def saved_steps(self):
        return sorted(
            int(path.name[5:]) for path in self.run.store.scratch(self.stage).glob("checkpoints/step-*")
        )


def test_preemption_a_killed_rank_a_lost_node_and_scancel_leave_the_weights_as_they_would_have_been(user):
    file = recipe(user, steps=400)
    weights = user.workspace / "recipe/encoders/adapted/model.safetensors"
    user.sarto("run", file, "--wait")
    undisturbed = weights.read_bytes()
    learnt = find_record(weights.with_name("pretrain.json"))
    assert learnt["held_out_loss_after"] < learnt["held_out_loss_before"]

    user.sarto("run", file, "--redo", STAGE)
    training = Training(user)
    [report] = set(user.queue()) - {training.id}
    training.wait_until_it_has_saved(0)
    submit(user.cluster, "true", "--partition=urgent", "--nodes=2", "--exclusive")
    assert training.verdict(0) == ("again", "preempted")

    training.wait_until_it_has_saved(1)
    ranks = training.job.attempt(f"{training.id}.1").tasks()
    assert [rank["host"] for rank in ranks] == ["node1", "node2"]
    os.kill(ranks[1]["pid"], signal.SIGKILL)
    action, cause = training.verdict(1)
    assert action == "again"
    assert "killed" in cause

    training.wait_until_it_has_saved(2)
    user.cluster.kill_node("node2")
    user.cluster.revive_node("node2")

    training.wait_until_it_has_saved(3)
    assert user.queue()[report] == "PENDING"
    user.shell("scancel", training.id)
    user.wait_for_an_empty_queue()
    stopped = user.stage(STAGE)
    assert (stopped["state"], stopped["restarts"]) == ("stopped", 3)

    user.sarto("run", file, "--wait")
    assert weights.read_bytes() == undisturbed
    assert user.sarto("logs", "recipe", STAGE, "--rank", "1").stdout.count("Task 1 starts on node2") == 6


def test_a_job_continues_after_its_time_limit_and_on_one_node_after_a_cancel(user):
    file = recipe(user, steps=10**6)
    user.sarto(
        "run",
        file,
        "encoders.adapted.pretrain.checkpoint_steps=1000000",
        "encoders.adapted.pretrain.checkpoint_every=1h",
    )
    training = Training(user)
    wait_for(lambda: training.step() > 0, 400)
    # Four minutes from now is within the five of the warning, which Slurm then sends by itself.
    user.shell("scontrol", "update", f"JobId={training.id}", "EndTime=now+4minutes")
    assert training.verdict(0) == ("again", "reached its time limit")
    [at_the_limit] = training.saved_steps()
    user.shell("scontrol", "update", f"JobId={training.id}", "TimeLimit=60")

    wait_for(lambda: training.step() > at_the_limit, 400)
    assert [stage["state"] for stage in user.status()["stages"][-2:]] == ["running", "waiting"]
    user.sarto("cancel", "recipe")
    user.wait_for_an_empty_queue()
    assert user.status()["state"] == "stopped"
    at_the_cancel = training.saved_steps()[-1]
    assert at_the_cancel > at_the_limit
    before = [
        point for point in read_curves(training.run.record(training.stage)) if point["step"] <= at_the_limit
    ]

    user.sarto("run", file, "site.resources.pretrain.nodes=1")
    alone = Training(user)
    wait_for(lambda: alone.step() > at_the_cancel, 400)
    assert len(alone.job.attempts()[-1].tasks()) == 1
    assert read_curves(training.run.record(training.stage))[: len(before)] == before


def test_a_job_that_asked_for_gpus_and_finds_none_fails_and_takes_its_dependants_with_it(user):
    gpus = "site.resources.pretrain={gpus_per_node: 1, cpus_per_node: 1}"
    failure = user.sarto("run", recipe(user, steps=5), gpus, "--wait", status=1).stderr
    assert f"{STAGE} failed" in failure
    assert "GPU" in failure
    user.wait_for_an_empty_queue()
    assert [stage["state"] for stage in user.status()["stages"][-2:]] == ["failed", "blocked"]
    assert not (user.workspace / "recipe/encoders/adapted").exists()
