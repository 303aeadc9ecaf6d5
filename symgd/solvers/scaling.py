"""A constrained problem as other solvers want it: in numbers of about 1."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.patterns import Places, sums
from symgd.problem import Problem
from symgd.solvers.locality import Locality
from symgd.solvers.quadratic import finite

_WIDE = 100  # a scale within this factor of 1 is left as the user chose it


class End(NamedTuple):
    """Where a solver stopped, its multipliers, and whether it takes that for a solution."""

    x: Array
    multipliers: Array
    solved: bool
    method: str


class Undefined(ArithmeticError):
    """A trial point is outside the domain, or across a pole."""


class Scaled:
    """The variables are z = x/unit. The objective and each row are times their own weight."""

    def __init__(self, problem: Problem, x: Array) -> None:
        assert problem.constraints
        self.problem, self.constraints, self._x = problem, problem.constraints, x
        self._locality = Locality(problem)
        size = np.maximum(problem.size(x), np.abs(x))
        self.unit = _power_of_two(np.where(size > _WIDE, size / _WIDE, np.minimum(_WIDE * size, 1)))
        self.start, self.low, self.high = (y / self.unit for y in (x, problem.low, problem.high))
        (self.rows, self.columns, _), m = self.constraints.jacobian.pattern, len(self.constraints)
        # On a bound a derivative may be infinite, and so no guide to those that lie ahead.
        room = np.minimum(size, problem.high - problem.low) / _WIDE
        inner = x.clip(problem.low + room, problem.high - room)
        # And at a stationary start they are dust, so a point beside it has a say too.
        points = inner, problem.around(inner, 1 / _WIDE / 2)[0]
        gradient = np.maximum(*(_sizes(problem.objective.gradient(y)) for y in points)) * self.unit
        self.weight = float(_weight(gradient.max(), gradient.sum()))
        self.height = self.weight * float(gradient @ (size / self.unit))
        entries = np.maximum(*(_sizes(self.constraints.entries(y)) for y in points))
        entries, largest = entries * self.unit[self.columns], np.zeros(m)
        np.maximum.at(largest, self.rows, entries)
        self.row_weights = _weight(largest, sums(self.rows, entries, m))
        self._entry_weights = self.row_weights[self.rows] * self.unit[self.columns]

    def point(self, z: Array) -> Array:
        return self.problem.clip(z * self.unit)

    def accept(self, z: Array) -> Array:
        """Take note of an iterate."""
        self._x = self.point(z)
        return self._x

    def end(self, z: Array, multipliers: Array, solved: bool, method: str) -> End:
        return End(
            self.point(z), finite(multipliers * self.row_weights / self.weight), solved, method
        )

    def value(self, z: Array) -> float:
        value = self.problem.objective.value(x := self.point(z))
        if not math.isfinite(value) or self._locality.crosses_pole(self._x, x):
            raise Undefined
        return self.weight * value

    def excesses(self, z: Array) -> Array:
        values = self.constraints.values(x := self.point(z))
        if not math.isfinite(values.sum()) or self._locality.crosses_pole(self._x, x):
            raise Undefined
        return self.row_weights * values

    def gradient(self, z: Array) -> Array:
        return self.weight * self.unit * self._near(self.problem.objective.gradient, z)

    def jacobian(self, z: Array) -> Array:
        """Its entries at the `rows` and `columns`."""
        return self._entry_weights * self._near(self.constraints.entries, z)

    def hessian(self) -> tuple[Places, Places, Callable[[Array, float, Array], Array]]:
        """The places in the lower triangle of the Lagrangian's, and what gives its entries."""
        rows, columns, values = self.constraints.hessian.pattern
        lower = np.flatnonzero(rows >= columns)
        units = self.unit[rows[lower]] * self.unit[columns[lower]]

        def entries(z: Array, weight: float, multipliers: Array) -> Array:
            weights = [weight * self.weight], multipliers * self.row_weights
            return units * self._near(lambda x: values(np.concatenate([x, *weights]))[lower], z)

        return rows[lower], columns[lower], entries

    def _near(self, derivatives: Callable[[Array], Array], z: Array) -> Array:
        found = derivatives(x := self.point(z))
        return found if math.isfinite(found.sum()) else finite(derivatives(self.problem.inside(x)))


def _sizes(derivatives: Array) -> Array:
    return np.abs(np.where(np.isfinite(derivatives), derivatives, 0.0))


def _weight(largest: Array, added: Array) -> Array:
    """What brings the largest of some derivatives down to 100, or their sum up to 1/100."""
    faint = (added > 1e-280) & (added < 1 / _WIDE)
    return _power_of_two(np.where(faint, 1 / added, _WIDE / np.maximum(largest, _WIDE)))


def _power_of_two(scale: Array) -> Array:
    """So that scaling loses no digit."""
    return np.exp2(np.round(np.log2(scale)))
