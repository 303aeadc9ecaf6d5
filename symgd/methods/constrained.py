"""General constraints: SciPy's SLSQP finds a point, and an augmented Lagrangian tests it.

The Lagrangian is at most f on the feasible set, and equals it at a point that meets the conditions
of Karush, Kuhn and Tucker. So if that point is a minimum of the Lagrangian it is one of the
problem, and the unconstrained verdict serves for both.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.graph.nodes import ZERO
from symgd.methods.curvature import survey
from symgd.methods.descent import descend
from symgd.methods.feasibility import FEASIBLE, TOUCHING, Constraints, Lagrangian
from symgd.methods.quadratic import finite
from symgd.methods.settling import in_bowl, settle, tidy
from symgd.problem import DENSE, Mask, Outcome, Problem, Search, finish, last
from symgd.report import show_list
from symgd.result import Constraint, Status

_RUNAWAY = 1e9
_AGREED = 1e-11
_RAN_OFF = "the variables ran off, and no minimum is confirmed; try a nearer start, or add bounds"
_UNCONFIRMED = (
    "this is the best feasible point found, but the search could not confirm it, as happens where "
    "constraints meet in a cusp, or f spans many powers of ten; try another start, or rescale"
)


def constrained(
    problem: Problem, relations: Sequence[Constraint], x: Array, spare_starts: Iterable[Array]
) -> Search:
    """Go from x to a constrained minimum. The spare starts serve only to find a feasible point."""
    constraints = Constraints(problem, relations)
    iterates = _slsqp(constraints, x)
    if not iterates:
        nearer = _by_penalty(constraints, x)
        iterates = _slsqp(constraints, nearer)
    if not iterates:
        feasible = _least_violating(constraints, [x, nearer, *spare_starts])
        if constraints.violation(feasible) > FEASIBLE:
            yield feasible
            return _infeasible(constraints, feasible)
        iterates = _slsqp(constraints, feasible) or [feasible]
    yield from iterates
    outcome = yield from _method_of_multipliers(constraints, iterates[-1], x)
    return replace(outcome, method="slsqp" if len(x) <= DENSE else "augmented-lagrangian")


def _height(problem: Problem, x: Array) -> float:
    """How much f changes as the variables change by their own size."""
    size, objective = problem.size(x), problem.objective
    rise, bend = np.abs(objective.gradient(x)) @ size, np.abs(objective.hessp(x, size)) @ size
    return float(np.nan_to_num(max(rise, 1e-3 * bend), posinf=0)) or 1.0


def _slsqp(constraints: Constraints, x: Array) -> list[Array]:
    """SciPy's iterates on the scaled problem, or none if they do not end somewhere feasible."""
    if len(x) > DENSE:
        return []
    from scipy.optimize import Bounds, minimize

    problem = constraints.problem
    iterates: list[Array] = []
    size, height, scales = problem.size(x), _height(problem, x), constraints.scales(x)

    def objective(z: Array) -> tuple[float, Array]:
        value, gradient = problem.objective.value_and_gradient(problem.clip(z * size))
        return value / height if value < math.inf else 1e30, finite(gradient * size / height)

    def group(kind: str, rows: Mask) -> dict[str, object]:
        def room(z: Array) -> Array:
            return -np.fmin(constraints.evaluate(z * size)[0] / scales, 1e10)[rows]

        def jacobian(z: Array) -> Array:
            return -finite(constraints.evaluate(z * size)[1] * size / scales[:, None])[rows]

        return {"type": kind, "fun": room, "jac": jacobian}

    kinds = {"eq": constraints.equal, "ineq": ~constraints.equal}
    found = minimize(
        objective,
        x / size,
        jac=True,
        method="SLSQP",
        bounds=Bounds(problem.low / size, problem.high / size),
        constraints=[group(kind, rows) for kind, rows in kinds.items() if rows.any()],
        callback=lambda z: iterates.append(problem.clip(z * size)),
        options={"ftol": 1e-14, "maxiter": 300},
    )
    end = problem.clip(found.x * size)
    usable = problem.distance(x, end - x) < _RUNAWAY and constraints.violation(end) < TOUCHING
    if not (usable and math.isfinite(problem.objective.value(end))):
        return []
    on_the_way = takewhile(lambda point: not problem.negligible(end, point - end), iterates)
    return [*(point for point in on_the_way if np.isfinite(point).all()), end]


