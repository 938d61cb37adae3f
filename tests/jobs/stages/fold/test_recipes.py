"""Folds, stacks, thresholds, calibration and averaging, from a recipe to its report and exports."""

import json
import random
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from transformers import AutoModelForSequenceClassification

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_recipe
from sarto.configs.schema.site import Site
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.models.export import export_model
from sarto.jobs.models.folder import read_model_info
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.models.stream import evaluate_file
from sarto.jobs.models.thresholds import label_thresholds
from sarto.jobs.stages.kinds import KINDS, plan_recipe, resource_class
from sarto.jobs.tasks.predictions import gold_of, inputs_of, read_probabilities, read_scores
from sarto.launcher import api
from sarto.launcher.planning.grouping import plan_jobs
from sarto.launcher.report.gather import gather
from sarto.launcher.report.write import write_report
from tests.computed_run import computed_run
from tests.synthetic_tasks import labelled_rows, tagged_rows, task_files
from tests.tiny_models import tiny_model

pytestmark = pytest.mark.slow

QUICK = {"encoders": ["tiny"], "epochs": 2, "lr": 5e-3, "batch_size": 12}
SWEEP = {"space": {"linear_c": {"choice": [0.01, 10]}}}


def with_labels(row):
    return {"text": row["text"], "labels": row["label"] + ",long" * (len(row["text"]) > 48)}


def with_value(row):
    first, _, second = row["text"].partition(" ")
    return {"text": first, "text_pair": second, "label": 100 + 10 * "abc".index(row["label"])}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("folded")


@pytest.fixture(scope="module")
def values(folder):
    rows = {"train": labelled_rows("abc", 120, 1), "dev": labelled_rows("abc", 60, 2)}

    def task(name, kind, change):
        return task_files(folder / name, **{s: list(map(change, r)) for s, r in rows.items()}) | {
            "kind": kind
        }

    return {
        "tasks": {
            "topics": task_files(folder / "topics", **rows, test=labelled_rows("abc", 30, 3)),
            "moods": task("moods", "multilabel", with_labels),
            "ratings": task("ratings", "regression", with_value),
            "acts": task_files(folder / "acts", train=tagged_rows(60, 1), dev=tagged_rows(30, 2)),
        },
        "encoders": {"tiny": {"base": str(tiny_model(folder / "tiny"))}},
        "finetune": {
            "folded": {"task": "topics", **QUICK, "folds": 3, "thresholds": "macro_f1"},
            "ngrams": {"task": "topics", "model": "linear"},
            "seeds": {"task": "topics", **QUICK, "seeds": [1, 2], "average": True, "calibrate": True},
            "moods": {"task": "moods", **QUICK},
            "mood-line": {"task": "moods", "model": "linear", "max_chars": 8},
            "mood-grams": {"task": "moods", "model": "linear", "folds": 2, "seeds": [1, 2], "max_chars": 8},
            "ratings": {"task": "ratings", **QUICK, "folds": 2, "average": True, "metric": "rmse"},
            "rating-grams": {"task": "ratings", "model": "linear", "folds": 2, "search": SWEEP},
            "tagger": {"task": "acts", **QUICK, "folds": 2},
        },
        "ensembles": {
            "final": {"members": ["folded", "ngrams"], "method": "stack", "calibrate": True},
            "picked": {"members": ["folded", "ngrams"], "method": "greedy"},
            "mixed": {"members": ["folded", "seeds"], "method": "greedy"},
            "moods": {"members": ["mood-grams"], "method": "stack"},
            "mood-vote": {"members": ["moods", "mood-grams"]},
            "ratings": {"members": ["ratings", "rating-grams"], "method": "stack"},
            "tags": {"members": ["tagger"], "method": "stack", "thresholds": True, "calibrate": True},
        },
    }


def loaded(folder, values, *overrides, name="recipe"):
    (folder / f"{name}.yaml").write_text(json.dumps(values))
    return load_recipe(folder / f"{name}.yaml", overrides)


