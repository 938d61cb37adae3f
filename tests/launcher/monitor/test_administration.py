"""`why`, `usage`, `nodes` and `jobs` on one cluster with fair share, limits, shards, MIG and a past.

Most run in this process, where Slurm's commands lead into the sandbox, so that a browser can reach the pages.
"""

import csv
import io
import json
import os
import pwd
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time

import pytest
from playwright.sync_api import expect
from rich.cells import cell_len
from werkzeug.serving import make_server

from sarto.configs.errors import InputError
from sarto.launcher.monitor.dashboard.access import Tokens
from sarto.launcher.monitor.dashboard.app import create_app
from sarto.launcher.monitor.queue import answers
from sarto.launcher.monitor.queue.filters import parse_filter
from sarto.launcher.monitor.queue.period import Period
from sarto.launcher.monitor.queue.search import find_jobs
from sarto.launcher.monitor.queue.snapshot import take_snapshot
from sarto.launcher.monitor.usage.view import usage_of
from sarto.launcher.monitor.why.explanation import explain
from sarto.launcher.monitor.why.view import why_json, why_sheet
from sarto.launcher.workspace.runs import Workspace
from sarto.slurm.sandbox import files
from tests.sandbox_fixtures import SARTO, SECOND_USER, job_field, running_sandbox, submit, wait_for

pytestmark = pytest.mark.slurm
expect.set_options(timeout=60_000)

HOUR, GIB = 3600, 2**30
START = (int(time.time()) // HOUR - 60) * HOUR
END = START + 10 * HOUR
SINCE, UNTIL = (time.strftime("%Y-%m-%dT%H:%M", time.localtime(edge)) for edge in (START, END))
FORMULA = "=1+1"
SETTINGS = {
    "PriorityType": "priority/multifactor",
    "PriorityWeightFairshare": "1000",
    "PriorityWeightPartition": "500",
    "GresTypes": "gpu,shard",
    "AccountingStorageTRES": "gres/gpu,gres/shard,gres/gpuutil",
    "JobAcctGatherFrequency": "1",
}
write_files = files.write_files


def write_unlike_nodes(folder, *rest):
    """The first node's GPUs have shards. The second has MIG slices, and keeps memory for its system."""
    write_files(folder, *rest)
    conf = folder / "etc/slurm.conf"
    common = "CPUs=4 RealMemory=8192"
    nodes = f"NodeName=node1 {common} Gres=gpu:mock:2,shard:8\n"
    nodes += f"NodeName=node2 {common} Gres=gpu:1g.10gb:2 MemSpecLimit=1024"
    conf.write_text(re.sub(r"^NodeName=.*", nodes, conf.read_text(), flags=re.M))
    (folder / "etc/gres.conf").write_text(
        f"NodeName=node1 Name=gpu Type=mock File={folder}/dev/gpu[0-1]\nNodeName=node1 Name=shard Count=8\n"
        f"NodeName=node2 Name=gpu Type=1g.10gb File={folder}/dev/gpu[0-1]\n"
    )


def lines(cluster, *command):
    return [line.strip().split("|") for line in cluster.run(command).stdout.splitlines()]


def sql(cluster, statements):
    socket = cluster.folder / "database/socket"
    cluster.run(["mariadb", "--no-defaults", f"--socket={socket}", "slurm_acct_db", "-e", statements])


def move_into_the_past(cluster, jobs):
    """Jobs that really ran get other times, in hours from the period's start, and 0.25 of their CPU time."""
    times = {
        ("across the start", 0): (-4, -2, 3),
        ("across the end", 0): (7, 8, 14),
        ("requeued", 0): (0.5, 1, 2),
        ("requeued", 1): (2, 5, 6.5),
        ("suspended", 0): (-4, -4, 4),
        ("before", 0): (-9, -8, 0),
    }
    statements = []
    for (name, number), hours in times.items():
        eligible, start, end = (round(START + hour * HOUR) for hour in hours)
        cpus = {"across the start": 2}.get(name, 1)
        statements += [
            f"SET @job = (SELECT job_db_inx FROM sandbox_job_table WHERE id_job = {jobs[name]} "
            f"ORDER BY job_db_inx LIMIT {number}, 1)",
            f"UPDATE sandbox_job_table SET time_submit = {eligible - 60}, time_eligible = {eligible}, "
            f"time_start = {start}, time_end = {end} WHERE job_db_inx = @job",
            f"UPDATE sandbox_step_table SET time_start = {start}, time_end = {end}, "
            "sys_sec = 0, sys_usec = 0, user_usec = 0, "
            f"user_sec = {cpus * (end - start) // 4}, tres_usage_in_tot = '2={GIB // 2}', "
            "tres_usage_in_max = (SELECT CONCAT(id, '=0') FROM tres_table WHERE name = 'gpuutil') "
            "WHERE job_db_inx = @job",
        ]
    statements += [
        f"UPDATE sandbox_job_table SET time_suspended = {3 * HOUR} WHERE id_job = {jobs['suspended']}",
        "INSERT INTO sandbox_suspend_table (job_db_inx, id_assoc, time_start, time_end) SELECT job_db_inx, "
        f"id_assoc, {START - 2 * HOUR}, {START + HOUR} FROM sandbox_job_table "
        f"WHERE id_job = {jobs['suspended']}",
        f"UPDATE sandbox_event_table SET time_start = {START - 24 * HOUR} "
        "WHERE node_name = '' AND time_end = 0",
    ]
    sql(cluster, ";".join(statements))
    cluster.run(["sacctmgr", "-i", "rollup", SINCE, UNTIL])


@pytest.fixture(scope="module")
def site():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "write_files", write_unlike_nodes)
        with running_sandbox(settings=SETTINGS) as cluster:
            yield cluster, fill(cluster)


