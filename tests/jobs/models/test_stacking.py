import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LinearRegression, LogisticRegression

from sarto.jobs.models.stacking import calibrated, calibration_error, fit_stack, fit_temperature, stacked

ROWS = 20_000


def drawn(link, logits, random):
    """Labels for which these logits are the true ones."""
    if link == "sigmoid":
        return (random.logistic(size=logits.shape) < logits).astype(float)
    return np.eye(logits.shape[1])[(logits + random.gumbel(size=logits.shape)).argmax(axis=1)]


def activated(link, logits):
    return (special.expit(logits) if link == "sigmoid" else special.softmax(logits, axis=1)).astype(
        np.float32
    )


@pytest.mark.parametrize("link", ["softmax", "sigmoid"])
def test_a_stack_of_two_classes_is_scikit_learns_logistic_regression(link):
    random = np.random.default_rng(0)
    logits = random.normal(size=(2, ROWS, 1))
    truth = drawn("sigmoid", 1.5 * logits[0] + 0.4 * logits[1] - 1, random)
    expected = LogisticRegression(C=np.inf).fit(logits[..., 0].T, truth[:, 0])
    members = list(activated("sigmoid", logits))
    if link == "softmax":
        members, truth = [np.hstack([1 - m, m]) for m in members], np.hstack([1 - truth, truth])
    weights, bias = fit_stack(link, members, truth)
    assert weights == pytest.approx(expected.coef_[0], abs=5e-3)
    found = stacked(link, members, weights, bias)[:, -1]
    assert found == pytest.approx(expected.predict_proba(logits[..., 0].T)[:, 1], abs=2e-3)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-4, 0), (1e3, 1e6)])
def test_a_stack_of_values_is_non_negative_least_squares_in_any_unit(unit, offset):
    random = np.random.default_rng(0)
    truth = random.normal(size=(ROWS, 1))
    members = [
        sign * truth + random.normal(0.3, noise, truth.shape) for sign, noise in ((1, 1), (1, 2), (-1, 1))
    ]
    members, truth = [member * unit + offset for member in members], truth * unit + offset
    expected = LinearRegression(positive=True).fit(np.hstack(members), truth)
    weights, bias = fit_stack("identity", members, truth)
    assert weights == pytest.approx(expected.coef_[0], abs=1e-3)
    assert weights[2] == 0
    found = stacked("identity", members, weights, bias)
    assert np.abs(found - expected.predict(np.hstack(members))).max() < unit / 100


@pytest.mark.parametrize("link", ["softmax", "sigmoid"])
def test_a_temperature_undoes_overconfidence_and_changes_no_answer(link):
    random = np.random.default_rng(0)
    logits = random.normal(size=(ROWS, 4))
    truth, too_sure = drawn(link, logits, random), activated(link, 2.5 * logits)
    temperature = fit_temperature(link, too_sure, truth)
    assert temperature == pytest.approx(2.5, rel=0.03)
    mended = calibrated(link, too_sure, temperature)
    assert calibration_error(link, mended, truth) < 0.015 < 0.1 < calibration_error(link, too_sure, truth)
    assert (mended.argmax(axis=1) == too_sure.argmax(axis=1)).all()


def test_the_calibration_error_weighs_each_bins_gap_by_its_rows():
    probabilities = np.array([[0.9, 0.1]] * 3 + [[0.45, 0.55]])
    error = calibration_error("softmax", probabilities, np.eye(2)[[0, 0, 1, 1]])
    assert error == pytest.approx(3 / 4 * (0.9 - 2 / 3) + 1 / 4 * (1 - 0.55))


@pytest.mark.parametrize(
    "truth", [np.eye(2), np.eye(2)[::-1], np.zeros((2, 2))], ids=["right", "wrong", "unknown"]
)
def test_certain_members_still_give_a_model(truth):
    members, truth = [np.tile(np.eye(2, dtype=np.float32), (50, 1))] * 2, np.tile(truth, (50, 1))
    weights, bias = fit_stack("softmax", members, truth)
    assert 0 < max(weights) < 10
    assert np.isfinite(stacked("softmax", members, weights, bias)).all()
    assert 0.1 < fit_temperature("softmax", members[0], truth) <= 100
