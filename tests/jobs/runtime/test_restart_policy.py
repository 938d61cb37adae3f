import pytest

from sarto.jobs.runtime.restart_policy import Ending, decide


def task(number, outcome=None, signal=None):
    return {"task": number, "host": f"node{number}", "outcome": outcome, "signal": signal}


def failure(number, kind="error", fatal=True):
    return {"task": number, "host": f"node{number}", "kind": kind, "fatal": fatal, "message": kind}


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
    ],
)
def test_only_what_a_new_start_can_mend_gets_one(facts, action, cause):
    verdict = decide(Ending(**facts, several=True))
    assert verdict.action == action
    assert cause in verdict.cause
