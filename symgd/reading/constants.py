"""Numbers in formula text, and the check that each constant part is a real number."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from symgd.arithmetic.floats import SCALARS, to_float
from symgd.graph.nodes import DIV, NUMBER, POW, Node, Op, fold, number
from symgd.graph.tape import implementation
from symgd.report import shorten

MOST_DIGITS = 1000
SMALLEST_EXPONENT = -1000

_DECIMAL = re.compile(r"([0-9]*)\.?([0-9]*)(?:[eE]([-+]?[0-9]+))?")


@lru_cache(maxsize=64)
def literal(word: str) -> Node:
    """The exact value of a decimal. An ArithmeticError says why it has none."""
    if len(word) > MOST_DIGITS:
        raise ArithmeticError(f"a number may have at most {MOST_DIGITS} digits")
    parts = _DECIMAL.fullmatch(word)
    if not parts:
        raise ArithmeticError(f"{shorten(word, 40)} is not a number")
    if math.isinf(float(word)):
        raise ArithmeticError(f"{shorten(word, 40)} is too large for a float")
    digits, exponent = int(parts[1] + parts[2]), int(parts[3] or 0) - len(parts[2])
    if digits == 0 or exponent == 0:
        return number(digits)
    if exponent + len(str(digits)) <= SMALLEST_EXPONENT:
        raise ArithmeticError(
            f"{shorten(word, 40)} is too small: the least is 1e{SMALLEST_EXPONENT}"
        )
    return number(digits * Fraction(10) ** exponent)


class Constants:
    """The values of a formula's constant parts: exact while that is cheap, and otherwise floats."""

    def __init__(self) -> None:
        self._exact: dict[Node, Node] = {}
        self._floats: dict[Node, float] = {}

    def knows(self, node: Node) -> bool:
        return node.op is NUMBER or node in self._floats

    def is_zero(self, node: Node) -> bool:
        exact = self._exact.get(node, node)
        return not exact.data if exact.op is NUMBER else self._floats.get(node) == 0

    def fault(self, node: Node) -> str | None:
        """Why a new constant is not a real number. Its arguments have been through here."""
        if node in self._floats or node.op is NUMBER:
            return None
        if any(arg.op is not NUMBER and arg not in self._floats for arg in node.args):
            return None  # it holds undefined()
        args = [self._floats[a] if a in self._floats else to_float(a.data) for a in node.args]
        exact = fold(node.op, [self._exact.get(arg, arg) for arg in node.args])
        if exact is not None:
            self._exact[node], value = exact, to_float(exact.data)
        elif node.op is POW and self.is_zero(node.args[0]) and args[1] < 0:
            return "is a division by zero"
        else:
            value = _float_value(node.op, args)
        if not math.isfinite(value):
            return "is too large for a float" if math.isinf(value) else "is not a real number"
        self._floats[node] = value
        return None


def _float_value(op: Op, args: list[float]) -> float:
    try:
        return implementation(op, SCALARS)(*args)
    except OverflowError:
        return math.inf
    except ZeroDivisionError:
        return math.inf if op is DIV else math.nan
    except ValueError:
        return math.nan
