"""Real arithmetic in mpmath: many digits, and no overflow to speak of."""

import math
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

from symgd.arithmetic.floats import HIGHEST_ORDER, OPERATORS, reflected
from symgd.graph.nodes import Op
from symgd.graph.tape import Arithmetic, Tape, evaluator

DIGITS = 80
_LARGEST = 1100  # bits before the point; mpmath's time for exp or sin grows with them
_ANY_SIZE = {"log", "log2", "log10", "log1p", "sqrt", "cbrt", "hypot", "atan2", "asinh", "acosh"}
_ANY_SIZE |= {"floor", "ceil", "atan"}


def context(digits: int = DIGITS) -> Any:
    """An mpmath context of this thread's own, so that `mpmath.mp` is left alone."""
    return _context(digits, threading.get_ident())


@lru_cache(maxsize=64)
def _context(digits: int, thread: int) -> Any:
    import mpmath

    mp = mpmath.MPContext()
    mp.dps = digits
    return mp


def to_precise(value: Any, mp: Any) -> Any:
    if isinstance(value, Fraction):
        return mp.mpf(value.numerator) / value.denominator
    return mp.mpf(value)


def precise(digits: int = DIGITS) -> Arithmetic[Any]:
    """Values are `context(digits).mpf`. Where a result is not real it is NaN, as in floats."""
    return in_context(context(digits))


def in_context(mp: Any) -> Arithmetic[Any]:
    return Arithmetic(lambda value: to_precise(value, mp), lambda op: _function(op, mp))


def precisely(tape: Tape, digits: int = DIGITS) -> Callable[[Sequence[Any]], list[Any]]:
    """Evaluate at floats, fractions or mpmath numbers."""
    mp, evaluate = context(digits), evaluator(tape, precise(digits))
    return lambda inputs: evaluate([to_precise(value, mp) for value in inputs])


def _function(op: Op, mp: Any) -> Callable[..., Any] | None:
    own = _own_functions(mp)
    if op.foreign:
        function = op.foreign("mpmath")
    elif op.name in own:
        function = own[op.name]
    elif op.name in OPERATORS:
        return OPERATORS[op.name]
    elif op.definition:
        return None
    else:
        function = getattr(mp, op.name)
    if op.name == "div":
        return function
    low, high = op.domain
    bounded = op.domain != (-math.inf, math.inf)

    def limited(x: Any) -> Any:
        return x if op.name in _ANY_SIZE or mp.mag(x) < _LARGEST else x * mp.inf

    def real(*args: Any) -> Any:
        if any(map(mp.isnan, args)) or (bounded and not low <= args[0] <= high):
            return mp.nan
        try:
            value = mp.convert(function(*args[:-1], *map(limited, args[-1:])))
        except (ArithmeticError, ValueError, mp.NoConvergence):
            return mp.nan
        return mp.nan if value.imag else value.real

    return real


