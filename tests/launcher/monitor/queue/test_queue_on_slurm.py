"""One busy cluster, which the tests only read until the last ones take it apart."""

import json
import os
import pty
import pwd
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest
from rich.cells import cell_len

from tests.sandbox_fixtures import (
    SARTO,
    SECOND_USER,
    job_field,
    recent_slurm,
    running_sandbox,
    submit,
    wait_for,
)

pytestmark = pytest.mark.slurm

HOSTILE = "=a|b\n99|root|RUNNING\x1b[2J\r[red]<b>$(id)%j,@"
STATUS = "12 of 40 steps \x1b]0;x\x07|\nloss 2.5"


def lines(cluster, *command):
    return [line.split("|") for line in cluster.run(command).stdout.splitlines()]


def queue(cluster, *options, **more):
    return json.loads(cluster.run([*SARTO, "queue", "--json", *options], **more).stdout)


def queue_of_second_user(cluster):
    """The user changes after the imports, since the checkout may be closed to others."""
    code = (
        "import json, os; from sarto.launcher.monitor.queue.snapshot import take_snapshot; "
        f"os.setuid({pwd.getpwnam(SECOND_USER).pw_uid}); print(json.dumps(take_snapshot()))"
    )
    return json.loads(cluster.run([sys.executable, "-c", code], cwd=cluster.shared).stdout)


def gpus_in(resources):
    return sum(map(int, re.findall(r"gres/gpu=(\d+)", resources)))


def causes(snapshot):
    return {note["about"]: note["cause"] for note in snapshot["notes"]}


def record_gpu_use(cluster, job, percent):
    """What Slurm 23.02 and later store from a real GPU's counters."""
    sql = (
        "UPDATE sandbox_step_table JOIN sandbox_job_table USING (job_db_inx) SET tres_usage_in_max = "
        f"(SELECT CONCAT(id, '={percent}') FROM tres_table WHERE name = 'gpuutil') WHERE id_job = {job}"
    )
    socket = cluster.folder / "database/socket"
    cluster.run(["mariadb", "--no-defaults", f"--socket={socket}", "slurm_acct_db", "-e", sql])


@pytest.fixture(scope="module")
def busy():
    settings = {"AccountingStorageTRES": "gres/gpu,gres/gpuutil", "JobAcctGatherFrequency": "1"}
    with running_sandbox(settings=settings, slurm=recent_slurm()) as cluster:
        cluster.run(["scontrol", "update", "PartitionName=main", "GraceTime=0"])
        theirs = {"user": SECOND_USER}
        jobs = {
            "preempted": submit(cluster, "sleep 600", "-w", "node2", "--no-requeue", **theirs),
            "failed": submit(cluster, "exit 3", "-w", "node1", **theirs),
            "idle": submit(cluster, "sleep 2", "-w", "node1", "--gpus=1", "-t", "10", "-J", HOSTILE),
            "worked": submit(cluster, "sleep 2", "-w", "node1", "--gpus=1", "-t", "10"),
        }
        wait_for(lambda: job_field(cluster, jobs["preempted"]) == "RUNNING")
        # It gets both of the node's GPUs without asking, and is charged for them.
        submit(cluster, "sleep 1", "-p", "urgent", "-w", "node2", "--exclusive")
        wait_for(lambda: not lines(cluster, "squeue", "-h", "-o", "%i"))

        named = ["-J", "sarto.bureau.pretrain.base", f"--comment=sarto: {STATUS}"]
        jobs["sarto"] = submit(cluster, "sleep 600", "-w", "node2", "-c", "2", "--gpus=1", *named)
        jobs["array"] = submit(
            cluster, "sleep 600", "-w", "node1", "--gpus=1", "-a", "1-99:2,200%2", **theirs
        )
        wait_for(lambda: len(lines(cluster, "squeue", "-h", "-t", "R", "-o", "%i")) == 3)
        jobs["resources"] = submit(cluster, "true", "-w", "node1", "--gpus=1", "-J", HOSTILE, **theirs)
        jobs["dependency"] = submit(cluster, "true", f"--dependency=afterok:{jobs['sarto']}")
        jobs["held"] = submit(cluster, "true", "--hold", "-p", "main,urgent", **theirs)
        submit(cluster, "true", "--hold", ":")
        cluster.run(["scontrol", "update", "NodeName=node2", "State=DRAIN", f"Reason={HOSTILE}"])

        wait_for(lambda: ["None"] not in lines(cluster, "squeue", "-h", "-t", "PD", "-o", "%r"))
        wait_for(lambda: len(lines(cluster, "sacct", "-anXP", "-s", "R", "-o", "JobID")) == 3)
        record_gpu_use(cluster, jobs["idle"], 1)
        record_gpu_use(cluster, jobs["worked"], 90)
        yield cluster, jobs


