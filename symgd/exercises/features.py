"""Where formulas change character: kinks, poles, edges of the domain, bumps and bends.

Each is at or near a zero of some inner expression, here called a switch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays, to_float
from symgd.graph import ops
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import (
    ADD,
    DIV,
    EQUAL,
    LESS,
    LESS_EQUAL,
    MUL,
    NEG,
    NUMBER,
    POW,
    SUB,
    Node,
    walk,
)
from symgd.graph.structure import margins
from symgd.graph.tape import Tape

MOST_SWITCHES = 60
MOST_LINES = 12  # variables that are searched for features; the others only vary at random
ZEROS_EACH = 6  # of one switch, nearest the origin first

_COMPARING = (LESS, LESS_EQUAL, EQUAL, ops.MAX, ops.MIN)
_BREAKING_AT_ZERO = (
    ops.ABS,
    ops.RELU,
    ops.SIGN,
    ops.CBRT,
    ops.EVEN_POWER,
    ops.ODD_POWER,
    ops.ACOT,
    ops.ACSCH,
    ops.ATAN2,
    ops.HYPOT,
    ops.CSCH,
    ops.COTH,
)
_BREAKING_AT_ONE = (ops.ASEC, ops.ACSC, ops.ASECH, ops.ACOTH)
_OFFSETS = np.array([way * 0.73 * 10.0**-k for k in range(15) for way in (1, -1)])


def breaks(node: Node) -> list[Node]:
    """The switches that are zero where this node's op may fail to be smooth."""
    if node.constant or not node.args:
        return []
    op, first, last = node.op, node.args[0], node.args[-1]
    if op in _COMPARING:
        return [first - last]
    if op in (ops.FLOOR, ops.CEIL, ops.GAMMA, ops.POLYGAMMA):
        return [ops.SIN(ops.PI() * last), last]
    if op in (ops.TAN, ops.SEC, ops.COT, ops.CSC):
        return [(ops.COS if op in (ops.TAN, ops.SEC) else ops.SIN)(first)]
    if op in _BREAKING_AT_ONE:
        return [first - 1, first + 1, first]
    if op is DIV:
        return [last]
    if op in _BREAKING_AT_ZERO or (op is POW and last.op is NUMBER and last.data < 0):
        return [first]
    return margins(node)


def all_breaks(roots: Sequence[Node]) -> list[Node]:
    found = (switch for node in walk(roots) for switch in breaks(node))
    return [switch for switch in dict.fromkeys(found) if not switch.constant]


def _bends(roots: Sequence[Node]) -> list[Node]:
    """The arguments of functions and powers, whose zeros are the middles of bumps and steps."""
    inner = (
        arg
        for node in walk(roots)
        if node.op not in (ADD, SUB, MUL, DIV, NEG)
        for arg, partial in zip(node.args, node.op.partials, strict=False)
        if partial and not arg.constant
    )
    return list(dict.fromkeys(inner))


@dataclass(frozen=True)
class Survey:
    """Points, one to a column."""

    cloud: Array  # over all scales, and closing in on each feature from both sides
    features: Array  # the features themselves
    beside: Array  # just to one side of each