def fill(cluster):
    theirs = {"user": SECOND_USER}
    again = '[ "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 60; }'
    generous = ["-c2", "--mem=4G", "--gpus=1", "-t", "24:00:00"]
    jobs = {
        "requeued": submit(cluster, again, "-w", "node1", "-J", "twice", **theirs),
        "across the start": submit(cluster, "true", "-w", "node1", *generous, "-J", FORMULA, **theirs),
        "across the end": submit(cluster, "exit 3", "-w", "node2", "--gpus=1"),
        "suspended": submit(cluster, "true", "-w", "node2", "-p", "urgent"),
        "before": submit(cluster, "true", "-w", "node2"),
        "measured": submit(
            cluster, "head -c 50M /dev/zero | sha256sum; sleep 1", "-w", "node2", "-J", "real-work"
        ),
    }
    cluster.run(["sacctmgr", "-i", "add", "qos", "small", "MaxTRESPerUser=cpu=1"])
    cluster.run(["sacctmgr", "-i", "modify", "user", SECOND_USER, "set", "QOS+=small"])
    cluster.run(["sacctmgr", "-i", "modify", "account", "research", "set", "GrpTRES=gres/shard=3"])
    ended = ["sacct", "-anXPD", "-s", "CD,F", "-S", "now-1hours", "-E", "now", "-o", "JobID"]
    wait_for(lambda: len(lines(cluster, *ended)) == len(jobs) and not lines(cluster, "squeue", "-h"))
    move_into_the_past(cluster, jobs)

    jobs["hog"] = submit(cluster, "sleep 600", "-w", "node2", "-c2", "--mem=7G", "-t", "30")
    jobs["shards"] = submit(cluster, "sleep 600", "-w", "node1", "--gres=shard:2", "-q", "small", **theirs)
    wait_for(lambda: len(lines(cluster, "squeue", "-h", "-t", "R")) == 2)
    waiting = {
        "QOSMaxCpuPerUserLimit": ["-w", "node1", "-q", "small"],
        "AssocGrpGRES": ["-w", "node1", "--gres=shard:2"],
        "Dependency": [f"--dependency=afterok:{jobs['hog']}"],
        "DependencyNeverSatisfied": [f"--dependency=afterok:{jobs['across the end']}"],
        "JobHeldUser": ["--hold"],
    }
    for reason, options in waiting.items():
        jobs[reason] = submit(cluster, "true", *options, **theirs)
    # It comes last in priority, or Slurm would give the others another reason.
    # Slurm has yet to work out the second user's fair share, so this one is root's.
    jobs["Resources"] = submit(cluster, "true", "-N1", "-n2", "-x", "node1", "-t", "10", "--nice=1200")
    wanted = sorted([jobs[reason], reason] for reason in (*waiting, "Resources"))
    wait_for(lambda: sorted(lines(cluster, "squeue", "-h", "-t", "PD", "-o", "%i|%r")) == wanted)
    wait_for(lambda: job_field(cluster, jobs["Resources"], "StartTime") != "N/A")
    return jobs


