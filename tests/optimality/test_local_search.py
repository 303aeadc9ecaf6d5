"""`auto` on problems whose answers are known by calculus, or are published."""

import math

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import lsq_linear, minimize_scalar

from symgd import Formula, minimize

UNBOUNDED = [
    ("1/x", -1),
    ("log(x)", 2),
    ("-1/x^2", 3),
    ("log(abs(x-1))", 3),
    ("1/(x-2)", 0),
    ("tan(x)", 0),
    ("-1/sqrt(x)", 2),
    ("log(x^2+y^2)", [1, 2]),
    ("-1/((x-0.3)^2+(y-1.7)^2)", [1, 2]),
    ("-sqrt(x)", 1),
    ("-log(log(x))", 3),
    ("x*y", [0, 0]),
    ("x*y*z", [0, 0, 0]),
    ("x^2-y^2", [1, 0]),
    ("x^3+y^2", [0, 1]),
    ("x^3-3x*y^2", [0, 0]),
    ("(y-x^2)*(y-2x^2)", [0, 0]),
    ("(x-y)^2+x", [0, 0]),
    ("(y-x^2)^2-x", [0, 0]),
    ("-exp(x)", 0),
    ("x+sin(x)", 0),
    ("x^5", 1),
    ("-abs(x)", 0),
    ("min(x,0)", 0),
    ("(x-1)^3", 5),
    ("x^3-3x^2+3x", 2),
    ("abs(x-y)+0.1*x", [1, 2]),
    ("-x^2*y^2", [0, 0]),
    ("1e-30*x", 0),
    ("x^2+y^2-3x*y", [1, -1]),
    ("100*(y-x^2)^2-log(1+x^2)", [1, 1]),
]
NOT_ATTAINED = [
    ("exp(-x)", 0),
    ("1/(1+x^2)", 1),
    ("exp(-x^2)", 0),
    ("atan(x)", 0),
    ("tanh(x)", 0),
    ("log(1+exp(x))", 3),
    ("(x-1.1)^2+exp(y)", [0, 0]),
    ("exp(-y)+(x-y)^2", [0, 0]),
    ("1/log(x)", 3),
    ("(1-tanh(x))^2", 0),
    ("exp(x)", -1000),
    ("1+1/x^2", 1),
    ("sqrt(x^2+1)-x", 0),
    ("abs(x-1)+exp(y)", [0, 0]),
    ("exp(x+y)+(x-y)^2", [1, 0]),
    ("x^2*y^2+(x*y*z-1)^2", [1, 1, 1]),
    ("sigmoid(x)", 50),
    ("(x-1.1)^2+exp(y)", [0, -500]),
]
MANY_MINIMA = [
    ("(x+y-1)^2", [3, 3]),
    ("(x*y-1)^2", [2, 3]),
    ("(x^2+y^2-1)^2", [2, 1]),
    ("(y-x^2)^2", [0.001, -1]),
    ("(y-x^2)^2", [2, 1]),
    ("(x*y)^2", [1, 0]),
    ("max(x,0)", 3),
    ("x/sqrt(x^2+y^2)", 1.5),
    ("max(0,1-x)^2", -3),
    ("sin(x)^2+cos(x)^2", 1),
    ("0*x+y^2", [1, 1]),
    ("exp(-1/x^2)", 1),
    ("x^2-abs(x)", 0),
]
ONE_MINIMUM = [
    ("(x-2)^4", 0, [2.0]),
    ("(exp(x)-2)^2 + (y-1)^2", [-1e6, 0], [math.log(2), 1.0]),
    ("x^4-8x^3+24x^2-32x+16", 0, [2.0]),
    ("x^4", 3, [0.0]),
    ("x^6+y^4", [1, 2], [0.0, 0.0]),
    ("-exp(-(x-100)^2)", 0, [100.0]),
    ("-exp(-(x-30)^2-(y+20)^2)", [0, 0], [30.0, -20.0]),
    ("4*1.65e-21*((3.4e-10/r)^12-(3.4e-10/r)^6)", 5e-10, [3.8163709642518683e-10]),
    ("1e-12*(x-3)^2", 0, [3.0]),
    ("(x-1e50)^2", 0, [1e50]),
    ("(1e12*x)^4-4*(1e12*x)^3", 0, [3e-12]),
    ("exp(1e20*x)-2e20*x", 0, [6.931471805599452e-21]),
    ("x-1e-20*log(x)", 5, [1e-20]),
    ("(x-1e9)^4", 0, [1000000000.0]),
    ("1e-200*(x-3)^2", 0, [3.0]),
    ("1e200*(x-3)^2", 0, [3.0]),
    ("cosh(x-1)", 2000, [1.0]),
    ("exp(x^2+y^2)", [30, 20], [0.0, 0.0]),
    ("cos(x)+x^2/2", 1, [0.0]),
    ("log(1+(x-3)^2)", 1000, [3.0]),
    ("sqrt(1+x^2)", 1000000.0, [0.0]),
    ("sin(x)", 100, [98.96016858807849]),
    ("gamma(x)", 3, [1.4616321449683622]),
    ("x^x", 2, [0.36787944117144233]),
    ("100*abs(y-x^2)+(1-x)^2", [-1.2, 1], [1.0, 1.0]),
    ("abs(x-1)+10*abs(y-x^2)", [-1, 1], [1.0, 1.0]),
    ("abs(x+y-3)+abs(x-2y)", [0, 0], [2.0, 1.0]),
    ("max(x^2+y^4,(2-x)^2+(2-y)^2,2*exp(y-x))", [1, -0.1], [1.13903765, 0.89955994]),
    ("sqrt((x-1)^2+(y-2)^2)+0.5*x", [5, 5], [1.0, 2.0]),
    ("sqrt(abs(x-0.3))", 2, [0.3]),
    ("x^(2/3)", 2, [0.0]),
    ("hypot(x,y)+hypot(x-1,y)+hypot(x+1,y-0.1)", [3, 3], [0.0, 0.0]),
    ("max(abs(x),abs(y),abs(z-1))", [3, 3, 4], [0.0, 0.0, 1.0]),
    ("abs(x-1e9)+1e-6*abs(y-1e-3)", [0, 0], [1000000000.0, 0.001]),
    ("abs(x)+abs(y)+(x+2y-3)^2", [4, -3], [0.0, 1.375]),
    ("floor(x)+(x-0.5)^2", 0.9, [0.5]),
    ("sqrt(x-0.3)", 2, [0.3]),
    ("sqrt(1-x^2)", 0.3, [1.0]),
    ("asin(x)", 0, [-1.0]),
    ("sqrt(1-x^2-y^2)+x+y", [0.1, -0.5], [-0.7071067811865476, -0.7071067811865476]),
    ("sqrt(x)+(y-1)^2+x*y", [1, 3], [0.0, 1.0]),
    ("x^1.5+x", 1, [0.0]),
    ("sqrt(x+y-1)+x^2+y^2", [3, 1], [0.5, 0.5]),
    ("x*log(x)+y*log(y)+(1-x-y)*log(1-x-y)", [0.1, 0.8], [0.3333333333333333, 0.3333333333333333]),
    ("abs(x-1)^1.5+abs(y+x)^1.1", [3, 3], [1.0, -1.0]),
    ("sqrt(x^2-6x+9)", 0, [3.0]),
    ("abs(x-y)+exp(x)-2x", [3, -3], [0.6931471805599453, 0.6931471805599453]),
]