def survey(roots: Sequence[Node], inputs: Sequence[Node]) -> Survey:
    """Points at which to look at some formulas. They are the same each time."""
    rng, size = np.random.default_rng(0), len(inputs)
    switches = list(dict.fromkeys([*all_breaks(roots), *_bends(roots)]))[:MOST_SWITCHES]
    grid, base = grid_for(roots), 0.6 + 0.3 * np.sin(1 + np.arange(size))
    lines, features, beside, pools = [], [], [], []
    for k, variable in enumerate(inputs[:MOST_LINES]):
        derivatives = [gradient(switch, [variable])[0] for switch in switches]
        wanted = [node for node in dict.fromkeys([*switches, *derivatives]) if not node.constant]
        line = _line(base, k)
        found = zeros(wanted, inputs, line, grid) if wanted else np.zeros(0)
        near = (found[:, None] + np.where(found, abs(found), 1)[:, None] * _OFFSETS).ravel()
        lines.append(line(np.concatenate([grid, near, found[1:] * 0.47 + found[:-1] * 0.53])))
        features.append(line(found))
        beside.append(line(near[10 :: len(_OFFSETS)]))
        pools.append((found, near))
    if size > 1:  # features of several variables at once, and zeros that lie along no axis
        modest = rng.normal(size=(size, 600)) * 10 ** rng.uniform(-1, 1.5, 600)
        scattered, centres = rng.choice(grid, (size, 600)), modest.copy()
        around = modest.copy()
        for k, (found, near) in enumerate(pools):
            if len(found):
                centres[k], around[k] = rng.choice(found, 600), rng.choice(near, 600)
        closest = centres + 1e-9 * modest * np.maximum(abs(centres), 1)
        lines += [
            modest,
            scattered,
            abs(scattered[:, :100]),
            around,
            closest,
            centres + modest / 30,
        ]
        beside.append(closest[:, np.unique(centres, axis=1, return_index=True)[1][:16]])
    return Survey(*(np.concatenate(parts, axis=1) for parts in (lines, features, beside)))


def _line(base: Array, k: int) -> Callable[[Array], Array]:
    def points(values: Array) -> Array:
        columns = np.repeat(base[:, None], len(values), axis=1)
        columns[k] = values
        return columns

    return points


@cache
def _plain_grid() -> Array:
    sizes = [np.geomspace(1e-30, 1e30, 41), np.geomspace(1e-4, 1e5, 120), np.linspace(0.1, 12, 50)]
    return np.concatenate(sizes) * 1.0137


def grid_for(roots: Sequence[Node]) -> Array:
    """Sorted values over all scales, which include those of the formulas' own numbers."""
    own = [abs(to_float(node.data)) for node in walk(roots) if node.op is NUMBER]
    scales = np.array([size for size in own if 1e-300 < size < 1e300][:40])
    sizes = [_plain_grid(), scales * 0.9863, scales * 1.0137, 0.4863 / scales, 2.137 / scales]
    positive = np.unique(np.concatenate(sizes))
    return np.concatenate([-positive[::-1], positive])


def values_at(nodes: Sequence[Node], inputs: Sequence[Node]) -> Callable[[Array], Array]:
    """From points in columns to a row of float values for each node."""
    evaluate = on_arrays(Tape(inputs, nodes))

    def table(points: Array) -> Array:
        rows = np.empty((len(nodes), points.shape[1]))
        for row, values in zip(rows, evaluate(list(points)), strict=True):
            row[:] = values
        return rows

    return table


@np.errstate(all="ignore")
def zeros(
    nodes: Sequence[Node],
    inputs: Sequence[Node],
    line: Callable[[Array], Array],
    grid: Array,
    most: int = ZEROS_EACH,
) -> Array:
    """The places along a line where one of `nodes` changes sign, in order."""
    table = values_at(nodes, inputs)
    signs = np.sign(table(line(grid)))
    which, cells = np.nonzero(abs(np.diff(signs)) > 0)
    order = np.lexsort((abs(grid[cells]), which))
    which, cells = which[order], cells[order]
    kept = np.arange(len(which)) - np.searchsorted(which, which) < most
    which, low, high = which[kept], grid[cells[kept]], grid[cells[kept] + 1]
    each, shares = np.arange(len(which)), np.linspace(0, 1, 33)
    for _ in range(4 * bool(len(which))):
        places = low[:, None] + (high - low)[:, None] * shares
        values = table(line(places.ravel())).reshape(len(nodes), *places.shape)[which, each]
        cell = (np.sign(values[:, 1:]) != np.sign(values[:, :1])).argmax(axis=1)
        low, high = places[each, cell], places[each, cell + 1]
        share = values[each, cell] / (values[each, cell] - values[each, cell + 1])
    found = low + (high - low) * np.where(np.isfinite(share), share, 0.5) if len(which) else low
    found = np.unique(np.where(abs(found) < abs(grid).min(), 0, found))
    return found[np.diff(found, prepend=-np.inf) > 1e-14 * abs(found)]
