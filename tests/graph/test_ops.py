"""Each op at its awkward points, against sympy's own function and its derivatives."""

import itertools
import math

import numpy as np
import pytest
import sympy
from sympy import Abs, Rational, exp, log, sign, sqrt

from symgd import Formula
from symgd.graph.nodes import OPS
from symgd.testing.grammar import FUNCTIONS

x, y = sympy.symbols("x y", real=True)
SIZES = [1e-200, 1e-9, 0.5, 1 - 2.0**-20, 1 + 2.0**-20, 2.5, 25.5, 720.5, 1e200]
UNLIKE_SYMPY = {
    "expm1(x)": exp(x) - 1,
    "log1p(x)": log(1 + x),
    "log2(x)": log(x, 2),
    "log10(x)": log(x, 10),
    "sigmoid(x)": 1 / (1 + exp(-x)),
    "softplus(x)": log(1 + exp(x)),
    "logaddexp(x, y)": log(exp(x) + exp(y)),
    "hypot(x, y)": sqrt(x**2 + y**2),
    "pow(x, y)": x**y,
    "cbrt(x)": sign(x) * Abs(x) ** Rational(1, 3),
    "x^(2/3)": Abs(x) ** Rational(2, 3),
    "x^(-5/3)": sign(x) * Abs(x) ** Rational(-5, 3),
    "x/y": x / y,
    "atan2(x, y)": sympy.atan2(x, y),
    "polygamma(1, x)": sympy.polygamma(1, x),
}
SMOOTH = UNLIKE_SYMPY | {
    f"{name}(x)": getattr(sympy, name)(x)
    for name in FUNCTIONS
    if len(OPS[name].partials) == 1 and OPS[name].partials[0] and hasattr(sympy, name)
    if f"{name}(x)" not in UNLIKE_SYMPY
}


@pytest.mark.parametrize("text", SMOOTH)
def test_values_and_slopes_keep_their_digits_from_tiny_to_huge(text):
    import mpmath

    f, expr = Formula(text), SMOOTH[text]
    symbols = [x, y][: len(f.variables)]
    slopes = [expr.diff(s).replace(sympy.DiracDelta, lambda _: 0) for s in symbols]
    oracle = sympy.lambdify(symbols, [expr, *slopes], "mpmath")
    sizes = SIZES if len(symbols) == 1 else [1e-200, 0.5, 2.5, 720.5]
    if "gamma" in text or "erf" in text or text in ("exp(x)", "sinh(x)", "cosh(x)"):
        sizes = sizes[1:-1]  # mpmath is slow beyond
    compared = 0
    for point in itertools.product([*sizes, *(-size for size in sizes)], repeat=len(symbols)):
        with mpmath.workdps(30 if "gamma" in text else 700):
            value, *partials = (complex(v) for v in oracle(*map(mpmath.mpf, point)))
            is_real = not mpmath.im(oracle(*map(mpmath.mpf, point))[0])
        if not is_real:
            assert math.isnan(f.fun(point)), point
        elif math.isfinite(value.real):
            got, want = [f.fun(point), *f.jac(point)], np.real([value, *partials])
            np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-300, err_msg=str(point))
            compared += 1
    assert compared >= 3


@pytest.mark.parametrize(
    ("text", "point", "value", "slopes"),
    [
        ("abs(x)", [0], 0, [0]),
        ("relu(x)", [0], 0, [0]),
        ("max(x, y)", [1, 1], 1, [0.5, 0.5]),
        ("min(x, y)", [1, 1], 1, [0.5, 0.5]),
        ("sign(x)", [0], 0, [0]),
        ("floor(x) + ceil(x)", [-0.5], -1, [0]),
        ("hypot(x, y)", [0, 0], 0, [0, 0]),
        ("sqrt(x)", [0], 0, [math.inf]),
        ("cbrt(x)", [0], 0, [math.inf]),
        ("asin(x)", [1], math.pi / 2, [math.inf]),
        ("x^0", [0], 1, [0]),
        ("x^1", [0], 0, [1]),
        ("x^y", [0, 1], 0, [1, 0]),
        ("x^y", [0, 2], 0, [0, 0]),
        ("x^y", [0, 0], 1, [0, -math.inf]),
        ("x^n", [0, 0], 1, [-math.inf, 0]),
        ("acot(-x)", [0], math.pi / 2, [1]),
        ("atan2(-x, -1)", [0], math.pi, [1]),
        ("1/gamma(x)", [-1], 0, [-1]),
        ("polygamma(0, x)", [-1e12 - 0.5], math.log(1e12 + 1), [math.pi**2]),
    ],
)
def test_kinks_edges_and_poles(text, point, value, slopes):
    f = Formula(text)
    assert [f.fun(point), *f.jac(point)] == pytest.approx([value, *slopes], rel=1e-12)
