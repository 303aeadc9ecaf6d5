"""Interval arithmetic on batches of boxes, rounded outward.

An interval holds the exact real value of a formula at every point of a box where it is defined.
This rests on IEEE 754 for + - * /, and on library functions being right within the margins below.
"""

import math
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from symgd.arithmetic.floats import ARRAYS, EPSILON, Array, to_float
from symgd.graph import ops
from symgd.graph.nodes import EQUAL, LOG, NUMBER, WHERE, Node, Op, walk
from symgd.graph.tape import Arithmetic, Tape, evaluator, implementation

NUMPY_MARGIN = 16 * EPSILON  # relative error allowed to exp, sin, pow and the like
SCIPY_MARGIN = 4096 * EPSILON  # and to erf and erfc
TINY = 1e-305  # absolute error allowed to a result that may have underflowed

# What is known of a formula on a box, from best to worst. An op is as bad as its worst argument.
CONTINUOUS, MAY_JUMP, MAY_BE_UNDEFINED, UNDEFINED = range(4)

_SIGNS = np.array([[-1.0], [1.0]])


class Interval(NamedTuple):
    """One interval for each box. `reach` stacks -low on high, so that both ends round upward.

    It holds no NaN and no -inf: an end that is unknown reaches to infinity.
    """

    reach: Array
    state: Any = CONTINUOUS  # one for all boxes, or an array
    exact: Fraction | None = None  # the value of a rational constant

    @property
    def low(self) -> Array:
        return -self.reach[0]  # type: ignore[no-any-return]

    @property
    def high(self) -> Array:
        return self.reach[1]  # type: ignore[no-any-return]


class _Truth(NamedTuple):
    surely: Any
    possibly: Any


def between(low: Array, high: Array) -> Interval:
    return Interval(np.array([-low, high]))


def enclosure(
    roots: Sequence[Node], inputs: Sequence[Node]
) -> Callable[[Array, Array], list[Interval]]:
    """The function from boxes, as columns of lows and of highs, to the intervals of `roots`.

    >>> from symgd.graph.nodes import symbol
    >>> x = symbol("x")
    >>> (y,) = enclosure([x**2 - 1], [x])(np.array([[-1.0, 2.0]]), np.array([[2.0, 3.0]]))
    >>> y.low.round(9), y.high.round(9)
    (array([-1.,  3.]), array([3., 8.]))
    """
    constants = [node for node in walk(roots) if node.constant and node.op is not NUMBER]
    with np.errstate(all="ignore"):
        known = evaluator(Tape([], constants), INTERVALS)([])
    evaluate = evaluator(Tape([*inputs, *constants], roots), INTERVALS)

    @np.errstate(all="ignore")
    def enclose(low: Array, high: Array) -> list[Interval]:
        sides = np.stack([-low, high], axis=1)
        shape = sides.shape[1:]
        return [
            y if y.reach.shape == shape else Interval(np.broadcast_to(y.reach, shape), y.state)
            for y in evaluate([*map(Interval, sides), *known])
        ]

    return enclose


@np.errstate(all="ignore")
def constant_interval(node: Node) -> Interval:
    return evaluator(Tape([], [node]), INTERVALS)([])[0]  # type: ignore[no-any-return]


def lacks_rule(op: Op) -> bool:
    return _function(op) is _unknown


def _rounded(
    reach: Array, margin: float = EPSILON, nonpositive: Callable[[], Any] | None = None
) -> Array:
    """Round up. If the op can underflow, `nonpositive` tells which ends must not pass zero."""
    reach = np.maximum(reach, -sys.float_info.max)
    size = np.abs(reach)
    delicate = nonpositive if nonpositive and not size.min(initial=1.0) > 1e-280 else None
    size *= margin
    reach += size
    return np.fmin(reach + TINY, np.where(delicate(), 0.0, np.inf)) if delicate else reach


def _worst(a: Any, b: Any) -> Any:
    return b if a is CONTINUOUS else a if b is CONTINUOUS else np.maximum(a, b)


def _marked(state: Any, where: Any, mark: int) -> Any:
    return _worst(state, where * np.int8(mark)) if where.any() else state


