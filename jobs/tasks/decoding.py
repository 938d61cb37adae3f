"""Probabilities to answers. Every kind of model, ensembles too, answers by this one rule."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from sarto.corpus.labelled.spans import bio_tags


def columns(kind: str, labels: Sequence[str]) -> list[str]:
    """What each column of a model's probabilities stands for."""
    return bio_tags(labels) if kind == "ner" else list(labels)


def decode(kind: str, labels: Sequence[str], probabilities: np.ndarray, inputs: Sequence[Any]) -> list[Any]:
    """For each input, its most likely label, or its most likely list of tags that forms valid spans."""
    names = columns(kind, labels)
    chosen = choose(kind, probabilities, inputs)
    answers = [names[column] for column in chosen.tolist()]
    return [answers[start:end] for start, end in _bounds(inputs)] if kind == "ner" else answers


def choose(kind: str, probabilities: np.ndarray, inputs: Sequence[Any]) -> np.ndarray:
    """The same answers, as one column number for each row of `probabilities`."""
    rows = sum(map(len, inputs)) if kind == "ner" else len(inputs)
    if len(probabilities) != rows:
        raise ValueError(f"{len(probabilities)} rows of probabilities for {rows} texts or words")
    chosen = probabilities.argmax(axis=1)
    if kind == "ner":
        allowed = _transitions(probabilities.shape[1])
        for start, end in _bounds(inputs):
            tags = chosen[start:end]
            if start < end and not (allowed[0, tags[0]] and allowed[tags[:-1], tags[1:]].all()):
                chosen[start:end] = _viterbi(probabilities[start:end], allowed)
    return chosen


def _bounds(sentences: Sequence[Sequence[str]]) -> list[tuple[int, int]]:
    return list(pairwise(accumulate(map(len, sentences), initial=0)))


def _transitions(tags: int) -> np.ndarray:
    """Whether tag j may follow tag i: `I-X` needs `B-X` or `I-X` before it. A text starts as after `O`."""
    allowed = np.ones((tags, tags), dtype=bool)
    for inside in range(2, tags, 2):  # In the order of `bio_tags`.
        allowed[:, inside] = False
        allowed[inside - 1 : inside + 1, inside] = True
    return allowed


def _viterbi(probabilities: np.ndarray, allowed: np.ndarray) -> list[int]:
    # The floor keeps a path open when the model gives all of the valid ones a probability of zero.
    scores = np.log(np.maximum(probabilities.astype(np.float64), 1e-30))
    penalty = np.where(allowed, 0, -np.inf)
    best = penalty[0] + scores[0]
    origins = []
    for word in scores[1:]:
        candidates = best[:, None] + penalty
        origins.append(candidates.argmax(axis=0))
        best = candidates.max(axis=0) + word
    path = [int(best.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]
