"""Proofs that a local minimum is the global one, for the kinds of formula where that is cheap."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from symgd.arithmetic.floats import Array, on_scalars, to_float
from symgd.arithmetic.intervals import MAY_BE_UNDEFINED, constant_interval
from symgd.graph.nodes import MUL, NUMBER, ONE, POW, ZERO, Node
from symgd.graph.polynomials import Polynomial, expand
from symgd.graph.structure import never_negative, terms
from symgd.graph.tape import Tape
from symgd.proofs.positivity import has_real_root, least_of_quadratic

TOLERANCE = 1e-8
MOST_TERMS = 200  # of a sum of even powers
MOST_VARIABLES = 12  # of a quadratic
HIGHEST_DEGREE = 16  # of a polynomial in one variable
FARTHEST = 1e30  # of a point; exact numbers grow with its exponent


def cheap_lower_bound(root: Node, inputs: Sequence[Node], x: Array) -> tuple[float, str] | None:
    """A bound over all of space that the local minimizer x meets, and the reason that it holds.

    >>> from symgd.graph.nodes import symbol
    >>> x = symbol("x")
    >>> cheap_lower_bound(x**2 - 2 * x, [x], np.ones(1))
    (-1.0, 'a convex quadratic')
    """
    point = x.tolist()
    if not all(abs(v) < FARTHEST for v in point):
        return None
    return _even_powers(root, inputs, point) or _polynomial_bound(root, inputs, point)


def lower_well(root: Node, inputs: Sequence[Node], x: Array) -> Array | None:
    """For a polynomial in one variable, a point below the bottom of the well that x is in.

    >>> from symgd.graph.nodes import symbol
    >>> x = symbol("x")
    >>> lower_well(3 * x**4 + 4 * x**3 - 12 * x**2, [x], np.ones(1)).round(9)
    array([-2.])
    """
    if len(inputs) != 1 or not abs(start := round(float(x[0]), 40)) < FARTHEST:
        return None
    polynomial = expand(root, inputs, HIGHEST_DEGREE)
    if polynomial is None or polynomial.degree < 1:
        return None
    level = _below_well(polynomial, start)
    if _stays_above(polynomial, level):
        return None
    turns = [start + step for step in _turning_steps(polynomial, start)]
    best = min(filter(math.isfinite, turns), key=polynomial.at, default=start)
    # If no well is lower, one of the tails is.
    tails = (start + way * 2.0**power for power in range(100) for way in (1, -1))
    lower = (t for points in ([best], tails) for t in points if polynomial.at(t) < level)
    return next((np.array([t]) for t in lower), None)


def _even_powers(root: Node, inputs: Sequence[Node], x: list[float]) -> tuple[float, str] | None:
    split = _terms(root)
    if split is None:
        return None
    constant, parts = split
    least = _least(constant)
    if least is None:
        return None
    evaluate = on_scalars(Tape(inputs, [root, *parts]))
    value, *here = evaluate(x)
    if not _meets(value, least):
        return None
    # A term that is merely scaled down has not reached zero: it must be far larger close by.
    if any(here):
        _, *beside = evaluate(
            [v + 0.618 / math.sqrt(k + 2) * (abs(v) + 1) for k, v in enumerate(x)]
        )
        if not all(a <= TOLERANCE * b for a, b in zip(here, beside, strict=True)):
            return None
    if not parts:
        return least, "constant"
    powers = all(term.op is POW or (term.op is MUL and len({*term.args}) == 1) for term in parts)
    reason = f"a sum of {'even powers' if powers else 'terms, never negative,'} that reaches zero"
    return least, f"a constant plus {reason}" if least else reason


def _terms(root: Node) -> tuple[Node, list[Node]] | None:
    """The constant and terms of a sum whose terms are never negative and have positive weights."""
    constant, found = ZERO, []
    for weight, term in terms(root, 3 * MOST_TERMS):
        if term.constant:
            constant += weight * term
        elif never_negative(term) and (weight is ONE or (_least(weight) or 0) > 0):
            found.append(term)
        else:
            return None
    return constant, found


def _least(constant: Node) -> float | None:
    if constant.op is NUMBER:
        return _round_down(constant.data)
    value = constant_interval(constant)
    return float(value.low[0]) if np.all(value.state < MAY_BE_UNDEFINED) else None


def _round_down(value: Fraction) -> float:
    nearest = to_float(value)
    if math.isfinite(nearest):
        top, bottom = nearest.as_integer_ratio()
        if top * value.denominator <= value.numerator * bottom:
            return nearest
    return math.nextafter(nearest, -math.inf)


def _meets(value: float, least: float) -> bool:
    return abs(value - least) <= TOLERANCE * max(1, abs(value)) < math.inf


def _polynomial_bound(
    root: Node, inputs: Sequence[Node], x: list[float]
) -> tuple[float, str] | None:
    if len(inputs) > MOST_VARIABLES:
        return None
    polynomial = expand(root, inputs, HIGHEST_DEGREE if len(inputs) == 1 else 2)
    if polynomial is None:
        return None
    if polynomial.degree <= 2:
        level, reason = least_of_quadratic(polynomial), "a convex quadratic"
    else:
        level, reason = _below_well(polynomial, round(x[0], 40)), "a polynomial in one variable"
        level = level if _stays_above(polynomial, level) else None
    if level is None or not _meets(to_float(polynomial.at(*x)), least := _round_down(level)):
        return None
    return least, reason


def _below_well(polynomial: Polynomial, x: float) -> Fraction:
    """A level just under the bottom of the well that x is in, whatever the polynomial's scale."""
    value, slope, bend, *_ = *polynomial.taylor(x, 3), Fraction(0)
    # A Newton step would gain a quarter of this; in a flat well the true gain is under a half.
    depth = slope * slope / bend if bend > 0 else Fraction(0)
    depth = min(depth, max(Fraction(1), abs(value)) / 2**28)
    depth += Fraction(
        min(filter(None, map(abs, polynomial.terms.values()))), polynomial.scale << 200
    )
    # Rounded to a power of two near the depth, which keeps the numbers short.
    step = Fraction(2) ** (depth.numerator.bit_length() - depth.denominator.bit_length() - 3)
    return (value - depth) // step * step


def _stays_above(polynomial: Polynomial, level: Fraction) -> bool:
    coefficients = [c * level.denominator for c in polynomial.coefficients()]
    coefficients[0] -= level.numerator * polynomial.scale
    return coefficients[-1] > 0 and not has_real_root(coefficients)


def _turning_steps(polynomial: Polynomial, x: float) -> list[float]:
    """Roughly, the steps from x to where the slope is zero."""
    taylor = polynomial.taylor(x, polynomial.degree + 1)
    slope = [to_float(k * term / taylor[-1]) for k, term in enumerate(taylor)][:0:-1]
    return np.roots(slope).real.tolist() if all(map(math.isfinite, slope)) else []
