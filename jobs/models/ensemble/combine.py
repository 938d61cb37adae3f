"""The ways to combine members' probabilities. The stage and the predictor both call these."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sarto.jobs.tasks.decoding import choose

_GREEDY_ROUNDS = 25
_TIE_BREAK = 1e-3  # Of one vote.


def combine(
    method: str, kind: str, members: Sequence[np.ndarray], weights: Sequence[int], inputs: Sequence[Any]
) -> np.ndarray:
    """The ensemble's probabilities, which are decoded like any model's, so its entities are valid spans."""
    if method == "vote":
        return vote([choose(kind, member, inputs) for member in members], members[0].shape[1])
    return mean(members, weights)


def vote(choices: Sequence[np.ndarray], columns: int) -> np.ndarray:
    """Each column's share of the votes. Of those that tie, the one with the earliest member is just ahead."""
    rows = np.arange(len(choices[0]))
    votes = np.zeros((len(rows), columns))
    for choice in choices:
        votes[rows, choice] += 1
    leading = votes == votes.max(axis=1, keepdims=True)
    tied = leading.sum(axis=1) > 1
    for choice in choices:
        wins = tied & leading[rows, choice]
        votes[wins, choice[wins]] += _TIE_BREAK
        tied &= ~wins
    return (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32)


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
