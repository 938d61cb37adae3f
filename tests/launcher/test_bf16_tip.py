import json
import shlex

import pytest
from typer.testing import CliRunner

from sarto.launcher.bf16_tip import offer_for_nodes
from sarto.launcher.cli import app
from tests.user import REQUESTS


@pytest.fixture
def sarto(tmp_path, monkeypatch):
    """Runs a command on a machine without GPUs, whose CPU has these flags. Returns its tip, if any."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("SARTO_SITE", "local")
    monkeypatch.setattr("sarto.jobs.encoders.cpu_features.CPU_INFO", tmp_path / "cpuinfo")

    def run(flags, *words):
        (tmp_path / "cpuinfo").write_text(f"flags : avx2 avx512f {flags} aes\n")
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return next((line for line in done.stderr.splitlines() if line.startswith("tip:")), None)

    return run


def test_init_offers_bf16_only_where_this_cpu_has_it_and_will_compute(sarto, tmp_path, monkeypatch):
    assert "precision: bf16" in sarto("amx_bf16", "init", "demo")
    assert not sarto("avx512_fp16", "init", "demo", "-o", "plain.yaml")
    (tmp_path / "site.yaml").write_text("backend: slurm")
    monkeypatch.setenv("SARTO_SITE", "site.yaml")
    assert not sarto("amx_bf16", "init", "demo", "-o", "on-a-login-node.yaml")


@pytest.mark.parametrize(
    ("device", "able", "offered"),
    [("CPU", [True, True], True), ("CPU", [True, False], False), ("NVIDIA H100", [True], False)],
)
def test_doctor_offers_it_where_every_rank_trains_on_such_a_cpu(capsys, device, able, offered):
    offer_for_nodes(device, [{"bf16": one} for one in able])
    assert ("precision: bf16" in capsys.readouterr().err) == offered


def test_a_dry_run_names_the_overrides_and_they_end_the_tip(sarto, tmp_path, small_model):
    recipe = {
        "tasks": {"t": REQUESTS},
        "encoders": {"e": {"base": str(small_model), "pretrain": {"task": "t"}}},
        "finetune": {
            "main": {"task": "t", "encoders": ["e"]},
            "exact": {"task": "t", "encoders": ["e"], "precision": "fp32"},
            "ngrams": {"task": "t", "model": "linear"},
        },
    }
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    dry_run = ("run", "recipe.yaml", "--dry-run")
    overrides = shlex.split(sarto("avx512_bf16", *dry_run).split("`")[1])
    assert overrides == ["encoders.e.pretrain.precision=bf16", "finetune.main.precision=bf16"]
    assert not sarto("avx512_bf16", *dry_run, *overrides)
    assert not sarto("", *dry_run)
