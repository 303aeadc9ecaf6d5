"""Derivatives exactly at a tie or a patched hole, against sympy on the smooth form."""

import numpy as np
import pytest
import sympy

from symgd import Formula, explain, fit

x, y = sympy.symbols("x y")
SOFTPLUS = sympy.log(1 + sympy.exp(x))


@pytest.mark.parametrize(
    ("text", "smooth"),
    [
        ("max(x, 0) + log1p(exp(-abs(x)))", SOFTPLUS),
        ("relu(x) - x*y + log(1 + exp(-|x|))", SOFTPLUS - x * y),
        ("log(exp(-|x|) + 1) + max(0, -x)", SOFTPLUS - x),
        ("min(x, 0) - log(1 + e^-|x|)", x - SOFTPLUS),
        ("(y + 2)*relu(x) + (y + 2)*softplus(-|x|)", (y + 2) * SOFTPLUS),
        ("relu(x) + log1p(exp(-3|x|))/3", SOFTPLUS.subs(x, 3 * x) / 3),
        ("|x| + log(1 + exp(-2|x|))", sympy.log(2 * sympy.cosh(x))),
        ("max(x, y) + log1p(exp(-|y - x|))", sympy.log(sympy.exp(x) + sympy.exp(y))),
        ("max(x, y) + min(x, y)", x + y),
        ("|x|^2 + |y|*|y| + cosh|x - y|", x**2 + y**2 + sympy.cosh(x - y)),
        ("where(x == 0, 1, (exp(x) - 1)/x)", 1 + x / 2 + x**2 / 6),
        ("where(x != 0, sin(x)/x, 1)", 1 - x**2 / 6),
        ("where(|x| > 0, x/(e^x - 1), 1)", 1 - x / 2 + x**2 / 12),
        ("where(x > 0, expm1(x)/x, where(x < 0, expm1(x)/x, 1))", 1 + x / 2 + x**2 / 6),
        ("where(floor(x + 0.5) == 0, 3x, x)", 3 * x),
    ],
)
def test_first_and_second_derivatives_at_zero(text, smooth):
    formula, origin = Formula(text, "x y"), {x: 0, y: 0}
    want = [smooth.diff(v).subs(origin) for v in (x, y)], sympy.hessian(smooth, (x, y)).subs(origin)
    np.testing.assert_allclose(formula.jac([0, 0]), np.array(want[0], float), atol=1e-12)
    np.testing.assert_allclose(formula.hess([0, 0]), np.array(want[1], float), atol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "relu(x) + 2 log1p(exp(-|x|))",
        "log1p(exp(-|x|)) - relu(x)",
        "relu(x + 1) + log1p(exp(-|x|))",
        "y*relu(x) + log1p(exp(-|x|))/y",
        "(x + |x|)/2 + log1p(exp(-|x|))",
    ],
)
def test_kinks_that_do_not_cancel_keep_their_values(text):
    expr = sympy.sympify(
        text.replace("|x|", "Abs(x)").replace("2 log", "2*log"),
        {"relu": lambda u: sympy.Max(u, 0), "log1p": lambda u: sympy.log(1 + u)},
    )
    for at in (-40, -0.5, 2):
        want = float(expr.subs({x: sympy.Rational(at), y: 3}).evalf(50))
        assert Formula(text, "x y").fun([at, 3]) == pytest.approx(want, rel=1e-12, abs=0)


def test_all_who_tie_get_an_equal_share():
    assert Formula("max(x, y, z)").jac([1, 1, 1]) == pytest.approx([1 / 3] * 3)
    assert Formula("min(w, min(x, y), z)").jac([0, 1, 0, 0]) == pytest.approx(
        [1 / 3, 0, 1 / 3, 1 / 3]
    )
    assert Formula("max(x, 0)").jac(0) == 0.5
    assert Formula("relu(x)").jac(0) == Formula("abs(x)").jac(0) == 0


def test_a_case_on_data_is_no_patched_hole():
    data = {"g": [0, 0, 1, 1], "y": [1, 3, 10, 14]}
    assert fit("y = where(g == 0, a, b)", data).x == pytest.approx([2, 12])


@pytest.mark.parametrize("ramp", ["max(w*x+b, 0)", "relu(w*x+b)"])
def test_the_first_step_of_a_logistic_regression(ramp):
    data = {"x": np.arange(1, 9), "y": np.array([0, 0, 1, 0, 1, 0, 1, 1])}
    loss = f"{ramp} - (w*x+b)*y + log(1 + exp(-abs(w*x+b)))"
    step = fit(loss, data, 0, "gd", lr=0.01, steps=1, loss="formula").x
    misses = data["y"] - 0.5
    assert step == pytest.approx([0.01 * misses.sum(), 0.01 * misses @ data["x"]])


def test_worked_steps_see_the_smooth_form():
    assert explain("relu(x) + log(1 + exp(-|x|))", 0, lr=1, steps=1).points[1] == (-0.5,)


def test_lambdify_gives_every_result_the_shape_of_its_inputs():
    value, partials = Formula("3x + y^2").lambdify()(np.zeros((2, 1)), np.arange(3.0))
    assert {np.shape(part) for part in [value, *partials]} == {(2, 3)}
    assert (partials[0] == 3).all()
