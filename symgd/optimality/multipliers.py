"""Whether multipliers balance the gradient."""

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.lagrangian import Mask
from symgd.problem import Problem
from symgd.solvers.linalg import Matrix
from symgd.solvers.quadratic import finite

BALANCED = 1e-5  # the share of the gradient that multipliers may leave over
_TOUCHING = 1e-6  # the slack of a row that counts as active, as a share of its reach
_LARGEST_DENSE = 10**6  # entries


def touching(problem: Problem, x: Array, within: float = _TOUCHING) -> Mask:
    constraints = problem.constraints
    assert constraints
    reach = constraints.change(np.abs(finite(constraints.entries(x))), problem.size(x))
    return np.asarray(constraints.equal | (constraints.values(x) >= -within * reach))


def pressure(problem: Problem, x: Array, multipliers: Array | None) -> Array:
    """The gradient of the Lagrangian."""
    gradient, constraints = problem.objective.gradient(x), problem.constraints
    if multipliers is None or not constraints:
        return gradient
    return gradient + constraints.pull(constraints.entries(x), multipliers)


def left_over(problem: Problem, x: Array, multipliers: Array) -> tuple[Array, bool]:
    """What multipliers leave of the gradient, and whether that is next to none."""
    assert problem.constraints
    size, gradient = problem.size(x), problem.objective.gradient(x)
    if not np.isfinite(left := pressure(problem, x, multipliers)).all():
        left = np.where(np.isfinite(left), left, pressure(problem, problem.inside(x), multipliers))
    left *= np.minimum(problem.room(x, -left) / size, 1)
    falls, slack = (
        np.abs(left) * size,
        np.abs(multipliers * finite(problem.constraints.values(x))).max(),
    )
    room = BALANCED * np.nan_to_num(np.abs(gradient) * size, posinf=0).max()
    if falls.max() <= room and slack <= room:
        return left, True
    # Where no constraint presses, the gradient is measured against its loss downhill.
    uphill = np.sign(np.nan_to_num(left))
    below = problem.objective.gradient(problem.clip(x - uphill * problem.allowance(x)))
    lost = np.nan_to_num(uphill * (gradient - below) * size, posinf=0).clip(0)
    # Beside a bound the gradient may be steep, which excuses no other variable.
    shared = lost[np.minimum(x - problem.low, problem.high - x) > size / 100].max(initial=0)
    return left, bool((falls <= room + np.maximum(lost, shared)).all() and slack <= room + shared)


def _active_gradients(problem: Problem, x: Array) -> tuple[Array, Array, Mask]:
    """Those of the active rows and then of the bounds, as rows of length 1; and what they had."""
    assert problem.constraints
    rows, columns, _ = problem.constraints.jacobian.pattern
    size, active = problem.size(x), touching(problem, x)
    entries = finite(problem.constraints.entries(x)) * size[columns]
    jacobian = Matrix(rows, columns, entries, (len(active), len(x))).dense()[active]
    ways = -np.eye(len(x))[x <= problem.low], np.eye(len(x))[x >= problem.high]
    lengths = np.linalg.norm(gradients := np.vstack([jacobian, *ways]), axis=1)
    return gradients / np.where(lengths > 0, lengths, 1)[:, None], lengths, active


def best_multipliers(problem: Problem, x: Array, known: Array | None) -> Array:
    """Those that best cancel the gradient. In a large problem they are the `known` ones."""
    constraints = problem.constraints
    assert constraints
    found = np.zeros(len(constraints))
    if len(x) * (len(x) + len(found)) > _LARGEST_DENSE:
        return found if known is None else known
    from scipy.optimize import nnls

    rows, lengths, active = _active_gradients(problem, x)
    if not (count := np.count_nonzero(active)):
        return found
    equal, target = (
        constraints.equal[active],
        -np.nan_to_num(problem.objective.gradient(x) * problem.size(x), posinf=0, neginf=0),
    )
    columns = np.vstack([rows, -rows[:count][equal]]).T
    weights = nnls(columns, target, maxiter=100 * columns.shape[1])[0]
    weights[:count][equal] -= weights[len(rows) :]
    found[active] = finite(weights[:count] / lengths[:count])
    return found
