"""What real clusters do and the sandbox does not by default: drained nodes, other limits, wrappers.

The jobs use the toy stage. They are queued together, since most of their time is spent waiting.
"""

import json
import os
import shutil
import signal
import sys
from types import SimpleNamespace

import psutil
import pytest

from sarto.configs.records import write_record
from sarto.configs.schema.recipe import Recipe
from sarto.jobs.runtime.run_record import NODE_FAULTS, RunRecord
from sarto.launcher.backends.backends import ids_of
from sarto.launcher.workspace.runs import Workspace
from tests.bare_stages import bare_stage
from tests.cluster.test_jobs import HOSTILE, job_of, what_ranks_saw
from tests.launcher.backends.test_backends import drafts_for
from tests.sandbox_fixtures import SECOND_USER, job_field, submit, wait_for
from tests.user import ROOT, User

pytestmark = pytest.mark.slurm

ONE_NODE = "site.resources.pretrain={nodes: 1, memory: 500M, time: 1h}"
PARTITIONS = {
    "scavenger": ("Nodes=node2", "PriorityTier=0", "PreemptMode=CANCEL"),
    "lean": ("Nodes=node1", "MaxMemPerCPU=300", "DefMemPerCPU=300"),
}


def program(path, text):
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)
    return path


class Toy:
    def __init__(self, user, *site, **settings):
        self.user, self.name = user, user.toy(*site, **settings)
        self.job = job_of(user, self.name)
        [self.id] = ids_of(self.job)

    def start(self, number):
        return self.job.attempt(f"{self.id}.{number}")

    def wait_until_it_has_saved(self, number=0):
        wait_for(self.start(number).saved.exists, 60)
        return self.start(number).tasks()

    def verdict(self, number=0):
        return wait_for(self.start(number).verdict, 60)