def _number(value: Fraction) -> Interval:
    low = high = to_float(value)
    if not math.isfinite(low) or low.as_integer_ratio() != value.as_integer_ratio():
        low, high = math.nextafter(low, -math.inf), math.nextafter(high, math.inf)
    return Interval(np.array([[-low], [high]]), CONTINUOUS, value)


def _unknown(*_: Any) -> Interval:
    return Interval(np.full((2, 1), np.inf), MAY_BE_UNDEFINED)


def add(a: Interval, b: Interval) -> Interval:
    return Interval(_rounded(a.reach + b.reach), _worst(a.state, b.state))


def negate(x: Interval) -> Interval:
    return Interval(x.reach[::-1], x.state)


def multiply(a: Interval, b: Interval) -> Interval:
    if b.exact is not None:
        a, b = b, a
    if a.exact is not None and 1e-300 < abs(factor := float(a.reach[1, 0])) < 1e300:
        reach = b.reach if factor > 0 else b.reach[::-1]
        return Interval(_rounded(abs(factor) * reach, 4 * EPSILON, lambda: reach <= 0), b.state)
    reach = _rounded(
        _product(a.reach, b.reach),
        nonpositive=lambda: _product(np.sign(a.reach), np.sign(b.reach)) <= 0,
    )
    return Interval(reach, _worst(a.state, b.state))


def _product(a: Array, b: Array) -> Array:
    # fmax skips 0 * inf, which is right: an infinite end is never reached.
    upper, lower = a[1] * b, a[0] * b
    same = np.fmax(upper, lower[::-1])
    return np.fmax(same, -np.fmin(upper[::-1], lower))  # type: ignore[no-any-return]


def _reciprocal(x: Interval) -> Interval:
    flipped = x.reach[::-1]
    reach = _rounded(-1 / flipped, nonpositive=lambda: flipped > 0)
    pole = np.minimum(*x.reach) >= 0
    if pole.any():
        reach = np.where(pole & ((x.reach > 0) | (flipped == 0)), np.inf, reach)
    return Interval(reach, _marked(x.state, pole, MAY_BE_UNDEFINED))


def _absolute(x: Interval) -> Interval:
    reach = np.empty_like(x.reach)
    down, up = x.reach
    np.minimum(np.minimum(down, up), 0.0, out=reach[0])
    np.maximum(down, up, out=reach[1])
    return Interval(reach, x.state)


def _power(base: Interval, exponent: Interval) -> Interval:
    if exponent.exact is None or exponent.exact.denominator != 1 or exponent.high[0] ** 2 > 1e30:
        return _real_power(base, exponent)
    whole = exponent.exact.numerator
    if whole == 0:
        return Interval(_SIGNS, base.state)
    reach = (base if whole % 2 else _absolute(base)).reach
    size = np.abs(reach)
    raised = reach * (size if abs(whole) == 2 else size ** (abs(whole) - 1.0))
    margin = EPSILON if abs(whole) == 2 else NUMPY_MARGIN + EPSILON
    result = Interval(_rounded(raised, margin, lambda: reach <= 0), base.state)
    return result if whole > 0 else _reciprocal(result)


def _real_power(base: Interval, exponent: Interval) -> Interval:
    """A power is monotonic in each argument. Below zero it is defined at whole exponents only."""
    whole = (np.floor(exponent.reach).sum(axis=0) >= 0) & (base.low < 0)
    bases = np.where(whole, _absolute(base).reach, base.reach) * _SIGNS
    corners = np.power(np.abs(np.maximum(bases, 0.0))[:, None], exponent.reach * _SIGNS)
    reach = between(corners.min(axis=(0, 1)), corners.max(axis=(0, 1))).reach
    reach = _rounded(reach, NUMPY_MARGIN, lambda: _SIGNS < 0)
    doubtful = (base.low < 0) | ((base.low == 0) & (exponent.low <= 0))
    state = _marked(_worst(base.state, exponent.state), doubtful, MAY_BE_UNDEFINED)
    state = _marked(state, (base.high < 0) & ~whole, UNDEFINED)
    return Interval(np.where(whole, reach[1], reach), state)


