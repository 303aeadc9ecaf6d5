"""Random values of the right size for each parameter, from the units that the model implies."""

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.fitting.model import SIGMA, Model
from symgd.graph import ops
from symgd.graph.nodes import (
    ADD,
    DIV,
    LESS,
    LESS_EQUAL,
    LOG,
    MUL,
    NEG,
    NUMBER,
    POW,
    SUB,
    SYMBOL,
    WHERE,
    Node,
    walk,
)
from symgd.graph.structure import symbols

_SAME_UNIT = {ADD, SUB, NEG, WHERE, LESS, LESS_EQUAL, ops.ABS, ops.MAX, ops.MIN, ops.HYPOT}
_ANY_UNIT = {LOG, ops.LOG2, ops.LOG10, ops.SIGN, ops.ATAN2}
_ROOTS = {ops.SQRT: 1 / 2, ops.CBRT: 1 / 3}
_WAVES = {ops.SIN, ops.COS}
_WILD = 0.15  # the share of guesses that ignore units, which constants in a model may hide


def units(model: Model, columns: list[str]) -> Array:
    """The power of each column's unit (second axis) in each parameter's.

    Terms of a sum share a unit, and the argument of a function such as exp has none. Those rules
    are linear equations in the powers.
    """
    nodes = walk([model.right if model.left is None else SUB(model.left, model.right)])
    known = {name: k for k, name in enumerate([*columns, *model.layout.names])}
    free = [node for node in nodes if node.op is POW and node.args[1].op is not NUMBER]
    basis = np.eye(len(known) + len(free))
    none = 0 * basis[0]
    unit: dict[Node, Array] = {}
    rules = [none]
    for node in nodes:
        op, args = node.op, [unit[arg] for arg in node.args[node.op is WHERE :]]
        if op is SYMBOL:
            unit[node] = basis[known[node.data]]
        elif op is MUL or op is DIV:
            unit[node] = args[0] + args[1] if op is MUL else args[0] - args[1]
        elif op in _SAME_UNIT:
            unit[node] = args[0]
            rules.append(args[0] - args[-1])
        elif node in free:  # x^b has a unit of its own, but (x/c)^b is best read as having none
            unit[node] = basis[len(known) + free.index(node)]
            rules += [args[1], 0.01 * args[0]]
        elif op in (POW, ops.EVEN_POWER, ops.ODD_POWER) or op in _ROOTS:
            unit[node] = args[0] * (_ROOTS.get(op) or float(np.clip(node.args[1].data, -99, 99)))
        else:
            unit[node] = none
            rules += [0.01 * arg for arg in args] if op in _ANY_UNIT else args
    table, count = np.array(rules), len(columns)
    powers = np.linalg.lstsq(table[:, count:], -table[:, :count])[0]
    return np.round(2 * powers[: model.layout.size]) / 2


def guesses(model: Model, low: Array, high: Array, count: int, seed: int | None) -> Array:
    """Points, one to a row, inside the bounds."""
    random = np.random.default_rng(seed)
    names = [name for name in model.data if name != SIGMA]
    columns = [model.data[name] for name in names]
    sizes = np.array([np.abs(column).max() or 1.0 for column in columns])
    spans = np.array([np.ptp(column) or size for column, size in zip(columns, sizes, strict=True)])
    waves = set(symbols(node for node in walk([model.right]) if node.op in _WAVES))
    points = np.empty((count, model.layout.size))
    for k, powers in enumerate(units(model, names)):
        span, size = np.prod(spans**powers), np.prod(sizes**powers)
        signs = random.choice([1, 1, -1], count)
        values = np.where(random.random(count) < 0.75, span, size) * signs
        values *= 10 ** (random.uniform(-1.3, 1, count) - 0.7 * np.sign(powers.sum()))
        if np.abs(powers).sum() == 1 == np.abs(powers).max():
            column, power = columns[np.argmax(np.abs(powers))], powers.sum()
            if power > 0:  # it may be a place, such as that of a peak
                places = random.choice(column, count) * random.choice([1] * 7 + [-1], count)
                values = np.where(random.random(count) < 0.5, places, values)
            if model.parameters[k] in waves:  # or a frequency, up to the most that rows can show
                cycles = random.uniform(0.1, len(np.unique(column)) / 2, count)
                turns = cycles * random.choice([1, 2 * np.pi], count)
                values = np.where(random.random(count) < 0.7, span * turns**-power, values)
        wild = random.choice([1, 1, *sizes, *1 / sizes], count) * 10 ** random.normal(0, 1.5, count)
        values = np.where(random.random(count) < _WILD, signs * wild, values)
        points[:, k] = _within(values, low[k], high[k], random)
    return points


def _within(values: Array, low: float, high: float, random: np.random.Generator) -> Array:
    if np.isfinite(high - low):
        others = random.uniform(low, high, len(values))
    else:
        others = low + np.abs(values) if np.isfinite(low) else high - np.abs(values)
    return np.where((low <= values) & (values <= high), values, others)
