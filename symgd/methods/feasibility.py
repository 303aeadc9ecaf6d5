"""Constraints as numbers: how far a point is from meeting them, and what they push back with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.graph.indices import array, axes, count, total
from symgd.graph.nodes import ZERO, Node, symbol
from symgd.methods.quadratic import finite
from symgd.methods.softening import EXCESS_SQUARED
from symgd.problem import DENSE, Mask, Problem
from symgd.report import shorten
from symgd.result import Constraint

# Both are shares of a constraint's own scale.
FEASIBLE = 1e-9
TOUCHING = 1e-6
_INDEPENDENT = 1e-3  # the least angle between gradients; a cusp is approached far more closely
_WEIGHT = symbol("#penalty")


class Constraints:
    """The constraints of a problem, with a row for each element of one that is an array."""

    def __init__(self, problem: Problem, relations: Sequence[Constraint]) -> None:
        self.problem, self.relations = problem, relations
        self.axes = [axes(c.shape) for c in relations]
        self.starts = np.cumsum([0, *map(count, self.axes)])  # of the rows of each
        self.equal = np.repeat([c.equality for c in relations], np.diff(self.starts))
        self._jacobian = problem.objective.jacobian([c.excess for c in relations], self.axes)
        self._latest: tuple[bytes, Any] = b"", None

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """The excesses, and their gradients as rows. Most questions are about the same point."""
        if self._latest[0] != (key := x.tobytes()):
            self._latest = key, self._jacobian.dense(x)
        return self._latest[1]  # type: ignore[no-any-return]

    def each(self, values: Any) -> list[Any]:
        """Values for the rows, by constraint and in its shape."""
        parts = zip(self.relations, self.starts, self.starts[1:], strict=False)
        return [values[first:end].reshape(c.shape) for c, first, end in parts]

    def listed(self, misses: Array, missed: Mask) -> list[str]:
        """Each constraint that has a row among the `missed`, and its largest miss."""
        rows = zip(self.relations, self.each(misses), self.each(missed), strict=True)
        return [f"{shorten(c.text, 80)} by {by[bad].max():.3g}" for c, by, bad in rows if bad.any()]

    def scales(self, x: Array) -> Array:
        """How much each constraint changes as the variables change by their own size."""

        def usable(sizes: Array) -> Mask:
            return (sizes > 0) & (sizes < np.inf)

        values, jacobian = self.evaluate(x)
        sizes = np.abs(jacobian) @ self.problem.size(x)
        return np.where(usable(sizes), sizes, np.where(usable(np.abs(values)), np.abs(values), 1.0))

    def misses(self, x: Array) -> Array:
        values = self.evaluate(x)[0]
        misses = np.where(self.equal, np.abs(values), np.maximum(values, 0))
        return np.fmin(misses, np.inf)

    def violation(self, x: Array) -> float:
        return float((self.misses(x) / self.scales(x)).max())

    def touching(self, x: Array, within: float = TOUCHING) -> Mask:
        return np.asarray(self.equal | (self.evaluate(x)[0] > -within * self.scales(x)))

    def correction(self, x: Array) -> Array:
        """The shortest step that, to first order, meets the constraints that x touches."""
        (values, jacobian), scales = self.evaluate(x), self.scales(x)
        size = self.problem.size(x) * self._off_bounds(x)
        rows = self.touching(x, FEASIBLE)
        matrix = finite(jacobian * size / scales[:, None])[rows]
        return size * np.linalg.lstsq(matrix, -finite(values / scales)[rows])[0]

    def restored(self, x: Array) -> Array:
        """A point next to x that meets the constraints to the last digit."""
        for _ in range(80):
            y = self.problem.clip(x + self.correction(x))
            if not (
                self.violation(y) < self.violation(x)
                and np.isfinite(self.problem.objective.value(y))
            ):
                break
            x = y
        return x

    def _off_bounds(self, x: Array) -> Mask:
        room = np.minimum(x - self.problem.low, self.problem.high - x)
        return np.asarray(room > FEASIBLE * self.problem.size(x))

    def are_independent(self, x: Array) -> bool:
        """Whether the gradients of what x touches are, so that a minimum must have multipliers."""
        rows = (self.evaluate(x)[1] * self.problem.size(x))[self.touching(x)]
        rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True))[:, self._off_bounds(x)]
        usable = np.isfinite(rows).all() and len(rows) <= rows.shape[1]
        return bool(usable and (np.linalg.svd(rows, compute_uv=False) > _INDEPENDENT).all())

    def multipliers(self, x: Array, gradient: Array) -> Array:
        """Those that best cancel a gradient, using only the constraints that x touches."""
        from scipy.optimize import nnls

        problem, size, scales = self.problem, self.problem.size(x), self.scales(x)
        rows = finite(self.evaluate(x)[1] * size / scales[:, None])
        rows *= self.touching(x)[:, None]
        columns, counted = [*rows, *-rows[self.equal]], self._off_bounds(x)
        if len(x) <= DENSE:
            outward = np.where(x - problem.low < problem.high - x, -1.0, 1.0)
            columns += list(np.diag(outward)[~counted])
            counted = np.ones(len(x), bool)
        if not counted.any():
            return np.zeros(len(rows))
        target = -finite(gradient * size)
        matrix = np.array(columns).T[counted]
        weights = nnls(matrix, target[counted], maxiter=100 * len(columns))[0]
        multipliers: Array = weights[: len(rows)]
        multipliers[self.equal] -= weights[len(rows) : len(rows) + self.equal.sum()]
        return multipliers / scales


class Lagrangian:
    """`base` plus the augmented Lagrangian's penalty, as a problem with bounds only."""

    def __init__(self, constraints: Constraints, base: Node, x: Array) -> None:
        self._constraints, self._scales = constraints, constraints.scales(x)
        self._shifts: list[Node] = []
        penalty, parameters = ZERO, dict[Node, Any]({_WEIGHT: 1.0})
        scales = constraints.each(self._scales)
        for k, (constraint, own) in enumerate(
            zip(constraints.relations, constraints.axes, strict=True)
        ):
            self._shifts.append(shift := array(f"#shift{k}", own))
            parameters[shift] = 0 * scales[k] if own else 0.0
            if own:
                parameters[scale := array(f"#scale{k}", own)] = scales[k]
            pushed = constraint.excess / (scale if own else float(scales[k])) + shift
            penalty += total(pushed**2 if constraint.equality else EXCESS_SQUARED(pushed), own)
        objective = constraints.problem.objective.like(base + _WEIGHT * penalty / 2, parameters)
        self.problem = replace(constraints.problem, objective=objective)

    def tune(self, multipliers: Array, weight: float) -> None:
        self._multipliers, self._weight = multipliers, weight
        parts = self._constraints.each(multipliers * self._scales / weight)
        shifts = [part if part.ndim else float(part) for part in parts]
        self.problem.objective.parameters.update(zip(self._shifts, shifts, strict=True))
        self.problem.objective.parameters[_WEIGHT] = weight

    def update(self, x: Array) -> tuple[Array, float]:
        """The multipliers that its minimum x implies, and how far x is from agreeing with them."""
        push = self._weight / self._scales
        pushed = self._multipliers + push * self._constraints.evaluate(x)[0] / self._scales
        updated = np.where(self._constraints.equal, pushed, np.maximum(pushed, 0))
        return updated, float(np.abs((updated - self._multipliers) / push).max())