def _by_penalty(constraints: Constraints, x: Array) -> Array:
    """A nearly feasible point that is low in f, for where SLSQP cannot get going."""
    problem = constraints.problem
    lagrangian, height = Lagrangian(constraints, problem.objective.root, x), _height(problem, x)
    for weight in (1e1, 1e3, 1e5):
        lagrangian.tune(np.zeros(len(constraints.equal)), weight * height)
        y = last(islice(descend(lagrangian.problem, x), 2000), x)
        x = y if problem.distance(x, y - x) < _RUNAWAY else x
    return x


def _least_violating(constraints: Constraints, starts: Sequence[Array]) -> Array:
    penalty, ends = Lagrangian(constraints, ZERO, starts[0]).problem, []
    for start in starts:
        ends.append(x := finish(settle(penalty, start)).x)
        if constraints.violation(x) <= FEASIBLE and math.isfinite(
            constraints.problem.objective.value(x)
        ):
            return x
    return min(ends, key=lambda x: np.nan_to_num(penalty.objective.value(x), nan=np.inf))


def _infeasible(constraints: Constraints, x: Array) -> Outcome:
    misses = constraints.misses(x)
    broken = constraints.listed(misses, misses > FEASIBLE * constraints.scales(x))
    message = (
        f"no start led to a feasible point; the nearest misses {show_list(broken)}; "
        "check the constraints and bounds for a conflict"
    )
    return Outcome(x, Status.INFEASIBLE, message, "feasibility search")


def _method_of_multipliers(constraints: Constraints, x: Array, start: Array) -> Search:
    """It has nothing to do, but give the verdict, if x is already the answer."""
    problem, value = constraints.problem, constraints.problem.objective.value
    lagrangian, height = Lagrangian(constraints, problem.objective.root, x), _height(problem, x)
    multipliers = constraints.multipliers(x, problem.objective.gradient(x))
    weight, error, runaways = 100 * height, math.inf, 0
    fallback = constraints.restored(x)
    for _ in range(40):
        lagrangian.tune(multipliers, weight)
        outcome = finish(settle(lagrangian.problem, x))
        y = outcome.x
        if outcome.status in (Status.UNBOUNDED, Status.NOT_ATTAINED):
            # A soft penalty can be outrun. A way that stays open as it stiffens is feasible.
            runaways, weight = runaways + 1, 100 * weight
            if runaways > 2 and constraints.violation(y) < 1e-4:
                return replace(outcome, x=y if constraints.violation(y) < FEASIBLE else fallback)
            continue
        before, (multipliers, error) = error, lagrangian.update(y)
        if not problem.negligible(x, y - x):
            yield y
        agreed = error < _AGREED and problem.distance(y, constraints.correction(y)) < 1e-8
        if agreed and outcome.status is Status.CONVERGED:
            # Far out, probes cannot tell a minimum from the tail of a valley with no end.
            far = problem.distance(start, y - start) > 1e6
            if far and not in_bowl(lagrangian.problem, survey(lagrangian.problem, y)):
                return Outcome(y, Status.STALLED, _RAN_OFF)
            return _solved(constraints, y, multipliers)
        restored = constraints.restored(y)
        if constraints.violation(restored) < 1e-15 and value(restored) < value(fallback):
            fallback = restored
        if error > max(0.1 * before, _AGREED):
            weight = min(10 * weight, 1e13 * height)
        x = y
    return Outcome(fallback, Status.STALLED, _UNCONFIRMED)


def _solved(constraints: Constraints, x: Array, multipliers: Array) -> Outcome:
    problem = constraints.problem
    x = tidy(problem, constraints.restored(x), constraints.violation)
    message = problem.say(
        "a local minimum: the constraints hold to {miss:.2g}, their multipliers balance the "
        "gradient, and no feasible way down was found",
        miss=constraints.misses(x).max(),
    )
    return Outcome(x, Status.CONVERGED, message, multipliers=multipliers)
