"""Newton's method for many variables: a factorization, and a search along the bounds."""

from collections.abc import Iterator

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.problem import HORIZON, Problem
from symgd.solvers.hessians import balanced, diagonal, hessian_at, scaled
from symgd.solvers.linalg import Factored
from symgd.solvers.locality import Locality
from symgd.solvers.quadratic import finite, natural_scale


def projected_newton(problem: Problem, x: Array) -> Iterator[Array]:
    """Bertsekas's method. It ends short of a step that is negligible, which the verdict takes."""
    objective, locality, shift, reach = problem.objective, Locality(problem), 0.0, 1.0
    (value, gradient), unseen_move = objective.value_and_gradient(x), np.inf
    while np.abs(x).max() < HORIZON and np.isfinite(value):
        hessian, gradient = hessian_at(objective, x), finite(gradient)
        scale = natural_scale(finite(diagonal(hessian)), gradient, problem.size(x))
        scale = balanced(hessian, scale)
        # A variable that its own gradient would take past a bound is left to do so.
        step = -gradient / scale**2
        if (free := problem.clip(x + step) == x + step).any():
            system = Factored(scaled(hessian, scale, free), None, shift / 30)
            step[free] = system.solve((gradient / scale)[free], np.empty(0))[0] / scale[free]
            shift = system.shift
        step = np.where(problem.held(x, -step), 0.0, step)
        if problem.negligible(x, 100 * (problem.clip(x + step) - x)):
            return
        length = min(1.0, 2 * reach / problem.distance(x, step))
        for _ in range(40):
            y = problem.clip(x + length * step)
            ahead, next_gradient = objective.value_and_gradient(y)
            slope, fall = float(gradient @ (y - x)), value - ahead
            if abs(fall) <= 100 * EPSILON * abs(value):  # values cannot tell, and gradients can
                fall = -(slope + float(next_gradient @ (y - x))) / 2
            if fall > -1e-4 * slope > 0 and not locality.crosses_pole(x, y):
                break
            length /= 2 if fall > 10 * slope else 8
        else:
            return
        if length == 1 and fall > -0.55 * slope:  # more than the model foresaw
            y = locality.stretched(x, y, ahead)[0]
            ahead, next_gradient = objective.value_and_gradient(y)
        move = problem.distance(x, y - x)
        if value - ahead <= 16 * EPSILON * abs(value):  # only while such steps shrink
            if move > 0.9 * unseen_move:
                return
            unseen_move = move
        reach = max(1.0, move)
        x, value, gradient = y, ahead, next_gradient
        yield x
