"""Float64: Python's floats for one point, NumPy's for many."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symgd.graph.nodes import Op
from symgd.graph.tape import Arithmetic, Tape, evaluator

Array: TypeAlias = NDArray[np.float64]
EPSILON = 2.0**-52
HIGHEST_ORDER = 200  # of polygamma

# Ops that are Python's own operators, for any kind of single number.
OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "where": lambda condition, a, b: a if condition else b,
    "max": lambda a, b: a if a > b or a != a else b,
    "min": lambda a, b: a if a < b or a != a else b,
    "sign": lambda x: x if x != x else type(x)((x > 0) - (x < 0)),
}


def to_float(value: Fraction) -> float:
    try:
        return value.numerator / value.denominator
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _special(name: str) -> Callable[..., Any]:
    import scipy.special

    return getattr(scipy.special, name)  # type: ignore[no-any-return]


def _array_power(base: Any, exponent: Any) -> Any:
    if np.ndim(exponent) == 0 and exponent in (2, 3, 4):  # np.power is slow on negative bases
        square = base * base
        return square if exponent == 2 else square * (base if exponent == 3 else square)
    return np.power(base, exponent)


def reflected(polygamma: Callable[..., Any], order: Any, x: Any) -> Any:
    """Polygamma below zero. Libraries step up from x by ones, which from -1e12 takes hours."""
    part, sign = x % 1, 1 - 2 * (order % 2)
    periodic = polygamma(order, part) - sign * polygamma(order, 1 - part)
    return periodic + sign * polygamma(order, 1 - x)


def _array_polygamma(order: Any, x: Any) -> Any:
    polygamma = _special("polygamma")
    x = np.where((order >= 0) & (order <= HIGHEST_ORDER) & (order % 1 == 0), x, np.nan)
    values = polygamma(order, np.maximum(x, -0.5))
    if (x < -0.5).any():
        return np.where(x < -0.5, reflected(polygamma, order, np.minimum(x, -0.5)), values)
    return values


_CONSTANTS: dict[str, Callable[..., Any]] = {"pi": lambda: math.pi, "undefined": lambda: math.nan}
_ARRAY: dict[str, Callable[..., Any]] = _CONSTANTS | {
    "pow": _array_power,
    "polygamma": _array_polygamma,
    "loggamma": lambda x: np.where(x >= 0, _special("gammaln")(x), np.nan),
}
_SCALAR: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    **_CONSTANTS,
    "floor": lambda x: float(math.floor(x)),
    "ceil": lambda x: float(math.ceil(x)),
    "loggamma": lambda x: math.lgamma(x) if x > 0 else math.inf if x == 0 else math.nan,
}


def _array_function(op: Op) -> Callable[..., Any] | None:
    if op.foreign:
        return op.foreign("numpy")
    function = _ARRAY.get(op.name) or getattr(np, op.numpy or op.name, None)
    return function or (None if op.definition else _special(op.numpy or op.name))


def _scalar_function(op: Op) -> Callable[..., Any] | None:
    function = None if op.foreign else _SCALAR.get(op.name) or getattr(math, op.name, None)
    if function or op.definition:
        return function
    in_numpy = _array_function(op)
    assert in_numpy

    def on_floats(*args: float) -> float:
        with np.errstate(all="ignore"):
            return float(in_numpy(*args))

    return on_floats


ARRAYS: Arithmetic[Any] = Arithmetic(to_float, _array_function)
SCALARS: Arithmetic[float] = Arithmetic(to_float, _scalar_function)


def on_arrays(tape: Tape) -> Callable[[Sequence[Any]], list[Any]]:
    """Evaluate with NumPy's broadcasting. An output that uses no array stays a single number."""
    return np.errstate(all="ignore")(evaluator(tape, ARRAYS))


def on_scalars(tape: Tape) -> Callable[[Sequence[float]], list[float]]:
    """Evaluate at one point. Failures give inf and NaN, as in NumPy and C."""
    quick = evaluator(tape, SCALARS)

    def evaluate(inputs: Sequence[float]) -> list[float]:
        try:
            return quick(inputs)
        except (ArithmeticError, ValueError):
            return [float(value) for value in on_arrays(tape)(inputs)]

    return evaluate
