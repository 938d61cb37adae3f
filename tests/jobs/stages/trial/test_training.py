"""What a trial learns, keeps and refuses."""

import json
import shutil
from itertools import groupby

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from sarto.configs.errors import InputError, SartoError
from sarto.configs.schema.task import Task
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.models.network.predictor import load_network_predictor
from sarto.jobs.runtime.curves import read_curves
from sarto.jobs.runtime.monitor import Interrupted, Monitor
from sarto.jobs.stages.task.stage import build_task
from sarto.jobs.tasks.predictions import inputs_of, read_probabilities, read_scores
from tests.monitors import Fault
from tests.stage_files import published
from tests.tiny_models import tiny_model
from tests.tiny_tasks import classification_task, fit


def probabilities(model, task, split):
    return load_network_predictor(model, gpu=False).probabilities(inputs_of(open_task(task), split))


def test_a_trial_learns_and_leaves_a_model_with_predictions_scores_and_curves(task, encoder, tmp_path):
    result = fit(task, encoder, tmp_path, epochs=5)
    out = tmp_path / "out"
    assert result.score > 0.9
    assert read_scores(out)["dev"]["weighted_f1"] == result.score
    assert read_scores(out)["test"] is None
    predicted = [json.loads(line) for line in (out / "predictions/test.jsonl").read_text().splitlines()]
    assert [row["id"] for row in predicted] == [f"test-{number}" for number in range(12)]
    curves = read_curves(out / "record")
    assert [point["dev_score"] for point in curves if "epoch" in point] == [
        f["score"] for f in result.history
    ]
    losses = [point["loss"] for point in curves if "loss" in point]
    assert losses[-1] < losses[0] / 2
    for name, content in published(out).items():
        assert str(encoder.parent).encode() not in content, name


def test_a_trial_says_when_it_scores_and_predicts_instead_of_training(task, encoder, tmp_path):
    phases = []

    class Listening(Monitor):
        def note(self, **figures):
            phases.append(figures["phase"])

    fit(task, encoder, tmp_path, monitor=Listening(), epochs=2)
    assert [phase for phase, _ in groupby(phases)] == ["train", "scoring"] * 2 + ["predicting test"]


def test_the_best_epoch_by_the_chosen_metric_is_kept_and_not_the_last(task, encoder, tmp_path):
    result = fit(task, encoder, tmp_path / "whole", epochs=8, metric="accuracy")
    accuracies = [figures["accuracy"] for figures in result.history]
    assert [figures["score"] for figures in result.history] == accuracies
    assert 1 < result.best_epoch == accuracies.index(max(accuracies)) + 1 < 8
    assert read_model_info(tmp_path / "whole/out").best_epoch == result.best_epoch

    stopped = fit(
        task,
        encoder,
        tmp_path / "cut",
        epochs=8,
        metric="accuracy",
        on_epoch=lambda n, _: n < result.best_epoch,
    )
    assert stopped.history == result.history[: result.best_epoch]
    assert published(tmp_path / "whole/out") == published(tmp_path / "cut/out")


def test_a_sweeps_trial_writes_no_model_and_never_reads_test(task, encoder, tmp_path):
    copy = shutil.copytree(task, tmp_path / "task")
    (copy / "test.arrow").unlink()
    heard = []
    result = fit(copy, encoder, tmp_path / "trial", keep=False, on_epoch=lambda *a: heard.append(a) or True)
    assert heard == list(enumerate(result.history, start=1))
    assert len(heard) == 3
    assert not list(tmp_path.rglob("*.safetensors"))


def test_another_seed_gives_another_model(task, encoder, tmp_path):
    for seed in (1, 2):
        fit(task, encoder, tmp_path / str(seed), seed=seed, epochs=1)
    assert not np.allclose(
        *(read_probabilities(tmp_path / f"{seed}/out", "dev") for seed in (1, 2)), atol=1e-3
    )


@pytest.mark.slow
def test_a_refit_trains_on_dev_too_but_stores_the_dev_predictions_from_before(encoder, tmp_path):
    task, settings = classification_task(tmp_path / "data", dev_label="only-in-dev")
    plain = fit(task, encoder, tmp_path / "plain")
    assert fit(task, encoder, tmp_path / "refit", refit=True) == plain
    out = tmp_path / "refit/out"
    assert read_scores(out)["dev"] == read_scores(tmp_path / "plain/out")["dev"]
    np.testing.assert_array_equal(read_probabilities(out, "test"), probabilities(out, task, "test"))

    both = tmp_path / "both.csv"
    dev_rows = (tmp_path / "data/dev.csv").read_text().splitlines(keepends=True)[2:]
    both.write_text((tmp_path / "data/train.csv").read_text() + "".join(dev_rows))
    build_task(settings.model_copy(update={"train": str(both)}), tmp_path / "joined")
    joined = fit(
        tmp_path / "joined", encoder, tmp_path / "by-hand", on_epoch=lambda n, _: n < plain.best_epoch
    )
    assert joined.best_epoch == plain.best_epoch
    expected = read_probabilities(tmp_path / "by-hand/out", "test")
    np.testing.assert_allclose(read_probabilities(out, "test"), expected, atol=1e-4)


