from functools import partial

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import f1_score, precision_recall_curve

from sarto.jobs.models.thresholds import class_thresholds, label_thresholds


def labelled(rows, odds, seed):
    """True probabilities, and labels drawn from them."""
    random = np.random.default_rng(seed)
    probabilities = special.expit(random.normal(odds, 1.5, (rows, len(odds))))
    return probabilities, (random.random(probabilities.shape) < probabilities).astype(float)


def f1(probabilities, truth, thresholds, average="macro"):
    return f1_score(truth, probabilities >= thresholds, average=average, zero_division=0)


def best_cuts(probabilities, truth):
    curves = map(precision_recall_curve, truth.T, probabilities.T)
    return [cuts[np.argmax((2 * p * r / np.maximum(p + r, 1e-9))[:-1])] for p, r, cuts in curves]


def test_with_many_rows_each_label_gets_the_best_f1_that_scikit_learn_finds():
    rows = labelled(20_000, [1, -1, -3, -4], 0)
    found = label_thresholds(*rows, partial(f1, *rows))
    assert f1(*rows, found) == pytest.approx(f1(*rows, best_cuts(*rows)), abs=0.003)
    assert f1(*rows, found) > f1(*rows, 0.5) + 0.05
    assert list(found) == sorted(found, reverse=True)


def test_micro_f1_gets_one_threshold_which_is_half_of_that_score():
    rows = labelled(20_000, [1, -1, -3, -4], 0)
    found = label_thresholds(*rows, partial(f1, *rows, average="micro"))
    assert len(set(found)) == 1
    assert found[0] == pytest.approx(f1(*rows, found, "micro") / 2, abs=0.04)


def test_rare_labels_do_better_on_new_rows_than_with_their_own_best_cuts():
    odds = np.linspace(-5, -3.5, 30)
    few, new = labelled(400, odds, 0), labelled(20_000, odds, 1)
    assert f1(*new, label_thresholds(*few, partial(f1, *few))) > f1(*new, best_cuts(*few)) + 0.01


def test_a_model_that_is_always_right_keeps_one_half():
    truth = np.eye(3)[[0, 1, 0]]
    rows = truth * 0.98 + 0.01, truth
    assert label_thresholds(*rows, partial(f1, *rows)) == (0.5, 0.5, 0.5)


def test_class_thresholds_undo_a_bias_against_one_class():
    random = np.random.default_rng(0)
    gold = random.integers(3, size=5000)
    fair = special.softmax(2 * (2 * np.eye(3)[gold] + random.normal(size=(5000, 3))), axis=1)

    def accuracy(thresholds):
        return ((fair * [1, 1, 0.01] / thresholds).argmax(axis=1) == gold).mean()

    found = class_thresholds(3, accuracy)
    assert accuracy(found) >= accuracy([1, 1, 0.01]) - 0.002 > accuracy([1, 1, 1]) + 0.1
    assert sum(found) == pytest.approx(1, abs=1e-3)
