"""Arrays of floats with a wide exponent: they round as floats do, and reach 10^300,000,000."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from symgd.arithmetic.floats import ARRAYS
from symgd.graph import ops
from symgd.graph.nodes import LOG, POW, WHERE, Node, Op, symbol
from symgd.graph.ops import ABS, EXP, PI, SIGN, SQRT, UNDEFINED
from symgd.graph.tape import Arithmetic, Tape, evaluator, implementation

# Rounding x costs exp(x) a digit for each of x's own. Up to this exponent, seven are left.
_WIDEST = 2.0**30
_BELOW_ALL = -(_WIDEST**2)  # the exponent that a zero has in a sum
_PAST_FLOATS = 1100  # a shift by this many bits takes any mantissa to 0 or inf
_SMALLEST, _LOWEST_EXPONENT = np.finfo(float).smallest_normal, np.finfo(float).minexp
_LOG_2, _REST_OF_LOG_2 = math.log(2), 2.3190468138462996e-17


class Wide(NamedTuple):
    """mantissa * 2^exponent. A mantissa's size is in [1/2, 1), unless it is 0, inf or NaN."""

    mantissa: Any
    exponent: Any  # whole numbers, held as floats


def widen(values: Any, exponent: Any = 0.0) -> Wide:
    """values * 2^exponent."""
    mantissa, shift = np.frexp(values)
    return Wide(mantissa, exponent + shift)


def narrow(x: Wide) -> Any:
    """The nearest floats."""
    return _shifted(x.mantissa, np.fmin(x.exponent, _PAST_FLOATS))


def on_wide(tape: Tape) -> Callable[[Sequence[Wide]], list[Wide]]:
    """Evaluate with NumPy's broadcasting. An op gives NaN where it knows no way to its value."""
    return np.errstate(all="ignore")(evaluator(tape, WIDE))


def _shifted(mantissa: Any, bits: Any) -> Any:
    return np.ldexp(mantissa, np.fmax(bits, -_PAST_FLOATS).astype(np.intc))


def _number(value: Fraction) -> Wide:
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    return widen(float(value / Fraction(2) ** exponent), float(exponent))


def _aligned(a: Wide, b: Wide) -> tuple[Any, Any, Any]:
    """Both mantissas at the larger exponent, and that exponent."""
    left, right = (np.where(x.mantissa, x.exponent, _BELOW_ALL) for x in (a, b))
    top = np.maximum(left, right)
    return _shifted(a.mantissa, left - top), _shifted(b.mantissa, right - top), top


def _combine(function: Callable[..., Any], a: Wide, b: Wide) -> Wide:
    left, right, exponent = _aligned(a, b)
    return widen(function(left, right), exponent)


def _compare(function: Callable[..., Any], a: Wide, b: Wide) -> Any:
    return function(*_aligned(a, b)[:2])


def _multiply(a: Wide, b: Wide) -> Wide:
    return widen(a.mantissa * b.mantissa, a.exponent + b.exponent)


def _where(condition: Any, a: Wide, b: Wide) -> Wide:
    return Wide(*map(partial(np.where, condition), a, b))


_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": partial(_combine, np.add),
    "sub": partial(_combine, np.subtract),
    "hypot": partial(_combine, np.hypot),
    "mul": _multiply,
    "div": lambda a, b: widen(a.mantissa / b.mantissa, a.exponent - b.exponent),
    "neg": lambda x: Wide(-x.mantissa, x.exponent),
    "abs": lambda x: Wide(np.abs(x.mantissa), x.exponent),
    "sign": lambda x: widen(np.sign(x.mantissa)),
    "less": partial(_compare, np.less),
    "less_equal": partial(_compare, np.less_equal),
    "equal": partial(_compare, np.equal),
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "where": _where,
    "pi": lambda: widen(math.pi),
    "undefined": lambda: widen(math.nan),
}


def _in_range(values: Any, exponent: Any) -> Wide:
    """values * 2^exponent, which past the widest exponent is 0 or inf."""
    beyond = np.where(exponent > _WIDEST, np.inf, exponent >= -_WIDEST)
    return widen(values * beyond, exponent)


def _exp(x: Wide) -> Wide:
    exponent, rest = np.divmod(np.clip(narrow(x), -_WIDEST, _WIDEST), _LOG_2)
    return _in_range(np.exp(rest - exponent * _REST_OF_LOG_2), exponent)


def _log(x: Wide) -> Wide:
    return widen((np.log2(x.mantissa) + x.exponent) * _LOG_2)


