"""Formulas multiplied out, exactly.

Coefficients are integers over one denominator, which is much quicker than `Fraction`.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from symgd.graph import ops
from symgd.graph.nodes import ADD, DIV, MUL, NEG, NUMBER, ONE, POW, SUB, ZERO, Node, number, walk

MOST_NODES = 400
LONGEST_NUMBER, LONGEST_COEFFICIENT = 400, 4000  # bits, in a `Polynomial` and on the way to one

Terms: TypeAlias = dict[tuple[int, ...], int]  # a key lists its unknowns in order: x*y is (0, 1)
Ratio: TypeAlias = tuple[Terms, Terms]
UNIT: Terms = {(): 1}


class Polynomial(NamedTuple):
    """The sum of `terms`, over `scale`."""

    terms: Terms
    scale: int = 1

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    def coefficients(self) -> list[int]:
        """Those of a polynomial in one variable, times `scale`, from the constant up."""
        return [self.terms.get((0,) * k, 0) for k in range(self.degree + 1)]

    def at(self, *x: float) -> Fraction:
        ratios, degree = [v.as_integer_ratio() for v in x], self.degree
        common = max([bottom for _, bottom in ratios], default=1)  # all are powers of two
        tops = [top * (common // bottom) for top, bottom in ratios]
        total = sum(
            c * math.prod([tops[k] for k in key]) * common ** (degree - len(key))
            for key, c in self.terms.items()
        )
        return Fraction(total, self.scale * common**degree)

    def taylor(self, x: float, count: int) -> list[Fraction]:
        """The first Taylor coefficients at x, for one variable."""
        top, bottom = x.as_integer_ratio()
        row = [c * bottom**k for k, c in enumerate(reversed(self.coefficients()))]
        found = []
        for _ in range(min(count, len(row))):
            for k in range(1, len(row)):
                row[k] += top * row[k - 1]
            found.append(Fraction(row.pop(), self.scale * bottom ** len(row)))
        return found


def expand(root: Node, inputs: Sequence[Node], highest: int) -> Polynomial | None:
    """A formula multiplied out, if it is small and plainly a polynomial of at most this degree."""
    degrees = dict.fromkeys(inputs, 1)
    if _degree(root, degrees, highest, MOST_NODES // 2) > highest:
        return None
    try:
        top, bottom = Expansion(inputs, highest_power=highest).ratio(root)
    except OverflowError:
        return None
    scale = bottom[()]
    if max(map(abs, [scale, *top.values()])).bit_length() > LONGEST_NUMBER:
        return None
    return Polynomial(top if scale > 0 else {key: -c for key, c in top.items()}, abs(scale))


def _degree(node: Node, degrees: dict[Node, int], highest: int, depth: int) -> int:
    """Fills `degrees`, arguments first. It works from the top, to give up at the first obstacle."""
    if node in degrees:
        return degrees[node]
    op, args, failed = node.op, node.args, highest + 1
    if op is POW or op is DIV:
        last = args[1].data
        if args[1].op is not NUMBER or not last:
            return failed
        if op is POW and not (last.denominator == 1 and 0 < last.numerator <= highest):
            return failed
    elif op not in (NUMBER, ADD, MUL, SUB, NEG):
        return failed
    below = []
    for arg in reversed(args):
        below.append(_degree(arg, degrees, highest, depth - 1) if depth else failed)
        if below[-1] > highest or len(degrees) > MOST_NODES:
            return failed
    if op is POW:
        degrees[node] = below[1] * args[1].data.numerator
    else:
        degrees[node] = sum(below) if op is MUL else max(below, default=0)
    return degrees[node]


class Expansion:
    """Formulas as ratios of polynomials, in which whatever is not rational is an unknown.

    The first unknowns are the `inputs`. Past a `budget` of products of two terms, or where the
    numbers grow long, it raises OverflowError.
    """

    def __init__(
        self, inputs: Sequence[Node] = (), budget: float = math.inf, highest_power: int = 12
    ) -> None:
        self._places: dict[Any, int] = {(node.op, node.data): k for k, node in enumerate(inputs)}
        self._unknowns, self._budget = list(inputs), budget
        self._highest_power = highest_power  # a higher one is an unknown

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
        if (
            op is POW
            and (power := _whole(args[1])) is not None
            and abs(power) <= self._highest_power
        ):
            top, bottom = args[0][:: 1 if power >= 0 else -1]
            return self._power(top, abs(power)), self._power(bottom, abs(power))
        if op is POW and node.args[0] is ops.EXP(1):
            op, args = ops.EXP, args[1:]
        place = self._places.setdefault((op, node.data, *map(_key, args)), len(self._unknowns))
        if place == len(self._unknowns):
            self._unknowns.append(node)
        return {(place,): 1}, UNIT

    def _sum(self, left: Ratio, right: Ratio, sign: int) -> Ratio:
        (a, b), (c, d) = left, right
        if b != d:
            common = math.gcd(*b.values(), *d.values()) or 1  # it would grow with each term
            b_only, d_only = ({key: n // common for key, n in own.items()} for own in (b, d))
            a, c, b = self._times(a, d_only), self._times(c, b_only), self._times(b, d_only)
        self._spend(len(c) + len(a) // 8)
        total = a | {key: a.get(key, 0) + sign * value for key, value in c.items()}
        return {key: value for key, value in total.items() if value}, b

    def _power(self, terms: Terms, power: int) -> Terms:
        product = UNIT
        for _ in range(power):
            product = self._times(product, terms)
        return product

    def _times(self, a: Terms, b: Terms) -> Terms:
        if a == UNIT or b == UNIT:
            return b if a == UNIT else a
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
