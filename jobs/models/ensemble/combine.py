"""The ways to combine members' probabilities. The stage and the predictor both call these."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sarto.jobs.tasks.kind import TaskKind

_GREEDY_ROUNDS = 25


def combine(
    method: str, kind: TaskKind, members: Sequence[np.ndarray], weights: Sequence[int], inputs: Sequence[Any]
) -> np.ndarray:
    """The ensemble's probabilities, which are decoded like any model's, so its entities are valid spans."""
    return kind.vote(members, inputs) if method == "vote" else mean(members, weights)


def mean(members: Sequence[np.ndarray], weights: Sequence[int]) -> np.ndarray:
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
