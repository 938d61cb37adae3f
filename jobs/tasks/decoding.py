"""Choices that take more than a row's likeliest column: a vote, and tags that form valid spans."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

_TIE_BREAK = 1e-3  # Of one vote.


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


def vote_on_each(choices: Sequence[np.ndarray]) -> np.ndarray:
    """For each row and label, the share of the members that give it. The first member settles a tie."""
    shares = np.mean(choices, axis=0)
    nudge = np.where(choices[0], _TIE_BREAK, -_TIE_BREAK) / len(choices)
    return np.where(shares == 0.5, shares + nudge, shares).astype(np.float32)


def likeliest_tags(probabilities: np.ndarray, lengths: Sequence[int]) -> np.ndarray:
    """A column for each word of sentences of these lengths."""
    if len(probabilities) != sum(lengths):
        raise ValueError(f"{len(probabilities)} rows of probabilities for {sum(lengths)} words")
    chosen, allowed = probabilities.argmax(axis=1), _transitions(probabilities.shape[1])
    for start, end in pairwise(accumulate(lengths, initial=0)):
        tags = chosen[start:end]
        if start < end and not (allowed[0, tags[0]] and allowed[tags[:-1], tags[1:]].all()):
            chosen[start:end] = _viterbi(probabilities[start:end], allowed)
    return chosen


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
