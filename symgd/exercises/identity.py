"""The difference of two formulas, multiplied out, with whatever is not rational as an unknown.

If nothing is left, they are equal wherever both are defined. If something is, it can be measured
free of the large terms that cancelled.
"""

from dataclasses import dataclass

from symgd.graph.nodes import SUB, ZERO, Node
from symgd.graph.polynomials import UNIT, Expansion

MOST_PRODUCTS = 3000  # of two terms, in one comparison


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
    expansion = Expansion(budget=MOST_PRODUCTS)
    try:
        top, bottom = expansion.ratio(SUB(left, right))
    except OverflowError:
        return None
    if len(top) > most_terms or not bottom:
        return None
    gains, losses = ({key: way * c for key, c in top.items() if way * c > 0} for way in (1, -1))
    return Difference(*map(expansion.node, (gains, losses, bottom if top else UNIT)))