@pytest.mark.parametrize(("text", "start"), UNBOUNDED)
def test_unbounded(text, start):
    assert minimize(text, start).status == "unbounded"


@pytest.mark.parametrize(("text", "start"), NOT_ATTAINED)
def test_not_attained(text, start):
    assert minimize(text, start).status == "not_attained"


@pytest.mark.parametrize(("text", "start"), MANY_MINIMA)
def test_a_minimum_need_not_be_isolated(text, start):
    result = minimize(text, start)
    around = result.x + 1e-3 * np.random.default_rng(0).normal(size=(200, len(result.x)))
    assert result.success
    assert result.fun <= result.formula.fun(around).min() + 1e-15


@pytest.mark.parametrize(("text", "start", "answer"), ONE_MINIMUM)
def test_flat_sharp_and_badly_scaled_minima(text, start, answer):
    result = minimize(text, start)
    assert result.success
    np.testing.assert_allclose(result.x, answer, rtol=1e-6, atol=1e-7 * (not all(answer)))


@pytest.mark.cases("traps")
def test_traps(case):
    if case["expect"] == "error":
        with pytest.raises(ValueError, match="is undefined at x = "):
            minimize(case["text"], case["start"], bounds=case.get("bounds"))
        return
    result = minimize(case["text"], case["start"], bounds=case.get("bounds"))
    assert result.status == case["expect"]
    if result.success:
        gaps = [max(abs(result[name] - v) for name, v in x.items()) for x in case["x_any"]]
        assert min(gaps) <= case["x_tol"]


@pytest.mark.cases("unconstrained")
def test_more_garbow_and_hillstrom(case):
    result = minimize(case["formula"], case["start"])
    assert result.success
    assert any(result.fun == pytest.approx(m, rel=1e-5, abs=1e-8) for m in case["minima"])


