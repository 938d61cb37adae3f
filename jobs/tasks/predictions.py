"""A model folder's `predictions/` and `scores.json`."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sarto.configs.atomic import atomically, write_atomically
from sarto.configs.errors import SartoError
from sarto.configs.records import find_record, write_record
from sarto.configs.task_kinds import METRICS
from sarto.corpus.labelled.folder import TaskData
from sarto.corpus.labelled.labels import TextPair
from sarto.corpus.safe_lines import csv_line, json_line
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.records import Metric, Scores, predictions_file

SCORES_FILE = "scores.json"


def inputs_of(task: TaskData, split: str) -> list[Any]:
    """What a `Predictor` takes."""
    if task.paired:
        return list(map(TextPair._make, task.texts(split)))
    return task.table(split)[TASK_KINDS[task.kind].input_field].to_pylist()


def gold_of(task: TaskData, split: str) -> list[Any]:
    """None for a row that has no label."""
    return task.table(split)[TASK_KINDS[task.kind].gold_field].to_pylist()


def answers_of(
    task: TaskData, split: str, probabilities: np.ndarray, thresholds: ArrayLike | None = None
) -> list[Any]:
    """A split's answers, from probabilities as they would be stored."""
    kind, stored = TASK_KINDS[task.kind], np.asarray(probabilities, dtype=np.float32)
    width = len(kind.columns(task.labels))
    if stored.ndim != 2 or stored.shape[1] != width:
        raise ValueError(f"probabilities have shape {stored.shape}, where the task has {width} columns")
    if not np.isfinite(stored).all():
        raise SartoError(
            f"the model's outputs on {split} are not numbers, so its training diverged. Lower `lr`, or use "
            "`precision: fp32`."
        )
    return kind.with_thresholds(thresholds).decode(task.labels, stored, inputs_of(task, split))


def dev_figures(
    task: TaskData, probabilities: np.ndarray, metric: Metric | None, split: str = "dev"
) -> dict[str, float]:
    """What a sweep and the curves get: each score that a recipe can choose, and the chosen one as `score`.

    More is always better in `score`, so an error is negative there.
    """
    kind = TASK_KINDS[task.kind]
    scores = kind.score(task.labels, gold_of(task, split), answers_of(task, split, probabilities))
    offered = {name: v for name, v in scores.items() if name in METRICS and isinstance(v, float)}
    chosen = metric or kind.default_metric
    return {**offered, "score": METRICS[chosen].gain(scores[chosen])}


def write_predictions(
    out: Path, task: TaskData, split: str, probabilities: np.ndarray, thresholds: ArrayLike | None = None
) -> None:
    """Store a split's probabilities and answers, and add its scores to `scores.json`."""
    kind, table = TASK_KINDS[task.kind], task.table(split)
    stored = np.ascontiguousarray(probabilities, dtype=np.float32)
    inputs, gold = inputs_of(task, split), gold_of(task, split)
    answers = answers_of(task, split, stored, thresholds)
    by_row = [None] * len(stored) if thresholds is None else np.broadcast_to(thresholds, stored.shape)
    rows = []
    for i, about in enumerate(table.select(["id", "text", *["text_pair"] * task.paired]).to_pylist()):
        own = kind.with_thresholds(by_row[i]).stored_row(
            kind.in_text(inputs[i], about["text"]), answers[i], gold[i], stored[i]
        )
        row = {"id": None, **own, **about}
        rows.append({name: value for name, value in row.items() if value is not None})
    predictions_file(out, split).parent.mkdir(parents=True, exist_ok=True)
    with atomically(predictions_file(out, split, "npy")) as aside, aside.open("wb") as file:
        np.save(file, stored, allow_pickle=False)
    write_atomically(predictions_file(out, split), "".join(map(json_line, rows)))
    if header := [name for name in kind.stored_columns if any(name in row for row in rows)]:
        lines = (csv_line(kind.csv_cell(row.get(name)) for name in header) for row in rows)
        write_atomically(predictions_file(out, split, "csv"), csv_line(header) + "".join(lines))
    scores = scores_of(task, split, answers) if task.splits[split]["labelled"] else None
    write_record(out / SCORES_FILE, {"splits": dict(sorted({**read_scores(out), split: scores}.items()))})


def scores_of(task: TaskData, split: str, answers: Sequence[Any]) -> Scores:
    kind, gold, unseen = TASK_KINDS[task.kind], gold_of(task, split), ~task.table(split)["seen"].to_numpy()
    scores = kind.score(task.labels, gold, answers)
    scores["seen_in_train"], scores["unseen"] = int((~unseen).sum()), None
    if unseen.any() and not unseen.all():
        scores["unseen"] = kind.score(task.labels, *(list(compress(c, unseen)) for c in (gold, answers)))
    return scores


def read_probabilities(model: Path, split: str) -> np.ndarray:
    return np.load(predictions_file(model, split, "npy"), allow_pickle=False)


def read_scores(model: Path) -> dict[str, Scores]:
    """For each predicted split. One that has no labels has None."""
    record = find_record(model / SCORES_FILE)
    return record["splits"] if record else {}
