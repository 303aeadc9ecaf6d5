"""Real arithmetic in mpmath: many digits, and no overflow to speak of."""

import math
import threading
from collections.abc import Callable, Sequence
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
    # Each context has a class of its own, which pickle cannot find by name.
    mp.mpf.__reduce__ = lambda value: (_unpickled, (digits, value._mpf_))
    return mp


def _unpickled(digits: int, parts: tuple[int, ...]) -> Any:
    return context(digits).make_mpf(parts)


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
