from collections import Counter

from benchmarks.faults.comparison import differences, digests
from benchmarks.faults.deck import deal
from benchmarks.faults.log import Log
from benchmarks.faults.summary import find_problems
from benchmarks.faults.workloads import WORKLOADS
from tests.bare_stages import bare_stage
from tests.stored_runs import StoredRun


def test_every_workload_is_dealt_every_kind_in_every_phase():
    assert sum(workload.faults for workload in WORKLOADS) == 200
    for workload in WORKLOADS:
        faults = deal(workload, 0, workload.faults)
        assert len(Counter((fault.kind, fault.phase) for fault in faults)) == (18 if workload.workers else 15)
        assert faults[:5] == deal(workload, 0, 5) != deal(workload, 1, 5)


def test_the_comparison_finds_a_changed_a_missing_and_an_extra_file(tmp_path):
    stored = StoredRun(tmp_path, stage := bare_stage("pretrain/a", "pretrain", 1))
    stored.publish(stage)
    (folder := stored.store.folder(stage) / "record").mkdir(exist_ok=True)
    for name in ("../weights", "../config", "../same", "trial.log"):
        (folder / name).write_text("0")
    expected = digests(stored.run)
    for name in ("../weights", "../partial", "trial.log"):
        (folder / name).write_text("1")
    (folder / "../config").unlink()
    different = differences(expected, digests(stored.run))
    assert different == [f"pretrain/a/{name}" for name in ("config", "partial", "weights")]


def test_a_difference_an_undue_end_and_an_unfinished_run_each_fail_the_benchmark(tmp_path):
    log = Log(tmp_path / "log.jsonl")
    log.add("fault", kind="full disk", phase="saving")
    log.add("rerun", kind="full disk", why="The disk or your quota is full")
    assert "has not finished" in find_problems("script", log)[0]
    log.add("round", different=[])
    assert find_problems("script", log) == []
    log.add("rerun", kind="lost node", why="a node was lost")
    log.add("rerun", kind="full disk", why="it was killed")
    log.add("round", different=["weights"])
    assert find_problems("script", log) == [
        "script: weights differs",
        "script ended after a lost node: a node was lost",
        "script ended after a full disk: it was killed",
    ]
