import pytest

from sarto.configs.errors import InputError
from sarto.configs.records import write_record
from sarto.jobs.runtime.run_record import GPU_TIME, GpuClock
from sarto.jobs.store.manifest import Provenance
from sarto.launcher.planning.budget import check_budget, compare_with_budget, describe_budget
from sarto.launcher.workspace.runs import Workspace
from tests.launcher.backends.test_backends import drafts_for
from tests.launcher.planning.test_planning import stages
from tests.user import User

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


def test_a_dry_run_shows_a_spent_budget_and_a_run_refuses_it(tmp_path):
    user = User(tmp_path)
    user.env["PATH"] = str(tmp_path)  # Slurm is not needed for either.
    file = user.write({"scripts": {"mine": {"command": ["/bin/true"], "resources": "pretrain"}}})
    (spent := user.workspace / "recipe" / GPU_TIME).mkdir(parents=True)
    (spent.parent / "recipe.yaml").touch()
    write_record(spent / "earlier.json", {"gpu_hours": 5})
    site = ("site.backend=slurm", "site.resources.pretrain.gpus_per_node=1", "site.budget=4")
    assert "The budget has 0 of 4 GPU hours left" in user.sarto("run", file, *site, "--dry-run").stdout
    assert "has used 5 of its budget of 4" in user.sarto("run", file, *site, status=2).stderr


def test_pretraining_is_estimated_from_the_last_speed_of_its_model(tmp_path):
    workspace = Workspace(tmp_path)

    def estimate(steps):
        plan = {stage.name: stage for stage in stages(f"encoders.town-bert.pretrain.max_steps={steps}")}
        drafts = drafts_for(
            workspace, [plan["pretrain/town-bert"]], GPUS[0], "resources.pretrain.gpus_per_node=2"
        )
        return plan["pretrain/town-bert"], compare_with_budget(drafts, plan)

    earlier, unknown = estimate(10)
    assert unknown.startswith("No estimate")
    (record := workspace.store.scratch(earlier) / "out/record").mkdir(parents=True)
    write_record(record / "speed.json", {"tokens_per_second": 1000 / 4.5, "ranks": 1})
    workspace.store.publish(earlier, Provenance(seconds=1, cpus=1, gpus=1, versions={}, published=0))
    # The corpus has 1,000 bytes, which is one batch, and at that speed one GPU's second.
    assert estimate(7200)[1] == "GPU hours: about 2."
