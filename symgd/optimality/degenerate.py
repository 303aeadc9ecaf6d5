"""The search for a way down where the conditions cannot decide, as where the Hessian is flat.

It goes along each doubtful direction at geometric radii, and corrects back to the floor.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.optimality.endless import WayDown, face, follow
from symgd.optimality.heights import Heights, Spot, grain
from symgd.optimality.kkt import Conditions
from symgd.problem import HORIZON
from symgd.result import Status
from symgd.solvers.linalg import SMALL

# Radii, relative to the size of the variables. The smallest move only a variable that is 0.
_OUTWARD = (1e-6, 1e-4, 0.01, 0.1, 0.7, 3, 1e2, 1e4, 1e8, 1e32)
_ABSOLUTE = (1e-40, 1e-20, 1e-10, 1e-3)  # for variables that are tiny only by where they started
_INWARD = (1e-9, 1e-12, 1e-15, 1e-20, 1e-30, 1e-50, 1e-100)
_LONG = 0.7  # a line that is level so far may be level only to rounding
_MOST_AXES, _MOST_VARIABLES, _MIXTURES = 6, 24, 6


class Search:
    """`trail` holds the iterates that led here."""

    def __init__(
        self,
        near: Conditions,
        heights: Heights,
        trail: Sequence[Array],
        at_kink: bool,
    ) -> None:
        self.near, self.heights, self.problem = near, heights, near.problem
        self.here, self._trail, self._at_kink = Spot(near.x, near.value), trail, at_kink
        self.idle: list[int] = []  # the variables that turned out to have no effect

    def ways_down(self, more: Sequence[Array] = ()) -> Iterator[WayDown]:
        """Those that floats can see come first, and then those that take mpmath."""
        yield from self._along_drift()
        level = []
        for direction, bends, plain in self._directions(more):
            reaches = []
            for way in (direction, -direction):
                found = self._along(way, bends)
                if isinstance(found, WayDown):
                    yield found
                else:
                    reaches.append(found)
            level += [(direction, plain, reaches)] * (len(reaches) == 2 and any(reaches))
        for direction, plain, reaches in level:
            for k, way in enumerate((direction, -direction)):
                if plain and reaches[k]:
                    found = self._along(way, False, closely=True)
                    if isinstance(found, WayDown):
                        yield found
                    else:
                        reaches[k] = found
            if min(reaches) == math.inf and np.count_nonzero(direction) == 1:
                self.idle.append(int(np.argmax(np.abs(direction))))
        for direction, _, reaches in level if self.problem.smooth else ():
            for way, reach in zip((direction, -direction), reaches, strict=True):
                if reach >= _LONG and self._saturates(way):
                    yield WayDown(self.here, Status.NOT_ATTAINED, self.here.x - way)

    def _directions(self, more: Sequence[Array]) -> Iterator[tuple[Array, bool, bool]]:
        """Each direction, whether the floor may bend away from it, and whether it is exact."""
        near, problem = self.near, self.problem
        x, size, n, constrained = near.x, near.size, len(near.x), bool(problem.constraints)
        if n == 1:
            yield size, False, True
            return
        axes = [axis / problem.distance(x, axis) for axis in near.flattest_axes if axis.any()]
        if near.interior:
            yield from ((axis, False, False) for axis in axes[: bool(near.flat_axes)])
            return
        random = np.random.default_rng(0)
        lines = [(way, False, True) for way in more]
        lines += [(near.step, False, True)] * (not problem.negligible(x, near.step))
        lines += [(axis, True, constrained) for axis in axes[:_MOST_AXES]]
        doubtful = not (constrained and near.is_regular)  # which constraints bind
        if self._at_kink or doubtful:
            loosest = np.argsort(near.stiffness * size**2)[
                : _MOST_VARIABLES // (1 + constrained) if n <= SMALL else 2
            ]
            lines += [(np.where(np.arange(n) == k, size, 0.0), False, True) for k in loosest]
        if len(axes) > 1:  # between flat axes f may fall where it does along none: x*y*z at 0
            mixtures = random.normal(size=(_MIXTURES if n <= SMALL else 1, len(axes)))
            lines += [(mixture @ axes, True, False) for mixture in mixtures]
        if len(axes) > 1 and not constrained:  # and a classifier saturates along a ray
            outward = np.linalg.lstsq((axes / size).T, x / size)[0] @ axes
            lines += [(outward, False, False), (x, False, False)]
        lines.append((-near.pressure * ~near.held * size**2, False, False))
        if self._at_kink or (doubtful and (n > SMALL or problem.bounded)):
            inward = np.where(x >= problem.high, -size, size)
            lines += [(inward, False, False), (size * random.normal(size=n), False, False)]
        for direction, bends, plain in lines:
            if 0 < (reach := problem.distance(x, direction)) < math.inf:
                yield direction / reach, bends, plain

    def _is_exact(self, direction: Array) -> bool:
        """Whether rounding cannot take a point off the line."""
        return np.count_nonzero(direction) == 1 and not self.problem.constraints

    def _probe(self, direction: Array, bends: bool, radius: float) -> tuple[Spot, float]:
        """The spot at a radius, and how blurred its value is."""
        near, heights = self.near, self.heights
        pinned = direction != 0 if np.count_nonzero(direction) == 1 and not bends else None
        spot = heights.spot(near.x + radius * direction, near, pinned)
        blur = 0.0 if self._is_exact(direction) else grain(near, spot.x)
        for _ in range(3 if bends and radius < _LONG else 0):
            if heights.compare(spot, self.here, blur) <= 0:
                break
            lower = heights.spot(spot.x + self._correction(spot.x), near)
            if not lower.value - self.here.value < (spot.value - self.here.value) / 2:
                break
            spot = lower
        return spot, blur

    def _correction(self, y: Array) -> Array:
        """The step back to the floor, by the Hessian from here and across the flat axes."""
        near, flat = self.near, self._flat
        _, pressure, excesses = near.at(y)
        pressure = pressure / near.scale
        step = (
            near.solve((pressure - flat @ pressure @ flat) * near.scale, excesses)[0] * near.scale
        )
        return (step - flat @ step @ flat) / near.scale

    @cached_property
    def _flat(self) -> Array:
        return np.array(self.near.flattest_axes) * self.near.scale

    def _along(self, direction: Array, bends: bool, closely: bool = False) -> WayDown | float:
        """A way down if there is one. Otherwise, the radius to which the line is level."""
        heights, here, before, reached = self.heights, self.here, self.here.x, 0.0

        def order(radius: float) -> tuple[int, Spot]:
            spot, blur = self._probe(direction, bends, radius)
            if here.value == math.inf > spot.value:  # floats can take over again
                return -1, spot
            return heights.compare(spot, here, blur, closely), spot

        farther = np.divide(_ABSOLUTE, np.abs(direction).max()).tolist()
        for radius in (
            *_OUTWARD[2 * self.near.interior :],
            *(r for r in farther if r > _OUTWARD[-1]),
        ):
            sign, spot = order(radius)
            if not np.abs(spot.x).max() < HORIZON:
                return math.inf
            if sign < 0:
                return self._followed(spot)
            if sign > 0:
                break
            if self.problem.distance(before, spot.x - before) < 1e-9 * min(radius, 1):
                return reached  # a bound has cut the line short
            before, reached = spot.x, radius
        else:
            return math.inf
        for radius in () if reached or closely or self.near.interior else self._inward:
            sign, spot = order(radius)
            if sign <= 0 or (self.problem.constraints and math.isnan(spot.value)):
                return self._followed(spot) if sign < 0 else 0.0
        # A long level stretch may dip just before it rises, so find where it ends.
        low, high = reached, radius
        for _ in range(40 if reached >= _LONG and self._is_exact(direction) and not closely else 0):
            sign, spot = order(middle := math.sqrt(low * high))
            if sign < 0:
                return WayDown(spot)
            low, high = (low, middle) if sign else (middle, high)
        return reached

    @cached_property
    def _inward(self) -> list[float]:
        """A variable far below its usual size may have detail on its own scale, near a pole."""
        least = float(np.where(self.here.x, np.abs(self.here.x) / self.near.size, 1).min())
        return sorted([*_INWARD, *[least / 2, least / 1000] * (least < _OUTWARD[0])], reverse=True)

    def _followed(self, spot: Spot) -> WayDown:
        if self.here.value == math.inf > spot.value:
            return WayDown(spot)
        return follow(self.heights, self.near, self.here, spot)

    def _saturates(self, direction: Array) -> bool:
        """Whether f is level one way and rises the other, which in one piece is an illusion."""
        heights, here, exact = self.heights, self.here, self._is_exact(direction)
        faces = set()

        def rises(radius: float) -> bool | None:
            """None past a hole, or on another piece: that says nothing of this one."""
            spot = heights.spot(here.x + radius * direction, self.near)
            faces.add(face(self.problem, spot.x))
            if math.isnan(spot.value) or len(faces) > 1:
                return None
            blur = 0 if exact else grain(self.near, np.fmax(abs(spot.x), abs(here.x)), 1e-6)
            return spot.value < math.inf and heights.compare(spot, here, blur, exact) > 0

        far = here.x + 1e4 * direction
        if (self.problem.clip(far) != far).any() or any(
            rises(r) is not False for r in (1, 30, 1e4)
        ):
            return False
        back = (rises(-radius) for radius in (0.5, 0.99, 0.9999, 0.999999, 1, 2))
        return bool(next((seen for seen in back if seen is not False), False))

    def _along_drift(self) -> Iterator[WayDown]:
        """The way that the descent was heading while floats could still see it fall."""
        near, problem, heights = self.near, self.problem, self.heights
        if problem.constraints or self._at_kink or not 1 < len(near.x) <= SMALL:
            return
        visible = 100 * heights.noise(self.here) + grain(near, near.x, 1e-11)
        steps = pairwise(Spot(x, problem.objective.value(x)) for x in reversed(self._trail))
        seen = [*islice(((b, a) for b, a in steps if a.value - b.value > visible), 5)]
        if not seen:
            return
        (after, before), start = seen[0], seen[-1][1]
        slowed = problem.distance(before.x, after.x - before.x) < 1e-4
        if not (slowed and problem.negligible(near.x, near.step)):
            way = follow(heights, near, start, after)
            if way.status or heights.compare(way.spot, self.here) < 0:
                yield way
