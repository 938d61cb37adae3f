"""Whole runs on this machine, through the command and through the Python API."""

import json
import os
import shutil
import signal
import sys

import pytest

from sarto.jobs.runtime.job import jobs_of
from sarto.launcher import api
from tests.sandbox_fixtures import SARTO, wait_for
from tests.tiny_models import tiny_model
from tests.user import QUICK, ROOT, User

LINEAR = "finetune/ngrams/linear-seed1"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("finished"))
    assert "Weighted F1" in user.sarto("run", user.write(QUICK)).stdout
    return user.folder


@pytest.fixture
def user(finished, tmp_path):
    """With a finished run, in a workspace that has been moved."""
    return User(shutil.copytree(finished, tmp_path / "moved", symlinks=True))


def made(result):
    return [line.split()[1] for line in result.stderr.splitlines() if line.startswith("done ")]


@pytest.mark.parametrize(
    "command", [["--help"], ["status", "recipe"], ["run", "recipe.yaml"], ["run", "recipe.yaml", "--dry-run"]]
)
def test_the_login_node_imports_no_training_library(user, command):
    imports = user.shell(sys.executable, "-X", "importtime", *SARTO[1:], *command).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "deepspeed", "ray", "sklearn", "matplotlib"}
    if command[0] != "run":
        assert not imported & {"numpy", "pyarrow", "scipy", "submitit"}
        # Typer imports pydantic itself. What is slow is building the recipe's classes with it.
        assert "sarto.configs.schema.recipe" not in imports
    assert len(list(user.workspace.glob("_store/jobs/*"))) == 3


@pytest.mark.slow
def test_other_settings_redo_what_depends_on_them_and_the_earlier_results_are_kept(user):
    earlier = (user.workspace / "recipe/results.json").read_text()
    assert made(user.sarto("run", "recipe.yaml", "ensembles={other: {members: ngrams, method: mean}}")) == [
        "ensemble/other",
        "report",
    ]
    assert (user.workspace / "recipe/history/1/results.json").read_text() == earlier
    assert [path.name for path in user.workspace.glob("recipe/ensembles/*")] == ["other"]
    model = user.workspace / "recipe/history/1/ensembles/final"
    assert "ensemble/" not in user.sarto("gc", "--yes").stdout
    assert model.resolve().is_relative_to(user.workspace)
    assert api.predict(model, ["Who do I ask about a deep pothole?"])[0]["label"] == "roads"

    entry = model.resolve()
    shutil.rmtree(user.workspace / "recipe/history")
    assert entry.name in user.sarto("gc").stdout
    assert entry.exists()
    user.sarto("gc", "--yes")
    assert not entry.exists()
    assert user.status()["state"] == "done"


@pytest.mark.slow
def test_a_damaged_run_is_reported_and_keeps_gc_from_guessing(user):
    shutil.copytree(user.workspace / "recipe", user.workspace / "torn", symlinks=True)
    (user.workspace / "torn/plan.json").write_text("")
    listed = user.sarto("status")
    assert ("recipe" in listed.stdout, "The plan of torn cannot be read" in listed.stderr) == (True, True)
    assert "torn" in user.sarto("gc", "--yes", status=2).stderr


@pytest.mark.slow
def test_a_purged_stage_is_redone_and_so_is_one_asked_for(user):
    stored = user.workspace / "recipe" / LINEAR / "scores.json"
    scores = stored.read_text()
    stored.unlink()
    for claim in user.workspace.glob("_store/claims/*"):
        claim.write_text("")
    assert "incomplete" in user.stage(LINEAR)["why"]
    assert made(user.sarto("run", "recipe.yaml")) == [LINEAR, "report"]
    assert stored.read_text() == scores
    assert made(user.sarto("run", "recipe.yaml", "--redo", "ensemble")) == ["ensemble/final", "report"]
    assert (
        "Did you mean 'ensemble/final'?"
        in user.sarto("run", "recipe.yaml", "--redo", "ensemble/fin", status=2).stderr
    )


