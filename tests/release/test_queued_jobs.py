"""Sarto is upgraded while the jobs that a release submitted are still in Slurm's queue."""

import json
import shlex
import sys

import pytest

from tests.release.comparison import assert_kept, assert_keys_kept, dashboards, keys_in, with_wider_intervals
from tests.release.inputs import CORPUS, MOODS, write_inputs
from tests.release.releases import TODAY, UserOf, assert_jobs_ran
from tests.sandbox_fixtures import submit, wait_for

pytestmark = [pytest.mark.slurm, pytest.mark.slow, pytest.mark.timeout(1200)]

# Jobs run the release's own copy of the code, so stages without torch show as much as slower ones.
RECIPE = {
    "corpora": {"acts": CORPUS},
    "tasks": {"moods": MOODS},
    "finetune": {"ngrams": {"task": "moods", "model": "linear", "seeds": [1, 2]}},
    "ensembles": {"final": {"members": ["ngrams"]}},
}


@pytest.fixture
def users(release, cluster, tmp_path):
    write_inputs(tmp_path, families=())
    yield UserOf(release, tmp_path, cluster), UserOf(TODAY, tmp_path, cluster)
    cluster.cancel_jobs()


def queue_behind_a_gate(user, *overrides):
    """The first jobs run and wait for the file `open`, and the others wait for those. Returns the queue."""
    gate = f"until [ -e {shlex.quote(str(user.folder / 'open'))} ]; do sleep 0.2; done"
    # An upgrade happens in place: by the time that the jobs start, their Python has today's Sarto installed.
    site = (f"site.setup={json.dumps([gate])}", f"site.python={sys.executable}")
    user.sarto("run", user.write(RECIPE), *site, *overrides)
    wait_for(lambda: list(user.queue().values()).count("RUNNING") == 2)
    return user.queue()


def states(user, run="recipe"):
    kept = ("key", "state", "job_id", "slurm_state", "restarts")
    return {stage["name"]: {key: stage[key] for key in kept} for stage in user.status(run)["stages"]}


def test_queued_jobs_show_in_status_are_not_submitted_again_and_finish(users):
    then, now = users
    queue, jobs = queue_behind_a_gate(then), then.jobs()
    assert_jobs_ran(then.installation, then.workspace)

    waiting = states(now)
    assert_kept(states(then), waiting)
    assert {stage["job_id"] for stage in waiting.values()} - {None} == queue.keys()
    assert {stage["state"] for stage in waiting.values()} == {"done", "running", "waiting"}
    assert_keys_kept(then.status(), now.status())

    now.sarto("run", "recipe.yaml")
    now.sarto("gc", "--yes")
    assert (now.queue(), now.jobs()) == (queue, jobs)

    # Today's jobs for a new ensemble and its report have to wait for the release's.
    now.sarto("run", "recipe.yaml", "name=more", "ensembles.final.method=mean")
    own = {name for name, stage in states(now, "more").items() if stage["job_id"] not in (None, *queue)}
    assert own == {"ensemble/final", "report"}

    (now.folder / "open").touch()
    now.wait_for_an_empty_queue()

    finished = {name: stage | {"state": "done", "slurm_state": None} for name, stage in waiting.items()}
    assert states(now) == finished
    assert [now.status(run)["state"] for run in ("recipe", "more")] == ["done", "done"]
    assert "Published shard/acts" in now.sarto("logs", "recipe", "shard").stdout
    results = json.loads((now.workspace / "recipe/results.json").read_text())
    today = json.loads(now.sarto("report", "recipe", "--json").stdout)
    assert_kept(with_wider_intervals(results, today), today)


def test_the_queues_json_and_metrics_are_kept_and_cancel_ends_the_releases_jobs(users, cluster):
    then, now = users
    # Every part of the view needs something to show: an ended job, an array, and a node that is out of use.
    submit(cluster, "true", "--wait")
    ours = queue_behind_a_gate(then, "site.requeue=false", "site.continuations=1")
    array = submit(cluster, "true", "--hold", "--array=1-3")
    cluster.run(["scontrol", "update", "NodeName=node2", "State=DRAIN", "Reason=new disk"])
    try:

        def view(user):
            return json.loads(user.sarto("queue", "--json").stdout)

        wait_for(lambda: view(then)["accounting"]["users"])
        old, new = view(then), view(now)
        pages = dashboards(then, now)
    finally:
        cluster.run(["scontrol", "update", "NodeName=node2", "State=RESUME"])

    assert {".jobs[].sarto.run", ".unavailable_nodes[].reason", ".accounting.users[].jobs"} <= keys_in(old)
    assert_keys_kept(old, new)
    assert_kept(*({job["id"]: job["sarto"] for job in side["jobs"]} for side in (old, new)))
    assert_kept(old["partitions"], new["partitions"])
    assert pages[0]["metrics"]["sarto_queue_jobs"]["series"]
    assert_kept(*pages)

    assert_kept(states(then), states(now))
    cluster.run(["scancel", array])
    assert ours.keys() <= now.queue().keys()
    now.sarto("cancel", "recipe")
    now.wait_for_an_empty_queue()
    assert now.status()["state"] == "stopped"
