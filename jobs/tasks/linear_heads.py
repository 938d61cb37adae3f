"""What the linear model fits on its features, for each kind of task that it can learn."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import sparse, special
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from sarto.configs.schema.training import Training
from sarto.jobs.tasks.kind import WEIGHT_POWERS

Fitted = tuple[np.ndarray, np.ndarray]
"""Weights as [features, columns], and a bias for each column."""

_NEVER = -1e4  # The margin of a class that training did not see.


class LinearHead(Protocol):
    def fit(
        self, features: sparse.csr_matrix, targets: np.ndarray, columns: int, training: Training, seed: int
    ) -> Fitted: ...

    def activate(self, margins: np.ndarray) -> np.ndarray:
        """The probabilities."""
        ...

    @property
    def log_loss(self) -> Callable[[np.ndarray, np.ndarray], float] | None:
        """Of margins and targets, summed. The margins' scale is fitted by it, if there is one."""
        ...


class OneClass:
    def fit(
        self, features: sparse.csr_matrix, targets: np.ndarray, columns: int, training: Training, seed: int
    ) -> Fitted:
        weights = np.zeros((features.shape[1], columns), dtype=np.float32)
        bias = np.full(columns, _NEVER, dtype=np.float32)
        classes, counts = np.unique(targets, return_counts=True)
        if len(classes) == 1:
            bias[classes] = -_NEVER
            return weights, bias
        balance = (len(targets) / (len(classes) * counts)) ** WEIGHT_POWERS[training.class_weights]
        by_class = dict(zip(classes.tolist(), balance.tolist(), strict=True))
        svm = LinearSVC(C=training.linear_c, class_weight=by_class, random_state=seed % 2**32)
        svm.fit(features, targets)
        sign = np.array([-1, 1]) if len(classes) == 2 else 1  # For two, scikit-learn keeps one column.
        weights[:, classes], bias[classes] = svm.coef_.T * sign, svm.intercept_ * sign
        return weights, bias

    def activate(self, margins: np.ndarray) -> np.ndarray:
        return special.softmax(margins, axis=1)

    def log_loss(self, margins: np.ndarray, targets: np.ndarray) -> float:
        rows = np.flatnonzero(_learnt(margins)[np.arange(len(targets)), targets])
        return -special.log_softmax(margins, axis=1)[rows, targets[rows]].sum()


class EachLabel:
    def fit(
        self, features: sparse.csr_matrix, targets: np.ndarray, columns: int, training: Training, seed: int
    ) -> Fitted:
        each = [OneClass().fit(features, has.astype(int), 2, training, seed) for has in targets.T]
        return np.column_stack([w[:, 1] for w, _ in each]), np.array([bias[1] for _, bias in each])

    def activate(self, margins: np.ndarray) -> np.ndarray:
        return special.expit(margins)

    def log_loss(self, margins: np.ndarray, targets: np.ndarray) -> float:
        return -special.log_expit(np.where(targets, margins, -margins))[_learnt(margins)].sum()


class OneValue:
    log_loss = None

    def fit(
        self, features: sparse.csr_matrix, targets: np.ndarray, columns: int, training: Training, seed: int
    ) -> Fitted:
        ridge = Ridge(alpha=1 / training.linear_c).fit(features, targets[:, 0].astype(np.float64))
        return ridge.coef_[:, None].astype(np.float32), np.array([ridge.intercept_], dtype=np.float32)

    def activate(self, margins: np.ndarray) -> np.ndarray:
        return margins


def _learnt(margins: np.ndarray) -> np.ndarray:
    """Where a margin comes from a fit, at any scale that is tried, and does not stand for never or always."""
    return np.abs(margins) < -_NEVER / 20
