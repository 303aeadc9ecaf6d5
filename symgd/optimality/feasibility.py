"""Whether a point meets the constraints, and the way to one that does."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.graph import ops
from symgd.graph.indices import array, total
from symgd.graph.nodes import ZERO
from symgd.lagrangian import Mask
from symgd.optimality.kkt import unit_rows
from symgd.problem import Problem, last
from symgd.solvers.descent import Descent
from symgd.solvers.linalg import SMALL, Matrix, direct
from symgd.solvers.quadratic import finite

HELD = 1e-7  # the share of the size of its terms by which a constraint may be missed
_FARTHEST = 10.0  # times the size of the variables: a longer step is no correction


def missed(problem: Problem, x: Array) -> Mask:
    """The rows that do not hold. A miss is measured against the size of the row's own terms.

    Where those all vanish, as in sin(x) = 0, it must be tiny, and no worse with the dust swept off
    the variables. A gradient may be huge, as at a pole, so it only ever tightens that test.
    """
    if not (constraints := problem.constraints):
        return np.empty(0, bool)
    misses = constraints.misses(x)
    fails = ~(misses <= HELD * constraints.sizes(x))
    if not fails.any():
        return fails
    entries = np.abs(finite(constraints.entries(x)))
    reach = constraints.change(entries, problem.size(x))
    barely = fails & constraints.homogeneous & (misses <= HELD * np.minimum(reach, 1))
    needed = constraints.pull(entries, barely.astype(float)) > 0
    swept = np.where(needed & (np.abs(x) < HELD * problem.unit), 0.0, x)
    return fails & ~(barely & np.isfinite(constraints.misses(swept)).all())


def violation(problem: Problem, x: Array, rows: Mask, exact: Mask | bool = False) -> Array:
    """How far some rows are from holding, as a share of what rounding works on.

    Those that are `exact` count as equalities.
    """
    constraints = problem.constraints
    assert constraints
    misses = np.where(exact, np.abs(constraints.values(x)), constraints.misses(x)) * rows
    if not misses.any():
        return misses
    blur = np.abs(x) + EPSILON * problem.unit
    reach = constraints.sizes(x) + constraints.change(np.abs(finite(constraints.entries(x))), blur)
    return np.where(misses == 0, 0.0, np.fmin(misses / reach, np.inf))


def is_swamped(problem: Problem, x: Array) -> bool:
    """Whether x is so far out that its own rounding moves a constraint by more than is allowed."""
    if not (constraints := problem.constraints):
        return False
    blur = EPSILON * constraints.change(np.abs(constraints.entries(x)), np.abs(x))
    return not (blur <= HELD * constraints.sizes(x)).all()


def restored(
    problem: Problem, x: Array, binding: Mask, held: Mask, steps: int = 12
) -> Array | None:
    """A point near x that meets the constraints to rounding, by the shortest Newton steps."""
    constraints, everything, before = problem.constraints, np.ones(len(binding), bool), math.inf
    assert constraints
    longest = _FARTHEST
    for _ in range(steps):
        shares = violation(problem, x, everything, binding)
        if (worst := shares.max()) <= 4 * EPSILON or before / 2 < worst <= 1000 * EPSILON:
            return x
        if held.all() or worst == math.inf:
            break
        known, binding, before = binding.sum(), binding | (shares > 0), worst
        y = x + _shortest_step(problem, x, binding, ~held)
        move = problem.distance(x, y - x)
        if not move < (longest if binding.sum() == known else _FARTHEST):
            return x if worst <= 1000 * EPSILON else None
        x = problem.clip(y)
        held, longest = held | (x != y), 0.9 * move if (x == y).all() else _FARTHEST
    return None


def _shortest_step(problem: Problem, x: Array, binding: Mask, free: Mask) -> Array:
    """The one that meets some rows to first order."""
    constraints, size, step = problem.constraints, problem.size(x), np.zeros(len(x))
    assert constraints
    rows, lengths = unit_rows(problem, finite(constraints.entries(x)), size, binding, free)
    places = np.arange(n := rows.shape[1])
    system = direct(Matrix(places, places, np.ones(n), (n, n)), rows)
    step[free] = system.solve(np.zeros(n), constraints.values(x)[binding] / lengths)[0]
    return size * step


def least_violating(problem: Problem, x: Array, spare_starts: Iterable[Array]) -> Array:
    """The first feasible point that least squares lead to from some starts, or else the nearest."""
    constraints = problem.constraints
    assert constraints
    reach = constraints.change(np.abs(finite(constraints.entries(x))), problem.size(x))
    weights = constraints.each(1 / np.where((reach > 0) & (reach < 1e100), reach, 1.0))
    root, parameters = ZERO, {}
    for k, ((excess, axes, equality), own) in enumerate(
        zip(constraints.groups, weights, strict=True)
    ):
        parameters[weight := array(f"#row{k}", axes)] = own if axes else own.item()
        root += total((weight * (excess if equality else ops.RELU(excess))) ** 2, axes)
    squares = replace(problem, objective=problem.objective.like(root, parameters), constraints=None)
    ends = []
    for start in (
        x,
        *islice(spare_starts, 0 if constraints.are_linear else 12 if len(x) <= SMALL else 1),
    ):
        ends.append(y := last(islice(Descent(squares, start), 2000), start))
        exact = restored(problem, y, constraints.equal, problem.low == problem.high)
        y = y if exact is None else exact
        if not missed(problem, y).any() and math.isfinite(problem.objective.value(y)):
            return y
    return min(ends, key=lambda y: np.nan_to_num(squares.objective.value(y), nan=np.inf))


def is_contradictory(problem: Problem, x: Array) -> bool:
    """Whether the simplex method shows that linear constraints cannot all hold."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    constraints = problem.constraints
    assert constraints
    rows, everything = np.ones(len(constraints), bool), np.ones(len(x), bool)
    jacobian, lengths = unit_rows(
        problem, constraints.entries(x), problem.size(x), rows, everything
    )
    limits = -constraints.values(x) / lengths
    linear = LinearConstraint(
        jacobian.sparse(), np.where(constraints.equal, limits, -np.inf), limits
    )
    box = Bounds(*((end - x) / problem.size(x) for end in (problem.low, problem.high)))
    return bool(milp(np.zeros(len(x)), constraints=linear, bounds=box).status == 2)
