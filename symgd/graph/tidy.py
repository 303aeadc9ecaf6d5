"""A derivative as a person would write it: numbers first, like terms and like factors together."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, TypeAlias

from symgd.graph.derivatives import gradient
from symgd.graph.nodes import (
    ADD,
    DIV,
    LOG,
    MUL,
    NEG,
    NUMBER,
    ONE,
    POW,
    SUB,
    SYMBOL,
    ZERO,
    Node,
    number,
    rebuild,
    substitute,
    symbol,
    walk,
)
from symgd.graph.structure import terms

MOST_NODES = 400
Product: TypeAlias = tuple[Fraction, dict[Node, int]]  # a coefficient, and factors with powers


def tidy_gradient(root: Node, names: Sequence[str]) -> list[Node]:
    """The partial derivatives, with their terms in the order of the formula's own."""
    order, inputs = walk([root]), [*map(symbol, names)]
    if len(order) > MOST_NODES:
        return gradient(root, inputs)
    rows = [gradient(term, inputs, weight) for weight, term in terms(root)]
    # The derivative of a^b is guarded against log(0), for the sake of floats alone.
    powers = (node for node in order if node.op is POW and not node.args[1].constant)
    in_exponent: Any = POW.partials[1]
    plain = {in_exponent(y, *y.args).args[1]: LOG(y.args[0]) for y in powers}
    totals = substitute([sum(column, ZERO) for column in zip(*rows, strict=True)], plain)
    return [*map(tidy, totals)]


def tidy(root: Node) -> Node:
    """The same function, for reading. A large graph is left as it is.

    >>> from symgd.graph.printing import to_text
    >>> from symgd.reading.text import read_formula
    >>> to_text(tidy(read_formula("-(1/x/x)*3 + cos(x)*(2*x) + x*cos(x)").root))
    '-3/x^2 + 3*x*cos(x)'
    """
    order = walk([root])
    if len(order) > MOST_NODES:
        return root
    sums: dict[Node, list[Product]] = {}
    try:
        for node in order:
            sums[node] = _terms(node, [sums[arg] for arg in node.args])
    except (OverflowError, ZeroDivisionError):
        return root
    return _sum(sums[root])


def _terms(node: Node, args: list[list[Product]]) -> list[Product]:
    op = node.op
    if op is NUMBER:
        return [(node.data, {})]
    if op in (ADD, SUB, NEG):
        signed = [(c if op is ADD else -c, factors) for c, factors in args[-1]]
        return _collected(signed if op is NEG else args[0] + signed)
    if op is MUL or op is DIV:
        return [_times(_single(args[0]), _single(args[1]), 1 if op is MUL else -1)]
    tidied = tuple(map(_sum, args))
    power = tidied[1].data if op is POW and tidied[1].op is NUMBER else None
    if power is not None and power.denominator == 1:
        return [(Fraction(1), {tidied[0]: int(power)})]
    return [(Fraction(1), {rebuild(node, tidied): 1})]


def _collected(products: list[Product]) -> list[Product]:
    totals: dict[frozenset[tuple[Node, int]], Product] = {}
    for c, factors in products:
        key = frozenset(factors.items())
        totals[key] = (totals[key][0] + c if key in totals else c), factors
    return [term for term in totals.values() if term[0]]


def _single(products: list[Product]) -> Product:
    return products[0] if len(products) == 1 else (Fraction(bool(products)), {_sum(products): 1})


def _times(left: Product, right: Product, power: int) -> Product:
    factors = left[1] | {f: left[1].get(f, 0) + power * n for f, n in right[1].items()}
    c = left[0] * right[0] ** power
    if max(abs(c.numerator), c.denominator).bit_length() > 1000:
        raise OverflowError
    return c, {factor: n for factor, n in factors.items() if n}


def _sum(products: list[Product]) -> Node:
    total = ZERO
    for c, factors in products:
        if total is ZERO:
            total = _product(c, factors)
        else:
            total = (ADD if c > 0 else SUB)(total, _product(abs(c), factors))
    return total


def _product(c: Fraction, factors: dict[Node, int]) -> Node:
    if not c or not factors:
        return number(c)
    decimal = 10**12 % c.denominator == 0 and min(factors.values()) > 0 and abs(c.numerator) > 1
    top, bottom = (number(c), ONE) if decimal else map(number, c.as_integer_ratio())
    for factor in sorted(factors, key=lambda f: (not f.constant, f.op is not SYMBOL, str(f.data))):
        power = factor ** abs(factors[factor])
        if factors[factor] < 0:
            bottom = power if bottom is ONE else MUL(bottom, power)
        else:
            top = power if top is ONE else NEG(power) if top is -ONE else MUL(top, power)
    return top if bottom is ONE else DIV(top, bottom)