def planned(*arguments):
    recipe, site = loaded(*arguments), Site(backend="local")
    return plan_recipe(
        recipe, site, {name: kind.find(recipe, site, []) for name, kind in KINDS.items()}
    ).stages


@pytest.fixture(scope="module")
def run(folder, values):
    return computed_run(folder / "runs", loaded(folder, values))


@pytest.fixture(scope="module")
def results(run):
    write_report(run, gather(run), run.folder)
    return json.loads((run.folder / "results.json").read_text())


def macro_f1(probabilities, truth, thresholds):
    return f1_score(truth, probabilities >= thresholds, average="macro")


def row_of(results, task, name):
    return next(model for model in results["tasks"][task]["models"] if model["name"] == name)


@pytest.mark.parametrize(
    ("task", "model", "row"),
    [
        ("topics", "finetune/folded", "folded"),
        ("topics", "finetune/seeds/tiny-average", "seeds (average)"),
        ("topics", "ensembles/final", "final (stack)"),
        ("moods", "finetune/moods/tiny-seed1", "moods"),
        ("moods", "ensembles/moods", "moods (stack)"),
        ("moods", "ensembles/mood-vote", "mood-vote (vote)"),
        ("ratings", "finetune/ratings/tiny-average", "ratings (average)"),
        ("ratings", "ensembles/ratings", "ratings (stack)"),
        ("acts", "ensembles/tags", "tags (stack)"),
    ],
)
def test_a_model_and_its_export_give_the_reports_scores(run, results, values, tmp_path, task, model, row):
    export_model(run.folder / model, tmp_path / "export")
    metric = results["tasks"][task]["metric"]
    reported = row_of(results, task, row)["scores"]["dev"][metric]
    for place in (run.folder / model, tmp_path / "export"):
        scores, _ = evaluate_file(place, values["tasks"][task]["dev"])
        assert scores[metric] == pytest.approx(reported["mean"], abs=1e-5)
    assert reported["interval"][0] <= reported["mean"] <= reported["interval"][1]


def test_each_row_of_train_is_predicted_by_the_model_that_did_not_learn_it(run):
    for group, name, folds in (("folded", "topics", 3), ("tagger", "acts", 2)):
        task, model = open_task(run.folder / "tasks" / name), run.folder / "finetune" / group
        inputs = inputs_of(task, "train")
        ends = np.cumsum([len(given) if name == "acts" else 1 for given in inputs])
        stored = np.split(read_probabilities(model / "tiny-seed1", "out_of_fold"), ends[:-1])
        for number in range(1, folds + 1):
            learnt = set(open_task(run.output(*run.select(f"fold/{name}/{number}of{folds}"))).keys("train"))
            rows = [row for row, key in enumerate(task.keys("train")) if key not in learnt]
            found = load_predictor(model / f"tiny-seed1-fold{number}").probabilities(
                [inputs[r] for r in rows]
            )
            np.testing.assert_allclose(np.concatenate([stored[r] for r in rows]), found, atol=1e-5)


def test_with_folds_the_labels_of_dev_choose_nothing(run, folder, values):
    dev = labelled_rows("abc", 60, 2)
    spoilt = [row | {"label": random.Random(n).choice("abc")} for n, row in enumerate(dev)]
    files = values["tasks"]["topics"] | {"dev": task_files(folder / "spoilt", train=spoilt)["train"]}
    only = {
        "tasks": {"topics": files},
        "finetune": {name: values["finetune"][name] for name in ("folded", "ngrams")},
        "ensembles": {name: values["ensembles"][name] for name in ("final", "picked")},
    }
    other = computed_run(folder / "runs", loaded(folder, values | only, name="spoilt"))
    for model in ("finetune/folded/tiny-seed1", "ensembles/final", "ensembles/picked"):
        ours, theirs = run.folder / model, other.folder / model
        assert read_scores(ours)["dev"] != read_scores(theirs)["dev"]
        assert read_model_info(ours).thresholds == read_model_info(theirs).thresholds
        np.testing.assert_array_equal(read_probabilities(ours, "test"), read_probabilities(theirs, "test"))


