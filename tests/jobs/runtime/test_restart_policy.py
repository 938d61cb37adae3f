import pytest

from sarto.jobs.runtime.failure import ProgramFailed, describe
from sarto.jobs.runtime.restart_policy import Ending, decide, exclusions, find_faulty_node, judge
from sarto.jobs.runtime.run_record import RunRecord
from sarto.launcher.workspace.runs import Workspace
from tests.bare_stages import bare_stage
from tests.launcher.backends.test_backends import drafts_for


def task(number, outcome=None, signal=None):
    return {
        "task": number,
        "host": f"node{number}",
        "node": f"node{number}",
        "outcome": outcome,
        "signal": signal,
    }


def failure(number, kind="error", fatal=True):
    return {**task(number), "kind": kind, "fatal": fatal, "message": kind}


TERMINATED = [task(0, "interrupted", "SIGTERM"), task(1, "interrupted", "SIGTERM")]
WARNED = [task(0, "interrupted", "SIGUSR2"), task(1, "interrupted", "SIGUSR2")]


@pytest.mark.parametrize(
    ("facts", "action", "cause"),
    [
        ({"tasks": TERMINATED}, "stopped", "stopped by SIGTERM"),
        ({"tasks": TERMINATED, "ended_by_slurm": True}, "ended", "Slurm"),
        ({"tasks": TERMINATED, "preempted": True}, "again", "preempted"),
        ({"tasks": TERMINATED, "preempted": True, "cancelled": True}, "stopped", "cancelled"),
        ({"tasks": WARNED}, "again", "time limit"),
        ({"tasks": WARNED, "finished": True}, "done", ""),
        ({"tasks": WARNED, "failures": [failure(0, fatal=False)]}, "again", "time limit"),
        (
            {"tasks": [task(0, "failed")], "failures": [failure(0, fatal=False)], "status": 1},
            "failed",
            "error",
        ),
        (
            {"tasks": [task(0, "failed"), task(1)], "failures": [failure(0, "peer")], "status": 137},
            "again",
            "rank 1 on node1 was killed",
        ),
        ({"tasks": [task(0, "interrupted", "SIGTERM"), task(1)], "status": 137}, "again", "killed"),
        (
            {
                "tasks": [task(0, "failed"), task(1, "failed")],
                "failures": [failure(0, "peer"), failure(1)],
                "status": 1,
            },
            "failed",
            "rank 1 on node1: error",
        ),
        ({"tasks": [task(0)], "status": 1}, "again", "lack of memory"),
        ({"tasks": [], "status": 127}, "failed", "status 127"),
        ({"tasks": [task(0)], "status": 134}, "again", "rank 0 on node0 crashed with SIGABRT"),
        (
            {"tasks": [task(0, None, "SIGTERM"), task(1)], "status": 137, "crashes": {1: 11}},
            "again",
            "rank 1 on node1 crashed with SIGSEGV",
        ),
        ({"tasks": [], "status": 140}, "again", "time limit"),
        ({"tasks": TERMINATED, "preempted": True, "spent_budget": 2.5}, "stopped", "budget of 2.5 GPU hours"),
        ({"tasks": [], "failures": [failure(1, "node")]}, "again", "a GPU failed: rank 1 on node1"),
    ],
)
def test_only_what_a_new_start_can_mend_gets_one(facts, action, cause):
    verdict = decide(Ending(**facts, several=True))
    assert verdict.action == action
    assert cause in verdict.cause


@pytest.mark.parametrize(
    ("facts", "node"),
    [
        ({"tasks": [task(0, "interrupted", "SIGTERM"), task(1)], "ended_by_slurm": True}, "node1"),
        ({"tasks": [task(0, None, "SIGTERM"), task(1)], "status": 137, "crashes": {1: 11}}, "node1"),
        ({"tasks": [task(0, None, "SIGTERM"), task(1)], "status": 134}, "node1"),
        ({"tasks": [task(0, "interrupted", "SIGTERM"), task(1)], "status": 137}, None),
        ({"tasks": [task(0)], "status": 1}, None),  # What srun gives for lack of memory.
        ({"tasks": [task(0), task(1)], "ended_by_slurm": True}, None),
        ({"tasks": [task(0, None, "SIGTERM")], "ended_by_slurm": True}, None),
        ({"tasks": [task(0)], "preempted": True}, None),
        ({"tasks": [task(0, "failed"), task(1)], "failures": [failure(0)]}, None),
        ({"tasks": [task(0), task(1, "failed")], "failures": [failure(1, "node")]}, "node1"),
        ({"tasks": [task(0, "failed"), task(1)], "failures": [failure(0, "stuck")]}, None),
        ({"tasks": [task(0, "failed")], "failures": [failure(0, "stuck")]}, "node0"),
    ],
)
def test_a_node_is_blamed_only_where_it_alone_may_be_the_cause(facts, node):
    assert find_faulty_node(Ending(**facts)) == node


def test_only_a_hardware_error_of_cudas_is_the_nodes():
    assert describe(RuntimeError("CUDA error: uncorrectable ECC error encountered"))[0] == "node"
    assert describe(RuntimeError("CUDA error: device-side assert triggered"))[0] == "error"


def test_the_advice_on_a_full_disk_comes_before_a_programs_last_lines():
    error = ProgramFailed("python exited with status 1\nIts last lines:\n  No space left on device")
    first, *rest = describe(error)[1].splitlines()
    assert first.endswith("(python exited with status 1). Free some, with `sarto gc` too, and run again.")
    assert rest == ["Its last lines:", "  No space left on device"]


@pytest.fixture
def job(tmp_path):
    [draft] = drafts_for(Workspace(tmp_path), [bare_stage("vocab/wide", "vocab", 1)], "max_idle_restarts=2")
    draft.create()
    draft.run_record.folder.mkdir()
    return draft.job


def start(job, record):
    attempt = job.attempt(f"7.{len(job.attempts())}")
    attempt.write("task-0", record)
    return attempt


def test_preemptions_neither_count_as_idle_starts_nor_excuse_the_others(job):
    assert judge(job, start(job, task(0)), 137).action == "again"
    for _ in range(5):
        assert judge(job, start(job, TERMINATED[0]), 0, preempted=True).action == "again"
        judge(job, start(job, TERMINATED[0]), 0, ended=True)  # With no grace time.
        start(job, task(0, None, "SIGTERM"))  # Killed with its batch script, so never judged.
    verdict = judge(job, start(job, TERMINATED[0]), 134)  # srun sends TERM too, when another rank dies.
    assert (verdict.action, verdict.cause.startswith("it started 2 times")) == ("failed", True)
    assert "sarto logs" in job.attempts()[-1].verdict().advice


def test_kills_for_lack_of_memory_do_not_count_against_a_node(job):
    for status in (137, 137, 1, 1):
        assert "lack of memory" in judge(job, start(job, task(0)), status).cause
    assert RunRecord.of(job).bad_nodes() == []


def test_a_lost_node_counts_and_no_more_nodes_are_excluded_than_a_job_can_spare(job):
    start(job, task(3))
    judge(job, start(job, task(4)), 134)
    assert RunRecord.of(job).bad_nodes() == []
    for number in (3, 4, 4):
        judge(job, start(job, task(number)), 137, ended=True)
    assert (bad := RunRecord.of(job).bad_nodes()) == ["node4", "node3"]
    job.note_submission(exclude="old[1-2]", spare_nodes=1)
    assert exclusions(job, bad) == "old[1-2],node4"
