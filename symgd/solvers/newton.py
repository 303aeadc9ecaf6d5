"""Newton's method for many variables: a factorization, and a search along the bounds."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.lagrangian import Mask
from symgd.problem import HORIZON, Problem
from symgd.solvers.hessians import balanced, diagonal, hessian_at, scaled
from symgd.solvers.linalg import Factored
from symgd.solvers.locality import Locality
from symgd.solvers.quadratic import finite, natural_scale

_CONTRACTION = 0.4  # a costly Hessian is kept for as long as each step is this much of the last


def projected_newton(problem: Problem, x: Array, costly: bool) -> Iterator[Array]:
    """Bertsekas's method. It ends short of a step that is negligible, which the verdict takes."""
    objective, locality = problem.objective, Locality(problem)
    value, gradient = objective.value_and_gradient(x)
    shift, move, unseen_move, step_for = 0.0, 0.0, math.inf, None
    while np.abs(x).max() < HORIZON and math.isfinite(value):
        step = step_for(x, gradient) if costly and step_for else None
        if step is None or not problem.distance(x, step) < _CONTRACTION * move:
            step_for, shift = _equations(problem, x, gradient, shift)
            step = step_for(x, gradient)
        if step is None or problem.negligible(x, 100 * (problem.clip(x + step) - x)):
            return
        length = min(1.0, 2 * max(move, 1) / problem.distance(x, step))
        for _ in range(40):
            ahead, next_gradient = objective.value_and_gradient(
                y := problem.clip(x + length * step)
            )
            slope, fall = float(gradient @ (y - x)), value - ahead
            if abs(fall) <= 100 * EPSILON * abs(value):  # values cannot tell, and gradients can
                fall = -(slope + float(next_gradient @ (y - x))) / 2
            if fall > -1e-4 * slope > 0 and not locality.crosses_pole(x, y):
                break
            length /= 2 if fall > 10 * slope else 8
        else:
            return
        if length == 1 and fall > -0.6 * slope:  # more than the model foresaw
            y = locality.stretched(x, y, ahead)[0]
            ahead, next_gradient = objective.value_and_gradient(y)
        move = problem.distance(x, y - x)
        if value - ahead <= 16 * EPSILON * abs(value):  # only while such steps shrink
            if move > 0.9 * unseen_move:
                return
            unseen_move = move
        x, value, gradient = y, ahead, next_gradient
        yield x


def _equations(
    problem: Problem, x: Array, gradient: Array, last_shift: float
) -> tuple[Callable[[Array, Array], Array | None], float]:
    """The step for a point and its gradient by the Hessian at x, and the shift that it needed.

    There is no step where other bounds hold than at x.
    """
    hessian = hessian_at(problem.objective, x)
    scale = natural_scale(finite(diagonal(hessian)), finite(gradient), problem.size(x))
    scale = balanced(hessian, scale)

    def by_diagonal(y: Array, gradient: Array) -> tuple[Array, Mask]:
        """A variable that its own gradient would take past a bound is left to do so."""
        step = -finite(gradient) / scale**2
        return step, problem.clip(y + step) == y + step

    free = by_diagonal(x, gradient)[1]
    system = Factored(scaled(hessian, scale, free), None, last_shift / 30) if free.any() else None

    def step_for(y: Array, gradient: Array) -> Array | None:
        step, now_free = by_diagonal(y, gradient)
        if system:
            step[free] = system.solve(finite(gradient / scale)[free], np.empty(0))[0] / scale[free]
        return np.where(problem.held(y, -step), 0.0, step) if (now_free == free).all() else None

    return step_for, system.shift if system else 0.0
