import socket

import pytest

from sarto.configs.errors import SartoError
from sarto.configs.loading.load import load_site
from sarto.configs.schema.recipe import Recipe
from sarto.jobs.stages.doctor import largest_stages
from sarto.launcher.backends.backends import BACKENDS, backend_of, observe, stop
from sarto.launcher.monitor.status.snapshot import take_status
from sarto.launcher.submit.dispatch import draft_jobs
from sarto.launcher.workspace.runs import Workspace
from tests.bare_stages import bare_stage


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


def drafts_for(workspace, stages, *overrides):
    site = load_site("local", [f"site.{override}" for override in overrides])
    return draft_jobs(workspace.store, stages, "mixed", backend_of(site).fit(site))


def test_this_machine_plans_no_array_no_continuation_and_to_no_limit(workspace):
    site = ("requeue=false", "resources.corpus.nodes=4")
    here = drafts_for(workspace, largest_stages(), *site, "max_jobs=1")
    assert [(draft.planned.shape.workers, draft.planned.copies) for draft in here] == [(0, 1)] * 3
    there = drafts_for(workspace, largest_stages(), *site, "backend=slurm")
    assert [(draft.planned.shape.workers, draft.planned.copies) for draft in there] == [(4, 1), *[(0, 4)] * 3]


def test_a_local_job_lives_from_its_submission_until_it_is_cancelled_and_slurm_cannot_wait_for_it(workspace):
    stage = bare_stage("vocab/wide", "vocab", 1)
    [draft] = drafts_for(workspace, [stage])
    BACKENDS["local"].submit([draft], {})
    assert observe([draft.job])[draft.job].live
    with pytest.raises(SartoError, match=f"outside Slurm, on {socket.gethostname()}"):
        BACKENDS["slurm"].check([], {stage.entry: draft.job})
    stop([draft.job])
    assert not observe([draft.job])[draft.job].live


def test_without_slurm_only_its_own_jobs_are_unknown(workspace, monkeypatch):
    stages = [bare_stage(f"vocab/{name}", "vocab", n) for n, name in enumerate(("here", "there", "nowhere"))]
    run = workspace.save_run(Recipe(name="mixed"), stages, {})
    here, there, nowhere = drafts_for(workspace, stages)
    BACKENDS["local"].submit([here], {})
    there.create()
    there.job.note_submission(backend="slurm", name="sarto.mixed.vocab/there", ids=["7"], held=False)
    nowhere.create()
    monkeypatch.setenv("PATH", str(workspace.path))
    [status] = take_status([run])
    assert "`squeue` is not on PATH" in status["note"]
    assert [(stage["state"], stage["job_id"], stage["why"]) for stage in status["stages"]] == [
        ("waiting", None, "not its turn yet"),
        ("unknown", "7", "Slurm could not be asked"),
        ("stopped", None, "it has not run yet"),
    ]
