"""A weighted sum of models' logits, fitted to labels. It is a stack, and for one model, its calibration.

A task's `link` says how logits become probabilities. Under `identity` both are a regression's values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from sarto.jobs.models.folder import ModelInfo, Predictor

# Float32 cannot tell a probability much nearer to 1 from 1 itself.
_LEAST_PROBABILITY = 1e-7
_LEAST_WEIGHT = 0.01
_CONFIDENCE_BINS = 15


@dataclass(frozen=True)
class LinkFunction:
    logits: Callable[[np.ndarray], np.ndarray]
    activate: Callable[[np.ndarray], np.ndarray]
    cumulant: Callable[[np.ndarray], np.ndarray]
    """Its sum, less that of truth times logits, is the log loss or half the squared error."""


def _clipped(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.astype(np.float64).clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)


LINKS = {
    "softmax": LinkFunction(
        lambda p: np.log(_clipped(p)), lambda z: special.softmax(z, 1), lambda z: special.logsumexp(z, 1)
    ),
    "sigmoid": LinkFunction(
        lambda p: special.logit(_clipped(p)), special.expit, lambda z: np.logaddexp(0, z)
    ),
    "identity": LinkFunction(lambda values: values.astype(np.float64), lambda z: z, lambda z: z**2 / 2),
}


@dataclass(frozen=True)
class CalibratedModel:
    """A `Predictor` with its temperature applied."""

    model: Predictor

    @property
    def info(self) -> ModelInfo:
        return self.model.info

    def probabilities(self, inputs: Sequence[Any], /) -> np.ndarray:
        return calibrated(self.info.kind.link, self.model.probabilities(inputs), self.info.temperature)


def stacked(
    link: str, members: Sequence[np.ndarray], weights: Sequence[float], bias: Sequence[float] = (0,)
) -> np.ndarray:
    logits = (weight * LINKS[link].logits(member) for member, weight in zip(members, weights, strict=True))
    return LINKS[link].activate(sum(logits, np.array(bias))).astype(np.float32)


def calibrated(link: str, probabilities: np.ndarray, temperature: float) -> np.ndarray:
    if temperature == 1 or not len(probabilities):
        return probabilities
    return stacked(link, [probabilities], [1 / temperature])


def fit_stack(link: str, members: Sequence[np.ndarray], truth: np.ndarray) -> tuple[list[float], list[float]]:
    """A weight of 0 or more for each member, and a bias for each column."""
    # The prior must mean the same in any units of a regression.
    centre, spread = (float(truth.mean()), float(truth.std()) or 1) if link == "identity" else (0, 1)
    logits = [(LINKS[link].logits(member) - centre) / spread for member in members]
    weights, bias = _fit(link, logits, (truth - centre) / spread, with_bias=True)
    return weights.tolist(), (spread * bias + centre * (1 - weights.sum())).tolist()


def fit_temperature(link: str, probabilities: np.ndarray, truth: np.ndarray) -> float:
    """What to divide the logits by. Above 1, the model was too sure of itself."""
    [weight], _ = _fit(link, [LINKS[link].logits(probabilities)], truth, with_bias=False)
    return round(1 / float(weight), 4)


def calibration_error(link: str, probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The mean gap between confidence and accuracy (ECE): of the likeliest class, or of every label."""
    if link == "softmax":
        likeliest = np.arange(len(truth)), probabilities.argmax(axis=1)
        probabilities, truth = probabilities[likeliest], truth[likeliest]
    bins = np.minimum(probabilities * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins.ravel(), (probabilities - truth).ravel())).sum() / truth.size)


def _fit(
    link: str, members: Sequence[np.ndarray], truth: np.ndarray, with_bias: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The least loss, with a weak prior on the plain mean. Without one, faultless rows ask for infinity."""
    # A row whose class train lacks has no column to learn from.
    rows = truth.any(axis=1) if link == "softmax" else slice(None)
    logits, truth, count = np.stack([member[rows] for member in members]), truth[rows], len(members)
    prior = np.array([1 / count] * count + [0] * truth.shape[1])

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        z, pull = np.tensordot(values[:count], logits, 1) + values[count:], values - prior
        error = LINKS[link].activate(z) - truth
        loss = LINKS[link].cumulant(z).sum() - (truth * z).sum() + pull @ pull / 2
        return loss, np.concatenate([np.tensordot(logits, error, 2), error.sum(axis=0)]) + pull

    bounds = [(0, None)] * count + [(None, None) if with_bias else (0, 0)] * truth.shape[1]
    found = optimize.minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds).x.round(6)
    # Members that know nothing all get 0, and a model needs one.
    found[found[:count].argmax()] = max(found[:count].max(), _LEAST_WEIGHT)
    return found[:count], found[count:]
