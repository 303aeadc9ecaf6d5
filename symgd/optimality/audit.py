"""The audit: each claim about an end point, checked afresh against the problem as written."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.graph.nodes import Node
from symgd.optimality.feasibility import HELD, is_contradictory, missed
from symgd.optimality.multipliers import left_over, pressure, touching
from symgd.optimality.ranges import range_of
from symgd.problem import Outcome, Problem
from symgd.report import shorten, show_list, show_number
from symgd.result import Constraint, Status

_MOST_BOUNDS = 200  # whose multipliers are listed
_CLAIM_FEASIBLE = (Status.CONVERGED, Status.UNBOUNDED, Status.NOT_ATTAINED, Status.STALLED)


class Audit:
    def __init__(self, problem: Problem, relations: Sequence[Constraint] = ()) -> None:
        self.problem, self.relations = problem, relations

    def checked(self, outcome: Outcome) -> Outcome:
        """The outcome, with any claim that does not hold withdrawn."""
        problem, x, status = self.problem, outcome.x, outcome.status
        broken = self.missed(x)
        if broken and status in _CLAIM_FEASIBLE:
            return _withdrawn(outcome, f"the search ended where it misses {show_list(broken)}")
        if status is Status.INFEASIBLE:
            if not broken and math.isfinite(problem.objective.value(x)):
                return _withdrawn(outcome, "the search ended here, and the constraints hold")
            return outcome if outcome.message else self._infeasible(outcome, broken)
        if status is Status.UNBOUNDED and self._range_of(problem.objective.root)[0] > -math.inf:
            return _withdrawn(outcome, problem.say("f is bounded, but no minimum was reached"))
        if status is not Status.CONVERGED:
            return outcome
        if (value := problem.objective.value(x)) == -math.inf:
            message = problem.say(
                "f falls without limit near {x}; check the signs, or add bounds",
                x=problem.layout.show(x),
            )
            return Outcome(x, Status.UNBOUNDED, message, outcome.method)
        if not math.isfinite(value):
            return _withdrawn(outcome, "the search ended where f is not finite")
        return outcome if outcome.multipliers is None else self._with_true_multipliers(outcome)

    def missed(self, x: Array) -> list[str]:
        """Each constraint that does not hold, and its largest miss."""
        constraints = self.problem.constraints
        if not (constraints and (fails := missed(self.problem, x)).any()):
            return []
        rows = zip(
            self.relations, *map(constraints.each, (constraints.misses(x), fails)), strict=True
        )
        return [f"{shorten(c.text, 80)} by {by[bad].max():.3g}" for c, by, bad in rows if bad.any()]

    def multipliers(self, outcome: Outcome) -> dict[str, Any]:
        """Those of the constraints and bounds that a checked minimum touches, where they exist."""
        problem, x, weights = self.problem, outcome.x, outcome.multipliers
        if outcome.status is not Status.CONVERGED or not (problem.bounded or self.relations):
            return {}
        found: dict[str, Any] = {}
        if constraints := problem.constraints:
            touched = touching(problem, x, HELD)
            if weights is None and touched.any():
                return {}
            signed = np.where(touched, self._signs * (0 if weights is None else weights), 0) + 0.0
            parts = map(constraints.each, (signed, touched))
            for c, values, active in zip(self.relations, *parts, strict=True):
                if active.any():
                    own = values.reshape(c.shape) if c.shape else values.item()
                    found[c.text] = found.get(c.text, 0.0) + own
        pushes = pressure(problem, x, weights)
        for k in np.flatnonzero((x <= problem.low) | (x >= problem.high))[:_MOST_BOUNDS].tolist():
            lower = x[k] <= problem.low[k] and (pushes[k] >= 0 or x[k] < problem.high[k])
            text = f"{problem.layout.name(k)} {'>=' if lower else '<='} {show_number(x[k])}"
            if math.isfinite(push := float(pushes[k] if lower else -pushes[k])):
                found[text] = found.get(text, 0.0) + max(push, 0.0)
        return found

    def in_lagrangian(self, multipliers: Mapping[str, Any]) -> Array | None:
        """The way back from `multipliers`. A constraint that is not among them gets none."""
        if not self.relations:
            return None
        parts = []
        for c in self.relations:
            known = multipliers.get(c.text, 0)
            parts.append(np.ravel(known if np.shape(known) == c.shape else np.zeros(c.shape)))
        return np.asarray(self._signs * np.concatenate(parts))

    @property
    def _signs(self) -> Array:
        """From the Lagrangian's multipliers to the user's, and back.

        For an equality, the user's is the rate at which the best value grows with the right side.
        """
        assert self.problem.constraints
        return np.where(self.problem.constraints.equal & (not self.problem.maximizing), -1.0, 1.0)

    def _infeasible(self, outcome: Outcome, broken: list[str]) -> Outcome:
        nearest = (
            f"the nearest misses {show_list(broken)}" if broken else "f is undefined at the nearest"
        )
        if reason := self._why_infeasible(outcome.x):
            message = f"no point is feasible, proved: {reason}; {nearest}"
        else:
            message = (
                f"no start led to a feasible point, but it is not proved that none is; {nearest}"
            )
        return replace(
            outcome, message=f"{message}; check the constraints and bounds for a conflict"
        )

    def _why_infeasible(self, x: Array) -> str | None:
        problem, constraints = self.problem, self.problem.constraints
        assert constraints
        for c in self.relations:
            low, high = self._range_of(c.excess)
            if low > 0 or (c.equality and high < 0):
                return (
                    f"{shorten(c.text, 80)} holds nowhere" + " within the bounds" * problem.bounded
                )
        if constraints.are_linear and is_contradictory(problem, x):
            return (
                "the linear constraints contradict each other" + " or the bounds" * problem.bounded
            )
        return None

    def _range_of(self, root: Node) -> tuple[float, float]:
        return range_of(root, self.problem.objective, self.problem.low, self.problem.high)

    def _with_true_multipliers(self, outcome: Outcome) -> Outcome:
        problem, x, weights = self.problem, outcome.x, outcome.multipliers
        assert weights is not None
        # At a kink they balance some subgradient, which need not be the gradient that is given.
        balance = not problem.smooth or left_over(problem, x, weights)[1]
        if (
            balance
            and np.isfinite(pressure(problem, x, weights)).all()
            and self._is_regular(x, weights)
        ):
            return outcome
        why = (
            "no multipliers exist here, as a gradient is infinite or the constraints are degenerate"
        )
        if outcome.proved:
            return replace(outcome, multipliers=None, notes=[*outcome.notes, why])
        message = problem.say("a local minimum: no feasible way down was found; ") + why
        return replace(outcome, multipliers=None, message=message)

    def _is_regular(self, x: Array, weights: Array) -> bool:
        """Whether the constraints pull the same wherever they are met as well as at x.

        At x^2 <= 0 they do not: the nearer x is to 0, the larger the multiplier that it needs.
        """
        problem, constraints, size = self.problem, self.problem.constraints, self.problem.size(x)
        assert constraints
        entries = np.nan_to_num(constraints.entries(x))
        doubts = np.abs(constraints.values(x)) + EPSILON * constraints.sizes(x)
        slopes = constraints.change(entries * entries, size * size)
        shares = np.nan_to_num(np.sign(weights) * doubts / slopes, posinf=0, neginf=0)
        step = 16 * size**2 * constraints.pull(entries, shares)  # so that floats can take it
        pull = constraints.pull(np.abs(entries), np.abs(weights))
        change = constraints.pull(constraints.entries(problem.clip(x + step)) - entries, weights)
        return not (np.abs(change) * size).max() > (pull * size).max()


def _withdrawn(outcome: Outcome, reason: str) -> Outcome:
    message = f"{reason}; try another start, or add bounds"
    return Outcome(outcome.x, Status.STALLED, message, outcome.method)