@pytest.fixture(autouse=True)
def slurm_in_this_process(site, tmp_path, monkeypatch):
    for name in ("squeue", "sinfo", "sacct", "scontrol", "sacctmgr", "sprio", "sshare"):
        (tmp_path / name).write_text(
            f'#!/bin/sh\nexec {shlex.join(site[0].command([shutil.which(name)]))} "$@"'
        )
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(answers.Cached, "get", lambda cached: answers.ask_once(cached._ask))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def sarto(*words):
    return subprocess.run(
        [*SARTO, *words], capture_output=True, text=True, check=True, env=os.environ | {"COLUMNS": "80"}
    ).stdout


def told(job):
    sheet = why_sheet(explain(job))
    rows = (" ".join(map(str, row)) for listing in sheet.listings for row in listing.rows)
    return "\n".join(
        (sheet.headline, *(f"{label}: {text}" for label, text in sheet.facts), *rows, *sheet.messages)
    )


def usage(by):
    return usage_of(answers.ask_slurm(Period(START, END), jobs=False), parse_filter(), by)


def test_what_is_free_on_a_node_without_memory_cannot_be_had():
    node1, node2 = json.loads(sarto("nodes", "--json"))["nodes"]
    assert (node2["short_of"], node2["mig"], node2["memory_bytes"]["used"]) == ("memory", True, 7 * GIB)
    assert [(node2[key]["free"], node2[key]["usable"]) for key in ("cpus", "gpus")] == [(2, 0), (2, 0)]
    assert [node1[key]["usable"] for key in ("cpus", "memory_bytes", "gpus", "shards")] == [3, 6 * GIB, 1, 6]
    view = " ".join(sarto("queue", "--since=0").split())
    assert all(part in view for part in ("main* 3/8 6G/16G 1/4 6/8", "2 shards", "must succeed"))


def test_a_waiting_job_is_told_what_is_short_where_its_priority_and_its_start(site):
    cluster, jobs = site
    job = jobs["Resources"]
    text, waiting = told(job), why_json(explain(job))["waiting"]
    assert text.startswith(f"Job {job} waits: its nodes are short of memory.")
    assert "node2 memory (needs 4G, 0 free)" in text
    ((priority, *factors),) = lines(cluster, "sprio", "-h", "-j", job, "-o", "%Y|%F|%P")
    factor = lines(cluster, "sshare", "-nPU", "-u", "root", "-A", "root", "-o", "FairShare")[0][0]
    assert waiting["factors"] == {"fair share": int(factors[0]), "partition": int(factors[1]), "nice": -1200}
    assert waiting["priority"] == int(priority) == sum(waiting["factors"].values())
    assert (waiting["fair_share"]["factor"], waiting["in_the_way"]) == (float(factor), [jobs["hog"]])
    end = lines(cluster, "env", "SLURM_TIME_FORMAT=%s", "squeue", "-h", "-j", jobs["hog"], "-o", "%e")[0][0]
    assert waiting["expected_start"] == int(end)


