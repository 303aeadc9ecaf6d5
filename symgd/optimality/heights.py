"""Comparing nearby values honestly: in floats where they can tell, and else in mpmath."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.arithmetic.precise import precisely
from symgd.graph.nodes import Node
from symgd.graph.tape import Tape
from symgd.lagrangian import Mask
from symgd.optimality.feasibility import missed, restored
from symgd.optimality.kkt import Conditions
from symgd.problem import Problem
from symgd.solvers.linalg import SMALL

_PRECISE_STEPS = 50_000  # what one search may spend in mpmath: about a quarter of a second


@dataclass
class Spot:
    """A point and its value, NaN if it is not feasible. The rest is filled in when needed."""

    x: Array
    value: float
    precise: Any = None
    noise: float | None = None

    @property
    def height(self) -> float:
        """The value, to sort by."""
        return math.inf if math.isnan(self.value) else self.value


class Heights:
    def __init__(self, problem: Problem) -> None:
        self.problem, self._steps_left = problem, _PRECISE_STEPS

    def spot(self, x: Array, near: Conditions, pinned: Mask | None = None) -> Spot:
        """x, taken within the bounds, and onto the constraints that bind nearby.

        If some variables are `pinned`, all the others may move, and no inequality binds.
        """
        problem, x = self.problem, self.problem.clip(x)
        y: Array | None = x
        if problem.constraints and pinned is not None:
            y = restored(
                problem, x, problem.constraints.equal, pinned | (problem.low == problem.high)
            )
        elif problem.constraints:
            y = _restored(near, x)
        return Spot(x, math.nan) if y is None else Spot(y, problem.objective.value(y))

    def compare(self, new: Spot, old: Spot, blur: float = 0.0, closely: bool = False) -> int:
        """-1 if `new` is lower by more than `blur`, 1 if it is higher or undefined, else 0.

        Where floats cannot tell, comparing `closely` asks mpmath.
        """
        if math.isnan(new.value):
            return 1
        rise = new.value - old.value
        noise = self.noise(old) + self.noise(old if rise > 0 else new)
        if math.isinf(rise) or abs(rise) > blur + noise:
            return 1 if rise > 0 else -1
        if not (closely and blur <= 1e-3 * noise and self._steps_left > 0 and self._precise_value):
            return 0
        rise = self.precise(new) - self.precise(old)
        blur += 1e-70 * abs(self.precise(old)) + (1e-54 * noise if noise < math.inf else 0)
        return 1 if rise > blur else -1 if rise < -blur else 0

    def noise(self, spot: Spot) -> float:
        if spot.noise is None:
            noise = self.problem.objective.noise(spot.x)
            spot.noise = 1e-320 + (noise if noise < math.inf else 16 * EPSILON * abs(spot.value))
        return spot.noise

    def precise(self, spot: Spot) -> Any:
        if spot.precise is None and self._precise_value:
            spot.precise = self._precise_value(spot.x)[0]
        return spot.precise

    @cached_property
    def _precise_value(self) -> Callable[[Array], list[Any]] | None:
        f = self.problem.objective.written_out
        return self.precisely([f.root]) if f else None

    def precisely(self, outputs: Sequence[Node]) -> Callable[[Array], list[Any]] | None:
        """Parts of the graph written out, in mpmath, unless that would be slow."""
        f = self.problem.objective.written_out
        assert f
        tape = Tape([*f.inputs, *f.parameters], outputs)
        if len(tape.steps) > _PRECISE_STEPS / 5:
            return None
        evaluate = precisely(tape)

        def at(x: Array) -> list[Any]:
            self._steps_left -= len(tape.steps) + 30  # a call has its own cost
            return evaluate([*x.tolist(), *f.parameters.values()])

        return at


def _restored(near: Conditions, x: Array) -> Array | None:
    """By the equations that were solved nearby, for as long as they serve."""
    problem, constraints, before = near.problem, near.problem.constraints, math.inf
    assert constraints
    for _ in range(20):
        excesses = constraints.values(x)
        worst = np.abs(excesses / near.reaches)[near.binding].max(initial=0)
        if not EPSILON < worst < before / 4:
            break
        y, before = problem.clip(x + near.solve(0 * x, excesses)[0]), worst
        x = y if problem.distance(near.x, y - x) < problem.distance(near.x, x - near.x) else x
    misses = np.where(near.binding, np.abs(constraints.values(x)), constraints.misses(x))
    if not misses.any() or (misses <= 16 * EPSILON * constraints.sizes(x)).all():
        return x
    if near.interior:
        return None if missed(problem, x).any() else x
    return restored(problem, x, near.binding, near.held, 8 if len(x) <= SMALL else 4)


def grain(near: Conditions, x: Array, accuracy: float = 4 * EPSILON) -> float:
    """How much the value can change because x is rounded, and off by this share of itself."""
    size, free, constraints = np.abs(x), ~near.held, near.problem.constraints
    if near.is_steep:  # derivatives on the edge of the domain say nothing of those inside
        free &= (near.x > near.problem.low) & (near.x < near.problem.high)
    blur = (
        near.stiffness * free @ (accuracy * size) ** 2 + 4 * EPSILON * (near.forces * free) @ size
    )
    if constraints and near.multipliers.any():
        doubts = np.abs(constraints.values(x)) + 4 * EPSILON * constraints.sizes(x)
        blur += np.abs(near.multipliers) @ np.nan_to_num(doubts + np.abs(near.excesses))
    return float(blur) + (near.tolerance if near.interior else 0)
