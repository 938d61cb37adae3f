import pytest
from typer.testing import CliRunner

from sarto.launcher.cli import app
from sarto.launcher.terminal import out
from tests.synthetic_tasks import labelled_rows, task_files
from tests.tiny_models import tiny_model
from tests.user import QUICK, User


@pytest.fixture
def sarto(tmp_path, monkeypatch):
    """For a Slurm site. With no Slurm to ask, a dry run only warns."""
    user = User(tmp_path)
    user.write(QUICK)
    user.write({"backend": "slurm"}, "site")
    monkeypatch.chdir(tmp_path)
    environment = user.env | {"SARTO_SITE": "site.yaml", "PATH": str(tmp_path)}
    yield lambda *words: CliRunner().invoke(app, words, env=environment, catch_exceptions=False)
    assert not user.workspace.exists()


def test_a_dry_run_leads_with_the_stages_and_prints_the_scripts_only_when_asked(sarto):
    command = "run", "recipe.yaml", "finetune.ngrams.seeds=[1,2,3,4,5]"
    brief, whole = sarto(*command, "--dry-run"), sarto(*command, "--show-scripts")
    lines = brief.stdout.splitlines()
    assert [line.split()[0] for line in lines[:5]] == [
        *("Stage", "task/requests", "finetune/ngrams/linear-seed*", "ensemble/final", "report")
    ]
    assert "5 seeds (1-5)" in lines[2]
    assert ("#SBATCH" in brief.stdout, "--show-scripts" in brief.stderr) == (False, True)
    assert whole.stdout.splitlines()[:5] == lines[:5]
    assert whole.stdout.count("#!/bin/bash") == 3


@pytest.mark.parametrize(("splits", "steps"), [("train", 20 * 2), ("[train,dev]", 20 * 5)])
def test_the_steps_of_pretraining_on_a_task_follow_its_rows(sarto, tmp_path, splits, steps):
    rows = {"train": 60, "dev": 90, "test": 500}
    files = task_files(tmp_path, **{split: labelled_rows("ab", n, n) for split, n in rows.items()})
    overrides = [f"tasks.main.{split}={files[split]}" for split in rows]
    overrides += [f"encoders.base.base={tiny_model(tmp_path / 'tiny')}"]
    told = sarto("run", "accurate", *overrides, f"encoders.adapted.pretrain.splits={splits}", "--dry-run")
    assert f"pretrain/adapted: {steps} steps" in told.stdout


def test_a_narrow_terminal_wraps_the_job_and_keeps_the_name_whole(sarto, monkeypatch):
    monkeypatch.setattr(out, "_width", 55)
    told = sarto("run", "recipe.yaml", "finetune.ngrams.seeds=[1,2,3,4,5]", "--dry-run").stdout
    assert "finetune/ngrams/linear-seed* " in told
    assert "5 seeds (1-5)" not in told.splitlines()[2]


def test_submit_prints_its_script_only_when_asked_too(sarto):
    assert "#SBATCH" not in sarto("submit", "--dry-run", "--", "/bin/true").stdout
    assert "#SBATCH" in sarto("submit", "--show-scripts", "--", "/bin/true").stdout
