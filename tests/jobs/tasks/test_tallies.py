import numpy as np
import pytest
from scipy import stats

from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.tallies import interval, resample

CLASSES = TASK_KINDS["classification"]
ROWS = 1000


def right_on(rows):
    return CLASSES.tally("ab", ["a"] * ROWS, ["a" if i in rows else "b" for i in range(ROWS)])


def accuracy(**models):
    return {name: scores[:, 0] for name, scores in resample(models, ["accuracy"]).items()}


def test_one_seeds_accuracy_has_the_binomial_interval():
    expected = np.array(stats.binom.interval(0.95, ROWS, 0.7)) / ROWS
    assert interval(accuracy(one=[right_on(range(700))])["one"]) == pytest.approx(expected, abs=0.004)


def test_pairing_finds_a_difference_that_overlapping_intervals_hide():
    scores = accuracy(base=[right_on(range(700))], better=[right_on(range(715))])
    assert interval(scores["better"])[0] < interval(scores["base"])[1]
    expected = np.array(stats.binom.interval(0.95, ROWS, 0.015)) / ROWS
    assert interval(scores["better"] - scores["base"]) == pytest.approx(expected, abs=0.002)


def test_one_lucky_seed_does_not_make_a_clear_difference():
    lucky = [right_on(range(right)) for right in (690, 690, 850)]
    scores = accuracy(base=[right_on(range(700))], lucky=lucky)
    low, high = interval(scores["lucky"] - scores["base"])
    assert low < 0 < high


def test_adding_a_model_changes_no_others_interval():
    seeds = [right_on(range(600)), right_on(range(700))]
    assert (accuracy(one=seeds)["one"] == accuracy(other=seeds, one=seeds)["one"]).all()
