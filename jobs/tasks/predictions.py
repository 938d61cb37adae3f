"""A model folder's `predictions/` and `scores.json`."""

import io
import json
import re
from collections.abc import Iterator
from itertools import accumulate, compress
from pathlib import Path
from typing import Any

import numpy as np

from sarto.configs.atomic import write_atomically
from sarto.configs.errors import SartoError
from sarto.configs.records import find_record, write_record
from sarto.corpus.labelled.folder import TaskData
from sarto.corpus.labelled.spans import to_spans
from sarto.corpus.spreadsheet import csv_line
from sarto.jobs.tasks.decoding import columns, decode
from sarto.jobs.tasks.metrics import score

PREDICTIONS_FOLDER = "predictions"
SCORES_FILE = "scores.json"

# JSON leaves these as they are, but terminals obey them and some readers end a line at them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def predicted_splits(task: TaskData) -> list[str]:
    return [split for split in ("dev", "test") if split in task.splits]


def inputs_of(task: TaskData, split: str) -> list[Any]:
    """What a `Predictor` takes: texts, or lists of words."""
    return task.table(split)["tokens" if task.kind == "ner" else "text"].to_pylist()


def gold_of(task: TaskData, split: str) -> list[Any]:
    """Labels or lists of tags, and None for a row that has none."""
    return task.table(split)["tags" if task.kind == "ner" else "label"].to_pylist()


def answers_of(task: TaskData, split: str, probabilities: np.ndarray) -> list[Any]:
    """A split's answers, from probabilities as they would be stored."""
    stored = np.asarray(probabilities, dtype=np.float32)
    width = len(columns(task.kind, task.labels))
    if stored.ndim != 2 or stored.shape[1] != width:
        raise ValueError(f"probabilities have shape {stored.shape}, where the task has {width} columns")
    if not np.isfinite(stored).all():
        raise SartoError(
            f"the model's outputs on {split} are not numbers, so its training diverged. Lower `lr`, or use "
            "`precision: fp32`."
        )
    return decode(task.kind, task.labels, stored, inputs_of(task, split))


def score_split(task: TaskData, split: str, probabilities: np.ndarray) -> dict[str, Any] | None:
    """`metrics.score` on a split, or None where it has no labels.

    Where some of its texts are also in train, but not all, `unseen` holds the same scores on the others.
    """
    gold, answers = gold_of(task, split), answers_of(task, split, probabilities)
    if not task.labelled(split):
        return None
    unseen = ~task.table(split)["seen"].to_numpy()
    scores = {**score(task.kind, task.labels, gold, answers), "seen_in_train": int((~unseen).sum())}
    if unseen.all() or not unseen.any():
        return {**scores, "unseen": None}
    gold, answers = list(compress(gold, unseen)), list(compress(answers, unseen))
    return {**scores, "unseen": score(task.kind, task.labels, gold, answers)}


def write_predictions(
    out: Path, task: TaskData, split: str, probabilities: np.ndarray
) -> dict[str, Any] | None:
    """Store a split's probabilities and answers, and add its scores, which are returned, to `scores.json`."""
    scores = score_split(task, split, probabilities)
    stored = np.ascontiguousarray(probabilities, dtype=np.float32)
    rows = list(_rows(task, split, stored))
    folder = out / PREDICTIONS_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    array = io.BytesIO()
    np.save(array, stored, allow_pickle=False)
    write_atomically(folder / f"{split}.npy", array.getvalue())
    write_atomically(folder / f"{split}.jsonl", "".join(map(json_line, rows)))
    if task.kind != "ner":
        header = [
            name for name in ("id", "label", "probability", "gold", "text") if any(name in r for r in rows)
        ]
        lines: list[list[Any]] = [header, *([row.get(name) for name in header] for row in rows)]
        write_atomically(folder / f"{split}.csv", "".join(map(csv_line, lines)))
    write_record(out / SCORES_FILE, {"splits": dict(sorted({**read_scores(out), split: scores}.items()))})
    return scores


def read_probabilities(model: Path, split: str) -> np.ndarray:
    return np.load(model / PREDICTIONS_FOLDER / f"{split}.npy", allow_pickle=False)


def read_scores(model: Path) -> dict[str, Any]:
    """For each predicted split, what `score_split` gave."""
    record = find_record(model / SCORES_FILE)
    return record["splits"] if record else {}


def json_line(row: dict[str, Any]) -> str:
    """A line of JSON Lines that people can read in any script, and that is safe to print."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(row, ensure_ascii=False)) + "\n"


def _rows(task: TaskData, split: str, probabilities: np.ndarray) -> Iterator[dict[str, Any]]:
    table = task.table(split)
    ids, texts = table["id"].to_pylist(), table["text"].to_pylist()
    inputs, answers = inputs_of(task, split), answers_of(task, split, probabilities)
    for i, gold in enumerate(gold_of(task, split)):
        row: dict[str, Any] = {"id": ids[i]}
        if task.kind == "ner":
            row["entities"] = _entities(inputs[i], answers[i])
            row["gold"] = None if gold is None else _entities(inputs[i], gold)
        else:
            row |= {"label": answers[i], "probability": round(float(probabilities[i].max()), 4), "gold": gold}
        yield {name: value for name, value in {**row, "text": texts[i]}.items() if value is not None}


def _entities(words: list[str], tags: list[str]) -> list[dict[str, Any]]:
    """With offsets into the words joined by spaces."""
    starts = list(accumulate((len(word) + 1 for word in words), initial=0))
    return [{"start": starts[s.start], "end": starts[s.end] - 1, "label": s.label} for s in to_spans(tags)]
