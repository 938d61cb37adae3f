import unicodedata

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sarto.configs.errors import InputError
from sarto.configs.records import read_record, write_record
from sarto.configs.schema.task import Task
from sarto.configs.schema.training import Training
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.models import linear
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.stages.task.stage import build_task
from sarto.jobs.tasks.predictions import gold_of, inputs_of, read_probabilities, read_scores
from tests.synthetic_tasks import built_task, labelled_rows, tagged_rows, without_labels


def task_of(folder, labels="abc", rows=300):
    splits = {"train": labelled_rows(labels, rows, 1), "dev": labelled_rows(labels, 400, 2)}
    return built_task(folder, **splits, test=without_labels(labelled_rows(labels, 50, 3)))


def train(task, out, **settings):
    if out:
        out.mkdir()
    return linear.train(task.folder, Training(model="linear", **settings), 1, out=out, monitor=Monitor())


def stock_answers(task, splits, inputs, **options):
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), min_df=2, sublinear_tf=True)
    texts, gold = ([item for split in splits for item in read(task, split)] for read in (inputs_of, gold_of))
    return (
        make_pipeline(vectorizer, LinearSVC(random_state=1, **options))
        .fit(texts, gold)
        .predict(inputs)
        .tolist()
    )


def stored_answers(task, model, split):
    return [task.labels[column] for column in read_probabilities(model, split).argmax(axis=1)]


@pytest.mark.parametrize("labels", ["ab", "abcd"])
def test_answers_are_the_svms_and_the_stored_model_repeats_them(tmp_path, labels):
    task, model = task_of(tmp_path, labels), tmp_path / "model"
    train(task, model, linear_c=0.5, class_weights="balanced")
    texts = inputs_of(task, "dev")
    expected = stock_answers(task, ["train"], texts, C=0.5, class_weight="balanced")
    assert stored_answers(task, model, "dev") == expected
    loaded = linear.load_linear(model)
    assert (loaded.probabilities(texts) == read_probabilities(model, "dev")).all()
    assert (loaded.probabilities(texts[5:6]) == read_probabilities(model, "dev")[5]).all()
    assert loaded.probabilities([""]).sum() == pytest.approx(1)
    assert {file.suffix for file in model.iterdir() if file.is_file()} == {".json", ".safetensors"}


def test_confidence_matches_accuracy(tmp_path):
    task = task_of(tmp_path, rows=600)
    accuracy = train(task, tmp_path / "model")["accuracy"]
    assert read_probabilities(tmp_path / "model", "dev").max(axis=1).mean() == pytest.approx(
        accuracy, abs=0.05
    )


def test_the_same_inputs_give_the_same_bytes(tmp_path):
    task = task_of(tmp_path)
    models = [tmp_path / "one", tmp_path / "two"]
    for model in models:
        train(task, model)
    one, two = ({f.relative_to(model): f.read_bytes() for f in model.rglob("*.*")} for model in models)
    assert one == two


def test_a_sweeps_trial_scores_the_same_without_the_test_split(tmp_path):
    task = task_of(tmp_path)
    train(task, tmp_path / "model", metric="macro_f1")
    (task.folder / "test.arrow").unlink()
    assert train(task, None, metric="macro_f1")["score"] == read_scores(tmp_path / "model")["dev"]["macro_f1"]


def test_a_refit_learns_dev_but_is_not_scored_on_it(tmp_path):
    task, model = task_of(tmp_path), tmp_path / "model"
    train(task, model, refit=True)
    for split, learnt in (("dev", ["train"]), ("test", ["train", "dev"])):
        assert stored_answers(task, model, split) == stock_answers(task, learnt, inputs_of(task, split))


def test_trimming_travels_with_the_model(tmp_path):
    train(task_of(tmp_path), tmp_path / "model", max_chars=12)
    short, long = linear.load_linear(tmp_path / "model").probabilities(["comune banca", "comune banca legge"])
    assert (short == long).all()


def accented_model(folder, form):
    def rows(seed):
        spelt = unicodedata.normalize(form, "é")
        return [row | {"text": row["text"].replace("a", spelt)} for row in labelled_rows("ab", 100, seed)]

    train(built_task(folder, train=rows(1), dev=rows(2)), folder / "model", max_chars=20)
    return folder / "model"


BOTH_FORMS = [unicodedata.normalize(form, "léétto béncé polizzé") for form in ("NFC", "NFD")]


def test_accents_give_the_same_answer_however_they_were_typed(tmp_path):
    models = [linear.load_linear(accented_model(tmp_path / form, form)) for form in ("NFC", "NFD")]
    answers = np.concatenate([model.probabilities(BOTH_FORMS) for model in models])
    assert (answers == answers[0]).all()


def test_a_stored_model_whose_ngrams_were_not_composed_takes_texts_as_they_are(tmp_path):
    model = accented_model(tmp_path, "NFC")
    write_record(model / "ngrams.json", {"ngrams": read_record(model / "ngrams.json")["ngrams"]})
    composed, decomposed = linear.load_linear(model).probabilities(BOTH_FORMS)
    assert (composed != decomposed).all()


def test_one_row_a_class_is_enough(tmp_path):
    task = task_of(tmp_path, "ab", rows=2)
    train(task, tmp_path / "model")
    assert np.isfinite(read_probabilities(tmp_path / "model", "test")).all()


def test_empty_texts_are_refused(tmp_path):
    rows = [{"text": "one", "label": "a"}, {"text": "", "label": "b"}]
    with pytest.raises(InputError, match="two training texts"):
        train(built_task(tmp_path, train=rows, dev=rows), None)


def test_entities_are_refused(tmp_path):
    with pytest.raises(InputError, match="cannot tag entities"):
        train(built_task(tmp_path, train=tagged_rows(5, 1), dev=tagged_rows(5, 2)), None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train_file", "dev_file", "f1", "accuracy", "seen"),
    [
        ("kannada_offensive_train.csv", "kannada_offensive_dev.csv", 69.16, 71.94, 52),
        ("tamil_train_derived.tsv", "tamil_offensive_full_dev.csv", 75.97, 78.60, 0),
        ("mal_full_offensive_train.csv", "mal_full_offensive_dev.csv", 96.44, 96.65, 944),
    ],
)
def test_it_reproduces_the_figures_of_plain_scikit_learn(
    real_data, tmp_path, train_file, dev_file, f1, accuracy, seen
):
    folder = real_data / "dravidian"
    build_task(Task(train=str(folder / train_file), dev=str(folder / dev_file)), tmp_path)
    figures = train(task := open_task(tmp_path), None)
    assert (100 * figures["weighted_f1"], 100 * figures["accuracy"]) == pytest.approx((f1, accuracy), abs=0.3)
    assert task.splits["dev"]["seen"] == seen
