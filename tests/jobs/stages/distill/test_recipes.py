"""Distillation for every kind of task, from a recipe to the report."""

import json
import random

import numpy as np
import pyarrow as pa
import pytest
import torch
from bs4 import BeautifulSoup

from sarto.configs.errors import InputError
from sarto.configs.loading.load import load_recipe, load_site
from sarto.corpus.labelled.folder import open_task
from sarto.corpus.shards.folder import SCHEMA, TextCorpus, write_shard
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.models.network.examples import stacked
from sarto.jobs.models.network.predictor import open_preparation
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.distill import KIND
from sarto.jobs.stages.distill.stage import soft_examples
from sarto.jobs.stages.distill.transfer_set import read_transfer_set, spread_runs
from sarto.jobs.stages.kinds import KINDS, plan_recipe, resource_class
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import gold_of, inputs_of, read_probabilities
from sarto.launcher import api
from sarto.launcher.planning.grouping import plan_jobs
from sarto.launcher.report.gather import gather
from sarto.launcher.report.write import write_report
from tests.computed_run import computed_run
from tests.synthetic_tasks import labelled_rows, tagged_rows, task_files
from tests.tiny_models import tiny_model

pytestmark = pytest.mark.slow

QUICK = {"epochs": 1, "lr": 5e-3, "batch_size": 16}
STUDENTS = ["topics", "moods", "ratings", "acts"]
CHANGES = {
    "topics": ("classification", lambda row: row),
    "moods": ("multilabel", lambda row: {"text": row["text"], "labels": f"{row['label']},any"}),
    "ratings": (
        "regression",
        lambda row: {"text": row["text"], "text_pair": "il", "label": 100 + 10 * "abc".index(row["label"])},
    ),
}


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distilled")
    rows = {"train": labelled_rows("abc", 48, 1), "dev": labelled_rows("abc", 150, 2)}
    tasks = {
        name: task_files(folder / name, **{s: list(map(change, r)) for s, r in rows.items()}) | {"kind": kind}
        for name, (kind, change) in CHANGES.items()
    }
    tasks["acts"] = task_files(folder / "acts", train=tagged_rows(40, 1), dev=tagged_rows(20, 2))
    texts = [row["text"] for row in labelled_rows("abc", 800, 3)]
    random.Random(0).shuffle(texts)
    (folder / "corpus.txt").write_text("\n".join(texts))
    taught = {"student": "tiny", "corpus": "more", "max_sentences": 40, **QUICK}
    return {
        "corpora": {"more": {"domains": {"all": str(folder / "corpus.txt")}, "sentences": "lines"}},
        "tasks": tasks | {"acts": tasks["acts"] | {"context": 1}},
        "encoders": {"tiny": {"base": str(tiny_model(folder / "tiny", layers=1))}},
        "finetune": {
            **{name: {"task": name, "model": "linear"} for name in ("topics", "ratings")},
            "moods": {"task": "moods", "encoders": "tiny", **QUICK},
            "acts": {"task": "acts", "encoders": "tiny", "seeds": [1, 2], **QUICK},
        },
        "ensembles": {"final": {"members": ["topics"], "method": "mean"}},
        "distill": {
            **{name: {"teacher": name, **taught} for name in STUDENTS},
            "topics": {**taught, "teacher": "final", "max_sentences": 5000, "epochs": 3},
            "ratings": {
                **taught,
                "teacher": "ratings",
                "baselines": False,
                "label_weight": 0.25,
                "epochs": 4,
            },
        },
    }


@pytest.fixture(scope="module")
def run(values, tmp_path_factory):
    return computed_run(tmp_path_factory.mktemp("runs"), load_recipe(values))


@pytest.fixture(scope="module")
def results(run):
    write_report(run, gather(run), run.folder)
    return json.loads((run.folder / "results.json").read_text())["distill"]


def planned(values, *overrides, site=()):
    recipe, place = load_recipe(values, overrides), load_site("local", site)
    return plan_recipe(
        recipe, place, {name: kind.find(recipe, place, []) for name, kind in KINDS.items()}
    ).stages


def stage_of(run, name):
    return next(stage for stage in run.stages if stage.name == name)


@pytest.mark.parametrize("name", STUDENTS)
def test_a_student_learns_the_teachers_probabilities_mixed_with_trains_labels(run, name, tmp_path):
    stage = stage_of(run, f"distill/{name}")
    folders, settings = run.store.inputs(stage), KIND.read(stage)
    task = open_task(folders["task"])
    kind, train = TASK_KINDS[task.kind], inputs_of(task, "train")
    inputs, stored = read_transfer_set(folders["teacher"], task)
    assert inputs[: len(train)] == train
    assert len(inputs) - len(train) == 40 or (name == "topics" and len(inputs) > 800)
    teacher = load_predictor(run.store.inputs(stage_of(run, f"teacher/{name}"))["model"])
    np.testing.assert_allclose(stored, teacher.probabilities(inputs), atol=1e-5)

    preparation = open_preparation(folders["encoder"], task.kind, settings.training)
    examples = soft_examples(Context(name, settings, folders, tmp_path), preparation)
    truth, weight = kind.truth(task.labels, gold_of(task, "train")), 0.25 if name == "ratings" else 0.5
    expected = np.concatenate([weight * truth + (1 - weight) * stored[: len(truth)], stored[len(truth) :]])
    np.testing.assert_allclose(stacked(example.targets for example in examples), expected, atol=1e-5)


