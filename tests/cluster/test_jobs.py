"""How jobs start, end and start again on real Slurm."""

import json
import shlex
import sys
from types import SimpleNamespace

import pytest

from sarto.jobs.runtime.job import jobs_of
from sarto.launcher.backends.backends import ids_of
from tests.sandbox_fixtures import job_field, submit, wait_for
from tests.user import ROOT, User

pytestmark = pytest.mark.slurm

HOSTILE = """it's "a" $(touch RAN) `touch RAN` #;&"""
# The toy stage's settings, the site's, and the cause that `status` gives.
FAULTS = {
    "raises": ({"fault": "raises"}, [], "rank 1 on node2: ValueError: the last rank \x1b[31mfell over"),
    "dies": ({"fault": "dies"}, ["site.max_idle_restarts=2"], "started 2 times in a row and saved nothing"),
    "hangs": (
        {"fault": "hangs"},
        ["site.stall_timeout=10s", "site.max_idle_restarts=1"],
        "stuck: rank 1 on node2",
    ),
    "setup": ({}, ["site.setup=[ls /no-such-module]"], "Line 1 of the site setup failed"),
    "interpreter": ({}, ["site.python=/no/python"], "/no/python"),
}


@pytest.fixture(scope="module")
def cluster(recent_cluster):
    return recent_cluster


def job_of(user, name):
    run = user.run(name)
    return jobs_of(run.store, run.stages[0])[-1]


def what_ranks_saw(user, name):
    run = user.run(name)
    output = run.output(run.stages[0])
    assert output, user.status(name)
    return [json.loads(path.read_text()) for path in sorted(output.glob("[0-9].json"))]


@pytest.fixture(scope="module")
def ended(cluster, tmp_path_factory):
    """The jobs that need no hand while they run, queued together. Most of their time is spent waiting."""
    folder = tmp_path_factory.mktemp("ended")
    user, runs = User(folder, cluster, workspace=HOSTILE), {}
    small = "site.resources.pretrain.memory=1G"
    try:
        runs["publishes"] = user.toy(small, "site.publish_status=true", gate=str(folder / "gate"))
        for fault, (settings, site, _) in FAULTS.items():
            runs[fault] = user.toy(small, *site, **settings)
        for option in ("gres", "gpus-per-node"):
            gpus = "{nodes: 2, gpus_per_node: 2, cpus_per_node: 2, gpu_type: mock, memory_per_gpu: 1G}"
            runs[option] = user.toy(f"site.resources.pretrain={gpus}", f"site.gpu_option={option}")
        runs["site"] = user.toy(
            small,
            "site.setup=['export FROM_SETUP=$((6 * 7))  # a comment']",
            f"site.env.VALUE={json.dumps(HOSTILE)}",
            f"site.container=[env, {json.dumps(f'CONTAINED={HOSTILE}')}]",
            f"site.python={sys.executable}",
            f"site.sbatch.comment={json.dumps(HOSTILE)}",
            "site.interface=eth0",
            "site.account=research",
        )
        [site_job], [publisher] = (ids_of(job_of(user, runs[name])) for name in ("site", "publishes"))
        fields = job_field(cluster, site_job, "Comment"), job_field(cluster, site_job, "Account")
        inner = f"{sys.executable} -m tests.toy_stage {shlex.quote(str(user.workspace))} {{}} > {folder}/name"
        outer = f"SARTO_SITE={cluster.site} PYTHONPATH={ROOT} srun --cpu-bind=none {inner}"
        submit(cluster, outer, "--mem-per-cpu=100", "--cpus-per-task=3", "--array=5")
        comment = wait_for(lambda: job_field(cluster, publisher, "Comment").removeprefix("(null)"), 300)
        (folder / "gate").touch()
        user.wait_for_an_empty_queue()
    finally:
        cluster.cancel_jobs()
    runs["inner"] = (folder / "name").read_text().strip()
    return SimpleNamespace(user=user, runs=runs, site_fields=fields, comment=comment)


@pytest.mark.parametrize("option", ["gres", "gpus-per-node"])
def test_each_rank_is_given_a_gpu_of_its_own(ended, option):
    ranks = what_ranks_saw(ended.user, ended.runs[option])
    devices = [
        (r["host"], r["environment"]["CUDA_VISIBLE_DEVICES"].split(",")[r["local_rank"]]) for r in ranks
    ]
    assert devices == [("node1", "0"), ("node1", "1"), ("node2", "0"), ("node2", "1")]


