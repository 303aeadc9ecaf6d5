"""Columns far from 0: the true minimum, or advice to centre them. NumPy fits the centred ones."""

import numpy as np
import pytest

from symgd import fit

ROWS = np.arange(10.0)
Y = np.array([1, 2.1, 4.9, 10.2, 16.8, 26.1, 37, 49.9, 65.2, 82])
LEAST = np.polyfit(ROWS, Y, 2, full=True)[1][0]
PARABOLA = "a + b*x + c*x^2"
STAMP = 1663847528
LOGISTIC = "log(1 + exp(a + b*x)) - y*(a + b*x)"


def fitted(model, x, loss, **options):
    text = f"(y - ({model}))^2" if loss == "formula" else f"y = {model}"
    return fit(text, {"x": x, "y": Y}, loss=loss, **options)


def assert_told_to_centre(result):
    assert result.status == "stalled"
    assert "centre" in result.message
    assert "apart" not in str(result)


@pytest.mark.parametrize("loss", ["squares", "absolute", "huber", "formula"])
@pytest.mark.parametrize("gap", [1, 60])
def test_a_parabola_that_floats_cannot_hold(gap, loss):
    assert_told_to_centre(fitted(PARABOLA, STAMP + gap * ROWS, loss))


@pytest.mark.parametrize("options", [{"x0": 0}, {"method": "trust-region"}, {"max_steps": 500}])
def test_whatever_the_start_or_the_method(options):
    assert_told_to_centre(fitted(PARABOLA, STAMP + ROWS, "squares", **options))


def test_the_advice_works():
    message = fitted(PARABOLA, STAMP + ROWS, "squares").message
    shifted = message[message.index("(x") : message.index(")") + 1]
    result = fitted(PARABOLA.replace("x", shifted), STAMP + ROWS, "squares")
    assert result.success
    assert result.fun == pytest.approx(LEAST)
    assert message.endswith(f"{LEAST:.6g}")


@pytest.mark.parametrize("loss", ["squares", "absolute", "huber", "formula"])
@pytest.mark.parametrize(("origin", "gap"), [(2020, 1 / 12), (2460000, 30), (STAMP, 86400)])
def test_a_parabola_that_floats_can_hold(origin, gap, loss):
    options = {"delta": 0.1} if loss == "huber" else {}
    far, near = (fitted(PARABOLA, x + gap * ROWS, loss, **options) for x in (origin, 0))
    assert far.success
    assert far.fun == pytest.approx(near.fun, rel=1e-4)
    assert far.stderr["c"] == pytest.approx(near.stderr["c"], rel=1e-3)
    assert far.history.x[-1].tolist() == far.x.tolist()


@pytest.mark.parametrize(
    ("model", "gap"), [("a*exp(k*x)", 86400), ("a*x^k", 86400), ("a + b/x + c/x^2", 60)]
)
def test_other_models_that_floats_cannot_hold(model, gap):
    assert_told_to_centre(fitted(model, STAMP + gap * ROWS, "squares"))


@pytest.mark.parametrize(
    ("model", "x0", "loss"),
    [("a*exp(k*x)", 1, "squares"), ("a*b^x", 1, "squares"), ("a*b^x", None, "formula")],
)
def test_a_thin_valley_is_no_minimum(model, x0, loss):
    assert_told_to_centre(fitted(model, STAMP + 86400 * ROWS, loss, x0=x0))


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_model_that_depends_on_the_origin_may_converge_far_from_it(noise):
    x = 2000 + ROWS
    result = fit("y = a*x^k", {"x": x, "y": (x / 2000) ** 20 + noise * np.sin(5 * ROWS)})
    assert result.success
    assert result["k"] == pytest.approx(20, rel=0.15)


def test_an_exponential_with_its_scale_in_the_exponent():
    far, near = (fitted("exp(a + k*x)", x + ROWS, "squares") for x in (STAMP, 0))
    assert far.success
    assert [far["k"], far.stderr["k"]] == pytest.approx([near["k"], near.stderr["k"]], rel=1e-5)


def test_logistic_regression_on_timestamps():
    y = np.array([0, 0, 1, 0, 0, 1, 0, 1, 1, 1])
    far, near = (fit(LOGISTIC, {"x": x + ROWS, "y": y}, loss="formula") for x in (1e7, 0))
    shift = np.array([[1, -1e7], [0, 1]])
    assert far.x == pytest.approx(shift @ near.x, rel=1e-6)
    assert far.covariance == pytest.approx(shift @ near.covariance @ shift.T, rel=1e-5)
    apart = fit(LOGISTIC, {"x": 1e7 + ROWS, "y": ROWS > 4}, loss="formula")
    assert apart.status == "not_attained"


@pytest.mark.parametrize("loss", ["squares", "absolute", "formula"])
@pytest.mark.parametrize("origin", [0, STAMP])
def test_a_redundant_model_is_still_confounded(origin, loss):
    result = fitted("a*b*x + c", origin + 60 * ROWS, loss)
    assert result.success
    assert "cannot tell a, b apart" in str(result)
    assert np.isfinite(result.stderr["c"])


def test_columns_that_differ_only_in_their_unit_are_confounded():
    celsius = np.linspace(10, 20, 40)
    y = 2 * celsius + np.random.default_rng(3).normal(size=40)
    result = fit("y = a + b*C + c*F", {"C": celsius, "F": 1.8 * celsius + 32, "y": y})
    assert result.success
    assert result.fun == pytest.approx(np.polyfit(celsius, y, 1, full=True)[1][0])
    assert "cannot tell a, b, c apart" in str(result)
