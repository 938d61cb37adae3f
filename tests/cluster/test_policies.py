"""Jobs under the rules that sites set: a QOS with limits, a constraint, a reservation, enforced memory.

The jobs use the toy stage, and are queued together.
"""

import json
import sys
from types import SimpleNamespace

import pytest

from sarto.slurm.sandbox.cgroups import own_groups
from tests.cluster.test_jobs import what_ranks_saw
from tests.cluster.test_real_clusters import Toy
from tests.sandbox_fixtures import job_field, recent_slurm, running_sandbox, submit, wait_for
from tests.user import ROOT, User

pytestmark = pytest.mark.slurm

SMALL = "site.resources.pretrain={nodes: 1, cpus_per_node: 1, memory: 300M, time: 10m}"


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    with running_sandbox(slurm=recent_slurm(), cgroups=bool(own_groups())) as cluster:
        user = User(tmp_path_factory.mktemp("strict"), cluster)
        user.shell("sacctmgr", "-i", "add", "qos", "short", "MaxJobsPerUser=1", "MaxWall=30", "MaxTRES=cpu=2")
        user.shell("sacctmgr", "-i", "modify", "user", "root", "set", "QOS+=short")
        user.shell("scontrol", "update", "NodeName=node2", "AvailableFeatures=big", "ActiveFeatures=big")
        user.shell("scontrol", "update", "NodeName=node2", "Weight=9")  # So that Slurm prefers node1.
        wait_for(
            lambda: not cluster.run(["sbatch", "--test-only", "-qshort", "--wrap=:"], check=False).returncode
        )
        blocker = submit(cluster, "sleep 600", "--qos=short", "--mem=50M", "--time=10", "--nodelist=node2")
        toys = SimpleNamespace(user=user, limited=Toy(user, SMALL, "site.qos=short"))
        toys.constrained = Toy(user, SMALL, "site.constraint=big")
        if own_groups():
            toys.greedy = Toy(user, SMALL, "site.max_idle_restarts=1", fault="hoards")
        wait_for(lambda: job_field(cluster, toys.limited.id, "Reason").startswith("QOS"))
        [toys.waiting] = user.status(toys.limited.name)["stages"]
        # Slurm passes over a node on which a job is ending, so node1 must be idle before the limit is lifted.
        wait_for(lambda: user.queue().keys() <= {blocker, toys.limited.id, toys.constrained.id})
        user.shell("scancel", blocker)
        reservation = ("ReservationName=course", "Nodes=node2", "Users=root", "Flags=IGNORE_JOBS")
        toys.constrained.verdict()
        user.shell("scontrol", "create", "reservation", *reservation, "StartTime=now", "Duration=60")
        toys.reserved = Toy(user, SMALL, "site.reservation=course")
        user.wait_for_an_empty_queue()
        yield toys


def hosts(toy):
    return [rank["host"] for rank in what_ranks_saw(toy.user, toy.name)]


def test_a_job_waits_at_a_limit_of_its_qos_and_status_says_so(strict):
    assert "its owner has reached a job limit" in strict.waiting["why"]
    assert hosts(strict.limited) == ["node1"]


def test_a_constraint_and_a_reservation_choose_the_node(strict):
    assert (hosts(strict.constrained), hosts(strict.reserved)) == (["node2"], ["node2"])


def said(user, *site, status=0):
    toy = ("env", f"PYTHONPATH={ROOT}", sys.executable, "-m", "tests.toy_stage", user.workspace, "{}")
    return user.shell(*toy, SMALL, *site, status=status).stderr


def test_a_job_that_is_larger_than_its_reservation_is_refused(strict):
    error = said(strict.user, "site.reservation=course", "site.resources.pretrain.nodes=2", status=1)
    assert "Slurm would not take the job" in error
    assert "--reservation=course" in error


def test_a_job_that_its_qos_would_keep_waiting_for_ever_gets_a_warning(strict):
    user = strict.user
    warnings = said(user, "site.qos=short", "site.resources.pretrain={time: 1h, cpus_per_node: 3}")
    assert "asks for 60 minutes, and QOS short allows 30" in warnings
    assert "asks for 3 CPUs, and QOS short allows 2" in warnings
    [job] = user.queue()
    wait_for(lambda: "PerJobLimit" in job_field(user.cluster, job, "Reason"))


@pytest.mark.skipif(not own_groups(), reason="there are no writable cgroup v1 controllers")
def test_a_job_that_passes_its_memory_limit_is_killed_and_told_to_ask_for_more(strict):
    toy, user = strict.greedy, strict.user
    [stage] = user.status(toy.name)["stages"]
    assert stage["state"] == "failed"
    assert "memory" in stage["why"]
    assert "Raise `memory`" in stage["advice"]
    wait_for(lambda: "OUT_OF_MEMORY" in user.shell("sacct", "-nP", "-j", toy.id, "-o", "State").stdout, 30)
    assert "--mem=" in json.dumps(json.loads(user.sarto("why", toy.id, "--json").stdout)["advice"])
