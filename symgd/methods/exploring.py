"""The search for a way down from a point where the derivatives show no bowl."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.methods.curvature import Shape
from symgd.methods.probing import Descent, Prober, Spot, grain, height
from symgd.methods.softening import Softening
from symgd.methods.valleys import along_valley
from symgd.problem import DENSE
from symgd.result import Status

_MOST_LINES = 24  # of each kind


class Explorer:
    """Looks along lines, across kinks and edges, and along curved valleys.

    `trail` holds the iterates that led here. `widths` are those to round kinks off by, in turn.
    """

    def __init__(
        self, prober: Prober, shape: Shape, trail: Sequence[Array], widths: Sequence[float]
    ) -> None:
        self.prober, self.problem, self.shape = prober, prober.problem, shape
        self.here = Spot(shape.x, shape.value)
        self.idle: list[int] = []  # the variables that turned out to have no effect
        self.softening = Softening(self.problem, shape.x)
        self._trail, self._widths = trail, widths

    def way_down(self, polishing: bool) -> Descent | None:
        """A way down that has no end, or else the lowest point found, if any is lower."""
        return self._best(self._plain_descents()) or self._faint_descent(polishing)

    def _best(self, descents: Iterator[Descent]) -> Descent | None:
        best = None
        for descent in descents:
            if descent.status is Status.UNBOUNDED:
                return descent
            order = self.prober.compare(descent.spot, best.spot, closely=False) if best else -1
            if order < 0 or (order == 0 and descent.status):
                best = descent
        return best

    def _plain_descents(self) -> Iterator[Descent]:
        for direction in self._directions:
            for way in (direction, -direction):
                found = self.prober.along_line(self.shape, self.here, way, closely=False)
                if isinstance(found, Descent):
                    yield found
        if self.softening:
            yield from self._across_kinks()
        elif drift := self._drift():
            descent = along_valley(self.prober, self.shape, *drift)
            if descent and (descent.status or self._is_lower(descent.spot)):
                yield descent

    def _faint_descent(self, polishing: bool) -> Descent | None:
        """One that takes mpmath, or a bend, to see.

        While `polishing`, one that ends comes first: the endless one may vanish after it.
        """
        other = None
        for direction in self._directions:
            for descent in self._both_ways(direction):
                if (descent.status is Status.NOT_ATTAINED) != polishing:
                    return descent
                other = other or descent
        return other or next(self._round_a_bend(), None)

    def _is_lower(self, spot: Spot) -> bool:
        return self.prober.compare(spot, self.here, closely=False) < 0

    @cached_property
    def _directions(self) -> list[Array]:
        shape, problem = self.shape, self.problem
        n, size = len(shape.x), problem.size(shape.x)
        if n == 1:
            return [size]
        by_stiffness = np.argsort(shape.stiffness * size**2, kind="stable")
        loosest = by_stiffness[: _MOST_LINES if n <= DENSE else 2]
        flat = shape.axes[: max(1, min(shape.flat, _MOST_LINES))]
        lines = [np.where(np.arange(n) == k, size, 0.0) for k in loosest]
        lines += [shape.step, *flat, -shape.gradient * size**2]
        if shape.flat > 1 or not self.prober.smooth or n > DENSE:
            # Between flat axes the value may fall where it does along none: x*y*z at the origin.
            random = np.random.default_rng(0)
            basis = [axis / problem.distance(shape.x, axis) for axis in flat if axis.any()]
            if len(basis) > 1:
                lines += list(random.normal(size=(12, len(basis))) @ np.array(basis))
            lines += [np.where(shape.x >= problem.high, -size, size), size * random.normal(size=n)]
        return lines

    def _both_ways(self, direction: Array) -> Iterator[Descent]:
        ways = direction, -direction
        found = [self.prober.along_line(self.shape, self.here, way, closely=True) for way in ways]
        yield from (descent for descent in found if isinstance(descent, Descent))
        if np.count_nonzero(direction) != 1:
            return
        if found == [True, True]:
            self.idle.append(int(np.argmax(np.abs(direction))))
        elif True in found and False in found and self.prober.smooth:
            # A smooth function that rises one way is not level the other, only too flat to see.
            level = ways[found.index(True)]
            if self._rises(-level):
                yield Descent(self.here, Status.NOT_ATTAINED, level)

    def _rises(self, direction: Array) -> bool:
        for distance in (0.5, 0.99, 0.9999, 1, 2):
            spot = self.prober.spot(self.problem.clip(self.here.x + distance * direction))
            if math.isnan(spot.value):  # what lies past a hole says nothing of this side
                return False
            if spot.value < math.inf and self.prober.compare(spot, self.here) > 0:
                return True
        return False

    def saturated(self) -> Iterator[Descent]:
        """Rays that are level outward and rise inward, as where a classifier separates its data."""
        shape, x = self.shape, self.shape.x
        if not (shape.flat and 1 < len(x) <= DENSE and self.prober.smooth):
            return
        size = self.problem.size(x)
        flat = np.array([axis / np.linalg.norm(axis / size) for axis in shape.axes[: shape.flat]])
        if not np.isfinite(flat).all():
            return

        def rises(point: Array) -> bool:
            blur = grain(shape, np.maximum(np.abs(point), np.abs(x)), 1e-6)
            return self.prober.compare(self.prober.spot(point), self.here, blur, closely=False) > 0

        for ray in (x, np.linalg.lstsq((flat / size).T, x / size)[0] @ flat):
            unbounded = (self.problem.clip(far := x + 1e4 * ray) == far).all()
            if unbounded and not any(rises(x + reach * ray) for reach in (1, 30, 1e4)):
                inward = (x - reach * ray for reach in (0.5, 0.99, 0.9999, 0.999999))
                if any(math.isfinite(self.problem.objective.value(y)) and rises(y) for y in inward):
                    yield Descent(self.here, Status.NOT_ATTAINED, ray)

    def _across_kinks(self) -> Iterator[Descent]:
        for width in self._widths:
            lowest = min(map(self.prober.spot, self.softening.path(self.here.x, width)), key=height)
            if self._is_lower(lowest):
                yield Descent(lowest)
                return

    def _drift(self) -> tuple[Array, Array] | None:
        """Where the descent was while floats could still see it, and its heading if it had one."""
        shape, problem, trail = self.shape, self.problem, self._trail
        if not 1 < len(shape.x) <= DENSE:
            return None
        falls = -np.diff([problem.objective.value(x) for x in trail])
        seen = np.flatnonzero(
            falls > 100 * self.prober.noise(self.here) + grain(shape, shape.x, 1e-11)
        )
        if not len(seen):
            return None
        start, before, after = trail[seen[-5:][0]], trail[seen[-1]], trail[seen[-1] + 1]
        slowed = problem.distance(before, after - before) < 1e-4
        return (
            None if slowed and problem.negligible(shape.x, shape.step) else (start, after - start)
        )

    def _round_a_bend(self) -> Iterator[Descent]:
        """The way down may curve, as it does from the origin of (y - x^2)(y - 2x^2)."""
        shape = self.shape
        if not (1 < len(shape.x) <= DENSE and self.prober.smooth):
            return
        headings = [way * axis for axis in shape.axes[: min(shape.flat, 3)] for way in (1, -1)]
        walks = (along_valley(self.prober, shape, shape.x, way, short=True) for way in headings)
        yield from filter(None, walks)
