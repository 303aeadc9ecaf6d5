"""The verdict on the end point of any method, which is what makes `success` mean a minimum."""

from contextlib import suppress
from itertools import count

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.optimality.kkt import Conditions
from symgd.optimality.local_search import LocalSearch, Start, strict_minimum
from symgd.problem import Outcome, Problem, Stop
from symgd.result import Status
from symgd.solvers.linalg import RESOLVED, SMALL

_ENDLESS = (Status.UNBOUNDED, Status.NOT_ATTAINED)


def judge(problem: Problem, x: Array) -> Outcome:
    """Whether x is a minimum: it is if the local solver, set down there, stays there.

    A point that is still on a slope gets `step_limit`, for the caller to explain.
    """
    value, gradient = problem.objective.value_and_gradient(x)
    step = -100 * np.sign(gradient) * problem.allowance(x)
    # Beside a maximum f is lower too, but by more than the gradient accounts for.
    if _lower_at(problem, x, value, step, most=-2 * float(gradient @ step)):
        return _on_slope(problem, x, gradient)  # seen without building the Hessian
    at = Conditions(problem, x)
    if outcome := strict_minimum(at):
        return outcome
    level = problem.negligible(x, at.step)
    if not level and any(_lower_at(problem, x, value, k * at.step) for k in (1, 0.1)):
        return _on_slope(problem, x, gradient, at)

    end = _solver_from(problem, at)
    if end.status is Status.CONVERGED and not _is_better(problem, at, end.x, beyond_noise=True):
        return Outcome(x, end.status, end.message)
    # The last stretch to a flat minimum is many Newton steps long, but not this many.
    far = problem.distance(x, end.x - x) > 30 * problem.distance(x, at.step)
    leads_away = end.status in _ENDLESS or (far and _is_better(problem, at, end.x))
    if level and leads_away and not at.held.all():
        message = problem.say(
            "the gradient is zero, but this is no minimum: f is lower {where}; "
            "start a little to one side, or use method auto",
            where=f"at {problem.layout.show(end.x, 4)}" if far else "farther on",
        )
        return Outcome(x, Status.STATIONARY, message)
    if end.status in (*_ENDLESS, Status.STALLED):
        return Outcome(x, end.status, end.message)
    return _on_slope(problem, x, gradient, at)


def _is_better(problem: Problem, at: Conditions, y: Array, beyond_noise: bool = False) -> bool:
    """Whether y is lower, and far enough from the point for that to matter, or over a jump."""
    fall = at.value - problem.objective.value(y)
    if problem.negligible(at.x, y - at.x):
        reach = 1000 * problem.allowance(at.x)
        smoothly = (np.abs(at.gradient) + at.stiffness * reach) @ reach
        return bool(fall > smoothly + 1e-9 * abs(at.value))
    if not beyond_noise:
        return fall > 0
    # Where values tie, the solver's slopes still know better, unless the floor is level.
    return fall > problem.objective.noise(at.x) or not at.flat_axes


def _lower_at(problem: Problem, x: Array, value: float, step: Array, most: float = np.inf) -> bool:
    trial = problem.clip(x + step)
    lower = most >= value - problem.objective.value(trial) > 1e-10 * abs(value)
    return lower and not problem.negligible(x, trial - x)


def _solver_from(problem: Problem, at: Conditions) -> Outcome:
    """Where the local solver ends, or the first clearly better point that it passes."""
    lowest = at.value - 1e-10 * abs(at.value)

    def visit(y: Array) -> None:
        if problem.distance(at.x, y - at.x) > 1e-3 and problem.objective.value(y) < lowest:
            raise Stop(y)

    try:
        return LocalSearch(problem)(Start(at.x), visit)
    except Stop as better:
        return Outcome(better.args[0], Status.STEP_LIMIT, "")


def _on_slope(problem: Problem, x: Array, gradient: Array, at: Conditions | None = None) -> Outcome:
    message = f"the gradient there is {np.abs(gradient).max():.3g}"
    if at and at.least_curvature > RESOLVED and at.step.any():
        remaining = np.abs(problem.clip(x + at.step) - x).max()
        message += f", and a Newton step would still move {remaining:.2g}"
    return Outcome(x, Status.STEP_LIMIT, message)


def endless(problem: Problem, x: Array) -> Outcome | None:
    """The verdict that there is no minimum ahead of x, if a short search reaches it."""
    steps = count(1)

    def visit(y: Array) -> None:
        if next(steps) > (1000 if len(x) <= SMALL else 20):
            raise Stop

    with suppress(Stop):
        if (end := LocalSearch(problem)(Start(x), visit)).status in _ENDLESS:
            return Outcome(x, end.status, end.message)
    return None