@lru_cache(maxsize=64)
def _own_functions(mp: Any) -> dict[str, Callable[..., Any]]:
    def power(base: Any, exponent: Any) -> Any:
        if not exponent:
            return mp.one
        if not base:
            return mp.zero if exponent > 0 else mp.inf
        if mp.isinf(exponent):
            return mp.one if abs(base) == 1 else mp.exp(exponent * mp.log(abs(base)))
        return mp.power(base, exponent)

    def polygamma(order: Any, x: Any) -> Any:
        if not (mp.isint(order) and 0 <= order <= HIGHEST_ORDER) or mp.isnpint(x) or x == -mp.inf:
            return mp.nan
        return reflected(mp.psi, order, x) if x < -0.5 else mp.psi(order, x)

    def far_out(function: Callable[..., Any], limit: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x: limit(x) if abs(x) > 1e100 else function(x)

    return {
        "div": lambda a, b: a / b if b else a * mp.inf,
        "pow": power,
        "pi": lambda: +mp.pi,
        "undefined": lambda: mp.nan,
        "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
        "log2": lambda x: mp.log(x, 2),
        "loggamma": lambda x: mp.loggamma(x) if x else mp.inf,
        "polygamma": polygamma,
        "erf": far_out(mp.erf, mp.sign),
        "erfc": far_out(mp.erfc, lambda x: 1 - mp.sign(x)),
    }


def rescue(tape: Tape, inputs: Sequence[float], movable: int) -> list[float]:
    """The outputs of a tape where floats gave inf or NaN. The first output is the formula's value.

    What is still 0 times infinity in mpmath is taken as the limit along lines in the first
    `movable` inputs. For a value every side tried must agree; a slope is the mean of two sides.
    """
    # Each float as its shortest decimal, or sqrt(x - 0.3) would be undefined at 0.3.
    decimals = [Fraction(repr(float(x))) if math.isfinite(x) else x for x in inputs]
    values = [float(value) for value in precisely(tape)(decimals)]
    if not any(map(math.isnan, values)) or not all(map(math.isfinite, inputs[:movable])):
        return values
    mended, limits, lines = values, [], 0
    for line in _lines(inputs[:movable]):
        sides = [side for way in (1, -1) if (side := _limit(tape, inputs, line, way))]
        if not sides:
            continue
        limits += [side[0] for side in sides]
        means = map(_mean, sides[0], sides[-1])
        mended = [mean if math.isnan(v) else v for v, mean in zip(mended, means, strict=True)]
        lines += 1
        if lines == 3 or not any(map(math.isnan, [values[0], *mended])):
            break
    agreed = all(math.isclose(limit, limits[0]) for limit in limits)
    undefined = math.isnan(mended[0]) or (math.isnan(values[0]) and not agreed)
    return [math.nan] * len(values) if undefined else mended


def _mean(a: float, b: float) -> float:
    return a if a == b else 0.0 if a == -b else a / 2 + b / 2


def _lines(x: Sequence[float]) -> Iterator[list[float]]:
    """Directions to come in along. The later ones are for the corners of a domain."""
    sizes = [abs(value) or 1.0 for value in x]
    zeros = [k for k, value in enumerate(x) if not value]
    for axis in zeros[:2] if len(x) > 1 else []:  # along an axis, x^n at x = 0 keeps its n
        yield [float(k == axis) for k in range(len(x))]
    if x:
        yield [size * (1 + k / 7) for k, size in enumerate(sizes)]
    if len(x) > 1:
        rng = random.Random(0)
        yield [size / (2 + k) for k, size in enumerate(sizes)]
        for pull in (4, 0.25):
            yield [-pull * value if value else 1.0 for value in x]
        for _ in range(4):
            yield [size * rng.uniform(-1, 1) for size in sizes]


def _limit(tape: Tape, inputs: Sequence[float], line: list[float], way: int) -> list[float] | None:
    # Room for a second derivative to cancel at the nearer point. Special functions are slow.
    digits, distance = (120, 1e-12) if any(op.foreign for op in tape.ops) else (500, 1e-40)
    mp = context(digits)

    def beside(distance: float) -> list[Any]:
        moved = [x + mp.mpf(way * distance) * rate for x, rate in zip(inputs, line, strict=False)]
        return [*moved, *inputs[len(line) :]]

    if mp.isnan(precisely(Tape(tape.inputs, tape.outputs[:1]), digits // 4)(beside(distance))[0]):
        return None
    near, nearer = (precisely(tape, digits)(beside(d)) for d in (distance, distance**2))
    return [_trend(a, b, mp) for a, b in zip(near, nearer, strict=True)]


def _trend(near: Any, nearer: Any, mp: Any) -> float:
    if abs(nearer - near) <= 1e-9 * abs(nearer):
        return float(nearer)
    if abs(nearer) < abs(near) / 1000:
        return 0.0
    return float(nearer * mp.inf) if abs(nearer) > 1.9 * abs(near) else math.nan
