"""Multi-label, regression and pairs, from the user's files to the report and the export."""

import csv
import json
import random
import re
import shutil

import numpy as np
import onnx
import pytest
import yaml
from scipy import stats
from sklearn import metrics
from typer.testing import CliRunner

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_recipe
from sarto.corpus.labelled.labels import TextPair
from sarto.jobs.models.export import export_model
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.models.stream import evaluate_file
from sarto.jobs.reporting.chapter import Chart, Fold
from sarto.jobs.tasks.predictions import read_probabilities, read_scores
from sarto.launcher import api
from sarto.launcher.cli import app
from sarto.launcher.report.gather import gather
from sarto.launcher.report.page import sections_of, tables_in
from tests.computed_run import computed_run
from tests.tiny_models import tiny_model
from tests.tiny_tasks import FILLER

pytestmark = pytest.mark.slow

NAMES = ["song", "good", "bad"]
PRICES = {"banca": 20_000, "legge": 30_000, "conto": 50_000}
PAIR = {"text": "ask", "text_pair": "offer"}
TASKS = {
    "topics": {"kind": "multilabel", "labels": NAMES, "columns": {"text": "ask", "label": "topics"}},
    "price": {"kind": "regression", "columns": PAIR | {"label": "price"}},
    "side": {"columns": PAIR | {"label": "side"}},
}
MODELS = ["finetune/{}/tiny-seed1", "finetune/{}-ngrams/linear-seed1", "ensembles/{}"]


def write_rows(file, count):
    """A word in `ask` gives each topic. The price and the side depend on which text has which word."""
    draw, rows = random.Random(count), [["ask", "offer", "topics", "price", "side"]]
    for _ in range(count):
        topics = [n for n in range(3) if draw.random() < 0.35]
        asked, offered = draw.sample(list(PRICES), 2)
        ask = [asked, *(NAMES[n] for n in topics), *draw.choices(FILLER, k=2)]
        offer = [offered, *draw.choices(FILLER, k=2)]
        price = f"{PRICES[offered] + 500 * draw.random():.1f}".replace(".", ",")
        rows.append([" ".join(ask), " ".join(offer), ",".join(map(str, topics)), price, offered])
    with file.open("w", newline="") as sink:
        csv.writer(sink, delimiter=";").writerows(rows)
    return str(file)


