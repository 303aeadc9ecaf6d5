"""The table of functions. An entry gives the derivative, as `lambda result, *arguments`."""

import operator
from fractions import Fraction
from math import inf
from weakref import WeakKeyDictionary

from symgd.graph.nodes import (
    ADD,
    EQUAL,
    HALF,
    LOG,
    ONE,
    POW,
    TWO,
    WHERE,
    ZERO,
    Node,
    Op,
    define,
    number,
)

PI = define("pi")
UNDEFINED = define("undefined")  # the value of a Piecewise where no case holds

# Exponentials and logarithms. The constant e is exp(1).
EXP = define("exp", lambda y, x: y, trend=1)
EXPM1 = define("expm1", lambda y, x: EXP(x), trend=1)
LOG1P = define("log1p", lambda y, x: 1 / (1 + x), domain=(-1, inf), trend=1)
LOG2 = define("log2", lambda y, x: 1 / (x * LOG(2)), domain=(0, inf), trend=1)
LOG10 = define("log10", lambda y, x: 1 / (x * LOG(10)), domain=(0, inf), trend=1)
SIGMOID: Op = define(
    "sigmoid",
    lambda y, x: y * SIGMOID(-x),
    definition=lambda x: WHERE(x < 0, EXP(-ABS(x)), 1) / (1 + EXP(-ABS(x))),
    trend=1,
)
SOFTPLUS = define(
    "softplus",
    lambda y, x: SIGMOID(x),
    definition=lambda x: MAX(x, 0) + LOG1P(EXP(-ABS(x))),
    trend=1,
)
LOGADDEXP = define(
    "logaddexp",
    lambda y, a, b: SIGMOID(a - b),
    lambda y, a, b: SIGMOID(b - a),
    definition=lambda a, b: MAX(a, b) + LOG1P(EXP(-ABS(a - b))),
)

# Roots
SQRT = define("sqrt", lambda y, x: 1 / (TWO * y), domain=(0, inf), trend=1)
# The root of a sum of squares. Like abs, it has the derivative 0 at 0.
LENGTH = define("length", *SQRT.partials, definition=SQRT, branches=lambda x: (x > 0,))
CBRT = define("cbrt", lambda y, x: 1 / (3 * y**2), trend=1)
HYPOT = define("hypot", lambda y, a, b: a / y, lambda y, a, b: b / y)
# x^(p/q) with q odd is real below zero too: even if p is even, else odd. See `real_power`.
EVEN_POWER = define(
    "even_power",
    lambda y, x, p: p * real_power(x, p.data - 1),
    None,
    definition=lambda x, p: ABS(x) ** p,
)
ODD_POWER = define(
    "odd_power",
    lambda y, x, p: p * real_power(x, p.data - 1),
    None,
    definition=lambda x, p: WHERE(x < 0, -(ABS(x) ** p), ABS(x) ** p),
)
POWERS = (POW, EVEN_POWER, ODD_POWER)

# Trigonometry
SIN: Op = define("sin", lambda y, x: COS(x))
COS: Op = define("cos", lambda y, x: -SIN(x))
TAN = define("tan", lambda y, x: 1 + y**2)
SEC = define("sec", lambda y, x: y * TAN(x), definition=lambda x: 1 / COS(x))
CSC = define("csc", lambda y, x: -(y * COT(x)), definition=lambda x: 1 / SIN(x))
COT: Op = define("cot", lambda y, x: -(CSC(x) ** 2), definition=lambda x: 1 / TAN(x))
ASIN = define("asin", lambda y, x: 1 / SQRT(1 - x**2), domain=(-1, 1), trend=1)
ACOS = define("acos", lambda y, x: -1 / SQRT(1 - x**2), domain=(-1, 1), trend=-1)
ATAN = define("atan", lambda y, x: 1 / (1 + x**2), trend=1)
ASEC = define("asec", lambda y, x: 1 / (ABS(x) * SQRT(x**2 - 1)), definition=lambda x: ACOS(1 / x))
ACSC = define("acsc", lambda y, x: -1 / (ABS(x) * SQRT(x**2 - 1)), definition=lambda x: ASIN(1 / x))
# Adding 0 turns -0 into 0.
ACOT = define("acot", lambda y, x: -1 / (1 + x**2), definition=lambda x: ATAN(1 / ADD(x, 0)))
ATAN2 = define("atan2", lambda y, a, b: b / (a**2 + b**2), lambda y, a, b: -a / (a**2 + b**2))

