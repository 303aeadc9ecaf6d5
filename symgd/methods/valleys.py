"""Following a curved valley, which a trust region could only crawl along."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.methods.curvature import Shape
from symgd.methods.probing import Descent, Prober, Spot, fate, grain, height
from symgd.methods.trust_region import TrustRegion
from symgd.problem import HORIZON, last
from symgd.result import Status

_ACCURACY = 1e-12  # to which the floor of the valley is found


def along_valley(
    prober: Prober, shape: Shape, start: Array, heading: Array, short: bool = False
) -> Descent | None:
    """Step the variable that moves most, and let the others settle each time."""
    problem = prober.problem
    pace = np.abs(heading) / problem.size(start)
    # Prefer one that grows: it can be followed for ever, where one that shrinks meets zero.
    pivot = int(np.argmax(pace * np.where((heading * start >= 0) | short, 1, 0.01)))
    trail = [_settled(prober, start, pivot)]
    lows, ties = trail[:], 0
    for distance in _distances(short):
        guesses = _guesses(trail[-2:], pivot, start + distance * heading / pace[pivot])
        guess = min((prober.spot(problem.clip(x)) for x in guesses), key=height).x
        if (
            np.abs(guess).max() > HORIZON
            or (ties > 5 and distance > 1e6)
            or lows[-1].value == -math.inf
        ):
            if len(lows) > 3 and (prober.smooth or not ties):
                # Rounding blurs a valley in the end, so only a long fall can be called endless.
                status = (
                    fate(lows[-3:]) if len(lows) > 8 and lows[-1].value < 0 else Status.NOT_ATTAINED
                )
                return Descent(lows[-1], status, trail[-1].x - trail[-2].x)
            break
        if guess[pivot] == trail[-1].x[pivot]:  # at a bound
            break
        trail.append(spot := _settled(prober, guess, pivot))
        stiffness = np.abs(problem.objective.hessian(spot.x).diagonal())
        blur = grain(shape, lows[-1].x, _ACCURACY) + np.nansum(
            stiffness * (_ACCURACY * spot.x) ** 2
        )
        order = prober.compare(spot, lows[-1], float(blur), closely=not short)
        if order > 0:
            break
        lows, ties = ([*lows, spot], 0) if order < 0 else (lows, ties + 1)
    return Descent(lows[-1]) if len(lows) > 1 else None


def _settled(prober: Prober, x: Array, pivot: int) -> Spot:
    problem = prober.problem
    low, high = problem.low.copy(), problem.high.copy()
    low[pivot] = high[pivot] = x[pivot]
    unit = np.where(x == 0, problem.unit, np.minimum(np.abs(x), problem.unit))
    pinned = replace(problem, low=low, high=high, unit=unit)
    region = TrustRegion(pinned, x, squares=problem.objective.linearize is not None)
    return prober.spot(last(islice(region, 40), x))


def _distances(short: bool) -> Iterator[float]:
    yield from (1e-3, 0.01, 0.1)
    distance = 0.1
    while not short:
        distance *= 3 if distance < 100 else 10 if distance < 1e12 else 1e6
        yield distance


def _guesses(behind: Sequence[Spot], pivot: int, straight: Array) -> list[Array]:
    """Where the floor may be next: straight on, level, or on a line or power law from behind."""
    before, now = behind[0].x, behind[-1].x
    guesses = [straight, now.copy()]
    if len(behind) > 1:
        share = (straight[pivot] - now[pivot]) / (now[pivot] - before[pivot])
        ratios = now / before
        power = np.log(straight[pivot] / now[pivot]) / np.log(ratios[pivot])
        guesses += [now + share * (now - before), np.where(ratios > 0, now * ratios**power, now)]
    for guess in guesses:
        guess[pivot] = straight[pivot]
    return [guess for guess in guesses if np.isfinite(guess).all()] or [straight]