@pytest.fixture(scope="module")
def night(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    user, gate = User(folder, cluster), str(folder / "gate")
    for name, settings in PARTITIONS.items():
        user.shell("scontrol", "create", f"PartitionName={name}", *settings)
    user.shell("scontrol", "update", "NodeName=node2", "Weight=9")  # So that Slurm prefers node1.
    # As an image would: no variables from outside, a PYTHONPATH of its own, another folder, and no `exec`.
    wrapper = program(folder / "wrapper", 'cd /; env -i PATH="$PATH" PYTHONPATH=' + f'{ROOT} "$@"; exit $?')
    # As Pyxis would: Python exists only in a step that was given the site's srun options.
    prolog = program(folder / "prolog", "echo export IN_THE_IMAGE=yes")
    python = program(folder / "python", f'[ "$IN_THE_IMAGE" ] || exit 127; exec {sys.executable} "$@"')
    try:
        toys = SimpleNamespace(
            crashing=Toy(user, ONE_NODE, fault="aborts", on_host="node1"),
            scavenger=Toy(
                user,
                *(ONE_NODE, "site.resources.pretrain.gpus_per_node=1", "site.partition=scavenger"),
                *("site.resources.pretrain.cpus_per_node=1", "site.max_idle_restarts=1"),
                gate=gate,
            ),
        )
        wait_for(toys.scavenger.start(0).tasks)
        dependant = submit(
            cluster,
            "true",
            "--mem=1",
            f"--dependency=afterok:{toys.scavenger.id}",
            "--kill-on-invalid-dep=yes",
        )
        submit(cluster, "true", "--mem=1", "--nodelist=node2", "--gres=gpu:2")
        toys.wrapped = Toy(
            user,
            *(ONE_NODE, "site.sbatch.nodelist=node2", f"site.container=[{wrapper}]"),
            *(f"site.python={sys.executable}", f"site.env.VALUE={json.dumps(HOSTILE)}"),
            saves=True,
            gate=gate,
        )
        toys.suspended = Toy(user, ONE_NODE, "site.stall_timeout=8s", saves=True, gate=gate, naps=40)
        [task] = toys.wrapped.wait_until_it_has_saved()
        # `proctrack/cgroup` signals only the process that Slurm started.
        first = next(p for p in psutil.Process(task["pid"]).parents() if p.parent().name() == "slurmstepd")
        os.kill(first.pid, signal.SIGUSR2)
        toys.suspended.wait_until_it_has_saved()
        user.shell("scontrol", "suspend", toys.suspended.id)
        toys.lean = Toy(
            user,
            *("site.partition=lean", "site.resources.pretrain={nodes: 1, memory_per_cpu: 600M}"),
            *(f"site.srun.task-prolog={prolog}", f"site.python={python}"),
        )
        toys.thrifty = Toy(
            user,
            *(ONE_NODE, "site.resources.pretrain.gpus_per_node=1", "site.resources.pretrain.cpus_per_node=1"),
            *("site.sbatch.nodelist=node2", f"site.budget={2 / 3600}"),
            saves=True,
            gate="/no/gate",
        )
        toys.thrifty.verdict()
        toys.wrapped.verdict()
        wait_for(toys.crashing.start(2).tasks, 90)
        user.shell("scontrol", "resume", toys.suspended.id)
        (folder / "gate").touch()
        wait_for(lambda: not user.queue(), 90)
        toys.dependant = job_field(cluster, dependant)
    finally:
        cluster.cancel_jobs()
        user.shell("scontrol", "update", "NodeName=node2", "Weight=1")
        for name in PARTITIONS:
            user.shell("scontrol", "delete", f"PartitionName={name}")
    return toys


def test_a_node_that_fails_twice_is_excluded_and_an_abort_is_not_blamed_on_memory(night):
    toy = night.crashing
    assert [start.tasks()[0]["node"] for start in toy.job.attempts()] == ["node1", "node1", "node2"]
    assert [toy.verdict(n).cause for n in range(3)] == [*["the task crashed with SIGABRT"] * 2, ""]
    assert "in misbehave" in toy.user.sarto("logs", toy.name, "--rank", "0").stdout


def test_a_job_that_preemption_cancels_before_it_has_saved_is_requeued_and_keeps_its_dependants(night):
    assert [night.scavenger.verdict(n).cause for n in range(2)] == ["preempted", ""]
    assert night.dependant == "COMPLETED"


def test_behind_a_wrapper_a_task_hears_the_warning_and_has_its_code_and_variables(night):
    toy = night.wrapped
    assert toy.verdict().cause == "reached its time limit"
    assert toy.start(0).tasks()[0]["outcome"] == "interrupted"
    [rank] = what_ranks_saw(toy.user, toy.name)
    assert rank["code"].startswith(str(toy.user.workspace / "_store/code"))
    assert rank["environment"]["PYTHONPATH"].split(":")[1:] == [str(ROOT)]
    assert (rank["environment"]["VALUE"], "HOME" in rank["environment"]) == (HOSTILE, False)
    assert not list(toy.job.folder.glob(".variables.*"))


def test_a_suspended_job_is_not_taken_for_stuck(night):
    assert [start.verdict().action for start in night.suspended.job.attempts()] == ["done"]


def test_a_step_gets_all_the_memory_where_slurm_raised_the_cpus_and_srun_gets_the_sites_options(night):
    toy = night.lean
    [rank] = what_ranks_saw(toy.user, toy.name)
    assert (rank["environment"]["SLURM_CPUS_PER_TASK"], rank["memory"]) == ("2", 600 * 2**20)
    assert toy.verdict().action == "done"
    step = ["sacct", "-nP", "-j", f"{toy.id}.0", "-o", "AllocTRES"]
    assert "mem=600M" in wait_for(lambda: toy.user.shell(*step).stdout)


def test_a_spent_budget_stops_a_job_after_it_has_saved(night):
    toy = night.thrifty
    [stage] = toy.user.status(toy.name)["stages"]
    assert (stage["state"], stage["restarts"]) == ("stopped", 0)
    assert "budget" in stage["why"]
    assert "Raise `site.budget`" in stage["advice"]
    assert toy.start(0).tasks()[0]["outcome"] == "interrupted"
    assert RunRecord.of(toy.job).gpu_hours() >= 2 / 3600


def test_a_job_waits_for_a_drained_node_unless_no_node_would_ever_do(user):
    user.shell("scontrol", "update", "NodeName=node2", "State=DRAIN", "Reason=new disk")
    try:
        toy = ("env", f"PYTHONPATH={ROOT}", sys.executable, "-m", "tests.toy_stage", user.workspace, "{}")
        said = user.shell(*toy).stderr
        assert "wait until nodes are back in service: node2 is drained" in said
        assert list(user.queue().values()) == ["PENDING"]
        assert "Change the site" in user.shell(*toy, "site.resources.pretrain.memory=9G", status=1).stderr
    finally:
        user.cluster.cancel_jobs()
        user.shell("scontrol", "update", "NodeName=node2", "State=RESUME")


def test_a_later_submission_avoids_a_bad_node_unless_it_needs_every_node(user):
    scripts = {
        "one": {"command": ["true"], "resources": "corpus"},
        "all": {"command": ["true"], "resources": "pretrain"},
    }
    (faults := user.workspace / "recipe" / NODE_FAULTS).mkdir(parents=True)
    (faults.parent / "recipe.yaml").touch()
    for start in ("first", "second"):
        write_record(faults / f"{start}.json", {"node": "node1"})
    said = user.sarto("run", user.write({"scripts": scripts}), "site.sbatch.begin=now+1hour").stderr
    assert "jobs avoid node1" in said
    queue = user.shell("squeue", "-h", "-o", "%D:%x").stdout.split()
    assert sorted(queue) == ["1:node1", "1:node1", "2:"]


def test_cancel_leaves_another_accounts_job_unmarked_and_running(user):
    cluster = user.cluster
    workspace = Workspace(cluster.shared / f"runs-{user.folder.name}")
    stage = bare_stage("vocab/wide", "vocab", 1)
    run, [draft] = workspace.save_run(Recipe(name="mine"), [stage], {}), drafts_for(workspace, [stage])
    draft.create()
    theirs = submit(cluster, "sleep 600", "--job-name=theirs", user=SECOND_USER)
    draft.job.note_submission(backend="slurm", name="theirs", ids=[theirs], held=False)
    shutil.chown(draft.job.folder, SECOND_USER)
    draft.job.folder.chmod(0o777)
    assert f"alone: it belongs to {SECOND_USER}" in user.sarto("cancel", run.folder).stderr

    # Root may cancel any job, so a third account asks. It may not be able to start this Python by itself.
    stop = (
        "import os, pathlib, sys; from sarto.launcher.backends.backends import Job, stop; "
        "os.setuid(1); stop([Job(pathlib.Path(sys.argv[1]))])"
    )
    assert (
        "you may not cancel it" in user.shell(sys.executable, "-c", stop, draft.job.folder, status=1).stderr
    )
    assert not draft.job.cancelled.exists()
    assert job_field(cluster, theirs) in ("PENDING", "RUNNING")
