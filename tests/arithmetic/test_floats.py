"""Python's floats, NumPy and native code against mpmath, at zeros, edges and infinities."""

import ctypes
import itertools
import math

import numpy as np
import pytest

from symgd.arithmetic.floats import on_arrays, on_scalars
from symgd.arithmetic.native.machine import can_compile
from symgd.arithmetic.precise import precisely
from symgd.arithmetic.programs import compile_rows
from symgd.arithmetic.rows import LANES, addresses
from symgd.graph import ops
from symgd.graph.nodes import OPS, symbol
from symgd.graph.tape import Tape
from symgd.testing.grammar import FUNCTIONS

SIZES = [1e-200, 0.5, 1.0, 2.0, 3.25, 800.0, 1e200]
FINITE = [0.0, *SIZES, *(-size for size in SIZES)]
NAMES = [*(name for name in FUNCTIONS if name not in ("where", "polygamma")), "div", "sub"]
x, y = symbol("x"), symbol("y")


def in_native_code(tape, columns):
    results, kernel = np.empty(len(columns[0])), compile_rows(tape, len(columns), ["store"], LANES)
    pointers = addresses([*columns, results], len(results))
    kernel(0, ctypes.addressof(pointers), 0, 0, len(results))
    return results


@pytest.mark.parametrize("name", NAMES)
def test_the_arithmetics_agree(name):
    inputs = [x, y][: len(OPS[name].partials)]
    tape = Tape(inputs, [OPS[name](*inputs)])
    values = [*FINITE, math.inf, -math.inf, math.nan] if len(inputs) == 1 else FINITE
    points = [
        p for p in itertools.product(values, repeat=len(inputs)) if (name, p) != ("gamma", (0,))
    ]
    columns = [np.array(column) for column in zip(*points, strict=True)]
    scalar, precise = on_scalars(tape), precisely(tape, 30)
    answers = [[scalar(point)[0] for point in points], on_arrays(tape)(columns)[0]]
    if name != "loggamma" and can_compile():  # C's lgamma is another function below zero
        answers.append(in_native_code(tape, columns))
    for answer in answers:
        want = [float(precise(point)[0]) for point in points]
        np.testing.assert_allclose(answer, want, rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("op", [ops.MAX, ops.MIN])
def test_max_and_min_pass_nan_on_from_either_side(op):
    tape = Tape([x, y], [op(x, y), op(y, x)])
    for evaluate in (on_scalars, on_arrays, precisely):
        assert all(math.isnan(value) for value in evaluate(tape)([1.0, math.nan]))


@pytest.mark.parametrize("order", [0, 1, 2, 5])
def test_polygamma_below_zero(order):
    import mpmath

    points = np.array([-0.25, -0.75, -1 + 2.0**-40, -7.3, -150.2])
    tape = Tape([x], [ops.POLYGAMMA(order, x)])
    with mpmath.workdps(40):
        want = [float(mpmath.psi(order, point)) for point in points]
    np.testing.assert_allclose(on_arrays(tape)([points])[0], want, rtol=1e-11)
    np.testing.assert_allclose([float(precisely(tape)([p])[0]) for p in points], want, rtol=1e-14)
