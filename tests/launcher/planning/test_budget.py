import pytest

from sarto.configs.errors import InputError
from sarto.jobs.runtime.run_record import GpuClock
from sarto.jobs.store.manifest import Provenance
from sarto.launcher.planning.budget import check_budget, compare_with_budget, describe_budget
from sarto.launcher.workspace.runs import Workspace
from tests.launcher.backends.test_backends import drafts_for
from tests.launcher.planning.test_planning import stages

GPUS = ("backend=slurm", "resources.finetune.gpus_per_node=2")


@pytest.fixture
def trials():
    """Two seeds of one encoder, and the whole plan."""
    plan = stages("finetune.adapted.seeds=[1, 2]")
    return [stage for stage in plan if stage.kind == "trial"], {stage.name: stage for stage in plan}


def test_every_start_of_a_run_counts_and_a_spent_budget_refuses_gpu_jobs_alone(tmp_path, trials):
    seeds, workspace = trials[0], Workspace(tmp_path)
    [draft] = drafts_for(workspace, seeds, *GPUS, "budget=3")
    draft.create()
    draft.run_record.folder.mkdir()
    first = GpuClock(draft.job, draft.job.attempt("7.0"))
    first.advance(3600)
    check_budget([draft])
    second = GpuClock(draft.job, draft.job.attempt("7.1"))
    second.advance(1700)
    assert not second.over_budget
    second.advance(200)
    assert second.over_budget
    second.write()
    with pytest.raises(InputError, match=r"has used 3\.06 of its budget of 3 GPU hours"):
        check_budget([draft])
    check_budget(drafts_for(workspace, seeds, *GPUS, "budget=4"))
    check_budget(drafts_for(workspace, seeds, "backend=slurm", "budget=3"))


def test_a_finished_seed_gives_the_estimate_for_the_next(tmp_path, trials):
    (first, second), plan = trials
    workspace = Workspace(tmp_path)
    assert compare_with_budget(drafts_for(workspace, [second], "backend=slurm", "budget=1"), plan) is None
    drafts = drafts_for(workspace, [second], *GPUS, "budget=1")
    assert compare_with_budget(drafts, plan).startswith(f"No estimate of GPU hours for {second.name}")
    (workspace.store.scratch(first) / "out").mkdir(parents=True)
    workspace.store.publish(first, Provenance(seconds=2700, cpus=2, gpus=2, versions={}, published=0))
    assert compare_with_budget(drafts, plan).startswith(
        "GPU hours: about 1.5. The budget has 1 of 1 GPU hours left. That is too little"
    )


def test_a_budget_is_called_enough_only_where_every_stage_has_an_estimate():
    assert describe_budget(10, 4, [2, 3], []).endswith("has 6 of 10 GPU hours left. That should be enough.")
    assert "enough" not in describe_budget(10, 4, [2, 3], ["search/main"])
    assert "too little" in describe_budget(10, 6, [2, 3], ["search/main"])