SHAPES = [
    ("(1-X)^2 + 100*(Y-X^2)^2", "converged", [1, 1]),
    ("exp(X) - 3*X + (Y-X)^4", "converged", [math.log(3)] * 2),
    ("abs(X-2) + (Y-X)^2", "converged", [2, 2]),
    ("X^2 - log(Y)", "unbounded", None),
    ("(X-1)^2 + exp(Y)", "not_attained", None),
]
POWERS = st.integers(-12, 12).map(lambda k: 10.0**k)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(SHAPES), POWERS, POWERS, POWERS, POWERS, st.permutations("abq"))
def test_units_and_names_change_nothing(shape, height, shift, unit_x, unit_y, names):
    text, status, answer = shape
    text = text.replace("X", f"({names[0]}/{unit_x})").replace("Y", f"({names[1]}/{unit_y})")
    start = {names[0]: -1.2 * unit_x, names[1]: 0.7 * unit_y}
    result = minimize(f"{height}*({text}) + {shift}", start)
    assert result.status == status
    if answer:
        found = [result[names[0]] / unit_x, result[names[1]] / unit_y]
        np.testing.assert_allclose(found, answer, rtol=1e-4)


def test_a_pole_that_rounding_hides_is_no_minimum():
    assert minimize("x^3/(y+x-3)*exp(y+x)", [1, 0]).status == "unbounded"


def test_a_start_where_f_overflows():
    result = minimize("(4 - exp(x) - exp(y))^2 + (22 - exp(10x) - exp(10y))^2", [30, 40])
    on_diagonal = minimize_scalar(lambda a: (4 - 2 * a) ** 2 + (22 - 2 * a**10) ** 2, (1.2, 1.3))
    assert result.success and result.fun == pytest.approx(on_diagonal.fun)


def test_piecewise():
    x, y = sympy.symbols("x y")
    valley = sympy.Piecewise((10 * (y - x), y > x), (3 * (x - y), True))
    result = minimize(valley + (x - 2) ** 2, [0, 1])
    assert result.success
    np.testing.assert_allclose(result.x, [2, 2], atol=1e-6)


def test_least_absolute_deviation_is_the_median():
    values = np.random.default_rng(0).normal(size=1001)
    result = minimize("sum(abs(m - w[i]), i, 0, 1000)", 5, params={"w": values})
    assert result.success
    assert result["m"] == pytest.approx(np.median(values), abs=1e-9)


@pytest.mark.parametrize(
    ("term", "start", "status", "value"),
    [
        ("(x[i] - i)^2 + exp(x[i] - i) - x[i] + i", 0, "converged", 1000),
        ("(x[i]^2 - 1)^2", 0, "converged", 0),
        ("(x[i]/10^(i/80) - 1)^2", 0, "converged", 0),
        ("(x[i] - 2)^4", 0, "converged", 0),
        ("abs(x[i] - 1) + (x[i] - 1)^2", 3, "converged", 0),
        ("x[i]^3", 0, "unbounded", None),
        ("exp(x[i])", 0, "not_attained", None),
    ],
)
def test_many_variables(term, start, status, value):
    result = minimize(f"sum({term}, i, 0, 999)", start)
    assert result.status == status
    assert value is None or result.fun == pytest.approx(value, abs=1e-6)


def test_total_variation_is_exact():
    w = np.sin(np.arange(300) / 20) + np.random.default_rng(0).normal(size=300) / 3
    text = "sum((x[i]-w[i])^2, i, 0, 299) + 5*sum(abs(x[i+1]-x[i]), i, 0, 298)"
    result, difference = minimize(text, 0, params={"w": w}), np.diff(np.eye(300), axis=0).T
    exact = w - difference @ lsq_linear(difference, w, (-2.5, 2.5), "bvls", tol=1e-14).x  # the dual
    assert result.success
    np.testing.assert_allclose(result.x, exact, atol=1e-11)


def test_with_no_start_the_lower_well_wins():
    assert minimize("x^4 - 3x^2 + x")["x"] == pytest.approx(min(np.roots([4, 0, -6, 1])))
    assert minimize("x^4 - 3x^2 + x", 1)["x"] == pytest.approx(max(np.roots([4, 0, -6, 1])))
    wavy = minimize("sin(3x) + (x-1)^2/10")
    grid = np.linspace(-10, 10, 200_001)
    assert wavy.fun == pytest.approx(Formula("sin(3x) + (x-1)^2/10").fun(grid).min(), abs=1e-7)
    assert "local" in wavy.message
    assert not wavy.proved


def test_a_local_minimum_does_not_hide_that_f_is_unbounded():
    result = minimize("x^3 - 3x")
    assert result.status == "unbounded"
    assert result.notes == ["there is a local minimum at x = 1"]
