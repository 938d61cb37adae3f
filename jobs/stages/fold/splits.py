"""The two splits that cross-validation adds to a task."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sarto.corpus.labelled.folder import TaskData, open_task
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.predictions import gold_of, read_probabilities, read_scores

HELD_OUT = "held_out"
"""In a fold's task, the rows of train that its model does not learn from."""
ROW = "row"
"""The column of `held_out` that has each row's position in the whole of train."""
OUT_OF_FOLD = "out_of_fold"
"""All of train, each row as predicted by the model that held it out."""


class _CrossValidated(TaskData):
    def table(self, split: str) -> pa.Table:
        return super().table("train" if split == OUT_OF_FOLD else split)


def with_out_of_fold(task: TaskData) -> TaskData:
    return replace(_CrossValidated(**vars(task)), splits=task.splits | {OUT_OF_FOLD: task.splits["train"]})


def as_predicted_by(task: TaskData, models: Sequence[Path]) -> TaskData:
    """With the split `out_of_fold`, if all these models have it."""
    return with_out_of_fold(task) if all(OUT_OF_FOLD in read_scores(model) for model in models) else task


def tuning_split(task: TaskData) -> str:
    """The rows that pick an epoch, members or thresholds. Dev does so only where no others can."""
    return next(split for split in (HELD_OUT, OUT_OF_FOLD, "dev") if split in task.splits)


def owners(task: TaskData, gold: Sequence[Any]) -> np.ndarray:
    """For each row of probabilities, the position of its text or sentence."""
    by_word = TASK_KINDS[task.kind].head == "token"
    return np.repeat(np.arange(len(gold)), [len(answer) for answer in gold] if by_word else 1)


def held_out_by(task: TaskData, fold: TaskData) -> np.ndarray:
    """For each row of the probabilities of `out_of_fold`, whether it is this fold's."""
    return np.isin(owners(task, gold_of(task, "train")), fold.column(HELD_OUT, ROW))


def gather_out_of_fold(task: TaskData, folds: Sequence[Path], models: Sequence[Path]) -> np.ndarray:
    """The probabilities of `out_of_fold`, from each fold's task and its model."""
    parts = [read_probabilities(model, HELD_OUT) for model in models]
    gathered = np.full((sum(map(len, parts)), parts[0].shape[1]), np.nan, dtype=np.float32)
    for fold, part in zip(folds, parts, strict=True):
        gathered[held_out_by(task, open_task(fold))] = part
    return gathered
