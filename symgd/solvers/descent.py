"""The quickest way downhill within bounds, at any size."""

import math
from collections.abc import Iterator
from itertools import islice

from symgd.arithmetic.floats import Array
from symgd.graph.structure import degree
from symgd.problem import Problem
from symgd.solvers.hessians import Hessians, diagonal_by_products
from symgd.solvers.linalg import SMALL
from symgd.solvers.newton import projected_newton
from symgd.solvers.quadratic import finite, natural_scale
from symgd.solvers.quasi_newton import lbfgs
from symgd.solvers.trust_region import TrustRegion

_MOST_STEPS = 300  # a longer crawl is a valley, and there are better ways along one


class Descent:
    """The iterates from x, by "lm", by "trust-region", or else by what suits the size.

    `name` is that of the solver that took the latest.
    """

    def __init__(self, problem: Problem, x: Array, name: str = "") -> None:
        self._problem, self._x = problem, x
        self.name = name or ("trust-region" if len(x) <= SMALL else "lbfgs")

    def __iter__(self) -> Iterator[Array]:
        if self.name == "lbfgs":
            return self._many_variables()
        return _by_trust_region(self._problem, self._x, self.name == "lm")

    def _many_variables(self) -> Iterator[Array]:
        """L-BFGS until it has cost about as much as a Hessian, and then Newton's method.

        That is never much slower than the better of the two. A quadratic needs only one Hessian,
        which its verdict needs anyway.
        """
        problem, x, hessians = self._problem, self._x, Hessians(self._problem.objective)
        objective = problem.objective
        at_once = 50 * (degree(objective.root, objective.inputs) <= 2 and not problem.bounded)
        for taken, x in enumerate(_until_still(problem, self._x, hessians.lbfgs_memory), 1):
            yield x
            if hessians.affordable(taken + at_once):
                self.name, costly = "newton", not hessians.affordable(5)
                yield from islice(projected_newton(problem, x, costly), _MOST_STEPS + 10 * len(x))
                return


def _by_trust_region(problem: Problem, x: Array, squares: bool) -> Iterator[Array]:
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


def _until_still(problem: Problem, x: Array, memory: int) -> Iterator[Array]:
    """L-BFGS. If that is slow, it starts again from time to time with the variables rescaled."""
    scale, patience = None, 50
    while True:
        before, taken = x, 0
        for x in islice(lbfgs(problem, before, scale, memory), patience):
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
