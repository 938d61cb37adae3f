"""Several models that answer as one, from their probabilities. Nothing here needs torch."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sarto.configs.errors import InputError
from sarto.jobs.models.folder import ModelInfo, Predictor, read_model_info
from sarto.jobs.models.stacking import stacked
from sarto.jobs.tasks.kind import TaskKind
from sarto.jobs.tasks.kinds import TASK_KINDS

_GREEDY_ROUNDS = 25


@dataclass(frozen=True)
class EnsembleModel:
    """A `Predictor`."""

    info: ModelInfo
    members: list[Predictor]
    weights: Sequence[float]

    def probabilities(self, inputs: Sequence[Any], /) -> np.ndarray:
        method, kind = self.info.settings["method"], TASK_KINDS[self.info.task_kind]
        answers = [as_member(method, one.info, one.probabilities(inputs), inputs) for one in self.members]
        return combine(method, kind, answers, self.weights, inputs, self.info.bias)


def member_folders(folder: Path) -> list[tuple[Path, float]]:
    """The members that count, in order, with their weights."""
    members = read_model_info(folder).members
    found = [(Path(os.path.normpath(folder.resolve() / m.path)), m.weight) for m in members if m.weight]
    for member, _ in found:
        if not member.is_dir():
            raise InputError(
                f"the ensemble {folder} needs its member at {member}, which is not there. To move an "
                "ensemble out of its workspace, use `sarto export`."
            )
    return found


def as_member(method: str, info: ModelInfo, probabilities: np.ndarray, inputs: Sequence[Any]) -> np.ndarray:
    """What `combine` takes of a model. One that has thresholds votes for its own answers."""
    return info.kind.vote([probabilities], inputs) if method == "vote" and info.thresholds else probabilities


def combine(
    method: str,
    kind: TaskKind,
    members: Sequence[np.ndarray],
    weights: Sequence[float],
    inputs: Sequence[Any],
    bias: Sequence[float] = (),
) -> np.ndarray:
    """The ensemble's probabilities, which are decoded like any model's, so its entities are valid spans."""
    if method == "stack":
        return stacked(kind.link, members, weights, bias)
    return kind.vote(members, inputs) if method == "vote" else mean(members, weights)


def mean(members: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    total = np.zeros(members[0].shape)
    for member, weight in zip(members, weights, strict=True):
        if weight:
            total += weight * member.astype(np.float64)
    return (total / sum(weights)).astype(np.float32)


def greedy(members: Sequence[np.ndarray], score: Callable[[np.ndarray], float]) -> list[int]:
    """Each member's weight, by forward selection with replacement.

    Start from the best member, and add the one that raises the mean's score most, until none does. A tie
    goes to the earliest.
    """
    weights, best = [0] * len(members), -np.inf
    for _ in range(_GREEDY_ROUNDS):
        tried = [[w + (i == added) for i, w in enumerate(weights)] for added in range(len(members))]
        scores = [score(mean(members, candidate)) for candidate in tried]
        if max(scores) <= best:
            break
        weights, best = tried[int(np.argmax(scores))], max(scores)
    return weights
