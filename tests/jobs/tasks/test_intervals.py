import numpy as np
import pytest
from scipy import stats

from sarto.jobs.reporting.differences import verdict
from sarto.jobs.reporting.table import between
from sarto.jobs.tasks.intervals import Bootstrap
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.tallies import interval, resample

ROWS = 80
GOLD = ["a", "b"] * (ROWS // 2)
VALUES = np.linspace(1, 5, ROWS)


def wrong_on(rows):
    answers = ["ab"[label == "a"] if row in rows else label for row, label in enumerate(GOLD)]
    return TASK_KINDS["classification"].tally("ab", GOLD, answers)


def regression(answers, gold=VALUES):
    return TASK_KINDS["regression"].tally((), gold, answers)


def own(tallies, metric):
    return Bootstrap({"one": [tallies]}, [metric]).interval("one", metric, float(tallies.figures()[metric]))


def paired(one, other, metric):
    difference = float(one.figures()[metric] - other.figures()[metric])
    return Bootstrap({"one": [one], "other": [other]}, [metric]).difference(
        "one", "other", metric, difference
    )


def wilson(right, rows):
    return list(stats.binomtest(right, rows).proportion_ci(method="wilson"))


@pytest.mark.parametrize("metric", TASK_KINDS["classification"].metrics)
def test_all_right_or_all_wrong_gets_wilsons_interval(metric):
    assert own(wrong_on(()), metric) == pytest.approx(wilson(ROWS, ROWS))
    assert own(wrong_on(range(ROWS)), metric) == pytest.approx(wilson(0, ROWS))


def test_another_mistake_never_raises_an_interval_and_high_accuracies_are_covered():
    ends = np.array([own(wrong_on(range(mistakes)), "accuracy") for mistakes in range(20)])
    assert (np.diff(ends[:, 0]) < 0.1 / ROWS).all()  # The bootstrap moves in whole rows.
    for truth in (0.93, 0.95, 0.97, 0.99, 0.999):
        covering = np.flatnonzero((ends[:, 0] <= truth) & (truth <= ends[:, 1]))
        assert stats.binom.pmf(covering, ROWS, 1 - truth).sum() > 0.94


def test_away_from_the_edge_intervals_are_the_bootstraps_own():
    noisy = [regression(VALUES + np.random.default_rng(seed).normal(0, 0.2, ROWS)) for seed in (1, 2)]
    cases = [("weighted_f1", wrong_on(range(10)), wrong_on(range(5, 25)))]
    for metric, one, other in cases + [(metric, *noisy) for metric in TASK_KINDS["regression"].metrics]:
        scores = resample({"one": [one], "other": [other]}, [metric])
        assert own(one, metric) == interval(scores["one"])
        assert paired(one, other, metric)["interval"] == interval(scores["one"] - scores["other"])


def test_a_perfect_score_rests_on_its_entities_or_its_rarest_class_and_not_on_all_rows():
    tags = [["B-PER", "O"]] * 10 + [["O", "O"]] * 200
    assert own(TASK_KINDS["ner"].tally(["PER"], tags, tags), "micro_f1") == pytest.approx(wilson(10, 10))
    labels = ["a"] * 500 + ["b"] * 2
    assert own(TASK_KINDS["classification"].tally("ab", labels, labels), "macro_f1")[0] < 0.7


@pytest.mark.parametrize("wins", range(9))
def test_a_few_rows_are_a_clear_difference_only_if_mcnemars_exact_test_says_so(wins):
    versus = paired(wrong_on(range(20)), wrong_on(range(20 + wins)), "accuracy")
    clear = wins > 0 and stats.binomtest(wins, wins).pvalue < 0.05
    assert verdict("accuracy", versus) == ("better" if clear else "not clear")


def test_models_that_agree_on_every_row_or_on_none_get_bonett_and_prices_interval():
    half = 1.96 * 2**0.5 / (ROWS + 2)
    assert paired(wrong_on(()), wrong_on(()), "accuracy")["interval"] == pytest.approx(
        [-half, half], abs=1e-3
    )
    low, high = paired(wrong_on(()), wrong_on(range(ROWS)), "accuracy")["interval"]
    assert (low, high) == pytest.approx((ROWS / (ROWS + 2) - half, 1), abs=1e-3)


@pytest.mark.parametrize("metric", TASK_KINDS["regression"].metrics)
@pytest.mark.parametrize(
    "answers", [VALUES, VALUES + 1e-7 * np.cos(range(ROWS)), VALUES + 1, -VALUES, 0 * VALUES]
)
def test_an_exact_shifted_reversed_or_constant_regression_claims_no_certainty(metric, answers):
    tallies = regression(answers)
    low, high = own(tallies, metric)
    assert low - 1e-9 <= tallies.figures()[metric] <= high + 1e-9
    assert high - low > 0.05
    low, high = paired(tallies, tallies, metric)["interval"]
    assert low == -high < -0.03


def test_a_constant_answers_correlation_has_about_fishers_interval():
    half = np.tanh(1.96 / (ROWS - 3) ** 0.5)
    assert own(regression(0 * VALUES), "pearson") == pytest.approx([-half, half], abs=0.01)


def test_a_narrow_interval_is_printed_with_ends_that_differ():
    assert between([0.99996, 1]).text == "99.996–100.000"
    assert between([-0.00002, 0.00003], signed=True).text == "-0.002 to +0.003"
    assert between([0.9981, 0.9984], metric="pearson").text == "0.9981–0.9984"
    assert between([1, 1]).text == "–"