@pytest.fixture(scope="module")
def snapshot(busy):
    preferences = {"SQUEUE_USERS": "root", "SINFO_PARTITION": "urgent", "SLURM_TIME_FORMAT": "relative"}
    return queue(busy[0], env=os.environ | preferences)


def test_jobs_agree_with_squeue(busy, snapshot):
    cluster, _ = busy
    expected = lines(cluster, "env", "SLURM_BITSTR_LEN=0", "squeue", "-h", "-o", "%i|%T|%u|%a|%P|%C")
    found = [
        [job["id"], job["state"], job["user"], job["account"], ",".join(job["partitions"]), str(job["cpus"])]
        for job in snapshot["jobs"]
    ]
    assert sorted(found) == sorted(expected)
    assert sum(job["tasks"] for job in snapshot["jobs"]) == len(lines(cluster, "squeue", "-hr", "-o", "%i"))
    assert {job["user"] for job in snapshot["jobs"]} == {"root", SECOND_USER}
    assert snapshot["notes"] == []


def test_waits_are_told_apart(busy, snapshot):
    _, jobs = busy
    waits = snapshot["longest_waits"]
    assert (waits["resources"], waits["dependency"]) == ([jobs["resources"]], [jobs["dependency"]])
    assert [number.partition("_")[0] for number in waits["limit"]] == [jobs["array"]]
    assert jobs["held"] in waits["held"]


def test_partitions_agree_with_sinfo(busy, snapshot):
    found = [
        [row["name"], "{used}/{free}/{unavailable}/{total}".format(**row["cpus"])]
        for row in snapshot["partitions"]
    ]
    assert found == lines(busy[0], "sinfo", "-h", "-o", "%R|%C")
    assert snapshot["partitions"][0]["gpus"] == {
        "used": 3,
        "free": 0,
        "usable": 0,
        "unavailable": 1,
        "total": 4,
    }
    (node,) = snapshot["unavailable_nodes"]
    assert (node["name"], node["state"], node["reason"]) == ("node2", "draining", HOSTILE)


def test_accounting_agrees_with_sacct(busy):
    cluster, _ = busy

    def sacct():
        columns = "User,Account,State,CPUTimeRaw,ElapsedRaw,AllocTRES"
        return lines(cluster, "sacct", "-anXPD", "-S", "now-1days", "-o", columns)

    before, usage, after = sacct(), queue(cluster)["accounting"], sacct()
    assert [len(usage["users"]), len(usage["accounts"])] == [2, 2]
    for column, group in enumerate(("users", "accounts")):
        for row in usage[group]:
            early, late = ([job for job in jobs if job[column] == row["name"]] for jobs in (before, after))
            states = Counter(job[2] for job in late)
            for ending in ("completed", "failed", "preempted"):
                assert row[ending] == states[ending.upper()]
            # Running jobs go on using time between the three queries.
            low, high = (sum(int(job[3]) for job in jobs) for jobs in (early, late))
            assert 0 < low <= round(row["cpu_hours"] * 3600) <= high
            low, high = (sum(int(job[4]) * gpus_in(job[5]) for job in jobs) for jobs in (early, late))
            assert low <= round(row["gpu_hours"] * 3600) <= high
    total = usage["total"]
    assert (total["completed"], total["failed"], total["preempted"]) == (3, 1, 1)
    assert total["seconds_asked"] == (10 + 10 + 60) * 60
    assert 0 < total["memory_bytes_used"] < total["memory_bytes_asked"]