def test_a_loss_that_is_not_a_number_fails_with_its_step_and_a_remedy(task, encoder, tmp_path):
    with pytest.raises(SartoError, match=r"loss became nan at step \d of 36.*Lower `lr`"):
        fit(task, encoder, tmp_path, lr=1e30)
    assert not (tmp_path / "out/sarto_model.json").exists()


@pytest.mark.parametrize("family", ["bert", "xlm-roberta"])
def test_a_fine_tuned_base_keeps_its_output_layer_only_for_the_same_labels(task, tmp_path, family):
    def output_layer(name, encoder, **settings):
        fit(task, encoder, tmp_path / name, epochs=1, **settings)
        weights = load_file(tmp_path / name / "out/model.safetensors")
        return weights["classifier.weight" if family == "bert" else "classifier.out_proj.weight"]

    first, base = output_layer("first", tiny_model(tmp_path / "base", family)), tmp_path / "first/out"
    assert torch.allclose(output_layer("same", base, lr=1e-9), first, atol=1e-6)
    config = json.loads((base / "config.json").read_text())
    other = {"id2label": {"0": "x", "1": "y", "2": "z"}, "label2id": {"x": 0, "y": 1, "z": 2}}
    (base / "config.json").write_text(json.dumps(config | other))
    assert not torch.allclose(output_layer("other", base, lr=1e-9), first, atol=1e-2)


def test_an_encoder_that_lacks_weights_is_refused_and_not_filled_with_noise(task, encoder, tmp_path):
    broken = shutil.copytree(encoder, tmp_path / "broken")
    weights = load_file(encoder / "model.safetensors")
    save_file(
        {name: w for name, w in weights.items() if "layer.1." not in name}, broken / "model.safetensors"
    )
    with pytest.raises(InputError, match="16 of the encoder's weights are missing"):
        fit(task, broken, tmp_path)


@pytest.mark.parametrize("settings", [{"model": "fusion"}, {"max_chars": 300}, {"head": "pooler"}])
def test_settings_that_cannot_tag_entities_are_refused(entities, encoder, tmp_path, settings):
    with pytest.raises(InputError, match=f"Remove `{next(iter(settings))}`"):
        fit(entities, encoder, tmp_path, **settings)


def test_a_trial_that_asked_for_a_gpu_never_trains_on_the_cpu(task, encoder, tmp_path):
    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(SartoError, match="asked for GPUs"):
        fit(task, encoder, tmp_path, gpu=True)


@pytest.mark.slow
def test_a_real_encoder_beats_the_majority_class_on_kannada(real_data, small_model, tmp_path):
    files = {
        split: str(next((real_data / "dravidian").glob(f"kannada*{split}*"))) for split in ("train", "dev")
    }
    build_task(Task(**files), tmp_path / "task")
    result = fit(tmp_path / "task", small_model, tmp_path, epochs=1, batch_size=32, lr=5e-4, max_chars=300)
    counts = open_task(tmp_path / "task").splits["dev"]
    assert result.history[0]["accuracy"] > max(counts["labels"].values()) / counts["rows"] + 0.05


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize(
    ("kind", "model"), [("task", "transformer"), ("task", "fusion"), ("entities", "transformer")]
)
def test_a_gpu_trial_learns_resumes_and_predicts_as_the_cpu_does(
    request, encoder, tmp_path, kind, model, precision
):
    task = request.getfixturevalue(kind)
    settings = {"gpu": True, "model": model, "precision": precision, "epochs": 8}
    with pytest.raises(Interrupted):
        fit(task, encoder, tmp_path, monitor=Fault(Interrupted, 20), **settings)
    assert fit(task, encoder, tmp_path, **settings).score > 0.85
    for split in ("dev", "test"):
        stored = read_probabilities(tmp_path / "out", split)
        np.testing.assert_allclose(probabilities(tmp_path / "out", task, split), stored, atol=2e-3)