@pytest.mark.slow
def test_the_python_api_runs_a_recipe_and_reads_its_results(user):
    recipe = api.load_recipe(user.folder / "recipe.yaml", ["name=notebook"])
    folder = api.run(recipe, "local", workspace=user.workspace)
    assert api.status("notebook", workspace=user.workspace)["state"] == "done"
    assert api.results(folder) == json.loads((folder / "results.json").read_text())
    assert api.results(folder)["tasks"] == api.results(user.workspace / "recipe")["tasks"]
    with pytest.raises(api.InputError, match="Did you mean 'notebook'"):
        api.cancel("notbook", workspace=user.workspace)


@pytest.mark.slow
def test_ctrl_c_stops_a_run_which_then_resumes_with_a_second_one_sharing_the_work(tmp_path):
    user = User(tmp_path)
    file, gated = user.write(QUICK), f"site.setup=['until [ -e {tmp_path}/gate ]; do sleep 0.1; done']"

    def start(*overrides):
        process = user.start(*SARTO, "run", file, gated, *overrides, start_new_session=True)
        while not (line := process.stderr.readline()).startswith("running"):
            assert line
        return process

    stopped = start()
    os.killpg(stopped.pid, signal.SIGINT)
    (tmp_path / "gate").touch()
    assert "was stopped" in stopped.communicate()[1]
    assert (stopped.returncode, user.status()["state"]) == (1, "stopped")

    (tmp_path / "gate").unlink()
    both = [start(), start("name=second")]
    (tmp_path / "gate").touch()
    assert all("Weighted F1" in process.communicate()[0] for process in both)
    run = user.run("second")
    assert len(jobs_of(run.store, *run.select(LINEAR))) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause", "starts"),
    [("raises", "the last rank", 1), ("dies", "was killed", 2), ("hangs", "no sign of life", 2)],
)
def test_one_ranks_fault_ends_the_other_too(tmp_path, fault, cause, starts):
    user = User(tmp_path)
    site = ("site.resources.pretrain={ranks_per_node: 2, gpus_per_node: 0}", "site.max_idle_restarts=2")
    name = user.toy(*site, *["site.stall_timeout=3s"] * (fault == "hangs"), fault=fault)
    [stage] = user.status(name)["stages"]
    assert (stage["state"], stage["restarts"]) == ("failed", starts - 1)
    assert cause in stage["why"]


@pytest.mark.slow
def test_a_silent_job_is_flagged_and_its_log_is_followed_to_its_end(tmp_path):
    user = User(tmp_path)
    toy = user.start(
        sys.executable,
        "-m",
        "tests.toy_stage",
        str(user.workspace),
        '{"fault": "hangs"}',
        "site.stall_timeout=12s",
        "site.max_idle_restarts=1",
        env=user.env | {"PYTHONPATH": str(ROOT)},
    )
    name = toy.stdout.readline().strip()
    following = user.start(*SARTO, "logs", name, "toy", "-f")
    wait_for(lambda: api.status(name, workspace=user.workspace)["stages"][0]["silent_for"])
    log = following.communicate()[0]
    assert "Task 0 starts" in log
    assert "Task 0: failed." in log
    toy.communicate()


@pytest.mark.slow
@pytest.mark.parametrize("workspace", ["100%", "two\nlines", "back\\slash"])
def test_a_workspace_that_slurm_would_misread_is_refused(tmp_path, workspace):
    user = User(tmp_path, workspace=workspace)
    assert "Choose another folder" in user.sarto("run", user.write(QUICK), status=2).stderr
    assert not user.workspace.exists()


@pytest.mark.slow
def test_a_fault_in_a_labelled_file_or_a_base_is_found_before_anything_starts(tmp_path):
    user = User(tmp_path)
    (tmp_path / "train.csv").write_text("text,label\ngood,a\nbad,b\nnone,\n")
    file = user.write(QUICK)
    assert "train.csv line 4" in user.sarto("run", file, "tasks.requests.train=train.csv", status=2).stderr

    tiny_model(tmp_path / "model")
    (tmp_path / "model/model.safetensors").unlink()
    assert "has no weights" in user.sarto("run", file, "encoders.e.base=model", status=2).stderr
    (tmp_path / "model/config.json").write_text('{"model_type": "gpt2"}')
    refusal = user.sarto("run", file, "encoders.e.base=model", status=2).stderr
    assert "type 'gpt2', which the installed transformers does not open as a masked language model" in refusal
    assert not user.workspace.exists()
