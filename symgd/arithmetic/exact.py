"""Fractions while they are short and the ops are rational, and mpmath from there on."""

import random
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any, TypeAlias

from symgd.arithmetic.floats import OPERATORS, to_float
from symgd.arithmetic.precise import DIGITS, context, precise, to_precise
from symgd.graph.nodes import Op, bit_length, shortest_decimal
from symgd.graph.tape import Arithmetic

Exact: TypeAlias = Any  # a Fraction, which is the true value, or an mpmath number, which is close
LONGEST = 600  # bits; Rosenbrock's iterates have 70,000 digits by step 10

_SELECTING = ("where", "and", "or", "not")
_ROOTS = {"sqrt": Fraction(1, 2), "cbrt": Fraction(1, 3)}


def exact(digits: int = DIGITS) -> Arithmetic[Exact]:
    """The arithmetic whose values are `Exact`.

    >>> from symgd.graph.nodes import symbol
    >>> from symgd.graph.tape import Tape, evaluator
    >>> x = symbol("x")
    >>> evaluator(Tape([x], [x**0.5 / 3, 2**x]), exact(5))([Fraction(1, 4)])
    [Fraction(1, 6), mpf('1.18920...')]
    """
    return Arithmetic(lambda value: value, cache(lambda op: _function(op, digits)))


def shaken(arithmetic: Arithmetic[Exact], size: Exact, seed: int) -> Arithmetic[Exact]:
    """With a random relative error of about `size`, an mpmath number, in each inexact result.

    What stays the same under shaking does not come from rounding. More digits cannot show that:
    1 - tanh(1000) is 0 at any modest precision.
    """
    rng = random.Random(seed)

    def shake(value: Exact) -> Exact:
        factor = 1 + size * rng.uniform(0.5, 1) * rng.choice((-1, 1))
        return factor * value.numerator / value.denominator if _is_ratio(value) else factor * value

    def function(op: Op) -> Callable[..., Exact] | None:
        steady = arithmetic.function(op)
        flat = op.partials and not any(op.partials)
        if steady is None or flat or op.branches or op.name in ("neg", "abs"):
            return steady

        def unsteady(*args: Exact) -> Exact:
            value = steady(*args)
            if isinstance(value, Fraction):
                return value
            if any(map(_is_fractional, args)):  # those were rounded too
                value = steady(*[shake(arg) if _is_fractional(arg) else arg for arg in args])
            return shake(value)

        return unsteady

    return Arithmetic(arithmetic.number, function)


def alike(values: Sequence[Exact], digits: int = DIGITS) -> list[Exact]:
    """The values as one kind of number, so that Python's operators can combine them."""
    if all(isinstance(value, Fraction) and bit_length(value) <= LONGEST for value in values):
        return list(values)
    return [to_precise(value, context(digits)) for value in values]


def is_finite(value: Exact) -> bool:
    return isinstance(value, Fraction) or bool(context().isfinite(value))


def as_float(value: Exact) -> float:
    return to_float(value) if isinstance(value, Fraction) else float(value)


def meant_by(value: float) -> Exact:
    """The short decimal or ratio that a float stands for: 1/162 for 0.006172839506172839."""
    decimal = shortest_decimal(value)
    if float(f"{value:.12g}") == value:
        return decimal
    ratio = decimal.limit_denominator(100_000)
    return ratio if to_float(ratio) == value else to_precise(decimal, context())


def _is_ratio(value: Exact) -> bool:
    return type(value) is Fraction


def _is_fractional(value: Exact) -> bool:
    return _is_ratio(value) and value.denominator > 1


def _function(op: Op, digits: int) -> Callable[..., Exact] | None:
    mp, inexact = context(digits), precise(digits).function(op)
    if inexact is None or op.name in _SELECTING:
        return inexact

    def apply(*args: Exact) -> Exact:
        rational = all(_is_ratio(arg) for arg in args)
        if rational and (value := _rational(op, args)) is not None:
            too_long = _is_ratio(value) and bit_length(value) > LONGEST
            return to_precise(value, mp) if too_long else value
        value = inexact(*[to_precise(arg, mp) for arg in args])
        if op.name in ("floor", "ceil", "sign") or (rational and {*args} <= {0, 1}):
            return Fraction(int(value)) if mp.isint(value) and mp.mag(value) < 100 else value
        if op.name in ("mul", "div") and not value and any(_is_ratio(a) and not a for a in args):
            return Fraction(0)
        return value

    return apply


def _rational(op: Op, args: Sequence[Fraction]) -> Fraction | None:
    if op.foreign or (op.name == "div" and not args[1]):
        return None
    if op.name == "pow" or op.name in _ROOTS:
        return _power(args[0], _ROOTS.get(op.name, args[-1]))
    return OPERATORS[op.name](*args) if op.name in OPERATORS else None


def _power(base: Fraction, exponent: Fraction) -> Fraction | None:
    degree = exponent.denominator
    too_long = bit_length(base) * abs(exponent.numerator) > LONGEST
    if too_long or degree > 12 or (not base and exponent < 0):
        return None
    if degree > 1:
        root = Fraction(*(round(abs(part) ** (1 / degree)) for part in base.as_integer_ratio()))
        if root**degree != base:
            return None
        base = root
    return base**exponent.numerator
