"""Comparing nearby values honestly, and following a straight line as far as it falls."""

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
from symgd.methods.curvature import Shape
from symgd.methods.softening import is_smooth
from symgd.problem import HORIZON, Problem
from symgd.result import Status

FLOOR = -1e290  # below this, a value is about to overflow
# Distances, relative to the size of the variables. The smallest move only a variable that is 0.
_NEAR = (1e-100, 1e-60, 1e-40, 1e-30, 1e-24, 1e-20, 1e-17, 1e-15, 1e-13, 1e-11, 1e-9, 1e-7)
_FAR = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 0.7, 0.97, 0.9997, 3, 10, 1e2, 1e4, 1e8, 1e32)
_ABSOLUTE = (1e-40, 1e-20, 1e-10, 1e-3)  # for a variable that is tiny only by where it started
_GOLDEN = (3 - 5**0.5) / 2
_PRECISE_STEPS = 200_000  # what one run may spend in mpmath: a second or two


@dataclass
class Spot:
    """A point and its value. The other fields are filled in when they are first needed."""

    x: Array
    value: float
    precise: Any = None
    noise: float | None = None


@dataclass
class Descent:
    """A lower point. With a `status`, the way goes on down for as far as it could be followed."""

    spot: Spot
    status: Status | None = None
    heading: Array | None = None  # the direction in which it runs off; None at a pole