def _monotonic(op: Op) -> Callable[[Interval], Interval]:
    function, (first, last) = implementation(op, ARRAYS), op.domain
    margin = NUMPY_MARGIN if op.definition or hasattr(np, op.name) else SCIPY_MARGIN
    with np.errstate(all="ignore"):
        limits = function(np.array([[first], [last]], float))
    # A whole limit, such as the 0 of exp or the 1 of tanh, is exact and is never passed.
    cap = np.where(limits == np.round(limits), limits, np.nan)[:: op.trend] * _SIGNS
    open_first, open_last = np.isinf(limits[:, 0])
    before_first = np.less_equal if open_first else np.less
    after_last = np.greater_equal if open_last else np.greater

    def rule(x: Interval) -> Interval:
        ends, state = x.reach * _SIGNS, x.state
        if first > -math.inf and (edge := before_first(ends[0], first)).any():
            state = _marked(_marked(state, edge, MAY_BE_UNDEFINED), ends[1] < first, UNDEFINED)
            ends = np.maximum(ends, first)
        if last < math.inf and (edge := after_last(ends[1], last)).any():
            state = _marked(_marked(state, edge, MAY_BE_UNDEFINED), ends[0] > last, UNDEFINED)
            ends = np.minimum(ends, last)
        ends = ends[:: op.trend]
        reach = function(ends) * _SIGNS
        if op.partials[0] is None:  # a staircase, which is computed exactly
            return Interval(reach, _marked(state, reach[0] != -reach[1], MAY_JUMP))
        # None of these functions underflows between -1 and 1, so a zero there is exact.
        reach = _rounded(reach, margin, lambda: (reach <= 0) & (np.abs(ends) <= 1))
        return Interval(np.fmin(reach, cap), state)

    return rule


def _passes(x: Interval, period: float, *phases: float) -> list[Any]:
    """For each phase, whether x may hold (k + phase) * period for some whole k."""
    turns = _rounded(x.reach / period, 8 * EPSILON) + 8 * EPSILON
    return [np.add(*np.floor(turns - phase * _SIGNS)) >= 0 for phase in phases]


def _wave(function: Callable[[Array], Array], peak: float) -> Callable[[Interval], Interval]:
    def rule(x: Interval) -> Interval:
        values = function(x.reach * _SIGNS)
        reach = between(np.minimum(*values), np.maximum(*values)).reach
        reach = _rounded(reach, NUMPY_MARGIN, lambda: reach <= 0)
        extremes = np.array(_passes(x, 2 * math.pi, peak - 0.5, peak))
        return Interval(np.where(extremes, 1.0, np.minimum(reach, 1.0)), x.state)

    return rule


def _tan(x: Interval) -> Interval:
    (pole,) = _passes(x, math.pi, 0.5)
    reach = np.tan(x.reach)
    reach = _rounded(reach, NUMPY_MARGIN, lambda: reach <= 0)
    return Interval(np.where(pole, np.inf, reach), _marked(x.state, pole, MAY_BE_UNDEFINED))


def _rising_in_size(function: Callable[..., Array]) -> Callable[..., Interval]:
    def rule(*args: Interval) -> Interval:
        reach = function(*[_absolute(arg).reach for arg in args]) * _SIGNS
        state = reduce(_worst, [arg.state for arg in args])
        return Interval(_rounded(reach, NUMPY_MARGIN, lambda: _SIGNS < 0), state)

    return rule


def _atan2(y: Interval, x: Interval) -> Interval:
    # Adding 0 turns -0 into 0, which lies on the upper side of the cut.
    corners = np.arctan2((y.reach * _SIGNS + 0.0)[:, None], x.reach * _SIGNS + 0.0)
    reach = between(corners.min(axis=(0, 1)), corners.max(axis=(0, 1))).reach
    origin = (np.minimum(*x.reach) >= 0) & (np.minimum(*y.reach) >= 0)
    cut = origin | ((x.low < 0) & (y.low < 0) & (y.high >= 0))
    reach = _rounded(np.where(cut, math.pi, reach), NUMPY_MARGIN, lambda: False)
    return Interval(reach, _marked(_worst(x.state, y.state), cut, MAY_JUMP))


def _maximum(a: Interval, b: Interval) -> Interval:
    reach = np.array([np.minimum(a.reach[0], b.reach[0]), np.maximum(a.high, b.high)])
    return Interval(reach, _worst(a.state, b.state))


