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


@pytest.mark.parametrize(
    ("loss", "scale", "rows"),
    [
        ("(y - m)^2", 1, 5),
        ("(y - m)^2/2", 100, 5),
        ("(y - m)^2/2", 0.1, 12),
        ("(y - m)^2/2", 2, 40),
    ],
)
def test_a_loss_that_is_no_likelihood_gets_the_sandwich(loss, scale, rows):
    y = scale * NOISE[:rows]
    assert fit(loss, {"y": y}, loss="formula").stderr["m"] == pytest.approx(stats.sem(y))


@pytest.mark.parametrize("rows", [5, 12, 300])
def test_a_true_likelihood_keeps_the_inverse_hessian(rows):
    draws = np.random.default_rng(1).exponential(2, (40, rows))
    errors = [fit("log(tau) + t/tau", {"t": t}, 1, loss="formula").stderr["tau"] for t in draws]
    assert errors == pytest.approx(draws.mean(axis=1) / rows**0.5)


def test_a_row_that_holds_most_of_the_curvature_is_no_sign_of_a_mismatch():
    data = {"x": np.append(X[:-1], 1000), "y": NOISE}
    result = fit("(y - a - b*x)^2/2", data, loss="formula")
    assert result.stderr == pytest.approx(fit("y = a + b*x", data, sigma=1).stderr)


def test_overdispersed_counts_get_the_sandwich():
    n = np.random.default_rng(1).negative_binomial(2, 0.2, 100)
    poisson = {"model": "m - n*log(m)", "data": {"n": n}, "loss": "formula"}
    assert fit(**poisson).stderr["m"] == pytest.approx(stats.sem(n))
    assert fit(**poisson, errors="hessian").stderr["m"] == pytest.approx(np.sqrt(n.mean() / 100))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("y = a + b*x", {}),
        ("y = a + b*x", {"loss": "mean-squares", "sigma": 3}),
        ("y = a + b*x", {"loss": "huber", "delta": 1}),
        ("(y - a - b*x)^2/2", {"loss": "formula"}),
    ],
)
def test_the_sandwich_has_its_closed_form(model, options):
    y, design = 1 + 2 * X + X * NOISE / 4, np.c_[np.ones(40), X]
    result = fit(model, {"x": X, "y": y}, errors="sandwich", **options)
    residuals, delta = y - design @ result.x, options.get("delta", np.inf)
    bread = np.linalg.inv(design.T * (np.abs(residuals) <= delta) @ design)
    meat = design.T * residuals.clip(-delta, delta) ** 2 @ design
    assert result.covariance == pytest.approx(bread @ meat @ bread * 40 / 38)


@pytest.mark.parametrize(
    "loss",
    [
        "abs(y - a - b*x)",
        "abs(y - a*exp(b*x))",
        "max(0.9*(y - a - b*x), 0.1*(a + b*x - y))",
        "max(0, 1 - sign(y - 11)*(a + b*x))",
        "log(s) + abs(y - a - b*x)/s",
    ],
)
def test_a_kinked_loss_has_no_errors_and_is_not_confounded(loss):
    result = fit(loss, LINE, loss="formula")
    assert result.success
    assert np.isnan(result.covariance).all()
    assert "kinks" in result.uncertainty.basis
    assert not result.uncertainty.confounded.any()


def test_a_kinked_loss_may_still_be_redundant():
    assert "cannot tell a, b apart" in str(fit("abs(y - a*b*x - c)", LINE, loss="formula"))


def test_a_loss_in_pieces_that_join_smoothly_has_errors():
    pieces = "where(abs(y - a*x) < 1, (y - a*x)^2/2, abs(y - a*x) - 1/2)"
    own = fit(pieces, LINE, loss="formula", errors="sandwich")
    huber = fit("y = a*x", LINE, loss="huber", delta=1, errors="sandwich")
    assert own.stderr == pytest.approx(huber.stderr)


@pytest.mark.parametrize("loss", ["absolute", "huber"])
def test_robust_errors_on_whole_numbers_cover_the_truth(loss):
    random, x, misses, errors = np.random.default_rng(4), np.arange(40) % 10, [], []
    for slope in [2] * 5 + [*random.uniform(1.9, 2.1, 15)]:
        y = np.round(3 + slope * x + 0.5 * random.normal(size=40))
        result = fit("y = a + b*x", {"x": x, "y": y}, loss=loss)
        misses.append(abs(result["b"] - slope))
        errors.append(result.stderr["b"])
    assert np.mean(np.array(misses) < 2 * np.array(errors)) >= 0.85
    assert 0.015 < min(errors) < max(errors) < 0.15  # squares would have 0.03


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_parameter_at_zero_has_its_error(scale):
    data = {"x": scale * np.arange(-2, 3), "y": [0.1, 0.3, 0.5, 0.7, 0.9]}
    result = fit("y = 1/(1 + exp(-k*(x - m)))", data)
    assert result.stderr["m"] / scale == pytest.approx(0.0737296, rel=1e-5)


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
