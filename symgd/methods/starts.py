"""Where to start: checking a given point, and drawing seeded ones."""

import math
from collections.abc import Iterator

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.precise import precisely
from symgd.formula import Formula
from symgd.graph.elements import TooLong
from symgd.graph.nodes import WHERE, Node, walk
from symgd.graph.printing import as_math
from symgd.graph.structure import symbols
from symgd.graph.tape import Tape
from symgd.report import shorten, show_list, show_number

_SPREADS = (2.0, 2.0, 10.0, 0.5, 3.0, 100.0, 5.0, 0.03)
_WIDER = (1e3, 1e-3, 30.0, 1e5, 1e-6, 1e7, 1e9, 1e-9, 1e12)


def require_defined(formula: Formula, x: Array) -> None:
    """Raise a ValueError that names the part of the formula that fails at x."""
    try:
        root = formula.written
    except TooLong:
        raise ValueError(
            f"the formula is undefined at the start, {formula.layout.show(x)}"
        ) from None
    nodes = walk([root])
    values = dict(zip(nodes, precisely(Tape(formula.inputs, nodes))(x.tolist()), strict=True))

    def failing(node: Node) -> bool:
        return not abs(values[node]) < math.inf

    if not failing(root):
        return
    part = root
    while True:
        args = part.args if part.op is not WHERE else [part.args[1 if values[part.args[0]] else 2]]
        inner = [arg for arg in args if failing(arg)]
        if not inner:
            break
        part = inner[0]
    where = show_list(
        [f"{s.data} = {show_number(float(values[s]))}" for s in symbols([part]) or symbols([root])]
    )
    raise ValueError(
        f"{shorten(as_math(part).text, 80)} is undefined at {where}; start inside the domain"
    )


def random_points(low: Array, high: Array, seed: int | None) -> Iterator[Array]:
    """Points across the box or, where it is open, at a range of distances and signs."""
    random, n = np.random.default_rng(seed), len(low)
    boxed = np.isfinite(low) & np.isfinite(high)
    first, last = np.where(boxed, low, 0), np.where(boxed, high, 0)
    for k in range(2000 if n < 1000 else 20):
        spreads = _SPREADS if k < 24 else _SPREADS + _WIDER
        draw = random.uniform(-1, 1, n)
        x = spreads[k % len(spreads)] * (np.abs(draw) if k >= 8 and k % 3 == 2 else draw)
        x /= max(1, n / 50)  # so that a sum over many variables stays of the same size
        x = np.where(low > -np.inf, low + np.abs(x), x)
        x = np.where(high < np.inf, high - np.abs(x), x)
        yield np.where(boxed, first * (1 - draw) / 2 + last * (1 + draw) / 2, x).clip(low, high)


def defined_points(formula: Formula, low: Array, high: Array, seed: int | None) -> Iterator[Array]:
    found = False
    for x in random_points(low, high, seed):
        if math.isfinite(formula.objective.value(x)):
            found = True
            yield x
    if not found:
        raise ValueError("no random start fell inside the domain of the formula; give x0")
