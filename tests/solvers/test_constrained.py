import math

import numpy as np
import pytest
import sympy

from symgd import maximize, minimize


@pytest.mark.cases("constrained")
def test_hock_and_schittkowski(case):
    result = minimize(
        case["formula"], case["start"], bounds=case["bounds"], constraints=case["constraints"]
    )
    minima = [case["minimum"], *case.get("local_minima", [])]
    assert any(result.fun == pytest.approx(m, rel=1e-5, abs=1e-8) for m in minima)
    assert result.success


def test_multipliers_are_those_of_lagrange():
    result = minimize("x^2 + y^2", constraints=["x + 2y >= 5", "x <= 10"])
    assert result.multipliers == pytest.approx({"x + 2*y >= 5": 2})
    assert "multiplier 2" in str(result)


@pytest.mark.parametrize("optimize", [minimize, maximize])
def test_a_multiplier_is_the_price_of_an_equality(optimize):
    at, beside = (optimize("x + 2y", 1, constraints=f"x^2 + y^2 = {r}") for r in (1, 1.000001))
    assert at.multipliers["x^2 + y^2 = 1"] == pytest.approx((beside.fun - at.fun) / 1e-6, rel=1e-5)


def test_a_proved_minimum_has_its_multipliers():
    result = minimize("x^2 + y^2", None, "global", constraints="x + 2y >= 5", bounds=(-9, 9))
    assert result.proved
    assert result.multipliers == pytest.approx({"x + 2*y >= 5": 2})


def test_a_linear_programme_reports_its_bounds_too():
    result = maximize("3x + 2y", constraints=["x + y <= 4", "x + 3y <= 6"], bounds=(0, None))
    assert result.point == {"x": 4, "y": 0}
    assert result.multipliers == pytest.approx({"x + y <= 4": 3, "y >= 0": 1})


def test_the_best_can_is_as_tall_as_it_is_wide():
    volume = {"V": 3.3e-4}
    result = minimize(
        "2pi r^2 + 2pi r h", 1, constraints="pi r^2 h = V", params=volume, bounds=(0, None)
    )
    radius = (volume["V"] / 2 / math.pi) ** (1 / 3)
    assert result.point == pytest.approx({"r": radius, "h": 2 * radius})


def test_chains_and_sympy_relations():
    x, y = sympy.symbols("x y")
    for constraints in (["0 <= x <= y"], [x >= 0, x <= y], [sympy.Eq(x, y)]):
        result = minimize((x - 2) ** 2 + (y - 1) ** 2, constraints=constraints)
        np.testing.assert_allclose(result.x, [1.5, 1.5])


@pytest.mark.parametrize(
    ("text", "start", "constraints", "value"),
    [
        ("x + y", [1, 1], ["x^2 + y^2 = 2"], -2),  # the start is the maximum
        ("x + y", [0, 0], ["x^2 + y^2 = 2"], -2),  # the constraint has no slope there
        ("-x^2 - y^2", [0, 0], ["x^2 + 4y^2 <= 4"], -4),
        ("x^3", 0, ["x >= -2"], -8),
        ("abs(x-1) + abs(y-2)", [0, 0], ["x^2 + y^2 <= 1"], 3 - 2**0.5),
        ("x^2 + y^2", [1, 1], ["x + y = 1", "2x + 2y = 2"], 0.5),
        ("(x-1)^2", [0, 0], ["y >= x", "y <= 0.5"], 0.25),  # y is in the constraints only
    ],
)
def test_awkward_starts_and_constraints(text, start, constraints, value):
    result = minimize(text, start, constraints=constraints)
    assert result.success
    assert result.fun == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "constraints", "status"),
    [
        ("x + y", ["x >= 1", "x <= 0"], "infeasible"),
        ("x + y", ["x^2 + y^2 <= -1"], "infeasible"),
        ("x + y", ["x <= y"], "unbounded"),
        ("-x*y", ["x = y"], "unbounded"),
        ("exp(x)", ["y = x"], "not_attained"),
        ("y", ["x*y >= 1", "x >= 0"], "not_attained"),
    ],
)
def test_no_minimum(text, constraints, status):
    assert minimize(text, 1, constraints=constraints).status == status


def test_the_tail_of_a_kinked_valley_is_no_minimum():
    text = "abs(atan(z)*(x+y)) + 3.9/x + 2.7/(x-2.7)"
    result = minimize(text, [1, 0.27, 1.68], constraints="(y-z+2.3)^4 = 3")
    assert result.status in ("not_attained", "unbounded", "stalled")


def test_many_variables_with_one_constraint():
    result = minimize("sum(x[i]^2, i, 0, 499)", 0, constraints="sum(x[i], i, 0, 499) = 1000")
    assert result.success
    np.testing.assert_allclose(result["x"], 2, rtol=1e-7)


def test_a_mistyped_name_in_a_constraint_is_refused():
    with pytest.raises(ValueError, match="only Radius; did you mean radius"):
        minimize("(radius-1)^2", constraints="Radius >= 3")
    assert minimize("x^2", constraints=["z >= 3", "y = z", "x = y"])["x"] == pytest.approx(3)


def test_a_constant_formula_asks_only_for_a_feasible_point():
    assert sorted(minimize("0", [2, 1], constraints=["x + y = 5", "x*y = 6"]).x) == [2, 3]


def test_a_rule_refuses_constraints():
    with pytest.raises(ValueError, match="use method auto"):
        minimize("x^2", 1, "adam", constraints="x >= 1")
