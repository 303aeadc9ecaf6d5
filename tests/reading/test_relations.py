"""Several constraints in one text."""

import pytest
import sympy

from symgd import check_derivative, minimize

BOWL = "x^2 + y^2"


@pytest.mark.parametrize(
    "text",
    [
        "x + y >= 4\nx >= 3",
        "subject to x + y >= 4, and x >= 3",
        "x +\n y\n >= 4; x >=\n 3",
        "x + y >= 4 where x >= 3",
        r"$x + y \;\ge\; 4 \quad x \ge 3$",
        r"x \ge 3 \\ x, y \ge 1",
        "x >= 4\n - y\nx >= 3\nx, y >= 0",
        "x and y >= 1\r\n-x <= -3",
    ],
)
def test_ways_to_list_constraints(text):
    assert minimize(BOWL, constraints=text).x == pytest.approx([3, 1])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("0 <= x, y <= 1", "on both sides"),
        ("x + y = 2 cm", "may be a unit"),
        ("(1) x + y >= 2; (2) x >= 1", "may number"),
        ("1. x >= 1\n2. y >= 1", "may number"),
        ("x >= 1 and y", "needs <="),
    ],
)
def test_two_readings_are_refused(text, reason):
    with pytest.raises(ValueError, match=reason):
        minimize(BOWL, constraints=text)


def test_a_name_that_is_used_elsewhere_is_no_unit():
    assert minimize(BOWL, constraints="x = 2 t, y = 3 t, t >= 1").fun == pytest.approx(13)
    assert minimize(BOWL, constraints="x >= 2 a", params={"a": 2}).fun == pytest.approx(16)


def test_a_heading_names_the_formula():
    assert minimize("y = x^2 + 1", 3, constraints="y >= 5").point == pytest.approx({"x": 2})
    assert check_derivative("y = tanh(x)", "1 - y^2").correct


def test_text_may_name_a_function_of_time_as_sympy_prints_it():
    q = sympy.Function("q")(sympy.Symbol("t"))
    assert minimize(q**2, constraints="2q(t) >= 1").point == pytest.approx({"q": 0.5})
    assert check_derivative(q**2 * q.diff(), str(2 * q * q.diff()), wrt=q).correct