def test_the_report_marks_each_score_whose_rows_chose_something(run, results):
    marks = {
        m["name"]: m["picked_on_dev"]
        for task in ("topics", "moods")
        for m in results["tasks"][task]["models"]
    }
    assert {name: picked for name, picked in marks.items() if picked} == {
        "seeds": ["epoch"],
        "seeds (average)": ["epoch"],
        "mixed (greedy)": ["epoch", "members", "thresholds"],
        "moods": ["epoch", "thresholds"],
        "mood-line": ["thresholds"],
        "mood-vote (vote)": ["epoch", "thresholds"],
    }
    assert {model["name"]: model["picked"] for model in results["cross_validation"]["topics"]} == {
        "folded": ["epoch", "thresholds"],
        "final (stack)": ["epoch", "members", "thresholds"],
        "picked (greedy)": ["epoch", "members", "thresholds"],
    }
    page = (run.folder / "report.html").read_text()
    assert all(text in page for text in ("topics, out of fold", "out of fold §", "dev §", "ECE after"))
    assert "acts: fine-tuning, with one line" in page
    swept = row_of(results, "ratings", "rating-grams")
    winner = results["sweeps"]["rating-grams"]["trials"][results["sweeps"]["rating-grams"]["winner"] - 1]
    assert (swept["picked_on_dev"], swept["settings"]) == (["settings"], winner["settings"] | {"folds": 2})


def test_each_folds_score_has_the_thresholds_that_the_whole_score_has(run, results):
    [row] = [model for model in results["cross_validation"]["moods"] if model["name"] == "mood-grams"]
    expected = []
    for number in (1, 2):
        fold = open_task(run.output(*run.select(f"fold/moods/{number}of2")))
        truth = MultiLabelBinarizer(classes=fold.labels).fit_transform(gold_of(fold, "held_out"))
        seeds = [run.folder / f"finetune/mood-grams/linear-seed{seed}" for seed in (1, 2)]
        held_out = (
            read_probabilities(seed.with_name(f"{seed.name}-fold{number}"), "held_out") for seed in seeds
        )
        cuts = (read_model_info(seed).thresholds for seed in seeds)
        expected.append(np.mean([macro_f1(p, truth, cut) for p, cut in zip(held_out, cuts, strict=True)]))
    assert row["folds"] == pytest.approx(expected)


def test_scores_without_and_with_thresholds_are_scikit_learns(run, results, values):
    model, task = run.folder / "finetune/mood-line/linear-seed1", open_task(run.folder / "tasks/moods")
    truth = MultiLabelBinarizer(classes=task.labels).fit_transform(gold_of(task, "dev"))
    probabilities, thresholds = read_probabilities(model, "dev"), read_model_info(model).thresholds
    before, after = (macro_f1(probabilities, truth, cut) for cut in (0.5, thresholds))
    tuned = results["decisions"]["finetune/mood-line/linear-seed1"]["thresholds"]
    assert tuned["scores"]["dev"] == pytest.approx({"before": before, "after": after})
    chosen = np.zeros_like(truth)
    for part in range(5):
        rest = np.arange(len(truth)) % 5 != part
        rows = probabilities[rest], truth[rest]
        chosen[~rest] = probabilities[~rest] >= label_thresholds(*rows, partial(macro_f1, *rows))
    assert before < after != tuned["cross_fitted"] == pytest.approx(macro_f1(chosen, truth, 0.5))
    scores, _ = evaluate_file(model, values["tasks"]["moods"]["dev"])
    assert [scores["without_thresholds"]["macro_f1"], scores["macro_f1"]] == pytest.approx([before, after])
    answers = api.predict(model, inputs_of(task, "dev"))
    assert [a["labels"] for a in answers] == [
        np.compress(p >= thresholds, task.labels).tolist() for p in probabilities
    ]


