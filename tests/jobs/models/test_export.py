import json
import shutil
import subprocess
import sys

import numpy as np
import onnx_ir as ir
import pytest
import yaml
from scipy.special import ndtr
from transformers import pipeline

from sarto.configs.errors import InputError, SartoError
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.models.encoder_lineage import LineageStep, hub_parent
from sarto.jobs.models.export import export_model
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.models.onnx.export import compare_scores
from sarto.jobs.models.onnx.int8 import quantize
from sarto.jobs.models.onnx.predictor import open_session
from sarto.jobs.models.stream import evaluate_file
from sarto.jobs.tasks.predictions import inputs_of, read_scores
from sarto.launcher import api
from sarto.launcher.exporting import export


@pytest.mark.parametrize("name", ["vote", "tagger-vote"])
def test_an_exported_ensemble_scores_the_same_with_its_workspace_gone(trained, tmp_path, name):
    copy = shutil.copytree(trained.root, tmp_path / "workspace")
    (tmp_path / "link").symlink_to(copy / trained.models[name].relative_to(trained.root))
    export_model(tmp_path / "link", tmp_path / "first")
    shutil.rmtree(copy)
    export_model(tmp_path / "first", tmp_path / "second")
    assert (tmp_path / "second/README.md").read_text() == (tmp_path / "first/README.md").read_text()
    shutil.rmtree(tmp_path / "first")

    scores, _ = evaluate_file(tmp_path / "second", trained.dev_file(name))
    assert scores.items() <= read_scores(trained.models[name])["dev"].items()
    for path in (tmp_path / "second").rglob("*"):
        assert not path.is_symlink()
        assert path.name not in ("predictions", "record", "manifest.json")
        assert path.is_dir() or str(tmp_path.parent).encode() not in path.read_bytes(), path