def recipe_in(folder, **changes):
    files = {"train": write_rows(folder / "train.csv", 160), "dev": write_rows(folder / "dev.csv", 40)}
    network = {"encoders": ["tiny"], "epochs": 4, "batch_size": 8, "lr": 5e-3}
    groups = {name: {"task": name, **network} for name in TASKS}
    groups |= {f"{name}-ngrams": {"task": name, "model": "linear"} for name in TASKS}
    groups["price"]["metric"] = "rmse"
    groups["price-ngrams"] |= {"metric": "mae", "search": {"space": {"linear_c": {"choice": [0.01, 10]}}}}
    groups["fused"] = {"task": "price", **network, "model": "fusion", "epochs": 1, "batch_size": 32}
    ensembles = {name: {"members": [name, f"{name}-ngrams"]} for name in TASKS}
    ensembles["picked"] = {"members": ["fused", "price-ngrams"], "method": "greedy", "metric": "rmse"}
    recipe = {
        "tasks": {name: files | task for name, task in TASKS.items()},
        "encoders": {"tiny": {"base": str(folder)}, "tapt": {"base": "tiny", "pretrain": {"task": "price"}}},
        "finetune": groups,
        "ensembles": ensembles,
        "report": {"metric": "rmse"},
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    return load_recipe(folder / "recipe.yaml", [f"{key}={value}" for key, value in changes.items()])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    tiny_model(folder / "tiny", dropout=0)
    recipe = recipe_in(folder, **{"encoders.tiny.base": folder / "tiny"})
    return computed_run(folder / "runs", recipe, leave_out=["pretrain/tapt"])


@pytest.fixture(scope="module")
def dev(run):
    with open(run.recipe().tasks["price"].dev) as file:  # noqa: PTH123
        return file.name, list(csv.DictReader(file, delimiter=";"))


def sarto(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize("model", MODELS)
def test_predicted_labels_give_scikit_learn_the_stored_scores(run, dev, model):
    folder, (file, rows) = run.folder / model.format("topics"), dev
    answers = [json.loads(line)["labels"] for line in sarto("predict", folder, file).splitlines()]
    gold = [[str(n) in row["topics"] for n in range(3)] for row in rows]
    given, stored = [[name in answer for name in NAMES] for answer in answers], read_scores(folder)["dev"]
    assert stored["macro_f1"] == pytest.approx(metrics.f1_score(gold, given, average="macro"))
    assert stored["macro_f1"] > 0.9
    assert [] in answers


@pytest.mark.parametrize("model", MODELS)
def test_predicted_values_are_in_the_users_unit_and_give_scipy_the_stored_scores(run, dev, model):
    folder, (file, rows) = run.folder / model.format("price"), dev
    answers = [json.loads(line)["value"] for line in sarto("predict", folder, file).splitlines()]
    gold, stored = [float(row["price"].replace(",", ".")) for row in rows], read_scores(folder)["dev"]
    assert stored["pearson"] == pytest.approx(stats.pearsonr(gold, answers).statistic)
    assert stored["rmse"] == pytest.approx(metrics.root_mean_squared_error(gold, answers), rel=1e-4)
    assert stored["rmse"] < np.std(gold) / 3


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("model", MODELS)
def test_an_export_remembers_how_to_read_and_scores_as_the_run_did(run, dev, task, model, tmp_path):
    export_model(folder := run.folder / model.format(task), tmp_path)
    scores, stored = evaluate_file(tmp_path, dev[0])[0], read_scores(folder)["dev"]
    numbers = {name: value for name, value in scores.items() if isinstance(value, float)}
    assert len(numbers) == 4
    assert numbers == pytest.approx({name: stored[name] for name in numbers}, rel=1e-3)


@pytest.mark.parametrize("task", TASKS)
def test_transformers_pipeline_gives_the_same_numbers_also_for_a_pair_that_is_cut(run, dev, task, tmp_path):
    from transformers import pipeline

    export_model(folder := run.folder / MODELS[0].format(task), tmp_path)
    pairs = [(row["ask"], row["offer"]) for row in dev[1]] + [("la banca", "legge " + "il " * 90)]
    texts = [ask for ask, _ in pairs] if task == "topics" else pairs
    inputs = texts if task == "topics" else [{"text": ask, "text_pair": offer} for ask, offer in pairs]
    theirs = pipeline("text-classification", str(tmp_path), truncation=True, top_k=None, device="cpu")(inputs)
    ours = [
        answer.get("probabilities", answer) for answer in api.predict(tmp_path, texts, probabilities=True)
    ]
    assert ours == [
        pytest.approx({e["label"]: e["score"] for e in row}, rel=1e-5, abs=1e-5) for row in theirs
    ]
    found = [list(row.values()) for row in ours[:-1]]
    np.testing.assert_allclose(found, read_probabilities(folder, "dev"), rtol=1e-5, atol=1e-5)


def test_less_error_wins_the_epoch_the_sweep_the_selection_and_the_report(run):
    results = gather(run)
    curve = map(json.loads, (run.folder / "finetune/price/tiny-seed1/record/curves.jsonl").open())
    errors = [point["dev_rmse"] for point in curve if "epoch" in point]
    models = {model["name"]: model for model in results["tasks"]["price"]["models"]}
    rmse = {name: model["scores"]["dev"]["rmse"]["mean"] for name, model in models.items()}
    assert rmse["price"] == min(errors) < max(errors)
    assert models["price-ngrams"]["settings"]["linear_c"] == 10
    assert rmse["picked (greedy)"] <= rmse["price-ngrams"] < rmse["fused"]
    assert [task["metric"] for task in results["tasks"].values()] == ["rmse", "weighted_f1", "macro_f1"]

    sections = sections_of(run, results)
    cells = {t.name: {row[0].text: row[1:] for row in t.rows} for t in tables_in(sections)}
    [best] = [name for name, row in cells["scores.price.dev"].items() if row[1].strong]
    assert rmse[best.rstrip(" *†‡")] == min(rmse.values())
    assert cells["comparison.price.dev"]["fused"][-1].text == "worse"
    assert cells["scores.price.dev"]["mean of train"][3].text == "0.000"
    mae = models["price-ngrams"]["scores"]["dev"]["mae"]["mean"]
    assert float(cells["sweeps"]["price-ngrams"][-1].text.replace(",", "")) == pytest.approx(mae, rel=1e-3)
    folds = [block for part in sections for block in part.blocks if isinstance(block, Fold)]
    assert sum(isinstance(fold.blocks[0], Chart) for fold in folds) == len(models)


def test_pretraining_on_a_task_reads_both_texts_of_each_pair(run):
    [(_, folder)] = run.outputs("tokenize")
    assert (
        json.loads((folder / "tokens.json").read_text())["domains"]["task"]["train"]["sentences"] == 2 * 160
    )


def test_the_commands_show_pairs_lists_and_values(run, dev, tmp_path):
    file, [row, *_] = dev
    topics, price = (run.folder / MODELS[1].format(task) for task in ("topics", "price"))
    (new := tmp_path / "new.jsonl").write_text('{"text": "banca bad song", "text_pair": "conto"}')
    assert sarto("predict", topics, new, "--format", "csv").splitlines()[1] == ",song|bad,banca bad song"
    [answer] = csv.DictReader(sarto("predict", price, new, "--format", "csv").splitlines())
    assert (answer["text_pair"], float(answer["value"])) == ("conto", pytest.approx(50_000, rel=0.2))
    assert sarto("evaluate", price, file).split()[:5] == ["Rows", "Pearson", "Spearman", "MAE", "RMSE"]
    flags = ["--text-column", "ask", "--text-pair-column", "offer", "--label-column", "price"]
    first = json.loads(sarto("inspect", file, "--kind", "regression", "--json", *flags))["first_rows"][0]
    assert (first["text_pair"], first["value"]) == (row["offer"], float(row["price"].replace(",", ".")))


def test_a_model_is_never_given_other_inputs_than_it_learnt_from(run, tmp_path):
    topics, price = (run.folder / MODELS[1].format(task) for task in ("topics", "price"))
    (file := tmp_path / "new.csv").write_text("text,label\nbanca,3\n")
    with pytest.raises(InputError, match="takes pairs of texts"):
        evaluate_file(price, file)
    file.write_text("text,text_pair,label\nbanca good,bad,1\n")
    scores, [warning] = evaluate_file(topics, file)
    assert (scores["accuracy"], "the second of each pair is left out" in warning) == (1, True)
    with pytest.raises(InputError, match=r"texts\[1\] is one text"):
        api.predict(price, [("a", "b"), "ab"])
    with pytest.raises(InputError, match=r"texts\[0\] is a pair"):
        api.predict(topics, [("a", "b")])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"finetune.price.metric": "accuracy"}, "a regression task has no `accuracy`"),
        ({"finetune.price.class_weights": "sqrt"}, "no classes to weigh"),
        ({"ensembles.topics.metric": "mae"}, "a multilabel task has no `mae`"),
    ],
)
def test_a_setting_that_the_kind_lacks_is_refused_on_loading(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        recipe_in(tmp_path, **changes)


@pytest.mark.parametrize(("model", "task"), [(MODELS[2], "topics"), (MODELS[0], "price")])
def test_int8_keeps_the_answers_and_no_row_depends_on_another(run, dev, model, task, tmp_path):
    sarto("export", folder := run.folder / model.format(task), tmp_path, "--onnx", "--int8", "--max-loss", 5)
    pairs = [(row["ask"], row["offer"]) for row in dev[1]] + [("la 😀", "legge " + "il " * 90), ("", "")]
    inputs = [TextPair(*pair) if task == "price" else " ".join(pair) for pair in pairs]
    [graph] = tmp_path.rglob("model.onnx")
    int8 = load_predictor(graph.parent)
    expected = load_predictor(run.folder / MODELS[0].format(task)).probabilities(inputs)
    found, spread = int8.probabilities(inputs), np.ptp(expected)
    assert 1e-5 < np.abs(found - expected).max() / spread < 0.05
    alone = np.concatenate([int8.probabilities([one]) for one in inputs])
    np.testing.assert_allclose(alone, found, rtol=0, atol=1e-5 * spread)

    check = json.loads((tmp_path / "onnx_check.json").read_text())
    metric = {"topics": "macro_f1", "price": "rmse"}[task]
    assert check["original"] == pytest.approx(read_scores(folder)["dev"][metric], rel=1e-3)
    assert check["exported"] == pytest.approx(evaluate_file(tmp_path, dev[0])[0][metric])
    matrices = [one for one in onnx.load(graph).graph.initializer if len(one.dims) == 2]
    assert sum(one.data_type == onnx.TensorProto.INT8 for one in matrices) == 1 + 2 * 6
    assert [output.name for output in onnx.load(graph).graph.output] == ["logits"]


def test_an_exported_run_works_with_its_workspace_gone(run, dev, tmp_path):
    workspace = shutil.copytree(run.folder.parent, tmp_path / "runs", symlinks=True)
    done = CliRunner().invoke(app, ["export", run.name, str(tmp_path / "out"), "--workspace", str(workspace)])
    assert "left out, as unfinished or purged: encoders/tapt." in done.output
    shutil.rmtree(workspace)
    out = (tmp_path / "out").rename(tmp_path / "moved")

    assert not [path for path in out.rglob("*") if path.is_symlink() or path.suffix == ".arrow"]
    assert {link for link in run.plan["links"] if not (out / link).is_dir()} == {"encoders/tapt"}
    assert all((out / link).exists() for link in re.findall(r"\]\((.*?)\)", (out / "README.md").read_text()))
    for model in ("ensembles/price", "finetune/price/tiny-seed1"):
        stored = read_scores(run.folder / model)["dev"]["rmse"]
        assert evaluate_file(out / model, dev[0])[0]["rmse"] == pytest.approx(stored, rel=1e-3)
        assert (read_probabilities(out / model, "dev") == read_probabilities(run.folder / model, "dev")).all()
    assert (out / model / "model.safetensors").samefile(out / "ensembles/price/members/1/model.safetensors")
    assert json.loads((out / "results.json").read_text())["tasks"].keys() == TASKS.keys()
    assert load_recipe(out / "recipe.yaml") == run.recipe()
