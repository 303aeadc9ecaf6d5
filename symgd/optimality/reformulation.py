"""A problem in another form, and the plainest case: constraints that are only bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.patterns import Places
from symgd.function import Function
from symgd.graph.indices import LOAD, count
from symgd.graph.nodes import ZERO, Node, walk
from symgd.graph.structure import terms
from symgd.lagrangian import Constraints, Mask, Rows
from symgd.problem import Outcome, Problem


@dataclass(frozen=True)
class Reformulation:
    """`lift` takes a point of the `outer` problem to one of the `inner`, and `drop` takes it back.

    The outer variables and rows come first among the inner.
    """

    outer: Problem
    inner: Problem
    lift: Callable[[Array], Array]
    drop: Callable[[Array], Array]

    def posed(self, outer: Problem, z: Array) -> Problem:
        """The inner problem, with the units of a run of the outer from z."""
        added = np.abs(z[len(outer.unit) :])
        shared = min(added.max(initial=0) or 1, 1)
        unit = np.append(outer.unit, np.full(len(added), shared))
        return replace(self.inner, unit=unit, original=lambda y: outer.original(self.drop(y)))

    def inner_multipliers(self, multipliers: Array) -> Array | None:
        return None

    def carried_back(self, outcome: Outcome) -> Outcome:
        known = outcome.multipliers is not None and self.outer.constraints
        multipliers = outcome.multipliers[: len(self.outer.constraints)] if known else None  # type: ignore[index,arg-type]
        return replace(outcome, x=self.drop(outcome.x), multipliers=multipliers)


@dataclass(frozen=True)
class Presolved(Reformulation):
    """Each row that is not `kept` has become a bound on the variable at its place."""

    kept: Mask
    places: Places
    weights: Array
    limits: Array

    def inner_multipliers(self, multipliers: Array) -> Array:
        return multipliers[self.kept]

    def carried_back(self, outcome: Outcome) -> Outcome:
        x, problem, multipliers = outcome.x, self.inner, np.zeros(len(self.kept))
        pressure = problem.objective.gradient(x)
        if constraints := problem.constraints:
            if outcome.multipliers is None:
                return outcome
            multipliers[self.kept] = outcome.multipliers
            pressure = pressure + constraints.pull(constraints.entries(x), outcome.multipliers)
        assert self.outer.constraints
        pushes, equal = -pressure[self.places] / self.weights, self.outer.constraints.equal
        fits = np.flatnonzero((x[self.places] == self.limits) & ((pushes > 0) | equal[~self.kept]))
        first = fits[np.unique(self.places[fits], return_index=True)[1]]
        multipliers[np.flatnonzero(~self.kept)[first]] = pushes[first]
        return replace(outcome, multipliers=multipliers)


def presolved(problem: Problem) -> Presolved | None:
    """Constraints such as x >= 0 and x[0] = 1 as bounds, which are cheaper and met exactly."""
    if not (constraints := problem.constraints):
        return None
    simple = [is_bound(group, problem.objective) for group in constraints.groups]
    if not any(simple):
        return None
    groups = [
        [g for g, s in zip(constraints.groups, simple, strict=True) if s is k]
        for k in (True, False)
    ]
    low, high, places, weights, limits = bounds_from(problem, groups[0])
    if not ((low <= high).all() and np.isfinite(limits).all()):
        return None
    inner = with_rows(problem, problem.objective, groups[1], low, high)

    def lift(x: Array) -> Array:
        on_bounds = inner.clip(x)
        if np.isfinite(problem.objective.value(on_bounds)):
            return on_bounds
        room = np.minimum(inner.size(on_bounds), (high - low) / 2)
        return np.where(on_bounds == x, x, x.clip(low + room, high - room))

    return Presolved(
        problem,
        inner,
        lift,
        np.asarray,
        np.repeat(np.logical_not(simple), constraints.lengths),
        places,
        weights,
        limits,
    )


def with_rows(
    problem: Problem, objective: Function, rows: Sequence[Rows], low: Array, high: Array
) -> Problem:
    constraints = Constraints(objective, rows) if rows else None
    return replace(problem, objective=objective, constraints=constraints, low=low, high=high)


def is_bound(rows: Rows, objective: Function) -> bool:
    return _as_bound(rows.excess, objective) is not None


def _as_bound(excess: Node, objective: Function) -> tuple[Node, Node, Node] | None:
    """An excess as weight*variable + rest."""
    found, rest, inputs = None, ZERO, objective.input_set
    for weight, term in terms(excess, most_steps=16):
        if (term.args[0] if term.op is LOAD else term) in inputs and not found:
            found = weight, term
        elif term.constant or inputs.isdisjoint(walk([term])):
            rest += weight * term
        else:
            return None
    return found and (*found, rest)


def bounds_from(
    problem: Problem, groups: Sequence[Rows]
) -> tuple[Array, Array, Places, Array, Array]:
    """The bounds, narrowed by some rows; and the place, the weight and the limit of each row."""
    objective, nodes, axes = problem.objective, list[Node](), [group.axes for group in groups]
    for part in zip(*(_as_bound(group.excess, objective) or () for group in groups), strict=True):
        nodes += part
    values = objective.values(nodes, axes * 3)(np.arange(objective.size, dtype=float))
    weights, positions, rest = np.reshape(values, (3, -1))
    places, limits = positions.astype(np.intp), -rest / weights + 0.0
    equal = np.repeat([group.equality for group in groups], [*map(count, axes)])
    low, high = problem.low.copy(), problem.high.copy()
    np.fmax.at(low, places, np.where(equal | (weights < 0), limits, -np.inf))
    np.fmin.at(high, places, np.where(equal | (weights > 0), limits, np.inf))
    return low, high, places, weights, limits