def test_idle_gpus_and_sartos_progress_are_shown(busy, snapshot):
    _, jobs = busy
    idle = snapshot["accounting"]["idle_gpu_jobs"]
    assert [(job["id"], job["name"], job["peak_gpu_percent"]) for job in idle] == [(jobs["idle"], HOSTILE, 1)]
    ours = {job["id"]: job["sarto"] for job in snapshot["jobs"] if job["sarto"]}
    assert ours == {jobs["sarto"]: {"run": "bureau", "stage": "pretrain.base", "status": STATUS}}


def test_filters_agree_with_squeue(busy):
    cluster, _ = busy
    for options in (["-u", SECOND_USER, "-t", "pd"], ["-A", "root", "-t", "running,S"], ["-p", "urgent"]):
        expected = lines(cluster, "env", "SLURM_BITSTR_LEN=0", "squeue", "-h", "-o", "%i", *options)
        assert sorted([job["id"]] for job in queue(cluster, *options)["jobs"]) == sorted(expected) != []
    on_hold = lines(cluster, "squeue", "-h", "-o", "%i|%r")
    held = sorted(job["id"] for job in queue(cluster, "-t", "held")["jobs"])
    assert held == sorted(job for job, reason in on_hold if reason.startswith("JobHeld")) != []
    typo = cluster.run([*SARTO, "queue", "-p", "urgnt"], check=False)
    assert (typo.returncode, "Did you mean 'urgent'?" in typo.stderr) == (2, True)


def test_arrays_and_heterogeneous_jobs_are_explained(busy):
    cluster, jobs = busy

    def why(job):
        return " ".join(cluster.run([*SARTO, "why", job]).stdout.split())

    assert all(part in why(jobs["array"]) for part in ("49 pending", "2 running", "2 tasks at once"))
    assert why(f"{jobs['array']}_1").startswith(f"Job {jobs['array']}_1 is running.")
    last = max(lines(cluster, "squeue", "-h", "-o", "%i"), key=lambda row: row[0].endswith("+1"))[0]
    assert why(last).startswith(f"Job {last} waits")


def test_hostile_names_stay_text_and_the_view_fits(busy, snapshot):
    cluster, jobs = busy
    assert [job["id"] for job in snapshot["jobs"] if job["name"] == HOSTILE] == [jobs["resources"]]
    views = {
        n: cluster.run([*SARTO, "queue"], env=os.environ | {"COLUMNS": str(n)}).stdout for n in (80, 200)
    }
    for width, view in views.items():
        assert view.replace("\n", "").isprintable()
        assert max(map(cell_len, view.splitlines())) <= width
        assert f"{jobs['array']}_* (2)" in view
        assert f"{jobs['array']}_* (49)" in view
    assert views[200].count(r"=a|b\n99|root|RUNNING\x1b[2J\r[red]<b>$(id)%j,@") == 3


def test_many_viewers_cost_four_queries(busy, tmp_path):
    for name in ("squeue", "sinfo", "sacct", "scontrol", "sacctmgr"):
        (tmp_path / name).write_text(
            f'#!/bin/sh\necho {name} >> {tmp_path}/calls\nexec {shutil.which(name)} "$@"'
        )
        (tmp_path / name).chmod(0o755)
    code = (
        "from concurrent.futures import ThreadPoolExecutor; "
        "from sarto.launcher.monitor.queue.snapshot import *; "
        "list(ThreadPoolExecutor(8).map(take_snapshot, [Filter(frozenset(user)) for user in 'abcdefgh']))"
    )
    busy[0].run([sys.executable, "-c", code], env=os.environ | {"PATH": str(tmp_path)})
    assert sorted((tmp_path / "calls").read_text().split()) == ["sacct", "scontrol", "sinfo", "squeue"]


def test_watching_draws_a_screen_and_ctrl_c_restores_it(busy):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "50"}
    with busy[0].popen([*SARTO, "queue", "--watch"], stdout=theirs, env=env) as process:
        shown = b""
        while b"Partitions" not in shown:
            shown += os.read(ours, 65536)
        process.send_signal(signal.SIGINT)
        while b"\x1b[?1049l" not in shown:
            shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0