def test_a_site_reaches_the_ranks_and_nothing_in_a_path_or_value_is_run(ended):
    assert ended.site_fields == (HOSTILE, "research")
    for rank in what_ranks_saw(ended.user, ended.runs["site"]):
        seen = rank["environment"]
        assert (seen["FROM_SETUP"], seen["VALUE"], seen["CONTAINED"]) == ("42", HOSTILE, HOSTILE)
        assert (rank["interface"], seen["HF_HUB_OFFLINE"]) == ("eth0", "1")
        assert rank["code"].startswith(str(ended.user.workspace / "_store/code"))
    assert not list(ended.user.folder.rglob("RAN"))


def test_a_job_submitted_from_inside_another_gets_its_own_resources(ended):
    ranks = what_ranks_saw(ended.user, ended.runs["inner"])
    assert [rank["environment"]["SLURM_CPUS_PER_TASK"] for rank in ranks] == ["1", "1"]
    assert not {"SLURM_MEM_PER_CPU", "SLURM_ARRAY_JOB_ID"} & ranks[0]["environment"].keys()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_the_job_and_status_names_it(ended, fault):
    user, name = ended.user, ended.runs[fault]
    [stage] = user.status(name)["stages"]
    assert stage["state"] == "failed"
    assert FAULTS[fault][2] in stage["why"]
    assert "\x1b" not in user.sarto("status", name).stdout + user.sarto("logs", name, "--rank", "0").stdout


def test_a_job_can_publish_its_progress_in_its_comment(ended):
    assert ended.comment.startswith("sarto: toy ")


def test_a_rank_that_is_stuck_at_the_time_limit_does_not_keep_its_job_from_being_requeued(user):
    job = job_of(user, user.toy("site.warning=4s", fault="blocks", saves=True))
    [job_id] = ids_of(job)
    wait_for(job.attempt(f"{job_id}.0").saved.exists)
    user.shell("scancel", "--signal=USR2", job_id)
    assert wait_for(job.attempt(f"{job_id}.0").verdict).cause == "reached its time limit"
    wait_for(lambda: job_field(user.cluster, job_id, "RestartCnt") == "1")


def test_where_requeueing_is_banned_a_continuation_job_finishes_the_work(user_without_accounting):
    user = user_without_accounting
    name = user.toy("site.requeue=false", saves=True, gate=str(user.folder / "gate"))
    job = job_of(user, name)
    first, second, spare, last = ids_of(job)
    wait_for(job.attempt(f"{first}.0").saved.exists)
    user.shell("scancel", "--signal=USR2", first)
    wait_for(job.attempt(f"{second}.0").saved.exists)
    (user.folder / "gate").touch()
    user.wait_for_an_empty_queue()
    states = [job_field(user.cluster, job_id) for job_id in (second, spare, last)]
    assert states == ["COMPLETED", "CANCELLED", "COMPLETED"]
    [stage] = user.status(name)["stages"]
    assert (stage["state"], stage["restarts"]) == ("done", 1)


def test_scancel_stops_a_chain_of_continuation_jobs_for_good(user_without_accounting):
    user = user_without_accounting
    name = user.toy("site.requeue=false", saves=True, gate=str(user.folder / "gate"))
    job = job_of(user, name)
    first, *_, last = ids_of(job)
    wait_for(job.attempt(f"{first}.0").saved.exists)
    user.shell("scancel", first)
    user.wait_for_an_empty_queue()
    assert len(job.attempts()) == 1
    assert job_field(user.cluster, last) == "CANCELLED"
    assert user.status(name)["state"] == "stopped"


def test_doctor_says_how_to_mend_a_broken_site(user):
    """The tutorial's test has it pass a drafted one."""
    assert "to one of: eth0" in user.sarto("doctor", "site.interface=ib0", status=1).stderr
    assert "Set the site's `python`" in user.sarto("doctor", "site.python=/no/python", status=1).stderr
    assert "invalid partition" in user.sarto("doctor", "site.partition=nope", status=2).stderr.lower()
