"""The quickest way downhill within bounds, at any size."""

import math
from collections.abc import Iterator
from itertools import count, islice

from symgd.arithmetic.floats import Array
from symgd.problem import Problem
from symgd.solvers.hessians import Hessians, diagonal_by_products
from symgd.solvers.linalg import SMALL
from symgd.solvers.newton import projected_newton
from symgd.solvers.quadratic import finite, natural_scale
from symgd.solvers.quasi_newton import lbfgs
from symgd.solvers.trust_region import TrustRegion

_MOST_STEPS = 300  # a longer crawl is a valley, and there are better ways along one


class Descent:
    """The iterates from x. `name` is that of the solver that took the latest."""

    def __init__(self, problem: Problem, x: Array, squares: bool = False) -> None:
        self._problem, self._x, self._squares = problem, x, squares
        self.name = "lm" if squares else "trust-region"

    def __iter__(self) -> Iterator[Array]:
        if self._squares or len(self._x) <= SMALL:
            return by_trust_region(self._problem, self._x, self._squares)
        return self._many_variables()

    def _many_variables(self) -> Iterator[Array]:
        """L-BFGS until it has cost as much as a step of Newton's method, which then takes over.

        That never takes more than twice as long as the better of the two would.
        """
        problem, x, hessians = self._problem, self._x, Hessians(self._problem.objective)
        self.name = "lbfgs"
        for taken, x in zip(count(1), _until_still(problem, self._x)):
            yield x
            if hessians.affordable(taken):
                self.name = "newton"
                yield from islice(projected_newton(problem, x), _MOST_STEPS + 10 * len(x))
                return


def by_trust_region(problem: Problem, x: Array, squares: bool) -> Iterator[Array]:
    if squares:
        region, slow, value = TrustRegion(problem, x, squares=True), 0, math.inf
        for x in islice(region, _MOST_STEPS):
            yield x
            # Where residuals stay large, their own curvature matters, and Newton has it.
            slow, value = slow + 1 if region.value > 0.999 * value else 0, region.value
            if slow > 15:
                break
        else:
            return
    yield from islice(TrustRegion(problem, x), _MOST_STEPS)


def _until_still(problem: Problem, x: Array) -> Iterator[Array]:
    """L-BFGS. If that is slow, it starts again from time to time with the variables rescaled."""
    scale, patience = None, 50
    while True:
        before, taken = x, 0
        for x in islice(lbfgs(problem, before, scale), patience):
            yield x
            taken += 1
            if (
                taken % 2 == 0
                and not 1e-3 * problem.tol < problem.distance(before, x - before) < 1e12
            ):
                return
            before = x
        if taken < patience:
            return
        diagonal, gradient = (
            diagonal_by_products(problem.objective, x),
            problem.objective.gradient(x),
        )
        scale, patience = (
            1 / natural_scale(finite(diagonal), finite(gradient), problem.size(x)),
            4 * patience,
        )
        # Scales within a hundredfold of each other are not worth a guess that may go stale.
        scale = scale if scale.max() > 100 * scale.min() else None
