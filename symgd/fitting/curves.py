"""A model's curve at many points at once, and other parameters that draw the same curve."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays
from symgd.fitting.model import SIGMA, Model
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import ADD, DIV, MUL, NEG, SUB, WHERE, ZERO, Node, symbol, walk
from symgd.graph.structure import dependents, symbols
from symgd.graph.tape import Tape

Table: TypeAlias = Callable[[Array, Model], Array]

_MATCHED = 0.01  # a match misses by rounding, and a failure by about the target's whole spread
_EXACT = 1e-7  # a curve that misses by this share of the data's spread passes through them


def tabulate(model: Model, nodes: Sequence[Node]) -> Table:
    """The function from points, one to a row, and rows of data to values by point, node and row."""
    run = on_arrays(Tape([*model.parameters, *map(symbol, model.data)], nodes))

    def evaluate(points: Array, rows: Model) -> Array:
        table = np.empty((len(points), len(nodes), rows.rows))
        for k, values in enumerate(run([*points.T[:, :, None], *rows.data.values()])):
            table[:, k] = values
        return table

    return evaluate


def linear_parameters(model: Model, node: Node, candidates: Iterable[int]) -> list[int]:
    """The places of some parameters in which `node` is linear, all at once."""
    partials = gradient(node, model.parameters)
    linear: list[int] = []
    for k in candidates:
        inside = set(symbols([partials[k]]))
        if partials[k] is not ZERO and inside.isdisjoint(model.parameters[j] for j in [k, *linear]):
            linear.append(k)
    return linear


def is_linear(model: Model) -> bool:
    """Whether it is a curve, and one that is linear in all its parameters."""
    places = range(model.layout.size)
    return model.left is not None and linear_parameters(model, model.residual, places) == [*places]


def least_squares(columns: Array, target: Array) -> Array:
    """The weights that bring columns of any sizes nearest to `target`; NaN if any is not finite."""
    scale = np.abs(columns).max(axis=0)
    scale[scale == 0] = 1
    if not (np.isfinite(scale).all() and np.isfinite(target).all()):
        return np.full((len(scale), *target.shape[1:]), np.nan)
    return np.asarray((np.linalg.lstsq(columns / scale, target)[0].T / scale).T)


def same_curve(model: Model, residuals: Array, others: Array, share: float) -> Any:
    """Whether other residuals, or each row of them, differ by less than a share of the scatter."""
    allowed = share * np.abs(residuals - residuals.mean()).mean()
    if model.left is not None:
        left = tabulate(model, [model.left])(np.ones((1, model.layout.size)), model)[0, 0]
        left = left / model.data.get(SIGMA, 1)
        allowed += _EXACT * (np.abs(left - left.mean()).mean() or abs(left[0]))
    return np.abs(others - residuals).mean(axis=-1) <= allowed


class Parts:
    """The arguments of a model's nonlinear steps, innermost first, and then its residual.

    Each is linear in some parameters. Solving for those, one part after another, redraws a curve
    after its time has been moved: a phase or a position takes up the move, or else an amplitude.
    """

    def __init__(self, model: Model, free: Any) -> None:
        order = walk([model.residual])
        varying = dependents(order, map(symbol, model.data))
        fitted = dependents(order, model.parameters)
        inner = [arg for node in order for arg in _nonlinear_in(node, varying) if arg in fitted]
        self.nodes = list(dict.fromkeys([*inner, model.residual]))
        self._values = tabulate(model, self.nodes)
        self._solved = []
        for node in self.nodes:
            partials = gradient(node, model.parameters)
            # In k*(x - m) only one can be solved for, and it is m that moves the curve.
            places: list[int] = np.flatnonzero(free).tolist()
            places.sort(key=lambda k: bool(model.columns_in(partials[k])))
            linear = linear_parameters(model, node, places)
            self._solved.append((linear, tabulate(model, [node, *(partials[k] for k in linear)])))

    def values(self, x: Array, rows: Model) -> Array:
        return np.asarray(self._values(x[None], rows)[0])

    def matched(self, x: Array, rows: Model, targets: Array) -> Array:
        """x, changed so that each part that can takes the values in its row of `targets`."""
        for k, ((linear, table), target) in enumerate(zip(self._solved, targets, strict=True)):
            if not linear:
                continue
            trial = x.copy()
            trial[linear] = 0
            for _ in range(2):  # the second solve wins back digits that the first one lost
                value, *partials = table(trial[None], rows)[0]
                trial[linear] += least_squares(np.transpose(partials), target - value)
            miss = np.abs(table(trial[None], rows)[0, 0] - target).max()
            if miss <= _MATCHED * np.ptp(target) or k == len(targets) - 1:
                x = trial
        return x


def _nonlinear_in(node: Node, varying: set[Node]) -> list[Node]:
    """The arguments that vary from row to row, and do not just pass through the node, scaled."""
    args = [arg for arg in node.args if arg in varying]
    if node.op in (ADD, SUB, NEG, WHERE) or (node.op is MUL and len(args) < 2):
        return []
    return [] if node.op is DIV and node.args[1] not in varying else args
