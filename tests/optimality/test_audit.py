"""No claim of a result is false, whatever the solver did."""

import numpy as np
import pytest

from symgd import maximize, minimize, sweep
from symgd.methods.method import SOLVERS
from symgd.rules import RULES

POSITIVE = (0, None)


@pytest.mark.parametrize("volume", [3.3e-5, 330, 4100])
@pytest.mark.parametrize("sign", [">=", "="])
def test_a_can_holds_its_volume(volume, sign):
    holds = f"pi*r^2*h {sign} {volume}"
    can = minimize("2*pi*r^2 + 2*pi*r*h", constraints=[holds], bounds=POSITIVE)
    assert can.success
    assert can["r"] == pytest.approx((volume / 2 / np.pi) ** (1 / 3), rel=1e-6)


def test_a_pole_of_a_constraint_does_not_meet_it():
    result = minimize("z^2", {"x": 1, "y": 2, "z": 1}, constraints=["(x - y)/z^2 = 1"])
    assert (result.success, result.proved, result.lower_bound) == (False, False, None)
    assert not minimize("x^2", constraints=["1/x <= 0", "x >= 0"]).success


@pytest.mark.parametrize(
    ("text", "best"),
    [("sqrt(x) + sqrt(y)", 2**0.5), ("x^0.5*y^0.5", 0.5), ("-x log(x) - y log(y)", np.log(2))],
)
def test_a_corner_with_an_infinite_gradient_is_no_maximum(text, best):
    result = maximize(text, [0, 1], constraints=["x + y = 1"])
    assert result.success and result.fun == pytest.approx(best)


@pytest.mark.parametrize("constraint", ["x^2 <= 0", "x^2 = 0", "(x - 1)^2 <= 0", "sqrt(x) >= 0"])
def test_no_multipliers_where_none_exist(constraint):
    result = minimize("x", constraints=[constraint])
    assert result.success and not result.multipliers
    assert "balance" not in result.message


def test_multipliers_that_exist_are_kept():
    tight = minimize("x", constraints=["x^2 <= 1e-16"])
    assert [*tight.multipliers.values()] == pytest.approx([5e7])
    twice = minimize("x + y", constraints=["x^2 + y^2 <= 2"] * 2)
    assert twice.multipliers == pytest.approx({"x^2 + y^2 <= 2": 0.5})
    assert minimize("3x", constraints=["x >= 0"], bounds=POSITIVE).multipliers == {"x >= 0": 3}
    assert minimize("sqrt(x)", bounds=POSITIVE).multipliers == {}


def test_a_bounded_formula_is_never_unbounded():
    text = " + ".join(f"cos(x{i}^2 - 0.5*x{i + 1})" for i in range(1, 7))
    assert minimize(text, 1).status != "unbounded"
    assert "unbounded" not in sweep(text, 1, "auto").status
    assert minimize("sin(x) - x^2", 1).status == "unbounded"


def test_the_reason_for_a_proof_is_true():
    assert minimize("1", constraints=["x + y >= 1"]).message.endswith("f is constant")
    assert "a constant plus" in minimize("(x - 1)^4 + 3").message


@pytest.mark.parametrize("method", [*SOLVERS, *RULES])
@pytest.mark.parametrize("text", ["(x - 1)^2", "(x^2 - 2)^2 + (x - 1)^2"])
def test_every_method_takes_the_steps_asked_for(method, text):
    result = minimize(text, 3, method, steps=25, bounds=(-9, 9))
    assert (result.nit, result.history.step[-1]) == (25, 25)


def test_newton_rests_at_a_maximum_and_says_so():
    result = minimize("x*cos(0.15*pi*x)", 10, "newton", steps=10)
    assert (result.nit, result.status) == (10, "stationary")


@pytest.mark.parametrize(
    ("text", "constraint", "best"),
    [
        ("exp(-x^2 - y^2)", "x + y = 100", [50, 50]),
        ("1 - exp(-x*y)", "x + y = 20", [10, 10]),
        ("tanh(x) + tanh(y)", "x + y <= 60", [30, 30]),
    ],
)
def test_where_floats_see_no_slope_is_no_maximum(text, constraint, best):
    result = maximize(text, [9, 11], constraints=[constraint])
    assert result.success and result.x == pytest.approx(best)
