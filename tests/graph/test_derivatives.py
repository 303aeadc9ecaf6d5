import math
from fractions import Fraction

import numpy as np
import pytest

from symgd import Formula
from symgd.arithmetic.floats import EPSILON, on_arrays
from symgd.arithmetic.precise import precisely
from symgd.graph import ops
from symgd.graph.derivatives import gradient, rounding_error
from symgd.graph.nodes import ZERO, symbol, walk
from symgd.graph.tape import Tape

x, y = symbol("x"), symbol("y")


def in_floats(nodes, *point):
    """With no rescue, as in a compiled loop."""
    return [float(value) for value in on_arrays(Tape([x, y][: len(point)], nodes))(point)]


@pytest.mark.parametrize(
    ("text", "at", "first", "second"),
    [
        ("where(x > 0, sqrt(x), x^2)", -3, -6, 2),
        ("where(x > 0, x log(x), 0)", 0, 0, 0),
        ("sqrt(max(x, 0)) + x", -2, 1, 0),
        ("min(exp(x), 5) + x^2", 800, 1600, 2),
        ("where(x > 0, sqrt(x), 1)*where(x > 1, sqrt(x), x)", -1, 1, 0),
    ],
)
def test_an_untaken_branch_leaks_no_nan(text, at, first, second):
    slope = gradient(Formula(text).written, [x])
    assert in_floats([*slope, *gradient(slope[0], [x])], at) == [first, second]


def test_an_unused_input_has_slope_zero_and_a_seed_scales():
    assert gradient(x**3, [y]) == [ZERO]
    assert in_floats(gradient(x**3, [x], seed=y), 2, 10) == [120]


def test_a_deep_graph_has_a_gradient_of_its_own_size():
    node, value, slope = x, 1.0, 1.0
    for _ in range(5000):
        node, value, slope = ops.SIN(node), math.sin(value), slope * math.cos(value)
    [derived] = gradient(node, [x])
    assert len(walk([derived])) < 4 * 5000
    assert in_floats([derived], 1.0) == pytest.approx([slope])


def test_the_order_of_polygamma_has_no_slope_rather_than_zero():
    assert math.isnan(in_floats(gradient(ops.POLYGAMMA(y, x), [y]), 2.0, 1.0)[0])


@pytest.mark.parametrize(
    ("text", "near"),
    [
        ("x^3 - 3x^2 + 3x - 1", 1),
        ("sqrt(x^2 + 1) - x", 1e6),
        ("x - pi", math.pi),
        ("x - 0.1", 0.1),
        ("x - 9007199254740993", 2.0**53),
        ("max(x, 0)*(exp(x) - exp(1))", 1),
    ],
)
def test_the_rounding_bound_holds_and_is_not_slack(text, near):
    root = Formula(text).written
    bound, shares = rounding_error(root, [x]), []
    for at in near * (1 + np.linspace(-1e-6, 1e-6, 20)):
        value, allowed = in_floats([root, bound], at)
        [exact] = precisely(Tape([x], [root]))([Fraction(at)])
        shares.append(abs(value - exact) / (EPSILON * allowed))
    assert 0.001 < max(shares) <= 1
