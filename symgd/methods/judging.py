"""The verdict on the end point of any method, which is what makes `success` mean a minimum."""

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.methods.curvature import Shape, survey
from symgd.methods.settling import in_bowl, settle
from symgd.problem import DENSE, Outcome, Problem
from symgd.result import Status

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
    shape = survey(problem, x)
    if outcome := in_bowl(problem, shape):
        return outcome
    level = problem.negligible(x, shape.step)
    if not level and any(_lower_at(problem, x, value, k * shape.step) for k in (1, 0.1)):
        return _on_slope(problem, x, gradient, shape)

    end = _solver_from(problem, shape)
    if end.status is Status.CONVERGED and not _is_better(problem, shape, end.x, beyond_noise=True):
        return Outcome(x, end.status, end.message)
    # The last stretch to a flat minimum is many Newton steps long, but not this many.
    far = problem.distance(x, end.x - x) > 30 * problem.distance(x, shape.step)
    leads_away = end.status in _ENDLESS or (far and _is_better(problem, shape, end.x))
    if level and leads_away and not shape.held.all():
        message = problem.say(
            "the gradient is zero, but this is no minimum: f is lower {where}; "
            "start a little to one side, or use method auto",
            where=f"at {problem.layout.show(end.x, 4)}" if far else "farther on",
        )
        return Outcome(x, Status.STATIONARY, message)
    if end.status in (*_ENDLESS, Status.STALLED):
        return Outcome(x, end.status, end.message)
    return _on_slope(problem, x, gradient, shape)


def _is_better(problem: Problem, shape: Shape, y: Array, beyond_noise: bool = False) -> bool:
    """Whether y is lower, and far enough from the point for that to matter, or over a jump."""
    fall = shape.value - problem.objective.value(y)
    if problem.negligible(shape.x, y - shape.x):
        reach = 1000 * problem.allowance(shape.x)
        smoothly = (np.abs(shape.gradient) + shape.stiffness * reach) @ reach
        return bool(fall > smoothly + 1e-9 * abs(shape.value))
    if not beyond_noise:
        return fall > 0
    # Where values tie, the solver's slopes still know better, unless the floor is level.
    return fall > problem.objective.noise(shape.x) or not shape.flat


def _lower_at(problem: Problem, x: Array, value: float, step: Array, most: float = np.inf) -> bool:
    trial = problem.clip(x + step)
    lower = most >= value - problem.objective.value(trial) > 1e-10 * abs(value)
    return lower and not problem.negligible(x, trial - x)


def _solver_from(problem: Problem, shape: Shape) -> Outcome:
    """Where the local solver ends, or the first clearly better point that it passes."""
    search, lowest = settle(problem, shape.x), shape.value - 1e-10 * abs(shape.value)
    try:
        while True:
            y = next(search)
            moved = problem.distance(shape.x, y - shape.x) > 1e-3
            if moved and problem.objective.value(y) < lowest:
                return Outcome(y, Status.STEP_LIMIT, "")
    except StopIteration as end:
        outcome: Outcome = end.value
        return outcome


def _on_slope(problem: Problem, x: Array, gradient: Array, shape: Shape | None = None) -> Outcome:
    message = f"the gradient there is {np.abs(gradient).max():.3g}"
    if shape and shape.convex and shape.step.any():
        remaining = np.abs(problem.clip(x + shape.step) - x).max()
        message += f", and a Newton step would still move {remaining:.2g}"
    return Outcome(x, Status.STEP_LIMIT, message)


def endless(problem: Problem, x: Array) -> Outcome | None:
    """The verdict that there is no minimum ahead of x, if a short search reaches it."""
    search = settle(problem, x)
    try:
        for _ in range(1000 if len(x) <= DENSE else 20):
            next(search)
    except StopIteration as end:
        if end.value.status in _ENDLESS:
            return Outcome(x, end.value.status, end.value.message)
    return None
