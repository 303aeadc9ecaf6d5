"""What keeps a search local: no step goes across a pole, or over a well."""

import math
from functools import cached_property

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.function import Evaluate
from symgd.problem import Problem

# A Newton step covers 1/3 of the way to the bottom of x^4, 1/5 for x^6, and less on exp(x).
_STRETCHES = (2, 3, 5, 7, 9, 16, 32, 64, 128, 256)


class Locality:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._latest = problem, (np.empty(0), np.empty(0))

    @cached_property
    def _divisors(self) -> Evaluate | None:
        objective = self._problem.objective
        # Each row of a fit has its own pole, and they would fence it in.
        return None if objective.table else objective.divisors(self._problem.roots)

    def crosses_pole(self, x: Array, y: Array) -> bool:
        """Whether some divisor has another sign at y."""
        if self._divisors is None:
            return False
        if self._latest[0] is not x:
            self._latest = x, np.sign(self._divisors(x))
        return bool((self._latest[1] * self._divisors(y) < 0).any())

    def well(self, x: Array, y: Array) -> Array | None:
        """A point between two, where f climbs out of a well, though it falls at both of them.

        The cubic through their values and slopes says where to look.
        """
        objective, step = self._problem.objective, y - x
        end, at_end = objective.value_and_gradient(y)
        if not (b := float(at_end @ step)) < 0:
            return None
        start, at_start = objective.value_and_gradient(x)
        a, mean = float(at_start @ step), end - start
        bulge = 3 * (2 * mean - a - b)  # the slope is a + (b - a)t + bulge*t*(1 - t)
        t = (b - a + bulge) / (2 * bulge) if 0 < bulge < math.inf else 0
        if not (0 < t < 1 and a + bulge * t * t > 0):
            return None
        return x + t * step if objective.gradient(x + t * step) @ step > 0 else None

    def stretched(self, origin: Array, x: Array, value: float) -> tuple[Array, float]:
        """The step from the origin to x, made longer for as long as f keeps falling."""
        problem, step = self._problem, x - origin
        for factor in _STRETCHES:
            if not problem.objective.gradient(x) @ step < 0:
                break
            trial = problem.clip(origin + factor * step)
            ahead = problem.objective.value(trial)
            if not ahead < value or self.crosses_pole(origin, trial):
                break
            if self.well(x, trial) is not None:
                break
            x, value = trial, ahead
        return x, value