def _power(base: Wide, exponent: Wide) -> Wide:
    # A tiny power must not become 0, since 0^0 is 1.
    power = narrow(Wide(exponent.mantissa, np.fmax(exponent.exponent, _LOWEST_EXPONENT)))
    rest, whole = np.modf(base.exponent * power)
    result = _in_range(base.mantissa**power * np.exp2(rest), whole)
    if (steep := np.abs(power) >= -_LOWEST_EXPONENT).any():  # a mantissa's power may not fit
        size = _exp(_multiply(exponent, _through_floats(LOG)(_OPERATORS["abs"](base))))
        return _where(steep, _multiply(widen(np.sign(base.mantissa) ** power), size), result)
    return result


def _gamma(x: Wide) -> Wide:
    from scipy.special import gammaln, gammasgn

    return _multiply(widen(gammasgn(narrow(x))), _exp(widen(gammaln(narrow(x)))))


def _erfc(x: Wide) -> Wide:
    from scipy.special import erfc, erfcx

    at = narrow(x)
    return _where(at > 0, _multiply(widen(erfcx(at)), _exp(widen(-at * at))), widen(erfc(at)))


def _formula(form: Callable[[Node], Node]) -> Callable[[Wide], Wide]:
    x = symbol("#argument")
    build = cache(lambda: evaluator(Tape([x], [form(x)]), WIDE))
    return lambda value: build()([value])[0]


def _tiny_or_huge(tiny: Callable[[Node], Any], huge: Callable[[Node], Any]) -> Callable[..., Wide]:
    return _formula(lambda x: WHERE(ABS(x) < 1, tiny(x), huge(x)))


def _stirling(x: Node) -> Node:
    """log(gamma(x)) where x is huge, and at its zeros, 1 and 2."""
    return WHERE((x > 0) & (x <= 2), 0, x * (LOG(x) - 1))


_like_x_or = partial(_tiny_or_huge, lambda x: x)

# What a function is where floats cannot hold its argument, or give 0, inf or NaN as its value.
_PAST_THE_RANGE: dict[Op, Callable[..., Wide]] = {
    EXP: _exp,
    LOG: _log,
    POW: _power,
    ops.GAMMA: _gamma,
    ops.ERFC: _erfc,
    ops.EXPM1: _like_x_or(lambda x: EXP(x) - 1),
    ops.LOG1P: _like_x_or(lambda x: LOG(1 + x)),
    ops.LOG2: _formula(lambda x: LOG(x) / LOG(2)),
    ops.LOG10: _formula(lambda x: LOG(x) / LOG(10)),
    ops.SQRT: _formula(lambda x: x**0.5),
    ops.CBRT: _formula(lambda x: SIGN(x) * ABS(x) ** Fraction(1, 3)),
    **dict.fromkeys([ops.SIN, ops.TAN, ops.ASIN, ops.ATANH], _like_x_or(lambda x: UNDEFINED())),
    ops.COS: _tiny_or_huge(lambda x: 1, lambda x: UNDEFINED()),
    ops.ATAN: _like_x_or(lambda x: SIGN(x) * PI() / 2),
    ops.SINH: _like_x_or(lambda x: (EXP(x) - EXP(-x)) / 2),
    ops.COSH: _formula(lambda x: (EXP(x) + EXP(-x)) / 2),
    ops.TANH: _like_x_or(SIGN),
    ops.ASINH: _like_x_or(lambda x: SIGN(x) * LOG(2 * ABS(x))),
    ops.ACOSH: _formula(lambda x: LOG(x + SQRT(x - 1) * SQRT(x + 1))),
    ops.FLOOR: _tiny_or_huge(lambda x: WHERE(x < 0, -1, 0), lambda x: x),
    ops.CEIL: _formula(lambda x: -ops.FLOOR(-x)),
    ops.ERF: _tiny_or_huge(lambda x: 2 * x / SQRT(PI()), SIGN),
    ops.LOGGAMMA: _tiny_or_huge(lambda x: -LOG(x), _stirling),
}


def _through_floats(op: Op) -> Callable[..., Any]:
    """The op in floats where they hold its arguments and its value, and else past their range."""
    in_floats = implementation(op, ARRAYS)
    otherwise: Callable[..., Wide] = _PAST_THE_RANGE.get(op, lambda *_: widen(math.nan))

    def function(*args: Wide) -> Wide:
        floats = list(map(narrow, args))
        values = in_floats(*floats)
        held = np.isfinite(values) & (np.abs(values) >= _SMALLEST)
        for arg, rounded in zip(args, floats, strict=True):
            held &= np.frexp(rounded)[0] == arg.mantissa
        return widen(values) if held.all() else _where(held, widen(values), otherwise(*args))

    return function


def _function(op: Op) -> Callable[..., Any] | None:
    if op.foreign:
        return _through_floats(op)
    return _OPERATORS.get(op.name) or (None if op.definition else _through_floats(op))


WIDE: Arithmetic[Wide] = Arithmetic(_number, _function)