def test_a_corpus_brings_the_student_nearer_to_its_teacher_than_the_labels_alone(run):
    teacher, student, alone = (
        read_probabilities(run.folder / model, "dev").argmax(axis=1)
        for model in ("ensembles/final", "distill/topics", "distill/topics.no-teacher")
    )
    assert (student == teacher).mean() > max(0.75, (alone == teacher).mean() + 0.15)


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("topics", "teacher student no_teacher linear"),
        ("moods", "teacher student no_teacher linear"),
        ("ratings", "teacher student"),
        ("acts", "teacher student no_teacher"),
    ],
)
def test_the_report_has_each_models_score_speed_and_size(run, results, values, name, roles, tmp_path):
    result, export = results[name], api.export(run.folder / "distill" / name, tmp_path / "export")
    assert list(result["models"]) == roles.split()
    assert all(model["rows_per_second"] > 0 for model in result["models"].values())
    teacher, student = (result["models"][role] for role in ("teacher", "student"))
    own, scores = student["scores"]["dev"], api.evaluate(export, values["tasks"][name]["dev"])
    assert own["score"] == pytest.approx(scores[result["metric"]], abs=1e-5)
    assert own["versus_teacher"]["difference"] == own["score"] - teacher["scores"]["dev"]["score"]
    assert student["bytes"] > (export / "model.safetensors").stat().st_size
    if name == "acts":  # Its teacher is two models of the student's size.
        assert teacher["bytes"] == pytest.approx(2 * student["bytes"], rel=0.1)
    assert "Distilled" in (export / "README.md").read_text()
    page = BeautifulSoup((run.folder / "report.html").read_text(), "html.parser").get_text()
    assert f"{name}: score against speed and size" in page
    assert (run.folder / f"tables/distill.{name}.dev.csv").read_text().count("\n") == 1 + len(roles.split())


def test_a_students_settings_redo_neither_the_teacher_nor_its_predictions(values):
    def changed(*overrides):
        before = {stage.key for stage in planned(values)}
        return {stage.name for stage in planned(values, *overrides) if stage.key not in before} - {"report"}

    assert changed("distill.topics.label_weight=0") == {"distill/topics", "timing/topics"}
    assert changed("distill.topics.max_sentences=9") == {"teacher/topics", "distill/topics", "timing/topics"}
    assert changed("distill=null") == set()


def test_the_teachers_predictions_are_an_array_once_there_is_enough_text(values, tmp_path):
    (tmp_path / "large.txt").write_text("il la un\n" * 100_000)
    site = ["site.backend=slurm", "site.resources.finetune={nodes: 2, gpus_per_node: 4}"]
    stages = planned(values, f"corpora.more.domains.all={tmp_path}/large.txt", site=site)
    jobs = plan_jobs(list(filter(resource_class, stages)), load_site("local", site))
    assert {job.name: job.shape.workers for job in jobs if job.shape.workers} == {"teacher/topics+array": 4}
    # A GPU without bf16 may use fp16 for the baseline too.
    assert all(stage.labels.get("auto_precision") for stage in stages if stage.kind == KIND.name)


@pytest.mark.parametrize(
    ("override", "problem"),
    [
        ("distill.topics.teacher=finale", "no ensemble or group 'finale'. Did you mean 'final'"),
        ("distill.topics.student=tinny", "no encoder 'tinny'"),
        ("distill.topics.corpus=less", "no corpus 'less'"),
        ("distill.topics.refit=true", "Remove `refit`"),
        ("distill.topics.model=linear", "Remove `model`"),
        ("distill.acts.max_chars=9", "Remove `max_chars`"),
        ("distill.ratings.calibrate=true", "Remove `calibrate`"),
    ],
)
def test_a_student_that_cannot_be_trained_is_refused_in_planning(values, override, problem):
    with pytest.raises(InputError, match=problem):
        planned(values, override)


@pytest.mark.parametrize("balance", ["none", "balanced"])
def test_a_teacher_that_is_sure_gives_the_loss_of_labels(balance):
    kind, labels, logits = TASK_KINDS["classification"], np.array([0, 2, 2, 1, 2]), torch.randn(5, 3)

    def loss(targets):
        weights = kind.loss_weights(targets, 3, balance)
        total = kind.loss(logits, torch.from_numpy(targets), torch.from_numpy(weights))
        return total.item() / kind.total_weight(targets, weights)

    assert loss(np.eye(3, dtype=np.float32)[labels]) == pytest.approx(loss(labels), rel=1e-5)


def test_the_rest_of_a_word_continues_the_entity_that_the_teacher_starts():
    found = np.array([[0.1, 0.5, 0.1, 0.3, 0], [1, 0, 0, 0, 0]])
    [[(first, later)], [outside]] = TASK_KINDS["ner"].soft_targets(found, [["D.Lgs."], ["il"]])
    np.testing.assert_allclose(
        [first, later, *outside], [found[0], [0.1, 0, 0.6, 0, 0.3], found[1], found[1]]
    )


def test_sentences_are_taken_from_all_over_the_corpus(tmp_path):
    batch = pa.record_batch([range(1600), list(map(str, range(1600)))], schema=SCHEMA)
    corpus = TextCorpus(tmp_path, ["all"], [write_shard(tmp_path, "0", "all", "train", [batch])])
    assert [run[0][0] for run in spread_runs(corpus, 64)] == [0, 400, 800, 1200]
    assert sum(map(len, spread_runs(corpus, 10**6))) == 1600
