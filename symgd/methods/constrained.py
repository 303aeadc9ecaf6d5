"""General constraints: SciPy's SLSQP finds a point, and an augmented Lagrangian puts it to the test.

The Lagrangian is at most f on the feasible set and equals it at a point that meets the conditions of
Karush, Kuhn and Tucker. So if that point is a minimum of the Lagrangian, it is one of the problem,
and the unconstrained verdict serves for both.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.graph.nodes import ZERO, Node, symbol
from symgd.methods.descent import descend
from symgd.methods.problem import DENSE, Outcome, Problem, Search, finish, last
from symgd.methods.settling import settle, tidy
from symgd.methods.softening import EXCESS_SQUARED
from symgd.report import show_list
from symgd.result import Constraint, Status

_FEASIBLE = 1e-9  # of a constraint's own scale
_ACTIVE = 1e-6
_STIFFNESS = symbol("#stiffness")


class Constrained:
    def __init__(self, problem: Problem, constraints: Sequence[Constraint]) -> None:
        self.problem, self.constraints = problem, constraints
        self.equal = np.array([c.equality for c in constraints])
        self.evaluate = problem.objective.jacobian([c.excess for c in constraints])
        self._shifts = [symbol(f"#shift{k}") for k in range(len(constraints))]
        self._weights = [symbol(f"#per{k}") for k in range(len(constraints))]
        penalty = ZERO
        for constraint, shift, weight in zip(constraints, self._shifts, self._weights, strict=True):
            pushed = weight * constraint.excess + shift
            penalty += pushed**2 if constraint.equality else EXCESS_SQUARED(pushed)
        self._penalty = penalty

    def scales(self, x: Array) -> Array:
        """How much each constraint changes as the variables change by their own size."""
        values, slopes = self.evaluate(x)
        sizes = np.nan_to_num(np.abs(slopes) @ self.problem.size(x), posinf=0)
        return np.where(sizes > 0, sizes, np.where(np.abs(values) > 0, np.abs(values), 1.0))

    def violations(self, x: Array) -> Array:
        values = self.evaluate(x)[0]
        return np.nan_to_num(
            np.where(self.equal, np.abs(values), np.maximum(values, 0)), nan=np.inf
        )

    def violation(self, x: Array) -> float:
        return float((self.violations(x) / self.scales(x)).max())

    def _height(self, x: Array) -> float:
        """How much f changes as the variables change by their own size."""
        size, objective = self.problem.size(x), self.problem.objective
        slope = objective.slope(x)[1]
        bend = np.abs(objective.hessp(x, size)) @ size
        return float(np.nan_to_num(max(np.abs(slope) @ size, 1e-3 * bend), posinf=0)) or 1.0

    def _with_penalty(self, base: Node, x: Array) -> Problem:
        knobs = dict(zip(self._weights, (1 / self.scales(x)).tolist(), strict=True))
        knobs |= dict.fromkeys(self._shifts, 0.0) | {_STIFFNESS: 1.0}
        objective = self.problem.objective.like(base + _STIFFNESS * self._penalty / 2, knobs)
        return replace(self.problem, objective=objective)

    def search(self, start: Array, spare_starts: Iterable[Array]) -> Search:
        iterates = self._slsqp(start)
        x = last(iterates, start)
        if not self._promising(x, start):
            x = self._least_violating([start, x, *spare_starts])
            if self.violation(x) > _FEASIBLE:
                return self._infeasible(x)
            iterates = [x, *self._slsqp(x)]
            iterates = iterates if self._promising(iterates[-1], x) else [x]
        yield from iterates
        outcome = yield from self._verify(last(iterates, start))
        return replace(outcome, method="slsqp" if len(x) <= DENSE else "augmented-lagrangian")

    def _promising(self, x: Array, start: Array) -> bool:
        near = self.problem.distance(start, x - start) < 1e9
        return (
            near and self.violation(x) < _ACTIVE and math.isfinite(self.problem.objective.value(x))
        )

    def _slsqp(self, x: Array) -> list[Array]:
        if len(x) > DENSE:
            return []
        from scipy.optimize import Bounds, minimize

        problem, size, height = self.problem, self.problem.size(x), self._height(x)
        scales, iterates = self.scales(x), []

        def objective(z: Array) -> tuple[float, Array]:
            value, slope = problem.objective.slope(problem.clip(z * size))
            return (value / height if math.isfinite(value) else 1e30), np.nan_to_num(
                slope * size / height
            )

        def group(kind: str, rows: Array) -> dict[str, object]:
            return {
                "type": kind,
                "fun": lambda z: (
                    -np.nan_to_num(self.evaluate(z * size)[0] / scales, nan=1e10)[rows]
                ),
                "jac": lambda z: (
                    -np.nan_to_num(self.evaluate(z * size)[1] * size / scales[:, None])[rows]
                ),
            }

        with warnings.catch_warnings(action="ignore"):
            minimize(
                objective,
                x / size,
                jac=True,
                method="SLSQP",
                bounds=Bounds(problem.low / size, problem.high / size),
                constraints=[group("eq", self.equal), group("ineq", ~self.equal)],
                callback=lambda z: iterates.append(problem.clip(z * size)),
                options={"ftol": 1e-15, "maxiter": 300},
            )
        return [point for point in iterates if np.isfinite(point).all()]

    def _least_violating(self, starts: Sequence[Array]) -> Array:
        ends, weights_from = [], starts[0]
        for start in starts:
            ends.append(finish(settle(self._with_penalty(ZERO, weights_from), start)).x)
            if self.violation(ends[-1]) <= _FEASIBLE and math.isfinite(
                self.problem.objective.value(ends[-1])
            ):
                return ends[-1]
        return min(
            ends, key=lambda x: float((self.violations(x) / self.scales(weights_from)).max())
        )

    def _infeasible(self, x: Array) -> Outcome:
        misses = self.violations(x)
        broken = [
            f"{c.text} by {miss:.3g}"
            for c, miss, scale in zip(self.constraints, misses, self.scales(x), strict=True)
            if miss > _FEASIBLE * scale
        ]
        message = f"no start led to a feasible point; the nearest misses {show_list(broken)}; check the constraints and bounds for a conflict"
        return Outcome(x, Status.INFEASIBLE, message, "feasibility search")

    def _multipliers(self, x: Array) -> Array:
        """Those that best cancel the slope of f, using only the constraints that x touches."""
        from scipy.optimize import nnls

        problem, size = self.problem, self.problem.size(x)
        (values, slopes), scales = self.evaluate(x), self.scales(x)
        rows = (
            np.nan_to_num(slopes * size / scales[:, None])
            * (self.equal | (values > -_ACTIVE * scales))[:, None]
        )
        free = (x - problem.low > 1e-9 * size) & (problem.high - x > 1e-9 * size)
        target = -np.nan_to_num(problem.objective.slope(x)[1] * size)
        columns = [*rows, *-rows[self.equal]]
        if len(x) <= DENSE:
            columns += [*np.diag(np.where(x - problem.low < problem.high - x, -1.0, 1.0))[~free]]
            free[:] = True
        if not free.any():
            return np.zeros(len(rows))
        weights = nnls(np.array(columns).T[free], target[free], maxiter=100 * len(columns))[0]
        multipliers: Array = weights[: len(rows)]
        multipliers[self.equal] -= weights[len(rows) : len(rows) + self.equal.sum()]
        return multipliers / scales

    def _verify(self, x: Array) -> Search:
        """The method of multipliers, which has nothing to do if x is already the answer."""
        problem, value = self.problem, self.problem.objective.value
        lagrangian = self._with_penalty(problem.objective.root, x)
        scales, multipliers, height = self.scales(x), self._multipliers(x), self._height(x)
        stiffness, error, runaways = 100 * height, math.inf, 0
        fallback = x
        for _ in range(40):
            shifts = (multipliers * scales / stiffness).tolist()
            lagrangian.objective.knobs.update(zip(self._shifts, shifts, strict=True))
            lagrangian.objective.knobs[_STIFFNESS] = stiffness
            y, outcome = last(islice(descend(lagrangian, x), 2000), x), None
            if not 1e-8 < problem.distance(x, y - x) < 1e9:
                outcome = finish(settle(lagrangian, y))
                y = outcome.x
            if outcome and outcome.status in (Status.UNBOUNDED, Status.NOT_ATTAINED):
                runaways += 1
                if runaways > 2 and self.violation(y) < 1e-4:
                    return replace(outcome, x=y if self.violation(y) < _FEASIBLE else x)
                stiffness *= 100
                continue
            pushed = multipliers + stiffness * self.evaluate(y)[0] / scales**2
            updated = np.where(self.equal, pushed, np.maximum(pushed, 0))
            error, before = float(np.abs((updated - multipliers) * scales / stiffness).max()), error
            if not problem.negligible(x, y - x):
                yield y
            if (
                outcome
                and outcome.status is Status.CONVERGED
                and error < 1e-11
                and problem.distance(x, y - x) < 1e-8
            ):
                return self._solved(outcome, updated)
            if self.violation(y) < 1e-16 and value(y) < value(fallback):
                fallback = y
            if error > max(0.1 * before, 1e-11):
                stiffness = min(10 * stiffness, 1e13 * height)
            x, multipliers = y, updated
        message = (
            "this is the best feasible point found, but no multipliers confirm it, as happens where "
            "constraints meet in a cusp; try another start, or restate the constraints"
        )
        return Outcome(fallback, Status.STALLED, message)

    def _solved(self, outcome: Outcome, multipliers: Array) -> Outcome:
        problem = self.problem
        x = tidy(problem, outcome.x, self.violation)
        active = self.equal | (self.evaluate(x)[0] > -_FEASIBLE * self.scales(x))
        # An equality's multiplier is the rate at which the best value grows with its right side.
        signs = np.where(self.equal, 1 if problem.maximizing else -1, 1)
        found = {
            c.text: m
            for c, m, on in zip(
                self.constraints, (signs * multipliers).tolist(), active, strict=True
            )
            if on
        }
        slope = problem.objective.slope(x)[1] + multipliers @ np.nan_to_num(self.evaluate(x)[1])
        message = problem.say(
            "a local minimum: the constraints hold to {miss:.2g}, their multipliers balance the slope, and no feasible way down was found",
            miss=self.violations(x).max(),
        )
        return Outcome(
            x, Status.CONVERGED, message, multipliers=found | problem.bound_multipliers(x, slope)
        )