@pytest.mark.parametrize(
    ("job", "parts"),
    [
        ("QOSMaxCpuPerUserLimit", ["its owner has reached a CPU limit", "MaxTRESPU cpu QOS small 1 1"]),
        ("AssocGrpGRES", ["GrpTRES gres/shard account research 3 2"]),
        ("DependencyNeverSatisfied", ["never start", "had to succeed, and did not", "scancel"]),
        ("JobHeldUser", ["Its owner can release it with `scontrol release"]),
        ("shards", ["is running", "2 shards on node1"]),
        ("across the end", ["failed with exit status 3 after 6h", "GPU use: not measured"]),
        ("requeued", ["Restarts: 1", "1h node1 was requeued", "1h30m node1 completed"]),
        (
            "across the start",
            ["after a wait of 2h", "CPU efficiency: 25%", "peak of 512M of 4G", "--time=6:15:00"],
        ),
        ("across the start", ["--mem=1G", "Ask for 1 CPU", "GPUs never passed 0% use"]),
    ],
)
def test_a_job_is_explained(site, job, parts):
    text = told(site[1][job])
    assert [part for part in parts if part not in text] == [], text


def test_efficiency_is_that_of_what_slurm_measured(site):
    cluster, jobs = site
    found = json.loads(sarto("why", jobs["measured"], "--json"))
    job, step = lines(
        cluster, "sacct", "-nP", "--noconvert", "-j", jobs["measured"], "-o", "TotalCPU,CPUTimeRaw,MaxRSS"
    )
    assert found["cpu_efficiency"] == pytest.approx(float(job[0].removeprefix("00:")) / int(job[1]))
    assert found["memory_efficiency"] == int(step[2]) / (2 * GIB)


def test_it_needs_no_privilege_to_explain_anothers_job(site):
    cluster, jobs = site
    # The user changes after the imports, since the checkout may be closed to others.
    code = (
        "import json, os, sys; from sarto.launcher.monitor.why.view import why_json; "
        "from sarto.launcher.monitor.why.explanation import explain; "
        f"os.setuid({pwd.getpwnam('daemon').pw_uid}); "
        "print(json.dumps([why_json(explain(j)) for j in sys.argv[1:]]))"
    )
    command = [sys.executable, "-c", code, jobs["Resources"], jobs["AssocGrpGRES"], jobs["requeued"]]
    short, limited, ended = json.loads(cluster.run(command, cwd="/", env={"PATH": os.defpath}).stdout)
    assert (bool(short["waiting"]["fair_share"]), limited["waiting"]["limits"][0]["used"]) == (True, 2)
    assert (ended["restarts"], short["notes"], limited["notes"], ended["notes"]) == (1, [], [], [])


@pytest.mark.parametrize(("text", "words"), [("99999", "knows no job 99999"), ("--all", "not a job's id")])
def test_an_unknown_job_is_bad_input(text, words):
    with pytest.raises(InputError, match=words):
        explain(text)


@pytest.mark.parametrize("by", ["user", "account", "partition"])
def test_hours_agree_with_sacct(site, by):
    expected = {}
    for name, cpu_seconds, seconds, tres in lines(
        site[0], "sacct", "-anXPDT", "-S", SINCE, "-E", UNTIL, "-o", f"{by},CPUTimeRaw,ElapsedRaw,AllocTRES"
    ):
        cpu, gpu = expected.get(name, (0, 0))
        expected[name] = (cpu + int(cpu_seconds) / HOUR, gpu + int(seconds) * ("gres/gpu=1" in tres) / HOUR)
    assert {row["name"]: (row["cpu_hours"], row["gpu_hours"]) for row in usage(by)["rows"]} == expected


def test_hours_agree_with_sreport_and_the_rest_with_the_jobs_times(site):
    cluster, jobs = site
    report = json.loads(sarto("usage", "--since", SINCE, "--until", UNTIL, "--json"))
    command = ["sreport", "-nP", "-t", "seconds", "-T", "cpu,gres/gpu", "cluster", "UserUtilizationByAccount"]
    rolled = lines(cluster, *command, f"start={SINCE}", f"end={UNTIL}", "format=Login,TresName,Used")
    ours = [
        [row["name"], tres, str(round(row[key] * HOUR))]
        for row in report["rows"]
        for tres, key in (("cpu", "cpu_hours"), ("gres/gpu", "gpu_hours"))
    ]
    assert sorted(ours) == sorted(rolled)
    total = report["total"]
    assert (total["jobs"], total["cpu_hours"], total["gpu_hours"]) == (4, 2 * 3 + 2 + 1 + 1.5 + 3, 3 + 2)
    assert (total["completed"], total["requeued"], total["failed"]) == (3, 1, 0)
    assert (total["wait_median_seconds"], total["wait_max_seconds"]) == (HOUR, 3 * HOUR)
    assert report["rows"][0]["cpu_efficiency"] == 0.25
    worst = report["wasteful"]["cpu"][0]
    assert (worst["id"], worst["unused_hours"]) == (jobs["across the start"], 2 * 3 * 0.75)