def test_members_vote_with_their_own_thresholds(run):
    texts = inputs_of(open_task(run.folder / "tasks/moods"), "dev")
    members = ("moods/tiny-seed1", "mood-grams/linear-seed1", "mood-grams/linear-seed2")
    votes = zip(*(api.predict(run.folder / "finetune" / member, texts) for member in members), strict=True)
    for cast, answer in zip(votes, api.predict(run.folder / "ensembles/mood-vote", texts), strict=True):
        named = [label for vote in cast for label in vote["labels"]]
        assert set(answer["labels"]) == {label for label in named if named.count(label) > 1}


def test_an_average_is_a_plain_model_with_the_mean_weights_of_seeds_that_started_alike(run, tmp_path):
    export_model(model := run.folder / "finetune/seeds/tiny-average", tmp_path / "export")
    mean = AutoModelForSequenceClassification.from_pretrained(tmp_path / "export").state_dict()
    one, two = (load_file(run.folder / f"finetune/seeds/tiny-seed{n}/model.safetensors") for n in (1, 2))
    torch.testing.assert_close(mean, {name: (one[name] + two[name]) / 2 for name in one})
    heads = [weights["classifier.weight"].flatten() for weights in (one, two)]
    assert 0.6 < torch.cosine_similarity(*heads, dim=0) < 0.9999
    temperature, card = read_model_info(model).temperature, (tmp_path / "export/README.md").read_text()
    assert all(text in card for text in ("Fine-tuned 2 times", "the local model", f"by {temperature:g}"))
    texts = inputs_of(open_task(run.folder / "tasks/topics"), "dev")
    found = load_predictor(tmp_path / "export").probabilities(texts)
    np.testing.assert_allclose(found, read_probabilities(model, "dev"), atol=1e-6)


def test_thresholds_and_calibration_retrain_nothing_and_a_groups_folds_share_a_job(folder, values):
    plain = deepcopy(values)
    for settings in (*plain["finetune"].values(), *plain["ensembles"].values()):
        settings |= {"thresholds": False, "calibrate": False}
    stages = planned(folder, values)
    new = {stage.entry for stage in stages} - {stage.entry for stage in planned(folder, plain)}
    assert {entry.partition("/")[0] for entry in new} == {"decision", "ensemble", "report"}
    jobs = plan_jobs([stage for stage in stages if resource_class(stage)], Site(backend="local"))
    assert [[s.kind for s in job.stages] for job in jobs if job.name == "finetune/folded"] == [["trial"] * 3]


def test_folds_of_a_task_that_a_script_writes_are_cut_in_that_tasks_job(folder):
    values = {
        "scripts": {"clean": {"command": ["touch", "{out}/train.csv"], "resources": "corpus"}},
        "tasks": {"late": {"train": {"script": "clean", "path": "train.csv"}}},
        "finetune": {"ngrams": {"task": "late", "model": "linear", "folds": 2}},
    }
    stages = [stage for stage in planned(folder, values) if resource_class(stage)]
    kinds = [[stage.kind for stage in job.stages] for job in plan_jobs(stages, Site(backend="local"))]
    assert kinds.index(["task", "fold", "fold"]) < kinds.index(["linear"])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("ensembles.mixed.method=stack", "the group 'seeds' makes none. Set `folds: 5`"),
        ("finetune.ngrams.refit=true", "'ngrams' makes none.*remove `refit`"),
        ("finetune.folded.refit=true", "with `folds`, `refit`"),
        ("finetune.moods.average=true", "needs several models"),
        ("finetune.mood-grams.average=true", "`model: transformer` only"),
        ("finetune.ratings.thresholds=true", "finetune.ratings: a regression task has no thresholds"),
        ("ensembles.ratings.calibrate=true", "ensembles.ratings: a regression task has no probabilities"),
        ("finetune.moods.thresholds=rmse", "has no rmse"),
        ("ensembles.mood-vote.calibrate=true", "cannot be calibrated"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_is_queued(folder, values, override, message):
    with pytest.raises(InputError, match=message):
        planned(folder, values, override)
