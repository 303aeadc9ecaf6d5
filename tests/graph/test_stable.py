import json
import math
from pathlib import Path

import mpmath
import numpy as np
import pytest
import sympy

from symgd import Formula
from symgd.arithmetic.floats import on_arrays
from symgd.graph.tape import Tape

CASES = json.loads((Path(__file__).parents[1] / "cases" / "numerics.json").read_text("utf-8"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["text"])
def test_reference_points_where_naive_floats_fail(case):
    f, at = Formula(case["text"]), case["at"]
    want = [case["value"], *(case["gradient"][name] for name in f.variables)]
    np.testing.assert_allclose([f.fun(at), *f.jac(at)], want, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize(
    ("text", "at"),
    [
        ("exp(x) - 1", 1e-15),
        ("1 - exp(x)", 1e-15),
        ("1 - cos(x)", 1e-9),
        ("1 - erf(x)", 9),
        ("1 - tanh(x)", 30),
        ("log(1 + x)", 1e-18),
        ("log(1 - x)", 1e-18),
        ("log(1 + exp(x))", 900),
        ("log(1 - 1/(1 + exp(-x)))", 900),
        ("exp(x)/(1 + exp(x))", 900),
        ("log(exp(x) + exp(2*x) + exp(x - 1))", -900),
        ("log(0.25*exp(-x**2) + 0.75*exp(-(x - 1)**2))", 28.2),
        ("exp(-x)/exp(60 - x)", 760),
        ("exp(-x)*exp(x - 60)", 760),
    ],
)
def test_a_stable_form_needs_no_rescue(text, at):
    f, x = Formula(text), sympy.Symbol("x")
    expr = sympy.sympify(text, rational=True)
    with mpmath.workdps(900):
        want = sympy.lambdify(x, [expr, expr.diff(x)], "mpmath")(mpmath.mpf(at))
    value, slope = on_arrays(Tape(f.inputs, [f.stable, *f.objective.gradient_nodes]))([at])
    assert value == pytest.approx(float(want[0]), rel=1e-12, abs=0)
    assert slope == pytest.approx(float(want[1]), rel=1e-12, abs=1e-300)


@pytest.mark.parametrize(
    "text",
    ["log(x)^0", "1^log(x)", "0/(1 + exp(log(x)))", "log(exp(sqrt(x)))", "exp(log(x))", "0*log(x)"],
)
def test_the_domain_is_kept(text):
    assert math.isnan(Formula(text).fun(-1))
    assert math.isfinite(Formula(text).fun(2))
