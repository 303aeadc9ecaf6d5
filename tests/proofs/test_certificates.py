import random
from fractions import Fraction

import numpy as np
import pytest
import sympy

from symgd.graph.nodes import symbol
from symgd.graph.stable import stabilize
from symgd.proofs.certificates import cheap_lower_bound, lower_well
from symgd.reading.text import read_formula

POWERS = "a sum of even powers that reaches zero"
RAISED = "a constant plus "
QUADRATIC = "a convex quadratic"
POLYNOMIAL = "a polynomial in one variable"


def problem(text, *x):
    names = "xyzw"[: len(x)]
    root = stabilize(read_formula(text, names).root)
    return root, [*map(symbol, names)], np.array(x, float)


@pytest.mark.parametrize(
    ("text", "x", "least", "reason"),
    [
        ("100(y - x^2)^2 + (1 - x)^2", (1, 1 + 1e-9), 0, POWERS),
        ("(x - 3)^4/7 + 0.1", (3.001,), Fraction(1, 10), RAISED + POWERS),
        ("2 - (-pi)*(sin(x)^2 + y*y)", (0, 0), 2, RAISED + POWERS),
        ("1e-12*(x^2 - 2)^2", (2**0.5,), 0, POWERS),
        ("abs(x - 1) + 2", (1,), 2, RAISED + "a sum of terms, never negative, that reaches zero"),
        ("x^2 + x*y + y^2 - x", (2 / 3, -1 / 3), Fraction(-1, 3), QUADRATIC),
        ("(x - 1)^2 + (x - 2)^2", (1.5,), Fraction(1, 2), QUADRATIC),
        ("x^2 - 2x*y + y^2 + x - y", (0, 0.5), Fraction(-1, 4), QUADRATIC),
        ("3x^4 + 4x^3 - 12x^2", (-2,), -32, POLYNOMIAL),
        ("x^4 - 4x^2", (2**0.5,), -4, POLYNOMIAL),
        ("x^4 - 4x^3 + 6x^2 - 4x", (1.001,), -1, POLYNOMIAL),
        ("x^6 - x^5 + x^4", (0,), 0, POLYNOMIAL),
    ],
)
def test_bounds_hold_exactly_and_are_met(text, x, least, reason):
    bound, why = cheap_lower_bound(*problem(text, *x))
    assert why == reason
    assert 0 <= least - Fraction(bound) <= 1e-8 * max(1, abs(least))


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x^2 - 1e-30*y^2", (0, 0)),
        ("x^2 + 1e-30*y", (0, 0)),
        ("x^2 + 2.000000000000000001x*y + y^2", (0, 0)),
        ("x^2 - x", (0.6,)),
        ("x^3 - 3x", (1,)),
        ("x^2 - 1e-30*x^4", (0,)),
        ("3x^4 + 4x^3 - 12x^2", (1,)),
        ("1e-12*(3x^4 + 4x^3 - 12x^2)", (1,)),
        ("1e12 + 3x^4 + 4x^3 - 12x^2", (1,)),
        ("(1e-6*(x^2 - 1))^2 + (1e-7*(x - 1))^2", (-0.994975,)),
        ("exp(-x)^2", (40,)),
        ("x^2 + cos(x)", (0,)),
        ("x^2", (np.nan,)),
        ("(x + 1)^1000 - x", (0,)),
        ("+".join(f"{k}x" for k in range(1, 900)) + " + x^2", (0,)),
    ],
    ids=lambda value: str(value)[:30],
)
def test_nothing_is_claimed_otherwise(text, x):
    assert cheap_lower_bound(*problem(text, *x)) is None


@pytest.mark.parametrize("seed", range(25))
def test_random_polynomials_agree_with_sympy(seed):
    rng, t = random.Random(seed), sympy.Symbol("x")
    slope = sympy.prod(t - sympy.Rational(rng.randint(-40, 40), 8) for _ in range(seed % 4 * 2 + 3))
    polynomial = sympy.integrate(sympy.expand(slope), t)
    wells = [x for x in sympy.roots(slope) if slope.diff(t).subs(t, x) > 0]
    least = min(polynomial.subs(t, x) for x in sympy.roots(slope))
    for x in wells:
        at = problem(str(polynomial), x + 1e-11)
        bound, lower = cheap_lower_bound(*at), lower_well(*at)
        if polynomial.subs(t, x) == least:
            assert lower is None
            assert sympy.Rational(bound[0]) <= least
        else:
            assert bound is None
            assert float(polynomial.subs(t, sympy.Rational(lower[0]))) == pytest.approx(least)


@pytest.mark.parametrize("seed", range(25))
def test_random_quadratics_agree_with_sympy(seed):
    rng, names = random.Random(seed), sympy.Matrix(sympy.symbols("x y z w"))
    factor = sympy.Matrix(seed % 4 + 2, 4, lambda *_: rng.randint(-3, 3))
    form = factor.T * factor - int(seed % 3 == 0) * sympy.eye(4)
    x = sympy.Matrix([rng.randint(-9, 9) for _ in names])
    text = str(sympy.expand((names - x).dot(form * (names - x)) / 7 + 5))
    expected = (5, QUADRATIC) if form.is_positive_semidefinite else None
    assert cheap_lower_bound(*problem(text, *x)) == expected


def test_a_tail_is_lower_than_any_well():
    (x,) = lower_well(*problem("x^3 - 3x", 1))
    assert x**3 - 3 * x < -2


def test_only_polynomials_in_one_variable_have_a_lower_well():
    assert lower_well(*problem("x^2/9 + sin(5x)", 1)) is None
    assert lower_well(*problem("x^3 - 3x + y^2", 1, 0)) is None
