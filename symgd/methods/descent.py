"""The quickest way downhill for a smooth problem of any size, with no verdict at the end."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.methods.curvature import natural_weights, stiffness_by_products
from symgd.methods.quasi_newton import lbfgs
from symgd.methods.trust_region import TrustRegion
from symgd.problem import DENSE, Problem

_MOST_STEPS = 300  # a longer crawl is a valley, and there are better ways along one


def descend(problem: Problem, x: Array, squares: bool = False) -> Iterator[Array]:
    if len(x) > DENSE:
        yield from _until_still(problem, x)
        return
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
        gradient, stiffness = problem.objective.gradient(x), stiffness_by_products(problem, x)
        scale, patience = np.sqrt(natural_weights(problem, x, gradient, stiffness)), 4 * patience
        # Scales within a hundredfold of each other are not worth a guess that may go stale.
        scale = scale if scale.max() > 100 * scale.min() else None
