"""Floats with a wide exponent against mpmath, inside the range of floats and far outside it."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from symgd.arithmetic.precise import context, precisely
from symgd.arithmetic.wide import narrow, on_wide, widen
from symgd.graph import ops
from symgd.graph.nodes import OPS, WHERE, number, symbol
from symgd.graph.tape import Tape
from symgd.testing.grammar import FUNCTIONS

SIZES = [(0.7, -5000), (0.6, -1050), (0.5, 0), (1, 0), (2, 0), (3.25, 0), (200.5, 0), (1500, 0)]
SIZES += [(0.6, 1050), (0.7, 5000)]
VALUES = [(0, 0), *SIZES, *((-mantissa, exponent) for mantissa, exponent in SIZES)]
NAMES = [*(name for name in FUNCTIONS if name not in ("where", "polygamma")), "div", "sub"]
# These may leave a value to mpmath, by giving NaN or inf.
PARTIAL = {"sin", "cos", "tan", "sec", "csc", "cot", "acos", "asec", "atan2", "gamma"}
x, y = symbol("x"), symbol("y")
mp = context(30)


def in_wide(node, *values):
    return on_wide(Tape([x, y][: len(values)], [node]))(values)[0]


@pytest.mark.parametrize("name", NAMES)
def test_each_function_agrees_with_mpmath(name):
    inputs = [x, y][: len(OPS[name].partials)]
    node, points = OPS[name](*inputs), list(itertools.product(VALUES, repeat=len(inputs)))
    if name in ("pow", "loggamma"):  # the reference gives up on a huge last argument
        points = [point for point in points if point[-1][1] <= 0]
    found = in_wide(node, *(widen(*np.array(column).T) for column in zip(*points, strict=True)))
    precise = precisely(Tape(inputs, [node]), 30)
    for point, mantissa, exponent in zip(points, *found, strict=True):
        (want,) = precise([mp.ldexp(*value) for value in point])
        if not mp.isfinite(want) or (want and mp.mag(want) > 2**30):
            assert not math.isfinite(mantissa), point
        elif not want or mp.mag(want) < -(2**30):
            assert mantissa == 0 or name in PARTIAL, point
        elif math.isfinite(mantissa) or name not in PARTIAL:
            rounding = 1e-14 + 1e-15 * abs(exponent)
            assert abs(mp.ldexp(mantissa, int(exponent)) / want - 1) < rounding, point


def test_exp_keeps_the_digits_of_an_exact_argument():
    at = np.array([1e3, 1e6, -1e8])
    np.testing.assert_allclose(
        narrow(in_wide(ops.EXP(x + 1) / ops.EXP(x), widen(at))), math.e, rtol=1e-15
    )


def test_a_zero_made_from_huge_numbers_hides_nothing():
    assert narrow(in_wide(ops.EXP(x) - ops.EXP(x) + 3, widen(5000.0))) == 3


def test_comparisons_and_constants_reach_past_floats():
    node = WHERE(ops.EXP(x) > number(Fraction(10) ** 400), 1, 2)
    assert narrow(in_wide(node, widen(np.array([922.0, 921.0, -1e4])))).tolist() == [1, 2, 2]
