"""The audit: each claim about an end point, checked afresh against the problem as written."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.arithmetic.intervals import enclosure
from symgd.arithmetic.precise import precisely
from symgd.function import Evaluate
from symgd.graph.indices import INDEX, LARGEST, LOAD, LOGSUMEXP, TOTAL, count, reduced, total
from symgd.graph.nodes import LOG, SYMBOL, ZERO, Node, rebuild, rewrite, walk
from symgd.graph.structure import symbols, terms
from symgd.graph.tape import Tape
from symgd.methods.feasibility import Constraints
from symgd.methods.softening import is_smooth
from symgd.problem import DENSE, Mask, Outcome, Problem
from symgd.report import show_list, show_number
from symgd.result import Constraint, Status

Gradient: TypeAlias = Callable[[Array], Array]

HELD = 1e-7  # the share of the size of its terms by which a constraint may be missed
BALANCED = 1e-4  # the share of the gradient that multipliers may leave over
_FAINT = 1e6  # times the rounding of f: a gradient that changes f by less may have few digits
_RADII = (1e-3, 1e-6, 1e-9)  # relative, at which a gradient that is left over is followed
_AMPLIFIED = 16  # times a step the size of rounding, so that floats can take it
_CLAIM_FEASIBLE = (Status.CONVERGED, Status.UNBOUNDED, Status.NOT_ATTAINED, Status.STALLED)


class Audit:
    def __init__(self, problem: Problem, relations: Sequence[Constraint] = ()) -> None:
        self.problem, self.relations = problem, relations

    def checked(self, outcome: Outcome) -> Outcome:
        """The outcome, with any claim that does not hold withdrawn."""
        problem, x, status = self.problem, outcome.x, outcome.status
        missed = self.missed(x)
        if missed and status in _CLAIM_FEASIBLE:
            return _withdrawn(outcome, f"the search ended where it misses {show_list(missed)}")
        if status is Status.INFEASIBLE and not missed and math.isfinite(problem.objective.value(x)):
            return _withdrawn(outcome, "the search ended here, and the constraints hold")
        if status is Status.UNBOUNDED and self._is_bounded:
            return _withdrawn(outcome, problem.say("f is bounded, but no minimum was reached"))
        if status is not Status.CONVERGED:
            return outcome
        if not math.isfinite(problem.objective.value(x)):
            return _withdrawn(outcome, "the search ended where f is not finite")
        return outcome if outcome.multipliers is None else self._with_true_multipliers(outcome)

    def missed(self, x: Array) -> list[str]:
        """Each constraint that does not hold, and by how much."""
        if not self.relations:
            return []
        misses, holds, barely = self._standing(x)
        if barely.any():  # then the variables that those need at 0 must do as well there
            needed = np.nan_to_num(self._constraints.evaluate(x)[1][barely]).any(axis=0)
            zeroed = np.where(needed & (np.abs(x) < HELD * self.problem.unit), 0.0, x)
            holds |= barely & np.isfinite(self._constraints.misses(zeroed)).all()
        return [] if holds.all() else self._constraints.listed(misses, ~holds)

    def _standing(self, x: Array) -> tuple[Array, Mask, Mask]:
        """Each miss, whether it is small beside its own terms, and else whether they all vanish.

        A gradient may be huge, as at a pole, so it only ever tightens the second test.
        """
        misses = self._constraints.misses(x)
        holds = misses <= HELD * np.nan_to_num(self._sizes(x), posinf=0)
        if holds.all():
            return misses, holds, ~holds
        tiny = misses <= HELD * np.minimum(self._constraints.scales(x), 1)
        return misses, holds, tiny & self._homogeneous & ~holds

    def multipliers(self, outcome: Outcome) -> dict[str, Any]:
        """Those of the constraints and bounds that a checked minimum touches, where they exist."""
        problem, x, weights = self.problem, outcome.x, outcome.multipliers
        if outcome.status is not Status.CONVERGED or not (problem.bounded or self.relations):
            return {}
        found: dict[str, Any] = {}
        if weights is not None:
            # For an equality, it is the rate at which the best value grows with the right side.
            signed = weights * np.where(self._constraints.equal & (not problem.maximizing), -1, 1)
            touched = self._constraints.touching(x, HELD)
            parts = map(self._constraints.each, (np.where(touched, signed, 0.0), touched))
            for c, values, active in zip(self.relations, *parts, strict=True):
                if active.any():
                    found[c.text] = found.get(c.text, 0.0) + (values if c.shape else float(values))
        elif self.relations and self._constraints.touching(x, HELD).any():
            return {}
        pressure = self._pressure(x, weights)
        for k in np.flatnonzero((x <= problem.low) | (x >= problem.high))[:DENSE].tolist():
            lower = x[k] <= problem.low[k] and (pressure[k] >= 0 or x[k] < problem.high[k])
            text = f"{problem.layout.name(k)} {'>=' if lower else '<='} {show_number(x[k])}"
            if math.isfinite(push := float(pressure[k] if lower else -pressure[k])):
                found[text] = found.get(text, 0.0) + max(push, 0.0)
        return found

    @cached_property
    def _constraints(self) -> Constraints:
        return Constraints(self.problem, self.relations)

    @cached_property
    def _sizes(self) -> Evaluate:
        sizes = [_size_of_terms(c.excess) for c in self.relations]
        return self.problem.objective.values(sizes, self._constraints.axes)

    @cached_property
    def _homogeneous(self) -> Mask:
        """Which constraints have no constant term."""
        problem = self.problem

        def is_constant(term: Node) -> bool:
            return not any(problem.layout.holds(node.data) for node in symbols([term]))

        parts = ([abs(t) for _, t in terms(c.excess) if is_constant(t)] for c in self.relations)
        sizes = problem.objective.values(
            [sum(some, ZERO) for some in parts], self._constraints.axes
        )
        return np.equal(sizes(problem.unit), 0)  # type: ignore[no-any-return]

    @cached_property
    def _is_bounded(self) -> bool:
        """Whether intervals give the objective a floor."""
        problem = self.problem
        (root,) = rewrite([problem.objective.root], _sum_as_product)
        opaque = {node for node in walk([root]) if node.op.free}
        leaves = [n for n in walk([root], opaque) if n in opaque or n.op in (SYMBOL, INDEX)]
        ends = np.array([self._range(leaf) for leaf in leaves]).reshape(-1, 2, 1)
        (heights,) = enclosure([root], leaves)(ends[:, 0], ends[:, 1])
        return bool(heights.low[0] > -math.inf)

    def _range(self, leaf: Node) -> tuple[float, float]:
        problem, data = self.problem, self.problem.objective.data
        source = leaf.args[0] if leaf.op is LOAD else leaf
        if source.op is not SYMBOL:
            return (0, source.data.size - 1) if source.op is INDEX else (-math.inf, math.inf)
        if data and source.data in data.arrays:
            return data.arrays[source.data].min(), data.arrays[source.data].max()
        place = problem.layout.place(source.data)
        return np.min(problem.low[place]), np.max(problem.high[place])

    def _pressure(self, x: Array, weights: Array | None) -> Array:
        """The gradient of the Lagrangian."""
        gradient = self.problem.objective.gradient(x)
        return gradient if weights is None else gradient + self._pull(x, weights)

    def _pull(self, x: Array, weights: Array) -> Array:
        used = weights != 0
        return np.asarray(weights[used] @ self._constraints.evaluate(x)[1][used])

    def _faint_gradient(self, x: Array) -> Gradient | None:
        """Where f is too level for floats, as exp(-1000) is: its gradient by mpmath, rescaled."""
        objective, size = self.problem.objective, self.problem.size(x)
        aslant = np.cos(np.arange(len(x)))  # along no axis in particular
        points = x, x + aslant * self.problem.allowance(x)
        visible = _FAINT * (objective.noise(x) + sys.float_info.min)
        faint = all((np.abs(objective.gradient(y)) * size <= visible).all() for y in points)
        if not faint or objective.root.constant or (f := objective.written_out) is None:
            return None
        evaluate = precisely(Tape(f.inputs, f.gradient_nodes))
        # Where even mpmath sees no slope, nothing is known.
        unit = max(abs(partial) for y in points for partial in evaluate(y.tolist())) or math.nan
        return lambda y: np.array([float(partial / unit) for partial in evaluate(y.tolist())])

    def _left_over(
        self, x: Array, weights: Array, gradient_at: Gradient, share: float = BALANCED
    ) -> tuple[Array, bool]:
        """What multipliers leave of the gradient, and whether that is next to nothing."""
        problem, size, gradient = self.problem, self.problem.size(x), gradient_at(x)
        pressure = gradient + self._pull(x, weights)
        left = np.where(problem.held(x, pressure), 0.0, pressure)
        room = share * np.nan_to_num(np.abs(gradient) * size, posinf=0).max()
        if not (np.abs(left) * size <= room).all():
            # Where no constraint presses, the gradient is measured against its loss downhill.
            uphill = np.sign(np.nan_to_num(left))
            below = problem.clip(x - uphill * problem.allowance(x))
            lost = uphill * (gradient - gradient_at(below))
            room += np.nan_to_num(lost * size, posinf=0).max(initial=0)
        return left, bool((np.abs(left) * size <= room).all())

    def _with_true_multipliers(self, outcome: Outcome) -> Outcome:
        problem, x, weights = self.problem, outcome.x, outcome.multipliers
        assert weights is not None
        left, balanced = self._left_over(x, weights, problem.objective.gradient)
        roots = [problem.objective.root, *(c.excess for c in self.relations)]
        smooth = all(map(is_smooth, roots))
        faint = self._faint_gradient(x) if smooth and not outcome.proved else None
        if (faint or not balanced) and smooth and self._has_multipliers(x):
            best = self._constraints.multipliers(x, (faint or problem.objective.gradient)(x))
            share = problem.tol if faint else BALANCED  # no search has vouched for a faint one
            if self._left_over(x, best, faint or problem.objective.gradient, share)[1]:
                weights, balanced = weights if faint else best, True
            elif not outcome.proved:
                reason = "no multipliers are seen to balance the gradient; f may be too level here"
                return _withdrawn(outcome, reason)
        if not balanced and not outcome.proved and (y := self._lower_nearby(x, left)) is not None:
            where = problem.layout.show(y, 4)
            return _withdrawn(outcome, problem.say("f is lower at {y}, which is feasible", y=where))
        at_kink = not balanced and np.isfinite(left).all() and not smooth
        if (balanced or at_kink) and self._is_regular(x, weights):
            return replace(outcome, multipliers=weights)
        why = (
            "no multipliers exist here, as a gradient is infinite or the constraints are degenerate"
        )
        if outcome.proved:
            return replace(outcome, multipliers=None, notes=[*outcome.notes, why])
        message = problem.say("a local minimum: no feasible way down was found; ") + why
        return replace(outcome, multipliers=None, message=message)

    def _has_multipliers(self, x: Array) -> bool:
        """Whether Lagrange's theorem promises them to a minimum at x."""
        return bool(
            np.isfinite(self.problem.objective.gradient(x)).all()
        ) and self._constraints.are_independent(x)

    def _is_regular(self, x: Array, weights: Array) -> bool:
        """Whether the constraints pull the same wherever they are met as well as at x.

        At x^2 <= 0 they do not: the nearer x is to 0, the larger the multiplier that it needs.
        """
        values, jacobian = self._constraints.evaluate(x)
        used, size = weights != 0, self.problem.size(x)
        doubt = np.sign(weights) * (np.abs(values) + EPSILON * np.array(self._sizes(x)))
        if not used.any() or not np.isfinite([*doubt[used], *jacobian[used].ravel()]).all():
            return not used.any()
        step = size * np.linalg.lstsq(jacobian[used] * size, doubt[used], rcond=0)[0]
        pull = self._pull(x, weights)
        change = self._pull(self.problem.clip(x + _AMPLIFIED * step), weights) - pull
        return not (np.abs(change) * size).max() > (np.abs(pull) * size).max()

    def _lower_nearby(self, x: Array, left: Array) -> Array | None:
        """A feasible point that is lower, down the gradient that the multipliers leave over."""
        problem, size = self.problem, self.problem.size(x)
        way = -np.nan_to_num(left * size)
        if not way.any():
            return None
        level = problem.objective.value(x)
        level -= max(16 * problem.objective.noise(x), 1e-12 * abs(level))
        for radius in _RADII:
            y = self._constraints.restored(
                problem.clip(x + radius * size * (way / np.abs(way).max()))
            )
            as_feasible = self._constraints.violation(y) <= max(
                self._constraints.violation(x), 4 * EPSILON
            )
            moved = problem.distance(x, y - x) > BALANCED * radius  # and not just back to x
            if moved and as_feasible and problem.objective.value(y) < level and not self.missed(y):
                return y
        return None


def _withdrawn(outcome: Outcome, reason: str) -> Outcome:
    message = f"{reason}; try another start, or add bounds"
    return Outcome(outcome.x, Status.STALLED, message, outcome.method)


def _size_of_terms(root: Node) -> Node:
    def size(term: Node) -> Node:
        return total(_size_of_terms(term.args[0]), reduced(term)) if term.op is TOTAL else abs(term)

    return sum((abs(weight) * size(term) for weight, term in terms(root)), ZERO)


def _sum_as_product(node: Node, args: tuple[Node, ...]) -> Node:
    """For intervals, each term of a sum is anywhere in the range of all of them."""
    if node.op not in (TOTAL, LARGEST, LOGSUMEXP):
        return rebuild(node, args)
    body, terms = args[0], count(reduced(node))
    return terms * body if node.op is TOTAL else body if node.op is LARGEST else body + LOG(terms)
