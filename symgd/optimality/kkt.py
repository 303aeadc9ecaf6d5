"""The conditions of Karush, Kuhn and Tucker at a point, and the curvature in its free directions.

A problem with no constraints is the plain case: its Lagrangian is f.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.arithmetic.patterns import sums
from symgd.graph.structure import degree
from symgd.lagrangian import Mask
from symgd.problem import Problem
from symgd.solvers.hessians import (
    Hessians,
    balanced,
    diagonal,
    diagonal_by_products,
    hessian_at,
    matrix_of,
    scaled,
    with_diagonal,
)
from symgd.solvers.linalg import FLAT, RESOLVED, SMALL, Iterative, Matrix, System, direct
from symgd.solvers.quadratic import finite, natural_scale

NONE = np.empty(0)
FIRM = 1e-9  # the share of the forces on a variable below which a push counts as none
_PROBE = 1e-6  # the relative distance at which the quadratic model is put to the test
_MOST_PRODUCTS = 1000


class Conditions:
    """The `binding` rows are taken as equalities, and the `held` variables as fixed.

    By default they are those that push firmly. A Hessian is formed if that costs at most `effort`
    steps of a descent; otherwise its products serve. At an `interior` point, each bound that is
    near counts as a barrier.
    """

    def __init__(
        self,
        problem: Problem,
        x: Array,
        multipliers: Array = NONE,
        binding: Mask | None = None,
        held: Mask | None = None,
        effort: float = 100,
        interior: bool = False,
    ) -> None:
        self.problem, self.x, self.multipliers, self.size = problem, x, multipliers, problem.size(x)
        constraints = self._constraints = problem.constraints
        self._formed = bool(constraints) or Hessians(problem.objective).affordable(effort)
        self.gradient, self.entries, self._diagonal, self._barrier = NONE, NONE, NONE, NONE
        self.is_steep = not self._differentiate(x)
        if self.is_steep and problem.bounded:
            self._differentiate(problem.inside(x))
        self.value, self.gradient = problem.objective.value(x), finite(self.gradient)
        self.stiffness = np.abs(finite(self._diagonal))
        self.pressure, self.forces = self.gradient, np.abs(self.gradient)
        if constraints:
            self.entries = finite(self.entries)
            self.pressure = self.gradient + constraints.pull(self.entries, multipliers)
            self.forces = self.forces + constraints.pull(np.abs(self.entries), np.abs(multipliers))
        self.interior, curvature = interior, self.stiffness
        if interior:
            room = np.maximum(problem.room(x, -self.pressure), EPSILON * self.size)
            self._barrier = np.abs(self.pressure) / room
            curvature = curvature + self._barrier
        self.scale = natural_scale(curvature, self.forces, self.size)
        if self._formed:
            self.scale = balanced(self._hessian, self.scale)
        self.held = self.firmly_held if held is None else held
        self.binding = self.firmly_binding if binding is None else binding

    def _differentiate(self, x: Array) -> bool:
        """Whether the derivatives are finite."""
        objective, constraints = self.problem.objective, self._constraints
        self._near, self.entries = x, NONE
        self._hessian: Any = None
        if constraints:
            self.entries, self.gradient = constraints.entries(x), objective.gradient(x)
            self._hessian = matrix_of(
                constraints.hessian, np.concatenate([x, [1], self.multipliers])
            )
        elif len(x) <= SMALL:
            _, self.gradient, self._hessian = objective.curvature(x)
        else:
            self.gradient = objective.gradient(x)
            self._hessian = hessian_at(objective, x) if self._formed else None
        self._diagonal = (
            diagonal(self._hessian) if self._formed else diagonal_by_products(objective, x)
        )
        return math.isfinite(self.gradient.sum() + self.entries.sum() + self._diagonal.sum())

    @cached_property
    def firmly_held(self) -> Mask:
        """Held against a bound by more than a tiny move could undo."""
        if not self.problem.bounded:
            return np.zeros(len(self.x), bool)
        undone = self.forces if self.is_steep else self.forces + self.stiffness * self.size
        firm = np.abs(self.pressure) > FIRM * undone
        return self.problem.held(self.x, np.where(firm, self.pressure, 0.0))

    @cached_property
    def firmly_binding(self) -> Mask:
        """The equalities, and the rows that push firmly on some variable."""
        if not self._constraints:
            return np.empty(0, bool)
        shares = self._constraints.change(np.abs(self.entries), 1 / (self.scale**2 * self.size))
        return np.asarray(self._constraints.equal | (self.multipliers * shares > FIRM))

    @cached_property
    def _rows(self) -> tuple[Matrix | None, Array]:
        """The scaled Jacobian of the binding rows, and the length that each was divided by."""
        if not (self._constraints and self.binding.any()):
            return None, NONE
        return unit_rows(self.problem, self.entries, 1 / self.scale, self.binding, ~self.held)

    @cached_property
    def _system(self) -> System:
        free = ~self.held
        if self._formed:
            hessian = (
                with_diagonal(self._hessian, self._barrier) if self.interior else self._hessian
            )
            return direct(scaled(hessian, self.scale, free), self._rows[0])
        if not free.any():
            return direct(np.empty((0, 0)), None)
        scale, size = self.scale[free], int(free.sum())
        return Iterative(lambda v: self._bend(self._spread(v))[free] / scale, size, _MOST_PRODUCTS)

    def _spread(self, scaled_step: Array) -> Array:
        """A step in the scaled free variables, as one in all of them."""
        if len(scaled_step) == len(self.x):
            return scaled_step / self.scale
        step = np.zeros(len(self.x))
        step[~self.held] = scaled_step
        return step / self.scale

    def _bend(self, step: Array) -> Array:
        """The Hessian times a step."""
        if isinstance(hessian := self._hessian, Matrix):
            return sums(hessian.rows, finite(hessian.values) * step[hessian.columns], len(step))
        if hessian is None:
            return finite(self.problem.objective.hessp(self._near, step))
        return finite(hessian) @ step

    def solve(self, pressure: Array, excesses: Array, rough: bool = True) -> tuple[Array, Array]:
        """The step, and the change in the multipliers, that cancel both to first order."""
        lengths, change = self._rows[1], np.zeros(len(self.binding))
        misses = finite(excesses[self.binding] / lengths)
        step, shift = self._system.solve(finite(pressure / self.scale)[~self.held], misses, rough)
        change[self.binding] = shift / lengths
        return self._spread(step), change

    def at(self, y: Array) -> tuple[float, Array, Array]:
        """The Lagrangian at another point, its gradient, and the excesses."""
        problem, constraints = self.problem, self._constraints
        value, gradient = problem.objective.value_and_gradient(y)
        near = problem.inside(y) if self.is_steep else y
        gradient = gradient if near is y else problem.objective.gradient(near)
        if not constraints:
            return value, gradient, NONE
        excesses = constraints.values(y)
        pull = constraints.pull(constraints.entries(near), self.multipliers)
        return value + float(self.multipliers @ finite(excesses)), gradient + pull, excesses

    @cached_property
    def excesses(self) -> Array:
        return self._constraints.values(self.x) if self._constraints else NONE

    @cached_property
    def reaches(self) -> Array:
        """How much each row changes as the variables change by their own size."""
        assert self._constraints
        return self._constraints.change(np.abs(self.entries), self.size) + 1e-300

    @cached_property
    def _newton(self) -> tuple[Array, Array]:
        return self.solve(self.pressure, self.excesses, rough=False)

    @property
    def step(self) -> Array:
        """Newton's step to where the conditions hold."""
        return self._newton[0]

    @property
    def next_multipliers(self) -> Array:
        return self.multipliers + self._newton[1]

    @property
    def is_at_rest(self) -> bool:
        return self.problem.negligible(self.x, self.step)

    @property
    def is_regular(self) -> bool:
        """Whether modest multipliers balance the gradient, so that the active set is known."""
        gradient, forces = (np.abs(part * self.size).max() for part in (self.gradient, self.forces))
        return bool(self.is_at_rest and forces < 1e4 * gradient and not self.is_steep)

    @cached_property
    def gap(self) -> float:
        """The most that f could fall, to first order, as each variable moves by its own size."""
        reach = np.minimum(self.problem.room(self.x, -self.pressure), self.size)
        return float(
            np.abs(self.pressure) @ reach + np.abs(self.multipliers) @ np.abs(self.excesses)
        )

    @cached_property
    def tolerance(self) -> float:
        """A fall in f that is too small to count, where it is f and not x that is judged."""
        return self.problem.tol * float(np.abs(self.gradient) @ self.size)

    @cached_property
    def least_curvature(self) -> float:
        return float(self._system.axes[0].min(initial=math.inf))

    @cached_property
    def flat_axes(self) -> list[Array]:
        """The directions in which the Lagrangian is flat or curves down, flattest first."""
        curvatures, axes = self._system.axes
        return [self._spread(axis) for axis in axes[curvatures < FLAT]]

    @property
    def flattest_axes(self) -> list[Array]:
        return self.flat_axes or [self._spread(axis) for axis in self._system.axes[1][:1]]

    @cached_property
    def is_strict_minimum(self) -> bool:
        """Whether the conditions of second order hold here, and their model well past its bottom.

        A small step and upward curvature are not enough: x^3 has both, just right of 0.
        """
        constraints = self._constraints
        if self.interior or not (math.isfinite(self.value) and self.is_at_rest):
            return False
        if constraints and (self.next_multipliers[~constraints.equal] < 0).any():
            return False
        resolved = FIRM if self.binding.any() else RESOLVED
        return (
            self.least_curvature > resolved
            and self._model_holds()
            and self._stays_held()
            and self._stays_binding()
        )

    @property
    def solves_quadratic_program(self) -> bool:
        """Whether f is quadratic, the constraints are linear, and the necessary conditions hold.

        Then those are sufficient too, however flat the floor.
        """
        objective, constraints = self.problem.objective, self._constraints
        if not (
            constraints and constraints.are_linear and degree(objective.root, objective.inputs) <= 2
        ):
            return False
        blur = 1e-12 * (self.forces + self.stiffness * self.size)
        level = (np.abs(self.pressure) <= blur)[~self.held].all()
        return bool(
            level and not self.interior and self.least_curvature > -RESOLVED and self.is_at_rest
        )

    @cached_property
    def _floor(self) -> float:
        """The Lagrangian here, less what rounding may take off it."""
        if not self._constraints:
            return self.value - 1e-12 * abs(self.value)
        blur = abs(self.value) + np.abs(self.multipliers) @ self._constraints.sizes(self.x)
        return float(self.value + self.multipliers @ self.excesses - 1e-12 * blur)

    def _model_holds(self) -> bool:
        """Kantorovich's test: a little way off, the gradient is what the Hessian foretells."""
        problem, x, free = self.problem, self.x, ~self.held
        if self.least_curvature == math.inf:  # no direction is free
            return True
        probe = free * (1 + np.arange(len(x)) * 0.618034 % 1) / self.scale  # along no axis
        probe *= max(_PROBE / problem.distance(x, probe), 4 * np.abs(self.step * self.scale).max())
        if problem.bounded:
            room = np.minimum(x - problem.low, problem.high - x) / 10
            probe = np.maximum(
                np.minimum(probe, np.where(room > 0, room, probe)), 4 * np.abs(self.step)
            )
        if self._constraints:
            probe += self.solve(0 * x, self._constraints.change(self.entries, probe))[0]
        response, reach = self._bend(probe), np.abs(probe * self.scale).max() / 4
        for way in (1, -1):
            value, pressure, excesses = self.at(x + way * probe)
            surprise = np.where(free, pressure - self.pressure - way * response, 0.0)
            if not (value >= self._floor and math.isfinite(surprise.sum())):
                return False
            if np.abs(surprise / self.scale).max() > self.least_curvature * reach:
                drift = self.solve(surprise, excesses - self.excesses)[0]
                if not np.abs(drift * self.scale).max() < reach:
                    return False
        return True

    def _stays_held(self) -> bool:
        """Whether each bound still presses a little way inside it."""
        pressed = self.held & (self.problem.low < self.problem.high)
        if not pressed.any():
            return True
        inward = 1e-11 * np.sign(self.pressure) * pressed * self.size
        value, pressure, _ = self.at(self.problem.clip(self.x + inward))
        return value >= self._floor and bool((pressure * self.pressure > 0)[pressed].all())

    def _stays_binding(self) -> bool:
        """Whether the gradient is the same a little way inside the constraints, as past no kink."""
        if not self._constraints or self.problem.smooth:
            return True
        slack = 1e-10 * self.reaches * ~self._constraints.equal
        jumps = self.at(self.x + self.solve(0 * self.x, slack)[0])[1] - self.pressure
        return bool((np.abs(jumps) <= 1e-6 * self.scale**2 * self.size)[~self.held].all())


def unit_rows(
    problem: Problem, entries: Array, unit: Array, rows: Mask, free: Mask
) -> tuple[Matrix, Array]:
    """Part of the Jacobian in the variables x/unit, with rows of length 1; and what they had."""
    assert problem.constraints
    down, across, _ = problem.constraints.jacobian.pattern
    part = Matrix(down, across, entries * unit[across], (len(rows), len(free))).part(rows, free)
    lengths = np.zeros(part.shape[0])
    np.hypot.at(lengths, part.rows, part.values)
    lengths[lengths == 0] = 1
    return part._replace(values=part.values / lengths[part.rows]), lengths