def test_the_card_gives_base_data_settings_and_scores(trained, tmp_path):
    model = trained.models["romanised"]
    export_model(model, tmp_path)
    card = (tmp_path / "README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["base_model"] == ["tiny/xlm-roberta"]
    for fact in (
        "`tiny/xlm-roberta`, revision `0123abc`",
        "on a task's train and dev texts, `epochs` 3",
        "| train | `train.csv` | 96 |",
        "| `max_chars` | 40 |",
        "romanised and trimmed",
        f"| dev | 24 | {100 * read_scores(model)['dev']['weighted_f1']:.2f} |",
    ):
        assert fact in card


def test_a_classifier_gives_the_same_answers_in_transformers_pipeline(trained, tmp_path):
    export_model(trained.models["classifier"], tmp_path)
    texts = ["la good e", "il un bad", "XQZ song " * 100]
    theirs = pipeline("text-classification", str(tmp_path), truncation=True, device="cpu")(texts)
    for expected, ours in zip(theirs, api.predict(tmp_path, texts), strict=True):
        assert (ours["label"], ours["probability"]) == (
            expected["label"],
            pytest.approx(expected["score"], abs=1e-5),
        )


def test_a_tagger_gives_the_same_entities_in_transformers_pipeline(trained, tmp_path):
    export_model(trained.models["tagger"], tmp_path)
    text = "la banca nuovo per legge-atto di cliente."
    theirs = pipeline("token-classification", str(tmp_path), aggregation_strategy="first", device="cpu")(text)
    (ours,) = api.predict(tmp_path, [text])
    assert len(theirs) == 3
    assert [(e["start"], e["end"], e["label"], e["probability"]) for e in ours["entities"]] == [
        (e["start"], e["end"], e["entity_group"], pytest.approx(e["score"], abs=1e-5)) for e in theirs
    ]


def test_a_model_outside_its_store_says_what_its_card_cannot_know(trained, tmp_path):
    copy = shutil.copytree(trained.models["classifier"], tmp_path / "copy")
    export_model(copy, tmp_path / "model")
    assert "Base: not recorded" in (tmp_path / "model/README.md").read_text()


def test_an_export_overwrites_nothing_and_leaves_nothing_when_it_fails(trained, tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    with pytest.raises(InputError, match="not an empty folder"):
        export_model(trained.models["linear"], tmp_path)
    purged = shutil.copytree(trained.models["linear"], tmp_path / "purged")
    (purged / "ngrams.json").unlink()
    with pytest.raises(InputError, match=r"ngrams\.json is missing"):
        export_model(purged, tmp_path / "model")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.json", "purged"]
    assert json.loads((tmp_path / "notes.json").read_text()) == {}


def test_an_empty_folder_stays_empty_until_the_export_is_whole(trained, tmp_path, monkeypatch):
    """Otherwise, a kill would leave a folder that the next try refuses."""
    (folder := tmp_path / "model").mkdir()
    monkeypatch.setattr("sarto.jobs.models.export.model_card", lambda _: f"meanwhile {[*folder.iterdir()]}")
    export_model(trained.models["linear"], folder)
    assert (folder / "README.md").read_text() == "meanwhile []"
    assert list(tmp_path.iterdir()) == [folder]


def test_a_strangers_lineage_stays_text_on_a_card_and_a_damaged_one_is_named(trained, tmp_path):
    shutil.copytree(trained.root / "_store/base/bert", base := tmp_path / "base")
    (base / "manifest.json").unlink()
    steps = [{"model": "a`b", "revision": "1"}, {"summary": "See [this](x)\n# <script>"}]
    (base / "sarto_lineage.json").write_text(json.dumps({"format": 1, "steps": steps}))
    export(base, tmp_path / "first")
    expected = "- Base: `` a`b ``, revision `1`.\n- See \\[this\\](x)\\\\n# \\<script>\n"
    assert (tmp_path / "first/README.md").read_text().endswith(expected)
    (base / "sarto_lineage.json").write_text('{"format": 1, "steps": [{"text": 3}]}')
    export(base, tmp_path / "second")
    assert "sarto_lineage.json cannot be read" in (tmp_path / "second/README.md").read_text()


def test_the_hubs_parent_is_the_nearest_model_whose_weights_are_still_there():
    hub, shared, local = (
        LineageStep(model=name, revision=revision) for name, revision in (("a", "1"), ("b", "2"), ("c", None))
    )
    assert hub_parent([hub, LineageStep(summary="Trained."), local]) == "a"
    assert hub_parent([hub, shared]) == "b"
    assert hub_parent([hub, LineageStep(summary="Started anew.", keeps_weights=False), local]) is None


@pytest.fixture(scope="module")
def tagger_in_onnx(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    return folder, export(trained.models["weak-tagger"], folder, onnx=True)


@pytest.mark.slow
def test_a_tagger_in_onnx_gives_the_originals_numbers_and_names_no_path(trained, tagger_in_onnx):
    (folder, done), model = tagger_in_onnx, trained.models["weak-tagger"]
    sentences = [
        *inputs_of(open_task(trained.root / "_store/task/entities"), "dev"),
        ["\u200d", "😀", "</s>"],
    ]
    found, expected = (load_predictor(one).probabilities(sentences) for one in (folder, model))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert found.dtype == np.float32
    assert api.predict(folder, ["", " "]) == [{"entities": []}] * 2

    check = json.loads((folder / "onnx_check.json").read_text())
    assert check["original"] == check["exported"] == read_scores(model)["dev"]["micro_f1"]
    card = (folder / "README.md").read_text()
    assert done.check in card
    assert "import pipeline" not in card
    assert not list(folder.glob("*.safetensors"))
    assert b"site-packages" not in (folder / "model.onnx").read_bytes()


@pytest.mark.slow
def test_onnx_runs_without_torch_or_telemetry(trained, tagger_in_onnx, tmp_path):
    """The process ends before ONNX Runtime loads, if its telemetry has not been turned off by then."""
    script = """if True:
        import os, sys
        def watch(event, details):
            if event == "import" and details[0].startswith("onnxruntime"):
                os.environ.get("ORT_DISABLE_TELEMETRY") == "1" or os._exit(9)
        sys.addaudithook(watch)
        from sarto.launcher.cli import app
        app(["predict", *sys.argv[1:]], standalone_mode=False)
        app(["evaluate", *sys.argv[1:]], standalone_mode=False)
        print(sorted({"onnxruntime", "torch", "transformers"} & sys.modules.keys()))
    """
    command = [sys.executable, "-c", script, tagger_in_onnx[0], trained.dev_file("tagger")]
    env = {"HOME": str(tmp_path), "ORT_DISABLE_TELEMETRY": "0"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count('{"entities"') == 24
    assert f"{100 * read_scores(trained.models['weak-tagger'])['dev']['micro_f1']:.2f}" in done.stdout
    assert done.stdout.endswith("['onnxruntime']\n")
    assert not list(tmp_path.iterdir()), "ONNX Runtime stored a device id"


@pytest.mark.slow
def test_an_onnx_export_can_be_copied_and_is_refused_when_damaged(tagger_in_onnx, tmp_path):
    export(tagger_in_onnx[0], copy := tmp_path / "copy")
    assert api.predict(copy, ["la banca nuovo"]) == api.predict(tagger_in_onnx[0], ["la banca nuovo"])
    with pytest.raises(InputError, match="is an ONNX export already"):
        export(copy, tmp_path / "again", onnx=True)
    (copy / "model.onnx").write_bytes((copy / "model.onnx").read_bytes()[:999])
    with pytest.raises(InputError, match="cannot be loaded"):
        load_predictor(copy)


@pytest.mark.slow
def test_an_export_that_loses_too_much_is_refused(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("sarto.jobs.models.onnx.int8._LARGEST_WEIGHT", 0.4)  # Every weight rounds to 0.
    export(trained.models["classifier"], model := tmp_path / "model")
    with pytest.raises(InputError, match=r"no dev set to check int8 on.*--dev"):
        export(model, tmp_path / "int8", onnx=True, int8=True)
    with pytest.raises(
        SartoError, match=r"Weighted F1 on 24 dev rows .* loss of \d\d\.\d\d points.*--max-loss"
    ):
        export(model, tmp_path / "int8", onnx=True, int8=True, dev=trained.dev_file("classifier"))
    assert list(tmp_path.iterdir()) == [model]


def int8_product(rows, weight, folder, smoothed=False, gelu=False):
    given = ir.val("rows", ir.DataType.FLOAT, rows.shape)
    stored = ir.val("weight", ir.DataType.FLOAT, weight.shape, const_value=ir.tensor(weight, name="weight"))
    before = [ir.node("Gelu", [given])] * gelu
    node = ir.node("MatMul", [before[0].outputs[0] if gelu else given, stored])
    node.outputs[0].dtype = ir.DataType.FLOAT
    graph = ir.Graph(
        [given], node.outputs, nodes=[*before, node], initializers=[stored], opset_imports={"": 20}, name="g"
    )
    quantize(model := ir.Model(graph, ir_version=10), {given: rows} if smoothed else {})
    ir.save(model, folder / "model.onnx")
    return open_session(folder / "model.onnx").run(None, {"rows": rows})[0]


def test_smoothing_keeps_one_large_channel_from_drowning_the_others(tmp_path):
    draw = np.random.default_rng(0)
    rows, weight = (draw.normal(size=size).astype(np.float32) for size in ((40, 64), (64, 16)))
    rows[:, 0], weight[0] = 100 * rows[:, 0], weight[0] / 100

    def error(smoothed):
        found = int8_product(rows, weight, tmp_path, smoothed)
        return np.linalg.norm(found - rows @ weight) / np.linalg.norm(rows @ weight)

    assert error(True) < 0.04 < 0.1 < error(False)


def test_a_token_whose_activations_are_all_negative_is_not_clipped(tmp_path):
    draw = np.random.default_rng(0)
    rows, weight = (draw.normal(size=size).astype(np.float32) for size in ((1, 20, 64), (64, 16)))
    rows[:, :10] = -np.abs(rows[:, :10])
    expected = (rows * ndtr(rows)) @ weight
    errors = int8_product(rows, weight, tmp_path, gelu=True) - expected
    assert (np.linalg.norm(errors, axis=2) / np.linalg.norm(expected, axis=2)).max() < 0.04


@pytest.mark.parametrize("smoothed", [False, True])
def test_one_huge_weight_does_not_round_the_rest_of_its_channel_to_zero(tmp_path, smoothed):
    """As in mBERT's fifth layer, where it reads a neuron that is silent for most tokens."""
    draw = np.random.default_rng(0)
    rows, weight = (draw.normal(size=size).astype(np.float32) for size in ((2, 20, 64), (64, 16)))
    rows[..., 0], weight[0, [3, 11]] = 0, 600
    rows[..., 1] *= 4
    errors = int8_product(rows, weight, tmp_path, smoothed) - rows @ weight
    by_channel = np.linalg.norm(errors, axis=(0, 1)) / np.linalg.norm(rows @ weight, axis=(0, 1))
    assert by_channel[[3, 11]].max() < 1e-5 < by_channel[0] <= by_channel.max() < 0.05


@pytest.mark.parametrize(
    ("metric", "before", "after", "points"),
    [("macro_f1", 0.7, 0.695, 0.5), ("pearson", 0.8, 0.82, -2), ("rmse", 500, 515, 3), ("mae", 0, 0, 0)],
)
def test_a_loss_is_in_points_whichever_way_the_metric_runs(metric, before, after, points):
    assert compare_scores(metric, {"rows": 9, metric: before}, {metric: after}, 1)["loss"] == points


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("linear/linear", {"onnx": True}, "already runs without torch"),
        ("ensemble/linear-mean", {"onnx": True}, "no encoder to convert"),
        ("trial/fusion", {"onnx": True}, "is a fusion model"),
        ("ensemble/vote", {"onnx": True}, "member 2 of .* is a fusion model"),
        ("pretrain/adapted", {"onnx": True}, "is an encoder, and --onnx takes a fine-tuned model"),
        ("trial/classifier", {"int8": True}, "--int8 .* Add --onnx"),
        ("trial/classifier", {"onnx": True, "max_loss": float("nan")}, "0 or more"),
    ],
)
def test_what_cannot_be_onnx_is_refused_before_anything_is_written(
    trained, tmp_path, source, options, message
):
    with pytest.raises(InputError, match=message):
        export(trained.root / "_store" / source, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_without_the_extra_the_error_says_how_to_install_it(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match=r"need onnxscript.*pip install 'sarto\[onnx\]'"):
        export(trained.models["classifier"], tmp_path, onnx=True)
