import pytest
from typer.testing import CliRunner

from sarto.launcher.cli import app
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


def test_submit_prints_its_script_only_when_asked_too(sarto):
    assert "#SBATCH" not in sarto("submit", "--dry-run", "--", "/bin/true").stdout
    assert "#SBATCH" in sarto("submit", "--show-scripts", "--", "/bin/true").stdout
