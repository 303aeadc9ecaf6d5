import math

import mpmath
import pytest

from symgd import Formula
from symgd.arithmetic.precise import precisely
from symgd.graph.tape import Tape


def precise_value(text, *point, digits=80):
    f = Formula(text)
    return precisely(Tape(f.inputs, [f.written]), digits)(point)[0]


def test_decimals_are_exact_and_mpmath_is_left_alone():
    assert abs(precise_value("0.1*x - sqrt(x)^2/10", 3, digits=200)) < 1e-195
    assert mpmath.mp.dps == 15


@pytest.mark.parametrize(
    ("text", "at", "want"),
    [
        ("exp(exp(exp(x)))", 10, math.inf),
        ("sin(exp(exp(x)))", 100, math.nan),
        ("x^(x^(x^x))", 9, math.inf),
        ("gamma(gamma(x))", 1e8, math.inf),
        ("erfc(exp(x))", 1e6, 0),
        ("floor(exp(x))/exp(x)", 1e7, 1),
        ("log(log(exp(exp(x))))", 500, 500),
    ],
)
def test_towers_are_answered(text, at, want):
    assert float(precise_value(text, at)) == pytest.approx(want, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "point", "value", "slopes"),
    [
        ("sin(x)/x", [0], 1, [0]),
        ("(exp(x) - 1)/x", [0], 1, [0.5]),
        ("exp(-1/x^2)", [0], 0, [0]),
        ("x log(x)", [0], 0, [-math.inf]),
        ("sin(x - y)/(x - y)", [1, 1], 1, [0, 0]),
        ("sqrt((x - 1)^2 + (y - 2)^2) + x", [1, 2], 1, [1, 0]),
        ("x log(x) + (1 - y) log(1 - y)", [0, 1], 0, [-math.inf, math.inf]),
    ],
)
def test_zero_times_infinity_is_taken_as_a_limit(text, point, value, slopes):
    f = Formula(text)
    assert [f.fun(point), *f.jac(point)] == pytest.approx([value, *slopes])


def test_a_limit_reaches_into_the_corner_of_a_simplex():
    assert Formula("x log(x) + y log(y) + (1 - x - y) log(1 - x - y)").fun([0, 1]) == 0


def test_second_derivatives_have_limits_too():
    assert Formula("(1 - cos(x))/x^2").hess(0)[0, 0] == pytest.approx(-1 / 12)
    assert Formula("x^y").hess([0, 1])[0, 0] == 0


@pytest.mark.parametrize("text", ["x/abs(x)", "x*y/(x^2 + y^2)", "x/(x + y)", "sin(1/x)"])
def test_there_is_no_value_where_the_limit_depends_on_the_way_in(text):
    f = Formula(text)
    assert all(map(math.isnan, [f.fun(0), *f.jac(0)]))
