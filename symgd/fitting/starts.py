"""Finding a start: many guesses are tried side by side on a sample of the rows.

Parameters that the model is linear in are never guessed. They are solved for at each guess of the
others (variable projection), which makes the search blind to the scale of the observations.
"""

from collections.abc import Callable, Sequence

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays
from symgd.fitting.guesses import guesses
from symgd.fitting.model import Model
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import ZERO, Node, symbol
from symgd.graph.structure import symbols
from symgd.graph.tape import Tape

_ROWS = 400
_GUESSES, _MOST_GUESSES = 300, 2400  # for each parameter that needs them, and in all
_CELLS = 1 << 19  # numbers in the Jacobians that are held at once
_HEATS = ((48, 6), (16, 12), (6, 40))  # how many points go on, and for how many steps


def linear_parameters(model: Model, candidates: Sequence[int]) -> list[int]:
    """The places of some parameters in which the residual is linear, all at once."""
    if model.left is None:
        return []
    slopes = gradient(model.residual, model.parameters)
    linear: list[int] = []
    for k in candidates:
        inside = set(symbols([slopes[k]]))
        if slopes[k] is not ZERO and inside.isdisjoint(model.parameters[j] for j in [k, *linear]):
            linear.append(k)
    return linear


@np.errstate(all="ignore")
def find_starts(model: Model, low: Array, high: Array, seed: int | None) -> Array:
    """A few points, best first. A parameter whose bounds are equal is not searched for."""
    search = _Search(model.sample(max(_ROWS, 4 * len(low))), low, high)
    unknown = len(search.free) - len(search.linear)
    count = min(_GUESSES * unknown, _MOST_GUESSES) + 2
    points = guesses(search.model, low, high, count, seed)
    points[:2] = np.clip([[1.0], [0.0]], low, high)
    points, losses = search.projected(points)
    if not np.isfinite(losses).any():
        raise ValueError("no start was found at which the model is defined on every row; give x0")
    if model.left is None or not unknown:
        return _best(points, losses, 4)
    for kept, steps in _HEATS:
        points, losses = search.improved(_best(points, losses, kept), steps)
    return np.vstack([search.plainest(points, losses), _best(points, losses, 4)[1:]])


def _best(points: Array, losses: Array, count: int) -> Array:
    """The lowest points. Equal losses mostly mean the same curve, so one of each will do."""
    order = np.argsort(losses, kind="stable")[: np.isfinite(losses).sum()]
    distinct = np.diff(losses[order], prepend=-np.inf) > 1e-9 * np.abs(losses[order])
    return points[order[distinct][:count]]


class _Search:
    """Every method takes many points, one to a row."""

    def __init__(self, model: Model, low: Array, high: Array) -> None:
        self.model, self.low, self.high = model, low, high
        self.free: list[int] = np.flatnonzero(low < high).tolist()
        self.linear = linear_parameters(model, self.free)
        slopes = gradient(model.residual, model.parameters)
        self._basis = self._table([model.residual, *(slopes[k] for k in self.linear)])
        self._jacobian = self._table([model.residual, *(slopes[k] for k in self.free)])

    def _table(self, nodes: Sequence[Node]) -> Callable[[Array], Array]:
        """The function that gives the nodes' values by point, node and row."""
        model = self.model
        run = on_arrays(Tape([*model.parameters, *map(symbol, model.data)], nodes))

        def evaluate(points: Array) -> Array:
            table = np.empty((len(points), len(nodes), model.rows))
            for k, values in enumerate(run([*points.T[:, :, None], *model.data.values()])):
                table[:, k] = values
            return table

        return evaluate

    def projected(self, points: Array) -> tuple[Array, Array]:
        """The points with their linear parameters at their best, and the losses there."""
        parts = 1 + len(points) * self.model.rows * (1 + len(self.linear)) // _CELLS
        found = [self._projected(part) for part in np.array_split(points, min(parts, len(points)))]
        return np.vstack([part for part, _ in found]), np.hstack([losses for _, losses in found])

    def _projected(self, points: Array) -> tuple[Array, Array]:
        points, linear = points.copy(), self.linear
        points[:, linear] = 0
        table = self._basis(points)
        residuals = table[:, 0]
        if linear:
            points[:, linear] = _steps(table, np.full(len(points), 1e-13))
            points = points.clip(self.low, self.high)
            residuals = residuals + (points[:, None, linear] @ table[:, 1:])[:, 0]
        losses = (residuals if self.model.left is None else residuals**2).sum(axis=1)
        return points, np.where(np.isfinite(losses), losses, np.inf)

    def improved(self, points: Array, steps: int) -> tuple[Array, Array]:
        """Damped Gauss-Newton steps, which need only be good enough to rank the points."""
        points, losses = self.projected(points)
        damping, damped = np.full(len(points), 0.01), ~np.isin(self.free, self.linear)
        for _ in range(steps):
            trials = points.copy()
            trials[:, self.free] += _steps(self._jacobian(points), damping, damped)
            trials, new = self.projected(trials.clip(self.low, self.high))
            better, settled = new < losses, np.abs(new - losses) <= 1e-8 * losses
            points[better], losses[better] = trials[better], new[better]
            damping *= np.where(better, 0.1, 20)
            if (settled | (damping > 1e4)).all():
                break
        return points, losses

    def plainest(self, points: Array, losses: Array) -> Array:
        """Of the points that tie for best, one with few negative values, as a width should be."""
        tie = losses.min() * (1 + 1e-6)
        best = min(points[losses <= tie], key=lambda point: (point < 0).sum())
        for k in np.flatnonzero((best < 0) & (-best <= self.high)):
            flipped = np.where(np.arange(len(best)) == k, -best, best)
            (flipped,), (loss,) = self.projected(flipped[None])
            best = flipped if loss <= tie else best
        return np.asarray(best)


def _steps(table: Array, damping: Array, damped: Array | bool = True) -> Array:
    """For each point's residuals and slopes, the step that brings the residuals nearest to 0."""
    scale = np.abs(table).max(axis=2, keepdims=True)
    scale[scale == 0] = 1
    table = table / scale
    gram = table @ table.transpose(0, 2, 1)
    gram[~np.isfinite(gram).all(axis=(1, 2))] = 0
    diagonal = np.einsum("kii->ki", gram)[:, 1:]
    diagonal += np.maximum(diagonal, 1) * (1e-13 + damping[:, None] * damped)
    steps = np.linalg.solve(gram[:, 1:, 1:], -gram[:, 1:, :1])
    return np.asarray(steps * scale[:, :1] / scale[:, 1:])[:, :, 0]
