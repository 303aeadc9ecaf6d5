"""Which solvers take a problem with constraints, and in what order."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.problem import Problem, Visit
from symgd.solvers.quadratic_programs import by_clarabel
from symgd.solvers.scaling import End, Scaled
from symgd.solvers.slsqp import by_slsqp
from symgd.solvers.uno import by_uno

_MOST_FOR_SQP = 300  # variables and rows; past this, an interior point is quicker


def attempts(problem: Problem, x: Array, multipliers: Array | None, visit: Visit) -> Iterator[End]:
    """The end of each solver from x, the likeliest first."""
    assert problem.constraints
    large = (size := len(x) + len(problem.constraints)) > _MOST_FOR_SQP
    if large and is_installed("clarabel") and (end := by_clarabel(Scaled(problem, x))):
        visit(end.x)
        yield end
    if not is_installed("unopy"):
        yield by_slsqp(Scaled(problem, x), visit)
        return
    # The steps of SQP land on bounds, where a root or a logarithm has no finite derivative.
    corner = np.where(
        problem.low > -np.inf, problem.low, np.where(problem.high < np.inf, problem.high, x)
    )
    if first := not (
        large or (problem.bounded and not np.isfinite(problem.objective.gradient(corner)).all())
    ):
        yield (end := by_uno(Scaled(problem, x), multipliers, "sqp", visit))
        if end.solved:
            return
    yield (end := by_uno(Scaled(problem, x), multipliers, "interior-point", visit))
    if size <= 3 * _MOST_FOR_SQP and (end.solved or not first):
        x, multipliers = end[:2] if end.solved else (x, multipliers)
        yield by_uno(Scaled(problem, x), multipliers, "sqp", visit)


@cache
def is_installed(package: str) -> bool:
    try:
        import_module(package)
    except ImportError:
        return False
    return True
