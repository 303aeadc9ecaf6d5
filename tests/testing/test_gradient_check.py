import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy.optimize import rosen, rosen_der, rosen_hess

from symgd import Formula, check_gradient

CASES = json.loads((Path(__file__).parents[1] / "cases" / "gradients.json").read_text("utf-8"))


def code(texts, names="x"):
    """A NumPy function of a vector, made without symgd."""
    function = sympy.lambdify(sympy.symbols(list(names)), sympy.sympify(texts, evaluate=False))
    return lambda v: function(*v)


@pytest.mark.parametrize("as_code", [True, False])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['function']} {case['gradient']}")
def test_reference_cases(case, as_code):
    f, parts = case["function"], case["gradient"]
    names = "xy"[: len(parts)]
    pair = (code(f, names), code(parts, names)) if as_code else (f, parts)
    verdict = check_gradient(*pair, at=case.get("at"), bounds=case.get("bounds"), n=len(names))
    assert verdict.correct is case["correct"], verdict


def single(function):
    return lambda v: function(v.astype(np.float32))


def lennard_jones(power):
    return lambda v: 4e-21 * (6 * (3e-10 / v) ** 6 - power * (3e-10 / v) ** 12) / v


HARD = {
    "a large constant": (lambda v: 1e12 + np.sin(v), np.cos, True),
    "cancellation inside": (lambda v: (1e12 + v) - 1e12 + v**2, lambda v: 1 + 2 * v, True),
    "flat at small steps": (lambda v: 1 - np.cos(v), np.sin, True),
    "a gradient that cancels": (np.tanh, lambda v: 1 - np.tanh(v) ** 2, True),
    "overflow": (lambda v: np.log(1 + np.exp(v)), lambda v: np.exp(v) / (1 + np.exp(v)), True),
    "a fast wave": (lambda v: np.sin(1e8 * v), lambda v: 1e8 * np.cos(1e8 * v), True),
    "a forgotten ripple": (lambda v: v + 1e-4 * np.sin(1e4 * v), np.ones_like, False),
    "float32": (single(np.sin), single(np.cos), True),
    "float32, wrong": (single(np.sin), lambda v: 1.01 * single(np.cos)(v), False),
    "float32 in disguise": (
        lambda v: 1.1 * float(single(np.sin)(v)[0]),
        lambda v: 1.1 * np.cos(v),
        True,
    ),
    "a gradient in disguise": (
        lambda v: 1.1 * np.sin(v),
        lambda v: 1.1 * single(np.cos)(v).astype(float),
        True,
    ),
    "kinks": (lambda v: abs(v % 2 - 1), lambda v: np.sign(v % 2 - 1), True),
    "steps": (lambda v: np.ceil(v * v), np.zeros_like, True),
    "steps taken for a ramp": (np.floor, np.ones_like, False),
    "a far, narrow domain": (
        lambda v: math.asin(v[0] - 50),
        lambda v: (1 - (v - 50) ** 2) ** -0.5,
        True,
    ),
    "a far bump": (
        lambda v: np.exp(-((v - 50) ** 2)),
        lambda v: (50 - v) * np.exp(-((v - 50) ** 2)),
        False,
    ),
    "SI units": (lambda v: 4e-21 * ((3e-10 / v) ** 12 - (3e-10 / v) ** 6), lennard_jones(12), True),
    "SI units, wrong": (
        lambda v: 4e-21 * ((3e-10 / v) ** 12 - (3e-10 / v) ** 6),
        lennard_jones(11),
        False,
    ),
    "NaN where f is smooth": (np.cbrt, lambda v: v ** (-2 / 3) / 3, False),
    "lost in rounding": (lambda v: 1e20 + np.sin(v), np.cos, None),
    "lost in rounding, wrong": (lambda v: 1e20 + np.sin(v), np.zeros_like, None),
    "never finite": (lambda v: math.nan, np.cos, None),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_callables(name):
    f, gradient, correct = HARD[name]
    verdict = check_gradient(f, gradient, n=1)
    assert verdict.correct is correct, verdict


def test_a_wave_under_the_rounding_of_another_term_is_not_called_wrong():
    f, gradient = code("1e8*x**2 + sin(y)", "xy"), code(["2e8*x", "cos(y)"], "xy")
    assert check_gradient(f, gradient, n=2)


@pytest.mark.parametrize(
    ("f", "gradient", "mistake", "words"),
    [
        ("x^2", "-2x", "sign", "is -2 at x = 1, but differences give 2: yours is -1 times"),
        ("x^3", "3.0001x^2", "factor", "yours is 1.0000333 times"),
        ("x^2 + 3x", "2x", "offset", "3 less everywhere"),
        ("x*y^2", ["2xy", "y^2"], "swapped", "components swapped"),
        ("x^2 + y^2", ["2x", 0], "missing", "component for y"),
        ("x^2", lambda v: v[4], "not_finite", "IndexError"),
    ],
)
def test_a_failure_names_the_component_the_point_and_the_pattern(f, gradient, mistake, words):
    verdict = check_gradient(f, gradient)
    assert verdict.mistakes == (mistake,) and words in verdict.message
    assert set(verdict.counterexample.values()) <= {1, 2}
    assert verdict.expected in Formula(f).jac(verdict.counterexample)


@pytest.mark.parametrize("text", ["sin(cosh(x))", "2/asech(1 - sigmoid(250 - 1/x))"])
def test_a_formula_too_wild_for_differences_is_not_called_wrong(text):
    assert check_gradient(text)


def test_at_checks_there_and_nearby():
    assert check_gradient("(x-3)^4", "4(x-3)", at=4).correct is False
    assert check_gradient("abs(x)", "1", at=[{"x": 2}, {"x": 30}])
    assert check_gradient(np.abs, np.sign, at=[0])
    assert check_gradient(lambda v: 1e12 + v**2, lambda v: 2 * v, at=[1])
    assert check_gradient("x^2", "3x", at=0.123456).counterexample == {"x": 0.123456}


def test_no_call_leaves_the_bounds():
    seen = []
    f = lambda v: seen.append(v) or np.sin(v).sum()  # noqa: E731
    assert check_gradient(f, lambda v: -np.cos(v), bounds=[(2, 3), (None, -5)]).correct is False
    assert ((np.array(seen) >= [2, -np.inf]) & (np.array(seen) <= [3, -5])).all()


def test_many_variables_cost_far_fewer_calls_than_variables():
    calls = []
    assert check_gradient(lambda v: calls.append(1) or rosen(v), rosen_der, n=5000)
    assert len(calls) < 2000
    wrong = check_gradient(
        rosen, lambda v: rosen_der(v) * (1 + 0.01 * (np.arange(999) == 333)), n=999
    )
    assert "x[333]" in wrong.message and "1.01 times" in wrong.message


@pytest.mark.parametrize("factor", [0, 2])
def test_a_small_component_among_many_large_ones(factor):
    weights = np.logspace(-6, 6, 200)
    claimed = 2 * weights * np.r_[factor, np.ones(199)]
    verdict = check_gradient(lambda v: weights @ v**2, lambda v: claimed * v, n=200)
    assert verdict.correct is False and "component for x[0] " in verdict.message


@pytest.mark.parametrize("n", [3, 30])
def test_hessians(n):
    def flipped(v):
        hessian = rosen_hess(v)
        hessian[1, 2] *= -1
        return hessian

    assert "Hessian" in check_gradient(rosen, rosen_der, n=n, hessian=rosen_hess).message
    verdict = check_gradient(rosen, rosen_der, n=n, hessian=flipped)
    assert "(x[1], x[2])" in verdict.message and verdict.mistakes == ("sign",)


def test_every_way_to_give_a_derivative():
    x, y = sympy.symbols("x y")
    assert check_gradient("log(x)*y^x", hessian=True)
    assert check_gradient("x*y^2", {"y": "2xy", "x": "y^2"}, hessian=[[0, "2y"], ["2y", "2x"]])
    assert check_gradient(x * y**2, sympy.Matrix([y**2, 2 * x * y]))
    assert check_gradient(lambda v: v[0] * v[1] ** 2, ["y^2", "2xy"])
    assert check_gradient(Formula("a*x^2", params={"a": 3}), "2a*x")
    assert check_gradient(sympy.Abs(sympy.Symbol("p", positive=True), evaluate=False), "1")
    assert check_gradient("1e100 + x^2", "2x") and not check_gradient("1e100 + x^2", "3x")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"f": np.sum, "gradient": np.sign}, "pass n"),
        ({"f": np.sum, "n": 2}, "pass its gradient"),
        ({"f": np.sum, "gradient": np.sum, "n": 2}, "must return 2 numbers"),
        ({"f": np.sin, "gradient": np.cos, "n": 2}, "f must return one number"),
        ({"f": "x*y", "gradient": "y"}, "needs 2 formulas"),
        ({"f": "x", "gradient": "z"}, "uses z"),
        ({"f": "3"}, "no variables"),
        ({"f": "x", "n": 2}, "n is 2"),
        ({"f": "x", "at": 2, "bounds": (0, 1)}, "outside the bounds"),
    ],
)
def test_bad_input(arguments, words):
    with pytest.raises(ValueError, match=words):
        check_gradient(**arguments)


