"""The linear model, on TF-IDF of character n-grams. It is stored without pickle."""

import threading
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from more_itertools import sliced
from scipy import optimize, sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import InputError
from sarto.configs.records import read_record, write_record
from sarto.configs.schema.training import Training
from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.models.folder import ModelInfo, read_model_info, write_model_info
from sarto.jobs.models.network.examples import stacked
from sarto.jobs.models.text_input import prepare
from sarto.jobs.runtime.monitor import Monitor
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.linear_heads import Fitted
from sarto.jobs.tasks.predictions import dev_figures, gold_of, inputs_of, write_predictions

NGRAMS_FILE = "ngrams.json"
WEIGHTS_FILE = "linear.safetensors"

_FOLDS = 5
_TEXTS_AT_ONCE = 4096
_ENOUGH_ROWS_TO_CALIBRATE = 1000

T = TypeVar("T")


@dataclass(frozen=True)
class LinearModel:
    """A `Predictor`. Its probabilities come from the margins times `scale`, so their order is kept."""

    info: ModelInfo
    vectorizer: TfidfVectorizer
    weights: np.ndarray
    """[features, columns]"""
    bias: np.ndarray
    scale: float
    composed: bool = True
    """Whether texts are put in NFC. Where the stored n-grams were not, texts must stay as they are too."""

    def probabilities(self, inputs: Sequence[Any], /) -> np.ndarray:
        if not inputs:
            return np.zeros((0, len(self.bias)), dtype=np.float32)
        training, paired = Training.model_validate(self.info.settings), self.info.paired
        texts = (_prepared(text, training, self.composed) for text in _texts(inputs, paired))
        vectors = self.vectorizer.transform(texts)
        margins = _features(vectors, paired) @ self.weights + self.bias
        return self.info.kind.linear_head().activate(self.scale * margins).astype(np.float32)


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
        for split in data.predicted:
            if split != "dev":
                write_predictions(out, data, split, _predict(model, inputs_of(data, split), monitor))
        _save(model, out)
    return dev_figures(data, on_dev, training.metric)


def load_linear(folder: Path) -> LinearModel:
    info = read_model_info(folder)
    arrays = safetensors.numpy.load_file(folder / WEIGHTS_FILE)
    record = read_record(folder / NGRAMS_FILE)
    vectorizer = _vectorizer(vocabulary=record["ngrams"])
    vectorizer.idf_ = arrays["idf"]
    fitted = arrays["weights"], arrays["bias"], float(arrays["scale"][0])
    return LinearModel(info, vectorizer, *fitted, record.get("composed", False))


def _save(model: LinearModel, out: Path) -> None:
    arrays = {
        "idf": model.vectorizer.idf_,
        "weights": model.weights,
        "bias": model.bias,
        "scale": np.array([model.scale]),
    }
    write_atomically(out / WEIGHTS_FILE, safetensors.numpy.save(arrays))
    ngrams = model.vectorizer.get_feature_names_out().tolist()
    write_record(out / NGRAMS_FILE, {"ngrams": ngrams, "composed": model.composed})
    write_model_info(out, model.info)


def _vectorizer(**options: Any) -> TfidfVectorizer:
    return TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), sublinear_tf=True, **options)


def _prepared(text: str, training: Training, composed: bool = True) -> str:
    """An accent typed as a mark of its own would give other n-grams, and count as a character."""
    return prepare(unicodedata.normalize("NFC", text) if composed else text, training)


def _texts(inputs: Sequence[Any], paired: bool) -> Sequence[str]:
    return [text for pair in inputs for text in pair] if paired else inputs


def _features(vectors: sparse.csr_matrix, paired: bool) -> sparse.csr_matrix:
    """A pair's are what the first text has more of, what the second has, what both have, and their cosine."""
    if not paired:
        return vectors
    first, second = vectors[0::2], vectors[1::2]
    shared, cosine = first.minimum(second), sparse.csr_matrix(first.multiply(second).sum(axis=1))
    return sparse.hstack([first - shared, second - shared, shared, cosine], format="csr")


def _fit(
    data: TaskData, splits: list[str], training: Training, seed: int, monitor: Monitor, *, calibrate: bool
) -> LinearModel:
    inputs, gold = ([row for split in splits for row in read(data, split)] for read in (inputs_of, gold_of))
    kind = TASK_KINDS[data.kind]
    head, columns = kind.linear_head(), len(kind.columns(data.labels))
    rows = [row for row in zip(inputs, kind.targets(data.labels, gold), strict=True) if row[1] is not None]
    texts, targets = _texts([given for given, _ in rows], data.paired), stacked(own for _, own in rows)

    def prepared() -> Iterator[str]:
        for done, text in enumerate(texts, 1):
            monitor.check()
            monitor.progress(done, len(texts), "texts", phase="n-grams")
            yield _prepared(text, training)

    def fit_on(chosen: np.ndarray) -> Fitted:
        return _while_listening(
            lambda: head.fit(features[chosen], targets[chosen], columns, training, seed), monitor
        )

    vectorizer = _vectorizer(min_df=2)
    if sum(bool(text.strip()) for text in texts) < 2:
        raise InputError(
            "the linear model needs two training texts that are not empty. Check `columns.text`."
        )
    features = _features(vectorizer.fit_transform(prepared()), data.paired)
    monitor.progress(len(texts), len(texts), "texts", phase="fitting")
    weights, bias = fit_on(np.arange(len(rows)))
    scale = _calibrate(features, targets, fit_on, head.log_loss, seed) if calibrate and head.log_loss else 1.0
    settings = training.model_dump(mode="json", exclude={"checkpoint_every"})
    info = ModelInfo.for_task(data, "linear", settings, seed=seed)
    return LinearModel(info, vectorizer, weights, bias, scale)


def _calibrate(
    features: sparse.csr_matrix,
    targets: np.ndarray,
    fit_on: Callable[[np.ndarray], Fitted],
    log_loss: Callable[[np.ndarray, np.ndarray], float],
    seed: int,
) -> float:
    """The scale with the least log loss on training rows that a fit left out. Dev stays free for scoring."""
    order = np.random.default_rng(seed).permutation(len(targets))
    margins = []
    for fold in np.array_split(order, min(_FOLDS, len(order))):
        weights, bias = fit_on(np.setdiff1d(order, fold))
        margins.append(features[fold] @ weights + bias)
        if sum(map(len, margins)) >= _ENOUGH_ROWS_TO_CALIBRATE:
            break
    left_out = np.concatenate(margins)
    wanted = targets[order[: len(left_out)]]

    def loss(scale: float) -> float:
        # The second term is a weak prior. Without it, a fold with no mistake asks for an endless scale.
        return log_loss(scale * left_out, wanted) + scale

    return float(optimize.minimize_scalar(loss, bounds=(0.1, 30), method="bounded").x)


def _predict(model: LinearModel, inputs: Sequence[Any], monitor: Monitor) -> np.ndarray:
    parts = [model.probabilities([])]
    for batch in sliced(inputs, _TEXTS_AT_ONCE):
        monitor.check()
        parts.append(model.probabilities(batch))
    return np.concatenate(parts)


def _while_listening(work: Callable[[], T], monitor: Monitor) -> T:
    """A fit is one long call into a library. On a thread, it lets the job beat and be stopped."""
    done: Future[T] = Future()

    def call() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    while not wait([done], timeout=1).done:
        monitor.check()
    return done.result()
