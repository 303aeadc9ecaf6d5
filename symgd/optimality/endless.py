"""Following a way down to its first dip, or for as long as it lasts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.optimality.feasibility import is_swamped
from symgd.optimality.heights import Heights, Spot, grain
from symgd.optimality.kkt import Conditions
from symgd.optimality.ranges import range_of
from symgd.problem import HORIZON, Problem, last, unseen
from symgd.result import Status
from symgd.solvers.constrained import attempts
from symgd.solvers.descent import Descent

FLOOR = -1e290  # below this, a value is about to overflow
_ACCURACY = 1e-12  # to which the floor of a valley is found
_GOLDEN = (3 - 5**0.5) / 2


@dataclass
class WayDown:
    """A lower point. With a `status`, the way goes on down for as far as it could be followed."""

    spot: Spot
    status: Status | None = None
    behind: Array | None = None  # a point that it runs off from; None at a pole


def follow(heights: Heights, near: Conditions, origin: Spot, first: Spot) -> WayDown:
    """Ever longer steps in the variable that moves most. Where f rises, the others settle."""
    problem, start, heading = heights.problem, origin.x, first.x - origin.x
    pace = np.abs(heading) / problem.size(start)
    # Prefer one that grows: it can be followed for ever, where one that shrinks meets zero.
    pivot = int(np.argmax(pace * np.where(heading * start >= 0, 1, 0.01)))
    slanted = np.count_nonzero(heading) > 1 or bool(problem.constraints)
    trail, lows, reach, ties = [origin, first], [(pace[pivot], first)], pace[pivot], 0
    while (best := lows[-1][1]).value > FLOOR:
        reach *= 2 if 1e-3 < reach < 1e3 else 10 if 1e-20 < reach < 1e12 else 1e6
        goal = start[pivot] + reach * heading[pivot] / pace[pivot]
        guesses = (heights.spot(x, near) for x in _guesses(trail[-2].x, trail[-1].x, pivot, goal))
        spot = guess = min(guesses, key=lambda some: some.height)
        lost = reach > 1e3 and is_swamped(problem, spot.x)
        if lost or not np.abs(spot.x).max() < HORIZON or (ties > 5 and reach > 1e12):
            # A function in one piece is never truly level after a fall, except along a floor.
            faint = len(lows) > 1 and lows[-2][1].value - best.value <= 1e-30 * abs(best.value)
            one_piece = problem.smooth and face(problem, first.x) == face(problem, trail[-1].x)
            if (ties and not (faint or one_piece)) or (slanted and len(lows) < 4):
                return WayDown(best)
            return WayDown(best, _fate(lows), start)
        blur = grain(near, spot.x) if slanted else 0.0
        order = heights.compare(spot, best, blur, closely=True)
        if (
            order >= 0
            and len(start) > 1
            and (order or slanted)
            and (problem.smooth or problem.constraints)
        ):
            spot, blur = _on_floor(heights, near, guess, pivot)
            order, slanted = heights.compare(spot, best, blur, closely=True), True
        if order > 0 or abs(spot.x[pivot] - start[pivot]) <= abs(trail[-1].x[pivot] - start[pivot]):
            if order < 0:
                return WayDown(spot)
            behind = lows[-2][1] if len(lows) > 1 else origin
            return WayDown(_dip(heights, near, behind.x, best, guess.x))
        trail.append(spot)
        lows, ties = ([*lows, (reach, spot)], 0) if order < 0 else (lows, ties + 1)
    return WayDown(best, Status.UNBOUNDED, start if reach > 1e-3 else None)


def _guesses(before: Array, now: Array, pivot: int, goal: float) -> list[Array]:
    """Where the floor may be next: straight on, on a power law, or level."""
    share, ratios = (goal - now[pivot]) / (now[pivot] - before[pivot]), now / before
    guesses = [now + share * (now - before)]
    if np.count_nonzero(now - before) > 1:
        power = np.log(goal / now[pivot]) / np.log(ratios[pivot])
        guesses += [np.where(ratios > 0, now * ratios**power, now), now.copy()]
    for guess in guesses:
        guess[pivot] = goal
    return [guess for guess in guesses if np.isfinite(guess).all()] or guesses[:1]


def _on_floor(heights: Heights, near: Conditions, guess: Spot, pivot: int) -> tuple[Spot, float]:
    """The lowest point near a guess with one variable fixed, and how blurred its value is."""
    problem, x = heights.problem, guess.x
    low, high = problem.low.copy(), problem.high.copy()
    low[pivot] = high[pivot] = x[pivot]
    unit = np.where(x == 0, problem.unit, np.minimum(np.abs(x), problem.unit))
    pinned = replace(problem, low=low, high=high, unit=unit)
    if problem.constraints:
        x = next(attempts(replace(pinned, unit=problem.unit), x, None, unseen)).x
    else:
        squares = len(x) <= 16 and problem.objective.linearize is not None
        x = last(islice(Descent(pinned, x, "lm" * squares), 40), x)
    spot = min(guess, heights.spot(x, near), key=lambda some: some.height)
    there = near if problem.constraints else Conditions(problem, spot.x, effort=0)
    return spot, grain(there, spot.x, _ACCURACY)


def face(problem: Problem, x: Array) -> bytes:
    """Which bounds and constraints x lies on. Where that changes, another piece may begin."""
    dust = 1e-12 * problem.unit
    met = [x <= problem.low + dust, x >= problem.high - dust]
    if constraints := problem.constraints:
        met.append(constraints.equal | (constraints.values(x) >= -1e-12 * constraints.sizes(x)))
    return np.concatenate(met).tobytes()


def _dip(heights: Heights, near: Conditions, behind: Array, best: Spot, ahead: Array) -> Spot:
    """Golden-section search on either side of a spot, to fewer digits where each takes mpmath."""
    closely, centre, (low, middle, high) = best.precise is not None, best.x, (-1.0, 0.0, 1.0)
    for _ in range(20 if closely or heights.problem.constraints else 80):
        far, close = (high, low) if high - middle > middle - low else (low, high)
        trial = middle + _GOLDEN * (far - middle)
        spot = heights.spot(centre + abs(trial) * ((ahead if trial > 0 else behind) - centre), near)
        if (spot.x == best.x).all():
            break
        if heights.compare(spot, best, closely=closely) < 0:
            (low, high), middle, best = sorted((middle, far)), trial, spot
        else:
            low, high = sorted((close, trial))
    return best


def _fate(lows: Sequence[tuple[float, Spot]]) -> Status:
    """Whether the falls keep up or die away, as the distance is squared and squared again."""
    far = [(math.log(math.log(reach)), spot.value) for reach, spot in lows if reach > 2]
    if len(far) < 4:
        return Status.NOT_ATTAINED
    places, values = zip(*far, strict=True)
    a, b, c = np.interp(places[-1] - np.log([4, 2, 1]), places, values)
    endless = c < 0 and b - c > max(0.95 * (a - b), 1e3 * EPSILON * abs(c))
    return Status.UNBOUNDED if endless else Status.NOT_ATTAINED


def is_pole(problem: Problem, x: Array, behind: Array) -> bool:
    """Whether intervals find no floor at x, and f drops as much in each hundredfold approach."""
    objective, size = problem.objective, problem.size(x)
    box = (problem.clip(x + share * size) for share in (-1e-12, 1e-12))
    if range_of(objective.root, objective, *box)[0] > -math.inf:
        return False
    back = (behind - x) / (problem.distance(x, behind - x) or math.inf)
    for way in back, *(np.where(np.arange(len(x)) == k, back, 0) for k in range(min(len(x), 20))):
        values = [objective.value(x + share * way) for share in (0, 1e-12, 1e-10, 1e-8, 1e-6)]
        a, b, c, d = np.diff(values)
        if d > 1e3 * EPSILON * abs(values[-1]) and a > 0.3 * b and b > 0.9 * c and c > 0.99 * d:
            return True
    return False