class Prober:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.smooth = problem, is_smooth(problem.objective.root)
        self._steps_left = _PRECISE_STEPS

    def spot(self, x: Array) -> Spot:
        return Spot(x, self.problem.objective.value(x))

    def precisely(self, outputs: Sequence[Node]) -> Callable[[Array], list[Any]] | None:
        """Parts of the graph written out, in mpmath, unless that would be slow."""
        f = self.problem.objective.written_out
        assert f
        tape = Tape([*f.inputs, *f.parameters], outputs)
        if len(tape.steps) > _PRECISE_STEPS / 10:
            return None
        evaluate = precisely(tape)

        def at(x: Array) -> list[Any]:
            self._steps_left -= len(tape.steps) + 30  # a call has its own cost
            return evaluate([*x.tolist(), *f.parameters.values()])

        return at

    @cached_property
    def _precise_value(self) -> Callable[[Array], list[Any]] | None:
        f = self.problem.objective.written_out
        return self.precisely([f.root]) if f else None

    def precise(self, spot: Spot) -> Any:
        if spot.precise is None and self._precise_value:
            spot.precise = self._precise_value(spot.x)[0]
        return spot.precise

    def noise(self, spot: Spot) -> float:
        if spot.noise is None:
            noise = self.problem.objective.noise(spot.x)
            spot.noise = 1e-320 + (noise if noise < math.inf else 16 * EPSILON * abs(spot.value))
        return spot.noise

    def compare(self, new: Spot, old: Spot, blur: float = 0.0, closely: bool = True) -> int:
        """-1 if `new` is lower by more than `blur`, 1 if it is higher or undefined, else 0.

        Where floats cannot tell, comparing `closely` asks mpmath.
        """
        if math.isnan(new.value):
            return 1
        rise = new.value - old.value
        noise = self.noise(old) + self.noise(old if rise > 0 else new)
        if math.isinf(rise) or abs(rise) > blur + noise:
            return 1 if rise > 0 else -1
        if not (closely and self._steps_left > 0 and self._precise_value):
            return 0
        rise = self.precise(new) - self.precise(old)
        blur += 1e-70 * abs(self.precise(old)) + (1e-54 * noise if noise < math.inf else 0)
        return 1 if rise > blur else -1 if rise < -blur else 0

    def along_line(
        self, shape: Shape, origin: Spot, direction: Array, closely: bool
    ) -> Descent | bool:
        """A descent if there is one. Otherwise, whether the line is level all the way."""
        problem, x = self.problem, origin.x
        reach = problem.distance(x, direction)
        if not 0 < reach < math.inf:
            return False
        direction, slanted = direction / reach, np.count_nonzero(direction) > 1

        def at(distance: float) -> Spot:
            return self.spot(problem.clip(x + distance * direction))

        # A variable far below its usual size may have detail on its own scale, near a pole.
        smallest = float(np.abs(np.where(x * direction != 0, x / direction, 1)).min())
        own: tuple[float, ...] = (smallest / 1000, smallest / 2) if smallest < _NEAR[-1] else ()
        longest = float(np.abs(direction).max())
        own += tuple(far / longest for far in _ABSOLUTE if far > _FAR[-1] * longest)
        before, level, reached = x, False, 0.0
        for distance in sorted(_NEAR + own + _FAR):
            point = problem.clip(x + distance * direction)
            if (point == before).all():
                level = level and distance < 1  # past that, a bound has cut the line short
                continue
            before, blur = point, grain(shape, point, 4 * EPSILON) if slanted else 0.0
            spot = self.spot(point)
            if origin.value == math.inf > spot.value:  # floats can take over again
                return Descent(spot)
            order = self.compare(spot, origin, blur, closely and distance >= _FAR[0])
            if order < 0:
                return self._follow(at, distance, direction)
            if order > 0 and distance >= _NEAR[-1]:
                return reached >= 0.1 and self._at_edge(at, origin, reached, distance, blur)
            level, reached = True, distance
        return level

    def _at_edge(
        self, at: Callable[[float], Spot], origin: Spot, low: float, high: float, blur: float
    ) -> Descent | bool:
        """A long level stretch may dip just before it rises, so find where it ends."""
        for _ in range(30):
            spot = at(middle := (low + high) / 2)
            order = self.compare(spot, origin, blur, closely=False)
            if order < 0:
                return Descent(self._dip(at, low, middle, high, spot))
            low, high = (low, middle) if order else (middle, high)
        return False

    def _follow(self, at: Callable[[float], Spot], distance: float, direction: Array) -> Descent:
        """Go on along a falling line, to its first dip or out of sight."""
        best, behind, ahead, ties, faint = at(distance), 0.0, distance, 0, False
        while best.value > FLOOR:
            ahead *= 2 if 1e-3 < ahead < 1e6 else 10 if 1e-20 < ahead < 1e20 else 1e10
            spot = at(ahead)
            if np.abs(spot.x).max() > HORIZON:
                if ties and not (self.smooth or faint):  # a true plateau, as of max(x, 0)
                    return Descent(best)
                far = [at(ahead**power) for power in (0.2, 0.4, 0.8)]
                return Descent(best, Status.NOT_ATTAINED if ties else fate(far), direction)
            order = self.compare(spot, best)
            if order < 0:
                faint = abs(spot.value - best.value) <= 1e-30 * abs(best.value)
                best, behind, distance, ties = spot, distance, ahead, 0
            elif order > 0 or (spot.x == self.problem.clip(spot.x + ahead * direction)).all():
                return Descent(self._dip(at, behind, distance, ahead, best))
            else:
                ties += 1
        return Descent(best, Status.UNBOUNDED, direction if distance > 1e-3 else None)

    def _dip(
        self, at: Callable[[float], Spot], low: float, middle: float, high: float, best: Spot
    ) -> Spot:
        """Golden-section search, to fewer digits where each one takes mpmath."""
        closely = best.precise is not None
        for _ in range(20 if closely else 80):
            far, near = (high, low) if high - middle > middle - low else (low, high)
            trial = middle + _GOLDEN * (far - middle)
            spot = at(trial)
            if (spot.x == best.x).all():
                break
            if self.compare(spot, best, closely=closely) < 0:
                (low, high), middle, best = sorted((middle, far)), trial, spot
            else:
                low, high = sorted((near, trial))
        return best

    def is_pole(self, spot: Spot) -> bool:
        """Whether the value drops as much in each thousandfold approach, to the last digit."""
        for k in np.flatnonzero(spot.x)[:20]:
            for way in (1, -1):
                axis = np.where(np.arange(len(spot.x)) == k, way * spot.x, 0.0)
                values = [self.spot(spot.x + d * axis).value for d in (1e-14, 1e-11, 1e-8, 1e-5)]
                a, b, c, d = np.diff([spot.value, *values])
                visible = d > 1e3 * EPSILON * abs(values[-1])
                if visible and a > 0.3 * b and b > 0.9 * c and c > 0.99 * d:
                    return True
        return False


def fate(far: Sequence[Spot]) -> Status:
    """Whether the falls between three ever farther points keep up, or die away."""
    a, b, c = (spot.value for spot in far)
    endless = c < FLOOR or b - c > max(0.95 * (a - b), 1e3 * EPSILON * abs(c))
    return Status.UNBOUNDED if endless else Status.NOT_ATTAINED


def grain(shape: Shape, x: Array, accuracy: float) -> float:
    """How much the value can change because x is rounded, and off by this share of itself."""
    size = np.abs(x)
    return float(
        shape.stiffness @ (accuracy * size) ** 2
        + EPSILON * np.abs(shape.gradient * ~shape.held) @ size
    )


def height(spot: Spot) -> float:
    """The value, to sort by."""
    return math.inf if math.isnan(spot.value) else spot.value