# Hyperbolic functions
SINH: Op = define("sinh", lambda y, x: COSH(x), trend=1)
COSH: Op = define("cosh", lambda y, x: SINH(x))
TANH: Op = define("tanh", lambda y, x: SECH(x) ** 2, trend=1)  # 1 - y^2 would cancel
SECH: Op = define(
    "sech",
    lambda y, x: -(y * TANH(x)),
    definition=lambda x: 2 * EXP(-ABS(x)) / (1 + EXP(-ABS(x)) ** 2),
)
CSCH = define("csch", lambda y, x: -(y * COTH(x)), definition=lambda x: 1 / SINH(x))
COTH: Op = define("coth", lambda y, x: -(CSCH(x) ** 2), definition=lambda x: 1 / TANH(x))
ASINH = define("asinh", lambda y, x: 1 / SQRT(x**2 + 1), trend=1)
ACOSH = define("acosh", lambda y, x: 1 / SQRT(x**2 - 1), domain=(1, inf), trend=1)
ATANH = define("atanh", lambda y, x: 1 / (1 - x**2), domain=(-1, 1), trend=1)
ASECH = define("asech", lambda y, x: -1 / (x * SQRT(1 - x**2)), definition=lambda x: ACOSH(1 / x))
ACSCH = define(
    "acsch", lambda y, x: -1 / (ABS(x) * SQRT(1 + x**2)), definition=lambda x: ASINH(1 / x)
)
ACOTH = define("acoth", lambda y, x: 1 / (1 - x**2), definition=lambda x: ATANH(1 / x))

# Kinks and jumps. The derivatives of abs and relu are 0 at 0, and a tie is split evenly.
ABS: Op = define("abs", lambda y, x: SIGN(x), c="fabs")
SIGN: Op = define(
    "sign",
    None,
    definition=lambda x: WHERE(x > 0, 1, WHERE(x < 0, -1, WHERE(EQUAL(x, ZERO), 0, x))),
    trend=1,
)
FLOOR = define("floor", None, trend=1)
CEIL = define("ceil", None, trend=1)
RELU = define("relu", lambda y, x: ONE, definition=lambda x: MAX(x, 0), branches=lambda x: (x > 0,))
MAX: Op = define(
    "max",
    lambda y, a, b: _share_of_tie(y, a, b),
    lambda y, a, b: _share_of_tie(y, b, a),
    definition=lambda a, b: WHERE((a > b) | ~EQUAL(a, a), a, b),
    branches=lambda a, b: (a >= b, a <= b),
    numpy="maximum",
)
MIN = define(
    "min",
    *MAX.partials,
    definition=lambda a, b: WHERE((a < b) | ~EQUAL(a, a), a, b),
    branches=lambda a, b: (a <= b, a >= b),
    numpy="minimum",
)

# Special functions
ERF = define("erf", lambda y, x: 2 * EXP(-(x**2)) / SQRT(PI()), trend=1)
ERFC = define("erfc", lambda y, x: -2 * EXP(-(x**2)) / SQRT(PI()), trend=-1)
GAMMA = define("gamma", lambda y, x: y * POLYGAMMA(0, x), c="tgamma")
LOGGAMMA = define("loggamma", lambda y, x: POLYGAMMA(0, x), domain=(0, inf))
POLYGAMMA: Op = define(
    "polygamma", lambda y, n, x: UNDEFINED(), lambda y, n, x: POLYGAMMA(n + 1, x)
)

# As they are written. Lowering turns them into the ops of `indices`.
SUM = define("sum", None, None, None, None)  # (body, index symbol, first, last), inclusive
ELEMENT = define("element", None, None)  # (array, subscript, ...)


_TIED: WeakKeyDictionary[Node, Node] = WeakKeyDictionary()


def _share_of_tie(extreme: Node, own: Node, other: Node) -> Node:
    """The share of one argument of a max or min, such as a third in max(x, y, z) if all tie."""
    mine, theirs = (_tied(arg, extreme.op) for arg in (own, other))
    return WHERE(EQUAL(*extreme.args), mine / (mine + theirs), ONE)


def _tied(run: Node, op: Op) -> Node:
    """How many arguments of a run of max, or of min, are equal to its value."""
    pending = [run]
    while pending and run.op is op:
        node = pending[-1]
        if inner := [arg for arg in node.args if arg.op is op and arg not in _TIED]:
            pending += inner
        elif (node := pending.pop()) not in _TIED:
            (a, b), wins = node.args, operator.ge if op is MAX else operator.le
            counts = [_TIED[arg] if arg.op is op else ONE for arg in (a, b)]
            _TIED[node] = WHERE(wins(a, b), counts[0], 0) + WHERE(wins(b, a), counts[1], 0)
    return _TIED[run] if run.op is op else ONE


def real_power(base: Node, exponent: Fraction) -> Node:
    """A power whose exponent is a ratio of integers: it takes the real root where there is one."""
    if exponent.denominator == 1 or exponent.denominator % 2 == 0:
        return SQRT(base) if exponent == HALF.data else base ** number(exponent)
    return (ODD_POWER if exponent.numerator % 2 else EVEN_POWER)(base, exponent)