def test_without_hypothesis():
    script = """
import sys; sys.modules["hypothesis"] = None
import symgd
assert symgd.check_gradient("x^2", "2x") and symgd.testing.check_gradient
from symgd.testing import assert_gradient
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: symgd.testing.assert_gradient needs Hypothesis" in run.stderr


@pytest.mark.parametrize(
    "text",
    [
        "ceil(1 + 250x) + 0y",
        "sqrt(ceil(gamma(x))) + 0y",
        "floor(1 - exp(sqrt(2x^2))) + 0y",
        "ceil(cosh((y/(1 + exp(x)))^3))",
        "ceil(cosh(1/3 - y)) - (1 - exp(y))*y - x",
        "cosh(y*cosh(sqrt(ceil(x)/sqrt(y))))",
    ],
)
def test_a_right_gradient_of_a_staircase_is_never_wrong(text):
    f = Formula(text, ["x", "y"])
    assert check_gradient(f.fun, f.jac, n=2).correct is not False


def test_a_bug_between_the_steps_of_a_staircase_is_still_wrong():
    assert (
        check_gradient(lambda v: np.floor(v[0]) + v[0] ** 2, lambda v: 3 * v, n=1).correct is False
    )


def test_a_matrix_taken_for_points_is_explained():
    verdict = check_gradient(lambda w: w[3, 1], lambda w: w, at=np.ones((4, 2)))
    assert "each row of `at` is a point" in verdict.message


def test_a_gradient_by_name_may_mix_arrays_and_single_variables():
    f = "x[0]^2 + x[1]^3 + 5y"
    gradient = {"y": "5", "x": ["2x[0]", "3x[1]^2"]}
    hessian = {"y": [0, 0, 0], "x": [[2, 0, 0], [0, "6x[1]", 0]]}
    assert check_gradient(f, gradient, hessian=hessian).correct is True
    assert check_gradient(f, gradient | {"x": ["3x[1]^2", "2x[0]"]}).correct is False
