"""Random values of the right size for each parameter, from the units that the model implies."""

from typing import Any

import numpy as np
from numpy.random import Generator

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
    ONE,
    POW,
    SUB,
    SYMBOL,
    WHERE,
    Node,
    walk,
)

_KINKS = {WHERE, ops.ABS, ops.RELU, ops.MAX, ops.MIN}
_SAME_UNIT = {ADD, SUB, NEG, LESS, LESS_EQUAL, ops.HYPOT, *_KINKS}
_ANY_UNIT = {LOG, ops.LOG2, ops.LOG10, ops.SIGN, ops.ATAN2}
_ROOTS = {ops.SQRT: 1 / 2, ops.CBRT: 1 / 3}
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
        elif op in ops.POWERS or op in _ROOTS:
            unit[node] = args[0] * (_ROOTS.get(op) or float(np.clip(node.args[1].data, -99, 99)))
        else:
            unit[node] = none
            rules += [0.01 * arg for arg in args] if op in _ANY_UNIT else args
    table, count = np.array(rules), len(columns)
    powers = np.linalg.lstsq(table[:, count:], -table[:, :count])[0]
    return np.asarray(np.round(2 * powers[: model.layout.size]) / 2)


def guesses(model: Model, low: Array, high: Array, count: int, seed: int | None) -> Array:
    """Points, one to a row, inside the bounds."""
    random = np.random.default_rng(seed)
    names = [name for name in model.data if name != SIGMA]
    columns = [model.data[name] for name in names]
    sizes = np.array([np.abs(column).max() or 1.0 for column in columns])
    spans = np.array([np.ptp(column) or size for column, size in zip(columns, sizes, strict=True)])
    exponents = {node.args[0]: node.args[1] for node in walk([model.right]) if node.op is POW}

    def mixed(share: float, these: Any, others: Any) -> Array:
        return np.asarray(np.where(random.random(count) < share, these, others))

    points = np.empty((count, model.layout.size))
    for k, powers in enumerate(units(model, names)):
        span, signs, power = np.prod(spans**powers), mixed(1 / 3, -1, 1), np.sign(powers.sum())
        values = mixed(0.75, span, np.prod(sizes**powers)) * signs
        values *= 10 ** (random.uniform(-1.3, 1, count) - 0.7 * power)
        if np.abs(powers).sum() == 1 == np.abs(powers).max():  # a column's unit, or 1 over it
            column = columns[np.argmax(np.abs(powers))]
            values = mixed(0.15, span * model.rows ** (-power * random.random(count)), values)
            if power > 0:
                values = mixed(0.5, _places(column, model.response, count, random), values)
        for name in model.columns_in(exponents.get(model.parameters[k], ONE)):
            rates = random.normal(0, 3, count) / spans[names.index(name)]  # b^x is exp(x*log(b))
            values = mixed(0.7, np.exp(rates), values)
        wild = random.choice([1, 1, *sizes, *1 / sizes], count) * 10 ** random.normal(0, 1.5, count)
        points[:, k] = _within(mixed(_WILD, signs * wild, values), low[k], high[k], random)
    return points


def _places(column: Array, response: Array | None, count: int, random: Generator) -> Array:
    """Values from a column, some where the response is at an extreme, as at a peak."""
    rows = random.integers(len(column), size=count)
    if response is not None:
        rows[::4] = random.choice([response.argmax(), response.argmin()], len(rows[::4]))
    return np.asarray(column[rows] * random.choice([1] * 7 + [-1], count))


def _within(values: Array, low: float, high: float, random: Generator) -> Array:
    if np.isfinite(high - low):
        others = random.uniform(low, high, len(values))
    else:
        others = low + np.abs(values) if np.isfinite(low) else high - np.abs(values)
    return np.where((low <= values) & (values <= high), values, others)
