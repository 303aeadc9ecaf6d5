"""The difference of two formulas, multiplied out, with whatever is not rational as an unknown.

If nothing is left, they are equal wherever both are defined. If something is, it can be measured
free of the large terms that cancelled.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from symgd.graph import ops
from symgd.graph.nodes import ADD, DIV, MUL, NEG, NUMBER, ONE, POW, SUB, ZERO, Node, number, walk

MOST_PRODUCTS = 3000  # of two terms, in one comparison
HIGHEST_POWER = 12  # of a sum; a higher one is an unknown
LONGEST_COEFFICIENT = 4000  # bits

Terms: TypeAlias = dict[tuple[int, ...], int]  # a key lists its unknowns, in order
Ratio: TypeAlias = tuple[Terms, Terms]
_UNIT: Terms = {(): 1}


@dataclass(frozen=True)
class Difference:
    """It is (sum of `gains` - sum of `losses`) / `divisor`."""

    gains: Node
    losses: Node
    divisor: Node

    @property
    def vanishes(self) -> bool:
        return self.gains is ZERO and self.losses is ZERO


def difference(left: Node, right: Node, most_terms: int = 12) -> Difference | None:
    """`left - right`, unless that is too long.

    >>> from symgd.reading.text import read_formula
    >>> a, b = (read_formula(text).root for text in ("sin(2x)(x+1)^2", "(x^2+2x+1) sin(x+x)"))
    >>> difference(a, b).vanishes
    True
    """
    expansion = _Expansion()
    try:
        top, bottom = expansion.ratio(SUB(left, right))
    except OverflowError:
        return None
    if len(top) > most_terms or not bottom:
        return None
    gains, losses = ({key: way * c for key, c in top.items() if way * c > 0} for way in (1, -1))
    return Difference(*map(expansion.node, (gains, losses, bottom if top else _UNIT)))


class _Expansion:
    def __init__(self) -> None:
        self._places: dict[Any, int] = {}
        self._unknowns: list[Node] = []
        self._budget = MOST_PRODUCTS

    def ratio(self, root: Node) -> Ratio:
        known: dict[Node, Ratio] = {}
        for node in walk([root]):
            known[node] = self._apply(node, [known[arg] for arg in node.args])
        return known[root]

    def node(self, terms: Terms) -> Node:
        total = ZERO
        for key, c in terms.items():
            product = ONE
            for place in dict.fromkeys(key):
                product *= self._unknowns[place] ** key.count(place)
            total += number(c) * product
        return total

    def _apply(self, node: Node, args: list[Ratio]) -> Ratio:
        op = node.op
        if op is NUMBER:
            return {(): node.data.numerator} if node.data else {}, {(): node.data.denominator}
        if op is NEG:
            return self._times(args[0][0], {(): -1}), args[0][1]
        if op is ADD or op is SUB:
            return self._sum(args[0], args[1], 1 if op is ADD else -1)
        if op is MUL or op is DIV:
            (a, b), (c, d) = args[0], args[1][:: 1 if op is MUL else -1]
            return self._times(a, c), self._times(b, d)
        if op is POW and (power := _whole(args[1])) is not None and abs(power) <= HIGHEST_POWER:
            top, bottom = args[0][:: 1 if power >= 0 else -1]
            return self._power(top, abs(power)), self._power(bottom, abs(power))
        if op is POW and node.args[0] is ops.EXP(1):
            op, args = ops.EXP, args[1:]
        place = self._places.setdefault((op, node.data, *map(_key, args)), len(self._unknowns))
        if place == len(self._unknowns):
            self._unknowns.append(node)
        return {(place,): 1}, _UNIT

    def _sum(self, left: Ratio, right: Ratio, sign: int) -> Ratio:
        (a, b), (c, d) = left, right
        if b != d:
            a, c, b = self._times(a, d), self._times(c, b), self._times(b, d)
        self._spend(len(c) + len(a) // 8)
        total = a | {key: a.get(key, 0) + sign * value for key, value in c.items()}
        return {key: value for key, value in total.items() if value}, b

    def _power(self, terms: Terms, power: int) -> Terms:
        product = _UNIT
        for _ in range(power):
            product = self._times(product, terms)
        return product

    def _times(self, a: Terms, b: Terms) -> Terms:
        if a == _UNIT or b == _UNIT:
            return b if a == _UNIT else a
        self._spend(len(a) * len(b))
        product: Terms = {}
        for left, c in a.items():
            for right, d in b.items():
                key = tuple(sorted(left + right))
                product[key] = product.get(key, 0) + c * d
        if any(
            len(key) > 100 or c.bit_length() > LONGEST_COEFFICIENT for key, c in product.items()
        ):
            raise OverflowError
        return {key: c for key, c in product.items() if c}

    def _spend(self, work: int) -> None:
        self._budget -= work
        if self._budget < 0:
            raise OverflowError


def _whole(ratio: Ratio) -> int | None:
    top, bottom = ratio
    if top.keys() - {()} or bottom.keys() != {()}:
        return None
    whole, rest = divmod(top.get((), 0), bottom[()])
    return None if rest else whole


def _key(ratio: Ratio) -> Any:
    """The same for ratios that differ only by a constant factor above and below."""
    scale = ratio[1][min(ratio[1])] if ratio[1] else 1
    if scale == 1:
        return tuple(frozenset(terms.items()) for terms in ratio)
    return tuple(frozenset((key, Fraction(c, scale)) for key, c in t.items()) for t in ratio)
