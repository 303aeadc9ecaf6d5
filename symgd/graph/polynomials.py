"""Small polynomials with rational coefficients, exactly.

They are held as integers over one denominator, which is much quicker than `Fraction`.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from symgd.graph.nodes import ADD, DIV, MUL, NEG, NUMBER, POW, SUB, Node

MOST_NODES = 400
LONGEST_NUMBER = 400  # bits


class Polynomial(NamedTuple):
    """The sum of `terms`, over `scale`. A term's key lists its variables: x*y is (0, 1)."""

    terms: dict[tuple[int, ...], int]
    scale: int = 1

    @property
    def degree(self) -> int:
        return max([len(key) for key, c in self.terms.items() if c], default=0)

    def coefficients(self) -> list[int]:
        """Those of a polynomial in one variable, times `scale`, from the constant up."""
        return [self.terms.get((0,) * k, 0) for k in range(self.degree + 1)]

    def at(self, *x: float) -> Fraction:
        ratios, degree = [v.as_integer_ratio() for v in x], max(map(len, self.terms))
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
    known = {node: Polynomial({(k,): 1}) for k, node in enumerate(inputs)}
    for node in degrees:
        if node not in known:
            known[node] = value = _apply(node, [known[arg] for arg in node.args])
            if max(value.scale, *map(abs, value.terms.values())).bit_length() > LONGEST_NUMBER:
                return None
    return known[root]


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


def _apply(node: Node, args: list[Polynomial]) -> Polynomial:
    op = node.op
    if op is NUMBER:
        return Polynomial({(): node.data.numerator}, node.data.denominator)
    a, b = args[0], args[-1]
    if op is MUL:
        return _multiply(a, b)
    if op is DIV:
        top = b.terms[()]
        return _multiply(a, Polynomial({(): b.scale if top > 0 else -b.scale}, abs(top)))
    if op is POW:
        power = a
        for _ in range(b.terms[()] - 1):
            power = _multiply(power, a)
        return power
    return _add(Polynomial({}) if op is NEG else a, b, 1 if op is ADD else -1)


def _add(a: Polynomial, b: Polynomial, sign: int) -> Polynomial:
    scale = math.lcm(a.scale, b.scale)
    first, second = scale // a.scale, sign * scale // b.scale
    terms = a.terms.copy() if first == 1 else {key: c * first for key, c in a.terms.items()}
    for key, c in b.terms.items():
        terms[key] = terms.get(key, 0) + c * second
    return Polynomial(terms, scale)


def _multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    terms: dict[tuple[int, ...], int] = {}
    for left, c in a.terms.items():
        for right, d in b.terms.items():
            key = left + right if left <= right else right + left  # in order, up to degree two
            terms[key] = terms.get(key, 0) + c * d
    return Polynomial(terms, a.scale * b.scale)


def least_of_quadratic(quadratic: Polynomial) -> Fraction | None:
    """Its minimum, if it has one, by completing squares (Bareiss's elimination)."""
    size = max([k + 2 for key in quadratic.terms for k in key], default=1)
    rows = [[0] * size for _ in range(size)]  # twice the form; the last variable stands for 1
    for key, c in quadratic.terms.items():
        i, j, *_ = *key, -1, -1
        rows[i][j] += c
        rows[j][i] += c
    previous = 1
    for k, row in enumerate(rows[:-1]):
        pivot = row[k]
        if pivot < 0 or (pivot == 0 and any(row[k:])):
            return None
        if pivot:
            for i in range(k + 1, size):
                pairs = zip(rows[i][i:], row[i:], strict=True)
                rows[i][i:] = [(pivot * a - row[i] * b) // previous for a, b in pairs]
            previous = pivot
    return Fraction(rows[-1][-1], 2 * previous * quadratic.scale)


def has_real_root(coefficients: list[int]) -> bool:
    """By Sturm's theorem. The coefficients run from the constant up, and the last is not zero."""
    a, b = coefficients, [k * c for k, c in enumerate(coefficients)][1:]
    roots = 0
    while b:
        if (len(a) - len(b)) % 2:  # else the two change sign together, from -inf to inf
            roots += 1 if (a[-1] > 0) == (b[-1] > 0) else -1
        a, b = b, _negated_remainder(a, b)
    return roots > 0


def _negated_remainder(a: list[int], b: list[int]) -> list[int]:
    """Up to a positive factor."""
    if len(b) == 1:
        return []
    if b[-1] < 0:
        b = [-c for c in b]
    while len(a) >= len(b):
        shifted = [0] * (len(a) - len(b)) + b
        a = [b[-1] * c - a[-1] * d for c, d in zip(a, shifted, strict=True)]
        while a and not a[-1]:
            a.pop()
    common = math.gcd(*a)
    return [-c // common for c in a]
