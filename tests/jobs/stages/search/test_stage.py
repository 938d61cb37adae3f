"""Sweeps over real models, with no cluster."""

import json

import pytest

from sarto.configs.schema.training import Training
from sarto.jobs.models import linear
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.search import KIND, SearchSettings
from sarto.jobs.stages.search.winner import resolve
from tests.jobs.sweep.in_process import without_cluster
from tests.jobs.sweep.inputs import small_task
from tests.tiny_models import tiny_model


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return small_task(tmp_path_factory.mktemp("inputs"))


def swept(folder, inputs, training, **search):
    context = Context("sweep", SearchSettings(training=training, search=search, seed=1), inputs, folder)
    context.out.mkdir(parents=True)
    with without_cluster():
        KIND.run(context)
    return context, json.loads((context.out / "search.json").read_text())


def test_the_linear_model_is_swept_too(tmp_path, task, capsys):
    search = {"method": "grid", "early_stopping": "asha", "space": {"linear_c": {"choice": [1e-6, 10, 1e-7]}}}
    _, result = swept(tmp_path, {"task": task}, {"model": "linear"}, **search)
    assert result["winner"] == 2
    log = capsys.readouterr().out
    assert "trial-2: linear_c 10" in log
    assert f"weighted_f1 {result['trials'][1]['score']:.4f}" in log
    for trial in result["trials"]:
        training = Training(model="linear", **trial["settings"])
        expected = linear.train(task, training, 1, out=None, monitor=Monitor())["score"]
        assert (trial["state"], trial["score"], trial["encoder"]) == ("finished", expected, None)


@pytest.mark.slow
def test_the_winners_settings_and_encoder_are_applied_and_no_checkpoint_is_kept(tmp_path, task):
    encoders = [tiny_model(tmp_path / name) for name in ("first", "second")]
    inputs = {"task": task, "encoder.0": encoders[0], "encoder.1": encoders[1]}
    search = {"method": "grid", "early_stopping": "asha", "space": {"lr": {"choice": [1e-2, 1e-9]}}}
    context, result = swept(
        tmp_path / "sweep", inputs, {"epochs": 4, "batch_size": 4}, grace_epochs=3, **search
    )
    assert {trial["state"] for trial in result["trials"]} == {"finished", "stopped"}
    assert not list(context.scratch.glob("trial-*"))
    training, encoder = resolve(
        Context("seed", context.settings, {**inputs, "search": context.out}, tmp_path)
    )
    assert (training.lr, training.batch_size) == (1e-2, 4)
    assert encoder == encoders[result["trials"][result["winner"] - 1]["encoder"]]
