"""The linear model: a support vector machine on TF-IDF of character n-grams. It is stored without pickle."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from more_itertools import sliced
from scipy import optimize, sparse, special
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import InputError
from sarto.configs.records import read_record, write_record
from sarto.configs.schema.training import Training
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.models.folder import ModelInfo, read_model_info, write_model_info
from sarto.jobs.models.text_input import prepare
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.tasks.predictions import dev_figures, gold_of, inputs_of, write_predictions

NGRAMS_FILE = "ngrams.json"
WEIGHTS_FILE = "linear.safetensors"

_FOLDS = 5
_TEXTS_AT_ONCE = 4096
_ENOUGH_ROWS_TO_CALIBRATE = 1000
_NEVER = -1e4  # The margin of a class that training did not see.


@dataclass(frozen=True)
class LinearModel:
    """A `Predictor`. Its probabilities are a softmax of the margins times `scale`, so their order is kept."""

    info: ModelInfo
    vectorizer: TfidfVectorizer
    weights: np.ndarray
    """[n-grams, labels]"""
    bias: np.ndarray
    scale: float

    def probabilities(self, texts: Sequence[str], /) -> np.ndarray:
        if not texts:
            return np.zeros((0, len(self.info.labels)), dtype=np.float32)
        training = Training.model_validate(self.info.settings)
        features = self.vectorizer.transform(prepare(text, training) for text in texts)
        return special.softmax(self.scale * (features @ self.weights + self.bias), axis=1).astype(np.float32)


def train(
    task: Path, training: Training, seed: int, *, out: Path | None, monitor: Monitor
) -> dict[str, float]:
    """Fit on train, and return the dev figures with `training.metric` as `score`.

    With `out=None`, as in a sweep, nothing is written and the test split is not read.
    """
    data = open_task(task)
    if reason := training.unfit_for(data.kind):
        raise InputError(f"Cannot train on this task: {reason}.")
    model = _fit(data, ["train"], training, seed, monitor, calibrate=out is not None)
    on_dev = _predict(model, inputs_of(data, "dev"), monitor)
    if out is not None:
        write_predictions(out, data, "dev", on_dev)
        if training.refit:
            model = _fit(data, ["train", "dev"], training, seed, monitor, calibrate=True)
        if "test" in data.splits:
            write_predictions(out, data, "test", _predict(model, inputs_of(data, "test"), monitor))
        _save(model, out)
    return dev_figures(data, on_dev, training.metric)


def load_linear(folder: Path) -> LinearModel:
    info = read_model_info(folder)
    arrays = safetensors.numpy.load_file(folder / WEIGHTS_FILE)
    vectorizer = _vectorizer(vocabulary=read_record(folder / NGRAMS_FILE)["ngrams"])
    vectorizer.idf_ = arrays["idf"]
    return LinearModel(info, vectorizer, arrays["weights"], arrays["bias"], float(arrays["scale"][0]))


def _save(model: LinearModel, out: Path) -> None:
    arrays = {
        "idf": model.vectorizer.idf_,
        "weights": model.weights,
        "bias": model.bias,
        "scale": np.array([model.scale]),
    }
    write_atomically(out / WEIGHTS_FILE, safetensors.numpy.save(arrays))
    write_record(out / NGRAMS_FILE, {"ngrams": model.vectorizer.get_feature_names_out().tolist()})
    write_model_info(out, model.info)


def _vectorizer(**options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), sublinear_tf=True, **options)


def _fit(
    data: TaskData, splits: list[str], training: Training, seed: int, monitor: Monitor, *, calibrate: bool
) -> LinearModel:
    number = {label: i for i, label in enumerate(data.labels)}
    rows = [row for s in splits for row in zip(inputs_of(data, s), gold_of(data, s), strict=True)]
    rows = [(text, number[label]) for text, label in rows if label in number]
    classes = np.array([label for _, label in rows])

    def texts() -> Iterator[str]:
        for done, (text, _) in enumerate(rows, 1):
            monitor.check()
            monitor.progress(done, len(rows), "texts", phase="n-grams")
            yield prepare(text, training)

    def fit_on(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        svm = LinearSVC(
            C=training.linear_c,
            class_weight="balanced" if training.class_weights == "balanced" else None,
            random_state=seed % 2**32,
        )
        _while_listening(lambda: svm.fit(features[chosen], classes[chosen]), monitor)
        return _by_label(svm, len(data.labels))

    vectorizer = _vectorizer(min_df=2)
    if sum(bool(text.strip()) for text, _ in rows) < 2:
        raise InputError(
            "the linear model needs two training texts that are not empty. Check `columns.text`."
        )
    features = vectorizer.fit_transform(texts())
    monitor.progress(len(rows), len(rows), "texts", phase="fitting")
    weights, bias = fit_on(np.arange(len(rows)))
    scale = _calibrate(features, classes, fit_on, seed) if calibrate else 1.0
    info = ModelInfo("linear", data.kind, tuple(data.labels), training.model_dump(mode="json"), seed)
    return LinearModel(info, vectorizer, weights, bias, scale)


def _by_label(svm: LinearSVC, labels: int) -> tuple[np.ndarray, np.ndarray]:
    """One column a label, also where there are two, for which scikit-learn keeps one in all."""
    sign = np.array([-1, 1]) if len(svm.classes_) == 2 else 1
    weights = np.zeros((svm.coef_.shape[1], labels), dtype=np.float32)
    bias = np.full(labels, _NEVER, dtype=np.float32)
    weights[:, svm.classes_], bias[svm.classes_] = svm.coef_.T * sign, svm.intercept_ * sign
    return weights, bias


def _calibrate(
    features: sparse.csr_matrix,
    classes: np.ndarray,
    fit_on: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    seed: int,
) -> float:
    """The scale with the least log loss on training rows that a fit left out. Dev stays free for scoring."""
    order = np.random.default_rng(seed).permutation(len(classes))
    margins, gold = [], []
    for fold in np.array_split(order, _FOLDS):
        rest = np.setdiff1d(order, fold)
        left_out = fold[np.isin(classes[fold], classes[rest])]
        if len(left_out) and len(set(classes[rest])) > 1:
            weights, bias = fit_on(rest)
            margins.append(features[left_out] @ weights + bias)
            gold += classes[left_out].tolist()
        if len(gold) >= _ENOUGH_ROWS_TO_CALIBRATE:
            break
    if not gold:
        return 1.0
    stacked = np.concatenate(margins)

    def loss(scale: float) -> float:
        # The second term is a weak prior. Without it, a fold with no mistake asks for an endless scale.
        return -special.log_softmax(scale * stacked, axis=1)[np.arange(len(gold)), gold].sum() + scale

    return float(optimize.minimize_scalar(loss, bounds=(0.1, 30), method="bounded").x)


def _predict(model: LinearModel, texts: list[str], monitor: Monitor) -> np.ndarray:
    parts = [model.probabilities([])]
    for batch in sliced(texts, _TEXTS_AT_ONCE):
        monitor.check()
        parts.append(model.probabilities(batch))
    return np.concatenate(parts)


def _while_listening(fit: Callable[[], object], monitor: Monitor) -> None:
    """A fit is one long call into liblinear. On a thread, it lets the job beat and be stopped."""
    done: Future[object] = Future()

    def call() -> None:
        try:
            done.set_result(fit())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    while not wait([done], timeout=1).done:
        monitor.check()
    done.result()
