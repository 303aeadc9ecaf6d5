"""Looking for a way down where derivatives cannot settle it: along lines, and along valleys."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.arithmetic.precise import precisely
from symgd.graph.tape import Tape
from symgd.methods.curvature import Shape
from symgd.methods.problem import Problem, last
from symgd.methods.trust_region import TrustRegion
from symgd.result import Status

# Distances, relative to the size of the variables. The smallest move only a variable that is 0.
_NEAR = (1e-100, 1e-60, 1e-40, 1e-30, 1e-24, 1e-20, 1e-17, 1e-15, 1e-13, 1e-11, 1e-9, 1e-7)
_FAR = (
    1e-6,
    1e-5,
    1e-4,
    1e-3,
    0.01,
    0.03,
    0.1,
    0.3,
    0.7,
    0.97,
    0.9997,
    3,
    10,
    100,
    1e4,
    1e8,
    1e16,
    1e32,
)
_HORIZON = 1e150
_GOLDEN = (3 - 5**0.5) / 2


@dataclass
class Spot:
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
    """Compares points honestly: by floats, then by mpmath where floats cannot tell."""

    def __init__(self, problem: Problem, smooth: bool) -> None:
        self.problem, self.smooth = problem, smooth

    def spot(self, x: Array) -> Spot:
        return Spot(x, self.problem.objective.value(x))

    @cached_property
    def _precisely(self) -> Callable[[Sequence[Any]], list[Any]] | None:
        flat = self.problem.objective.flat
        tape = flat and Tape([*flat.inputs, *flat.knobs], [flat.root])
        return precisely(tape) if tape and len(tape.steps) < 20_000 else None

    @property
    def exact(self) -> bool:
        return self._precisely is not None

    def precise(self, spot: Spot) -> Any:
        if spot.precise is None and self._precisely:
            spot.precise = self._precisely(
                [*spot.x.tolist(), *self.problem.objective.knobs.values()]
            )[0]
        return spot.precise

    def noise(self, spot: Spot) -> float:
        if spot.noise is None:
            noise = self.problem.objective.noise(spot.x)
            spot.noise = 1e-320 + (
                noise if math.isfinite(noise) else 16 * EPSILON * abs(spot.value)
            )
        return spot.noise

    def compare(self, new: Spot, old: Spot, blur: float = 0.0, closely: bool = True) -> int:
        """-1 if `new` is lower by more than `blur`, 1 if it is higher or undefined, else 0."""
        rise = new.value - old.value
        if math.isnan(new.value):
            return 1
        if math.isinf(rise) or abs(rise) > blur + self.noise(old) + (
            self.noise(old) if rise > 0 else self.noise(new)
        ):
            return 1 if rise > 0 else -1
        if not (closely and self.exact):
            return 0
        rise = self.precise(new) - self.precise(old)
        blur = (
            blur
            + 1e-70 * abs(self.precise(old))
            + 1e-54 * (self.noise(old) + self.noise(new)) * (self.noise(old) < math.inf)
        )
        return 1 if rise > blur else -1 if rise < -blur else 0

    def along_line(self, shape: Shape, origin: Spot, direction: Array) -> Descent | bool:
        """A descent if there is one. Otherwise, whether the line is level all the way."""
        problem, x = self.problem, origin.x
        reach = problem.distance(x, direction)
        if not 0 < reach < math.inf:
            return False
        direction = direction / reach

        def at(distance: float) -> Spot:
            return self.spot(problem.clip(x + distance * direction))

        before, level = x, False
        # A variable far below its usual size may have detail on its own scale, near a pole.
        smallest = float(np.abs(np.where(x * direction != 0, x / direction, 1)).min())
        own = (smallest / 1000, smallest / 2) if smallest < _NEAR[-1] else ()
        for distance in sorted(_NEAR + own) + list(_FAR):
            point = problem.clip(x + distance * direction)
            if (point == before).all():
                level = level and distance < 1
                continue
            before, spot = point, self.spot(point)
            blur = grain(shape, point, 4 * EPSILON) if np.count_nonzero(direction) > 1 else 0.0
            order = self.compare(spot, origin, blur, closely=distance >= _FAR[0])
            if order < 0:
                return self._follow(at, distance, direction)
            if order > 0 and distance >= _NEAR[-1]:
                return False
            level = True
        return level

    def _follow(self, at: Callable[[float], Spot], distance: float, direction: Array) -> Descent:
        """Go on along a falling line, to its first dip or out of sight."""
        best, behind, ahead, ties, faint = at(distance), 0.0, distance, 0, False
        while best.value > -math.inf:
            ahead *= 2 if 1e-3 < ahead < 1e6 else 10 if 1e-20 < ahead < 1e20 else 1e5
            spot = at(ahead)
            if np.abs(spot.x).max() > _HORIZON:
                if ties and not (self.smooth or faint):  # a true plateau, as of max(x, 0)
                    return Descent(best)
                far = [at(ahead**power) for power in (0.2, 0.4, 0.8)]
                return Descent(best, self._fate(far, ties), direction)
            order = self.compare(spot, best)
            if order < 0:
                if best.value == math.inf > spot.value:  # floats can take over again
                    return Descent(spot)
                faint = abs(spot.value - best.value) <= 1e-30 * abs(best.value)
                best, behind, distance, ties = spot, distance, ahead, 0
            elif order > 0 or (spot.x == at(2 * ahead).x).all():
                return Descent(self._dip(at, behind, distance, ahead, best))
            else:
                ties += 1
        return Descent(best, Status.UNBOUNDED, direction if distance > 1e-3 else None)

    def _dip(
        self, at: Callable[[float], Spot], low: float, middle: float, high: float, best: Spot
    ) -> Spot:
        """Golden-section search."""
        for _ in range(80):
            far, near = (high, low) if high - middle > middle - low else (low, high)
            trial = middle + _GOLDEN * (far - middle)
            spot = at(trial)
            if (spot.x == best.x).all():
                break
            if self.compare(spot, best, closely=best.precise is not None) < 0:
                (low, high), middle, best = sorted((middle, far)), trial, spot
            else:
                low, high = sorted((near, trial))
        return best

    def _fate(self, far: Sequence[Spot], ties: int) -> Status:
        """Whether the falls between three ever farther points die away."""
        a, b, c = (spot.value for spot in far)
        endless = c == -math.inf or (
            not ties and b - c > max(0.95 * (a - b), 1e3 * EPSILON * abs(c))
        )
        return Status.UNBOUNDED if endless else Status.NOT_ATTAINED

    def along_valley(
        self, start: Array, heading: Array, shape: Shape, short: bool
    ) -> Descent | None:
        """Step the variable that moves most, and let the others settle each time."""
        problem = self.problem
        size = problem.size(start)
        moving = np.abs(heading) / size
        outward = heading * start >= 0
        # Prefer one that grows: it can be followed for ever, where one that shrinks meets zero.
        pivot = int(np.argmax(moving * np.where(outward | short, 1, 0.01)))
        heading = heading / moving[pivot]
        trail = [self._settled(start, pivot)]
        best, falls, ties = trail[0], 0, 0
        for distance in _valley_distances(short):
            guesses = _guesses([spot.x for spot in trail[-2:]], pivot, start + distance * heading)
            guess = min((self.spot(problem.clip(x)) for x in guesses), key=_height)
            if guess.x[pivot] == trail[-1].x[pivot]:
                return Descent(best) if falls else None
            if np.abs(guess.x).max() > _HORIZON or (ties > 5 and distance > 1e6):
                break
            spot = self._settled(guess.x, pivot)
            stiffness = np.abs(problem.objective.hessian(spot.x).diagonal())
            blur = grain(shape, best.x, 1e-12) + float(np.nansum(stiffness * (1e-12 * spot.x) ** 2))
            order = self.compare(spot, best, blur if len(start) > 1 else 0.0, closely=not short)
            if order > 0:
                return Descent(best) if falls else None
            trail.append(spot)
            best, falls, ties = (spot, falls + 1, 0) if order < 0 else (best, falls, ties + 1)
            if best.value == -math.inf:
                break
        if short or falls < 3 or (ties and not self.smooth):
            return Descent(best) if falls else None
        # Rounding may blur the last stretch of a fall that was gathering pace.
        steep = [spot for spot in trail if spot.value >= best.value][: len(trail) - ties][-3:]
        return Descent(best, self._fate(steep, 0), trail[-1].x - trail[-2].x)

    def _settled(self, x: Array, pivot: int) -> Spot:
        if len(x) > 1:
            low, high = self.problem.low.copy(), self.problem.high.copy()
            low[pivot] = high[pivot] = x[pivot]
            pinned = replace(
                self.problem,
                low=low,
                high=high,
                unit=np.where(x == 0, self.problem.unit, np.minimum(np.abs(x), self.problem.unit)),
            )
            x = last(islice(TrustRegion(pinned, x, pinned.objective.linearize is not None), 40), x)
        return self.spot(x)

    def is_pole(self, spot: Spot) -> bool:
        """Whether the value drops as fast in each thousandfold approach, to the last digit."""
        for k in np.flatnonzero(spot.x)[:20]:
            for way in (1, -1):
                axis = np.zeros(len(spot.x))
                axis[k] = way * spot.x[k]
                beside = [
                    self.spot(spot.x + distance * axis).value
                    for distance in (1e-14, 1e-11, 1e-8, 1e-5)
                ]
                a, b, c, d = np.diff([spot.value, *beside])
                if (
                    a > 0.3 * b
                    and b > 0.9 * c
                    and c > 0.99 * d > 1e-6 * a > 1e-4 * EPSILON * abs(spot.value)
                ):
                    return True
                if a > b > c > d > 0 and d > 1e3 * EPSILON * abs(beside[-1]):
                    return True
        return False


def grain(shape: Shape, x: Array, accuracy: float) -> float:
    """How much the value changes when the point is off by this share of itself."""
    error = accuracy * np.abs(x)
    return float(
        error @ (shape.stiffness * error + np.abs(shape.slope) * ~shape.held * EPSILON / accuracy)
    )


def _height(spot: Spot) -> float:
    return math.inf if math.isnan(spot.value) else spot.value


def _valley_distances(short: bool) -> Iterator[float]:
    yield from (1e-3, 0.01, 0.1)
    distance = 0.1
    while not short:
        distance *= 3 if distance < 100 else 10 if distance < 1e12 else 1e6
        yield distance


def _guesses(behind: Sequence[Array], pivot: int, straight: Array) -> list[Array]:
    """Where a valley may go next: straight on, level, or by a line or power law through its trail."""
    before, now = behind[0], behind[-1]
    guesses = [straight, now.copy()]
    if len(behind) > 1:
        guesses.append(
            now + (now - before) * (straight[pivot] - now[pivot]) / (now[pivot] - before[pivot])
        )
        ratios = now / before
        power = np.log(straight[pivot] / now[pivot]) / np.log(ratios[pivot])
        guesses.append(np.where(ratios > 0, now * ratios**power, now))
    for guess in guesses:
        guess[pivot] = straight[pivot]
    return [guess for guess in guesses if np.isfinite(guess).all()] or [straight]
