import json

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import curve_fit

from symgd import fit
from symgd.fitting.result import to_uncertainty

X = np.linspace(0, 10, 40)
NOISE = np.random.default_rng(0).normal(size=40)
LINE = {"x": X, "y": 1 + 2 * X + 0.3 * NOISE}
LOGISTIC = "log(1 + exp(a + b*x)) - y*(a + b*x)"


def decay(x, a, c, k):
    return a * np.exp(-k * x) + c


def test_line_has_the_closed_forms():
    result, line = fit("y = a + b*x", LINE), stats.linregress(X, LINE["y"])
    assert result.stderr == pytest.approx({"a": line.intercept_stderr, "b": line.stderr}, rel=1e-10)
    assert (result.r_squared, result.dof) == pytest.approx((line.rvalue**2, 38), rel=1e-12)
    ends = stats.t.interval(0.9, 38, line.slope, line.stderr)
    assert result.confidence_intervals(0.9)["b"] == pytest.approx(ends)

    new = np.array([-5.0, 5.0, 30.0])
    error = np.sqrt(result.rss / 38 * (1 / 40 + (new - 5) ** 2 / np.sum((X - 5) ** 2)))
    band = stats.t.interval(0.95, 38, line.intercept + line.slope * new, error)
    assert np.array(result.band(new)) == pytest.approx(np.array(band))


@pytest.mark.parametrize("absolute", [True, False])
def test_weighted_errors_agree_with_curve_fit(absolute):
    sigma = 0.02 + X / 100
    y = decay(X, 3, 1, 0.7) + 2 * sigma * NOISE
    result = fit("y = a*exp(-k*x) + c", {"x": X, "y": y}, sigma=sigma, absolute_sigma=absolute)
    expected, covariance = curve_fit(decay, X, y, [3, 1, 1], sigma, absolute, ftol=1e-14)
    assert result.x == pytest.approx(expected, rel=1e-6)
    assert result.covariance == pytest.approx(covariance, rel=1e-5)
    assert result.rss == pytest.approx(np.sum((result.residuals / sigma) ** 2))


def test_confounded_parameters_get_no_error_bars():
    result, line = fit("y = a*b*x + c", LINE), stats.linregress(X, LINE["y"])
    assert result["a"] * result["b"] == pytest.approx(line.slope)
    assert np.isnan([result.stderr["a"], result.stderr["b"]]).all()
    assert result.stderr["c"] == pytest.approx(line.intercept_stderr)
    assert "cannot tell a, b apart" in repr(result)
    assert result.band([3])[0] == pytest.approx(fit("y = a*x + c", LINE).band([3])[0])
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["stderr"]["a"] is None


def test_parameter_on_a_bound_counts_as_fixed():
    result = fit("y = a + b*x", LINE, bounds={"a": (2, None)})
    fixed = fit("y = a + b*x", LINE, params={"a": 2})
    assert result.point == pytest.approx({"a": 2, "b": X @ (LINE["y"] - 2) / (X @ X)})
    assert np.isnan(result.stderr["a"])
    assert result.stderr["b"] == pytest.approx(fixed.stderr["b"])
    assert "on a bound" in repr(result)
    assert np.isnan(list(fit("y = b*x", LINE, bounds=(0, 1)).stderr.values())).all()


def test_no_error_bars_without_spare_rows_or_a_minimum():
    exact = fit("y = a + b*x", {"x": [1, 2], "y": [3, 5]})
    unfinished = fit("y = a + b*x", LINE, 0, "adam", epochs=3)
    assert exact.success and not unfinished.success
    assert np.isnan([exact.covariance, unfinished.covariance]).all()


def test_logistic_regression_has_the_inverse_information():
    random = np.random.default_rng(1)
    x = random.normal(2000, 10, 300)
    y = random.random(300) < 1 / (1 + np.exp(-(x - 2000) / 8))
    result, design = fit(LOGISTIC, {"x": x, "y": y}, loss="formula"), np.c_[np.ones(300), x]
    chance = 1 / (1 + np.exp(-design @ result.x))
    assert design.T @ (y - chance) == pytest.approx([0, 0], abs=1e-6)
    information = design.T * (chance * (1 - chance)) @ design
    assert result.covariance == pytest.approx(np.linalg.inv(information), rel=1e-6)


def test_normal_likelihood_far_from_unit_scale():
    x = 5e-7 + 1e-9 * NOISE
    result = fit("log(s) + (x - m)^2/(2s^2)", {"x": x}, loss="formula")
    assert result.x / [x.mean(), x.std()] == pytest.approx([1, 1])
    assert result.stderr["m"] / x.std() == pytest.approx(40**-0.5)


def test_a_loss_that_is_no_likelihood_gets_the_sandwich():
    y = 100 * NOISE
    result = fit("(y - m)^2", {"y": y}, loss="formula")
    assert result.stderr["m"] == pytest.approx(stats.sem(y))


@pytest.mark.parametrize(("loss", "efficiency"), [("absolute", 2 / np.pi), ("huber", 0.95)])
def test_robust_errors_have_the_known_efficiency(loss, efficiency):
    x = np.linspace(-1, 1, 20_000)
    data = {"x": x, "y": x + np.random.default_rng(2).normal(size=len(x))}
    expected = (efficiency * x @ x) ** -0.5
    assert fit("y = a*x", data, loss=loss).stderr["a"] == pytest.approx(expected, rel=0.1)


def test_predictions_take_values_keywords_and_tables():
    result = fit("z = a*x + b*y", {"x": [1, 0, 1], "y": [0, 1, 1], "z": [2, 3, 5]})
    assert result.predict() == pytest.approx([2, 3, 5])
    assert result.predict({"x": [2], "y": [1]}) == pytest.approx([7])
    assert result.predict(x=[[1], [2]], y=[0, 1]) == pytest.approx(np.array([[2, 5], [4, 7]]))
    with pytest.raises(ValueError, match="takes values for x, y"):
        result.predict([1, 2])


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (2.99991, 0.000264, ["2.99991", "0.00026"]),
        (-0.0004, 0.31, ["0.00", "0.31"]),
        (15432.1, 254.0, ["15430", "250"]),
        (5.3212e9, 1.26e7, ["5.321e+09", "0.013e+09"]),
        (2.0, 0.0, ["2", "0"]),
    ],
)
def test_values_are_rounded_to_their_error(value, error, shown):
    assert to_uncertainty([value, error], error) == shown