def _comparison(surely: Callable[..., Any], possibly: Callable[..., Any]) -> Callable[..., _Truth]:
    def rule(a: Interval, b: Interval) -> _Truth:
        state = _worst(a.state, b.state)  # what is undefined compares false
        return _Truth(
            surely(a, b) & (state < MAY_BE_UNDEFINED), possibly(a, b) & (state < UNDEFINED)
        )

    return rule


def _where(condition: _Truth, a: Interval, b: Interval) -> Interval:
    first, second = condition.possibly, ~condition.surely
    has_a, has_b = first & (a.state < UNDEFINED), second & (b.state < UNDEFINED)
    reach = np.where(has_a, np.where(has_b, np.maximum(a.reach, b.reach), a.reach), b.reach)
    state = np.maximum(np.maximum(first * a.state, second * b.state), (first & second) * MAY_JUMP)
    return Interval(reach, np.where(has_a | has_b, np.minimum(state, MAY_BE_UNDEFINED), UNDEFINED))


def _x_log_x(x: Interval) -> Interval:
    """It falls from 0 at 0 to -1/e at 1/e, then rises."""
    ends = np.maximum(x.reach * _SIGNS, 0.0)
    values = ends * np.log(np.where(ends > 0, ends, 1.0))
    dips = (ends[0] < 0.367879441171443) & (ends[1] > 0.367879441171442)
    reach = between(np.where(dips, -1 / math.e, np.minimum(*values)), np.maximum(*values)).reach
    state = _marked(_marked(x.state, x.low < 0, MAY_BE_UNDEFINED), x.high < 0, UNDEFINED)
    return Interval(_rounded(reach, 2 * NUMPY_MARGIN, lambda: False), state)


# Taken apart, x*log(x) is 0 times infinity at 0, and has no bound on a box that touches it.
X_LOG_X = Op("x_log_x", (lambda y, x: 1 + LOG(x),))

_RULES: dict[str, Callable[..., Any]] = {
    "add": add,
    "sub": lambda a, b: add(a, negate(b)),
    "mul": multiply,
    "div": lambda a, b: multiply(a, _number(1 / b.exact) if b.exact else _reciprocal(b)),
    "neg": negate,
    "pow": _power,
    "abs": _absolute,
    "max": _maximum,
    "min": lambda a, b: negate(_maximum(negate(a), negate(b))),
    "pi": lambda: Interval(np.array([[-math.pi], [math.nextafter(math.pi, 4)]])),
    "undefined": lambda: Interval(np.zeros((2, 1)), UNDEFINED),
    "sin": _wave(np.sin, 0.25),
    "cos": _wave(np.cos, 0.0),
    "tan": _tan,
    "atan2": _atan2,
    "cosh": _rising_in_size(np.cosh),
    "hypot": _rising_in_size(np.hypot),
    "x_log_x": _x_log_x,
    "less": _comparison(lambda a, b: a.high < b.low, lambda a, b: a.low < b.high),
    "less_equal": _comparison(lambda a, b: a.high <= b.low, lambda a, b: a.low <= b.high),
    "equal": _comparison(
        lambda a, b: (a.high <= b.low) & (b.high <= a.low),
        lambda a, b: (a.low <= b.high) & (b.low <= a.high),
    ),
    "and": lambda a, b: _Truth(a.surely & b.surely, a.possibly & b.possibly),
    "or": lambda a, b: _Truth(a.surely | b.surely, a.possibly | b.possibly),
    "not": lambda a: _Truth(~a.possibly, ~a.surely),
    "where": _where,
}

# The table's definitions of these pass through infinity at a point where they are defined.
_REDEFINED: dict[str, Callable[[Node], Node]] = {
    "cot": lambda x: ops.COS(x) / ops.SIN(x),
    "acot": lambda x: WHERE(EQUAL(x, 0), ops.PI() / 2, ops.ATAN(1 / x)),
}


@cache
def _function(op: Op) -> Callable[..., Any] | None:
    if op.foreign:
        return _unknown
    if op.name in _RULES:
        return _RULES[op.name]
    if op.name in _REDEFINED:
        return implementation(Op("", op.partials, _REDEFINED[op.name]), INTERVALS)
    return _monotonic(op) if op.trend else None if op.definition else _unknown


INTERVALS: Arithmetic[Any] = Arithmetic(_number, _function)