def test_a_job_on_a_mig_slice_is_not_called_idle(site):
    """Both jobs have a GPU use of 0 on record, and accounting has no GPU types."""
    idle = take_snapshot(since=100 * HOUR)["accounting"]["idle_gpu_jobs"]
    assert [job["id"] for job in idle] == [site[1]["across the start"]]


def test_usage_comes_as_a_table_with_charts_and_as_csv():
    period = ["--since", SINCE, "--until", UNTIL]
    view = sarto("usage", *period)
    assert max(map(cell_len, view.splitlines())) <= 80
    assert all(part in view for part in ("13.5 CPU, 5.0 GPU", "CPUs allocated over time, up to 3.8", "█"))
    rows = csv.DictReader(io.StringIO(sarto("usage", *period, "--by=partition", "--csv")))
    assert [(row["name"], row["cpu_hours"]) for row in rows] == [("main", "10.5"), ("urgent", "3.0")]


def test_jobs_are_found_by_state_name_and_id(site):
    _, jobs = site

    def found(text="", period=-100 * HOUR, state=""):
        return [
            job.id for job in find_jobs(parse_filter(states=[state], ended=True), text, Period(period))[0]
        ]

    assert sorted(found()) == sorted(jobs.values())
    assert (found(state="failed"), found(state="held")) == ([jobs["across the end"]], [jobs["JobHeldUser"]])
    assert (len(found(state="ended")), found("WORK real")) == (6, [jobs["measured"]])
    assert found(jobs["before"], period=-1) == [jobs["before"]]
    assert [row["name"] for row in csv.DictReader(io.StringIO(sarto("jobs", "--csv", "--", FORMULA)))] == [
        f"'{FORMULA}"
    ]


def test_the_pages_lead_from_usage_to_a_job_and_from_nodes_to_a_wait(site, page, tmp_path):
    _, jobs = site
    tokens = Tokens(metrics="m" * 32)
    server = make_server("127.0.0.1", 0, create_app(Workspace(tmp_path / "runs"), tokens), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        page.goto(f"http://127.0.0.1:{server.port}/?token={tokens.page}")
        expect(page.locator("#cluster")).to_contain_text("2 more free but unusable")
        page.get_by_role("link", name="Usage").click()
        page.get_by_label("Since").fill(SINCE)
        page.get_by_label("Until").fill(UNTIL)
        page.get_by_label("Group by").select_option("partition")
        page.get_by_role("button").click()
        expect(page.locator(".facts")).to_contain_text("13.5 CPU, 5.0 GPU")
        expect(page.get_by_role("img", name="GPUs allocated over time").locator("rect")).to_have_count(5)
        expect(page.locator(".shares").first.locator("tbody tr")).to_contain_text(["78%", "22%"])
        link = page.get_by_role("link", name="Download as CSV")
        assert (
            link.evaluate("a => fetch(a.href).then(r => r.text())").splitlines()[2].startswith("urgent,1,3.0")
        )
        page.get_by_role("link", name=jobs["across the start"], exact=True).first.click()
        expect(page.locator(".facts")).to_contain_text("--mem=1G")

        page.get_by_role("link", name="Nodes").click()
        expect(page.get_by_role("row", name="node2")).to_contain_text("no memory left for 2 CPUs and 2 GPUs")
        page.get_by_role("link", name="Jobs").click()
        page.get_by_label("Id or name").fill(jobs["Resources"])
        page.keyboard.press("Enter")
        expect(page.locator(".listing tbody tr")).to_have_count(1)
        page.get_by_role("link", name=jobs["Resources"], exact=True).click()
        expect(page.get_by_role("row", name="memory (needs 4G, 0 free)")).to_contain_text("node2")
    finally:
        page.goto("about:blank")
        server.shutdown()
