"""A model's answers for rows of input, as plain records."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from sarto.jobs.models.folder import Predictor
from sarto.jobs.tasks.decoding import choose, columns
from sarto.jobs.tasks.passages import of_text, of_words

_DIGITS = 6


def answer(
    predictor: Predictor, inputs: Sequence[str | Sequence[str]], probabilities: bool = False
) -> list[dict[str, Any]]:
    """For each text, `label` and `probability`, or `entities`. A tagger takes lists of words as well."""
    if not inputs:
        return []
    if predictor.info.task_kind == "ner":
        return _entities(predictor, inputs)
    labels, found = predictor.info.labels, predictor.probabilities(inputs)
    answers = []
    for row, column in zip(found.tolist(), choose("classification", found, inputs), strict=True):
        record: dict[str, Any] = {"label": labels[column], "probability": round(row[column], _DIGITS)}
        if probabilities:
            record["probabilities"] = {label: round(p, _DIGITS) for label, p in zip(labels, row, strict=True)}
        answers.append(record)
    return answers


def _entities(predictor: Predictor, inputs: Sequence[str | Sequence[str]]) -> list[dict[str, Any]]:
    passages = [of_text(item) if isinstance(item, str) else of_words(item) for item in inputs]
    sentences = [words for passage in passages for words in passage.words()]
    found = predictor.probabilities(sentences)
    chosen = choose("ner", found, sentences)
    names = columns("ner", predictor.info.labels)
    tags = (names[column] for column in chosen.tolist())
    chances = iter(found[np.arange(len(chosen)), chosen].tolist())
    answers = []
    for passage in passages:
        count = sum(map(len, passage.sentences))
        answers.append(
            {"entities": passage.entities(list(islice(tags, count)), list(islice(chances, count)))}
        )
    return answers
