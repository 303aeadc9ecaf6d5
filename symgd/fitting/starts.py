"""Finding a start: many guesses are tried side by side on a sample of the rows.

Parameters that the model is linear in are never guessed. They are solved for at each guess of the
others (variable projection), which makes the search blind to the scale of the observations.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays
from symgd.fitting.guesses import guesses
from symgd.fitting.model import SIGMA, Model
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import ZERO, Node, symbol
from symgd.graph.structure import symbols
from symgd.graph.tape import Tape

_POOL, _ROWS = 1 << 16, 256  # rows that are looked at, and rows that each guess is tried on
_REWEIGHTINGS = 5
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
def find_starts(model: Model, low: Array, high: Array, seed: int | None, robust: bool) -> Array:
    """A few points, best first. A parameter whose bounds are equal is not searched for.

    A `robust` search goes by the sizes of the residuals rather than their squares.
    """
    pool, rows = model.sample(_POOL), max(_ROWS, 4 * len(low))
    search = _Search(pool.sample(rows) if robust else _digest(pool, rows), low, high, robust)
    unknown = len(search.free) - len(search.linear)
    points = np.clip([[1.0], [0.0]], low, high)
    if unknown:
        count = min(_GUESSES * unknown, _MOST_GUESSES)
        points = np.vstack([points, guesses(pool, low, high, count, seed)])
    tried, losses = search.projected(points)
    if not np.isfinite(losses).any():
        what = "no start was found at which the model is defined; at the first one tried, it"
        search.model.require_defined(model.residual, points[0], what, "give x0, or remove that row")
        raise ValueError("no start was found at which the loss is finite; give x0")
    if model.left is None or not unknown:
        return _best(tried, losses, 4)
    tried, losses = search.raced(tried, losses)
    # Guessing every peak at once is unlikely, so the best point has a part of it guessed again.
    random = np.random.default_rng(seed)
    for _ in range(unknown if unknown > 3 else 0):
        again = random.random(points.shape) < 2 / unknown
        mutants = np.where(again, points, tried[losses.argmin()])
        lowest, (new, new_losses) = losses.min(), search.raced(*search.projected(mutants))
        if not new_losses.min(initial=np.inf) < 0.99 * lowest:
            break
        tried, losses = new, new_losses
    finalists = np.vstack([search.plainest(tried, losses), _best(tried, losses, 6)[1:]])
    if pool.rows == search.model.rows:
        return finalists
    finalists, losses = _Search(pool, low, high, robust).projected(finalists)
    return finalists[np.argsort(losses, kind="stable")]


def _digest(model: Model, count: int) -> Model:
    """A sample that misses no narrow peak: the extreme rows, and others weighted for the rest."""
    if model.rows <= count or (response := model.response) is None:
        return model.sample(count)
    extreme = np.zeros(model.rows, bool)
    distances = np.abs(response - np.mean(response))
    extreme[np.argpartition(-distances, count // 8)[: count // 8]] = True
    few, rest = model.on_rows(extreme), model.on_rows(~extreme).sample(count - count // 8)
    data = {name: np.append(few.data[name], rest.data[name]) for name in model.data}
    weights = np.repeat([1, (model.rows - few.rows) / rest.rows], [few.rows, rest.rows])
    return replace(model, data=data | {SIGMA: data.get(SIGMA, 1) / np.sqrt(weights)})


def _best(points: Array, losses: Array, count: int) -> Array:
    """The lowest points. Equal losses mostly mean the same curve, so one of each will do."""
    order = np.argsort(losses, kind="stable")[: np.isfinite(losses).sum()]
    distinct = np.diff(losses[order], prepend=-np.inf) > 1e-9 * np.abs(losses[order])
    return points[order[distinct][:count]]


class _Search:
    """Every method takes many points, one to a row."""

    def __init__(self, model: Model, low: Array, high: Array, robust: bool) -> None:
        self.model, self.low, self.high, self.robust = model, low, high, robust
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
            slopes = table[:, 1:]
            slopes[np.isnan(slopes)] = 0  # as on a row with x = 0 in (x/c)^b
            return table

        return evaluate

    def projected(self, points: Array) -> tuple[Array, Array]:
        """The points with their linear parameters at their best, and the losses there."""
        parts = 1 + len(points) * self.model.rows * (1 + len(self.linear)) // _CELLS
        found = [
            self._projected(part) for part in np.array_split(points, min(parts, len(points) or 1))
        ]
        return np.vstack([part for part, _ in found]), np.hstack([losses for _, losses in found])

    def _projected(self, points: Array) -> tuple[Array, Array]:
        points, linear = points.copy(), self.linear
        points[:, linear] = 0
        table = self._basis(points)
        residuals = table[:, 0]
        for k in range((_REWEIGHTINGS if self.robust else 1) if linear else 0):
            weighted = self._weighted(table, residuals) if k else table
            points[:, linear] = _steps(weighted, np.zeros(len(points)))
            points = points.clip(self.low, self.high)
            residuals = table[:, 0] + (points[:, None, linear] @ table[:, 1:])[:, 0]
        if self.model.left is not None:
            residuals = np.abs(residuals) if self.robust else residuals**2
        losses = residuals.sum(axis=1)
        return points, np.where(np.isfinite(losses), losses, np.inf)

    def _weighted(self, table: Array, residuals: Array) -> Array:
        """The table on which least squares takes a step towards the loss of this search."""
        if not self.robust:
            return table
        sizes = np.abs(residuals)
        floor = np.median(sizes, axis=1, keepdims=True) / 4 + 1e-300
        return np.asarray(table / np.sqrt(np.maximum(sizes, floor))[:, None])

    def raced(self, points: Array, losses: Array) -> tuple[Array, Array]:
        """Ever fewer points, improved for ever longer."""
        for kept, steps in _HEATS:
            points, losses = self._improved(_best(points, losses, kept), steps)
        return points, losses

    def _improved(self, points: Array, steps: int) -> tuple[Array, Array]:
        """Damped Gauss-Newton steps, which need only be good enough to rank the points."""
        points, losses = self.projected(points)
        damping, damped = np.full(len(points), 0.01), ~np.isin(self.free, self.linear)
        for _ in range(steps):
            trials, table = points.copy(), self._jacobian(points)
            trials[:, self.free] += _steps(self._weighted(table, table[:, 0]), damping, damped)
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
        single = 1 - 2 * np.eye(len(best))
        for k in np.flatnonzero(best < 0):  # alone or with one other, as a period with its phase
            flips = np.vstack([best, best * single[k], best * single[k] * single])
            flips, flipped = self.projected(flips.clip(self.low, self.high))
            best = min(flips[flipped <= tie], key=lambda point: (point < 0).sum(), default=best)
        return np.asarray(best)


def _steps(table: Array, damping: Array, damped: Any = True) -> Array:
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