def test_watching_json_prints_a_line_at_a_time(busy):
    with busy[0].popen(
        [*SARTO, "queue", "--watch", "--json", "--since=0"], stdout=subprocess.PIPE
    ) as process:
        first = json.loads(process.stdout.readline())
        process.terminate()
    assert (bool(first["jobs"]), first["accounting"], first["notes"]) == (True, None, [])


def test_hidden_accounting_is_pointed_out(busy):
    cluster, _ = busy
    assert causes(queue_of_second_user(cluster)) == {}
    with (cluster.folder / "etc/slurmdbd.conf").open("a") as settings:
        settings.write("PrivateData=jobs\n")
    cluster.run(["sacctmgr", "-i", "reconfigure"])
    snapshot = queue_of_second_user(cluster)
    assert causes(snapshot) == {"accounting": "hidden"}
    assert [row["name"] for row in snapshot["accounting"]["users"]] == [SECOND_USER]


def test_with_the_controller_down_accounting_still_shows(busy, tmp_path):
    cluster, _ = busy
    impatient = tmp_path / "slurm.conf"
    impatient.write_text((cluster.folder / "etc/slurm.conf").read_text() + "MessageTimeout=2\n")
    command = ["env", f"SLURM_CONF={impatient}", *SARTO, "queue"]
    cluster.stop_controller()
    try:
        data, view = (cluster.run([*command, *options], check=False) for options in (["--json"], []))
    finally:
        cluster.start_controller()
    assert causes(json.loads(data.stdout)) == {"jobs": "down", "partitions": "down"}
    assert (data.returncode, view.returncode, view.stderr.count("controller does not answer")) == (1, 1, 1)
    assert "The queue cannot be read" in view.stdout
    assert "by user" in view.stdout


def test_with_the_database_down_the_queue_still_shows(busy):
    cluster, _ = busy
    os.kill(int((cluster.folder / "run/slurmdbd.pid").read_text()), signal.SIGKILL)
    snapshot = queue(cluster)
    assert (causes(snapshot), bool(snapshot["jobs"])) == ({"accounting": "down"}, True)


def test_a_site_with_no_accounting_that_hides_jobs_says_both():
    with running_sandbox(accounting=False, settings={"PrivateData": "jobs"}) as cluster:
        assert "No jobs" in cluster.run([*SARTO, "queue"]).stdout
        submit(cluster, "true", "--hold")
        requests = (["--gpus=3"], ["--gres=gpu"], ["--gres=gpu:mock:2"], ["--gpus-per-task=1", "--ntasks=3"])
        own = [submit(cluster, "true", "--hold", "--nodes=2", *gpus, user=SECOND_USER) for gpus in requests]
        snapshot = queue_of_second_user(cluster)
        assert causes(snapshot) == {"jobs": "hidden", "accounting": "off"}
        assert {job["id"]: job["gpus"] for job in snapshot["jobs"]} == dict(
            zip(own, (3, 2, 4, 3), strict=True)
        )
        assert causes(queue(cluster)) == {"accounting": "off"}

        failed = submit(cluster, "exit 3", "-J", "short-lived")
        wait_for(lambda: job_field(cluster, failed) == "FAILED")
        explained, listed, usage = (
            cluster.run([*SARTO, *words], check=False)
            for words in (["why", failed], ["jobs", "-t", "F"], ["usage"])
        )
        assert ("failed with exit status 3" in explained.stdout, "no accounting" in explained.stderr) == (
            True,
            True,
        )
        assert ("short-lived" in listed.stdout, "controller remembers" in listed.stderr) == (True, True)
        assert (usage.returncode, "runs no accounting" in usage.stderr, "sarto jobs" in usage.stderr) == (
            1,
            True,
            True,
        )

        (cluster.shared / "empty.conf").touch()
        lost = cluster.run(["env", f"SLURM_CONF={cluster.shared}/empty.conf", *SARTO, "queue"], check=False)
        assert (lost.returncode, "set up for no cluster" in lost.stderr) == (1, True)


def test_accounting_that_does_not_track_gpus_is_pointed_out():
    with running_sandbox(settings={"AccountingStorageTRES": "cpu"}) as cluster:
        cluster.run(["srun", "--gpus=1", "true"])
        wait_for(lambda: lines(cluster, "sacct", "-anXP"))
        assert causes(queue(cluster)) == {"accounting": "untracked"}
