"""The slope at 0 of a function of one number, by finite differences, with its error.

Steps are taken from a geometric ladder. Four neighbouring rungs make a window, whose central
differences are extrapolated to a step of zero.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from symgd.arithmetic.floats import Array

Line = Callable[[float], float]

RATIO = 2.3179  # no simple fraction, so that the rungs do not all fall in step with a wave
SAFETY = 4.0
_RUNGS = RATIO ** np.arange(4)
_UNEVEN = np.linspace(0, 1, 18) ** 1.2  # on an even grid, a staircase can pass for a line


def _weights_at_zero(*powers: int) -> Array:
    """Weights that give the constant term of a polynomial from its values at the widest rungs."""
    skipped = len(_RUNGS) - len(powers)
    return np.pad(np.linalg.inv(_RUNGS[skipped:, None] ** powers)[0], (skipped, 0))


_FINE = _weights_at_zero(0, 2, 4, 6)
_ROUGH = _weights_at_zero(0, 2, 4)
_KINK = _weights_at_zero(0, 1, 3, 5)


class Slope(NamedTuple):
    value: float
    error: float
    step: float  # the smallest of the window that gave the value
    widest: float  # the largest that was tried


class Ladder:
    """Differences of `line`, at steps up to `reach`. Its values are good to about `noise`."""

    def __init__(self, line: Line, reach: float, noise: float, epsilon: float) -> None:
        self.line, self.noise, self.epsilon = cache(line), noise, epsilon
        finest = max(min(1e-11, 1e-4 * reach), 1e-15)
        count = math.floor(math.log(max(reach / finest, 1), RATIO)) + 1
        self.steps = reach / RATIO ** np.arange(count)[::-1]
        self.windows = count - len(_RUNGS) + 1

    def window(self, k: int) -> tuple[float, float, float]:
        """The slope from rung k up, how far its differences disagree, and their least noise."""
        steps, centre = self.steps[k : k + len(_RUNGS)], self.line(0.0)
        ahead, behind = _either_side(self.line, steps) - centre
        central = (ahead - behind) / (2 * steps)
        kink = _KINK @ ((ahead + behind) / (2 * steps))  # half the gap between one-sided slopes
        rounding = self.noise + self.epsilon * (abs(centre) + abs(ahead[0]))
        return _FINE @ central, abs((_FINE - _ROUGH) @ central) + abs(kink), rounding

    def glance(self) -> Slope | None:
        """The slope from the one window that suits most functions."""
        if self.windows < 1:
            return None
        k = min(int(np.searchsorted(self.steps, self.epsilon**0.25)), self.windows - 1)
        value, disagreement, rounding = self.window(k)
        step = self.steps[k]
        return Slope(value, SAFETY * (disagreement + rounding / step), step, step * _RUNGS[-1])

    def climb(self, tallest: float) -> Slope | None:
        """The best slope, from steps that widen until the shape shows above the noise.

        Starting small, it cannot step over a narrow feature. The smallest steps measure the noise;
        if that is above `tallest`, it is a jump or a pole, and there is no slope.
        """
        lowest = [self.window(k)[1] * self.steps[k] for k in range(min(self.windows, 4))]
        if not lowest or not np.max(lowest) <= tallest:
            return None
        best, measured = None, max(lowest)
        for k, step in enumerate(self.steps[: self.windows]):
            value, disagreement, rounding = self.window(k)
            blur = max(rounding, measured) / step
            error = SAFETY * (disagreement + blur)
            if best is None or error < best.error:
                best = Slope(value, error, step, step)
            if not disagreement <= 8 * blur:
                break
        return best and best._replace(widest=step * _RUNGS[-1])


def _either_side(line: Line, steps: Array) -> Array:
    return np.array([[line(way * step) for step in steps.tolist()] for way in (1, -1)])


def roughness(line: Line, step: float) -> float:
    """How far `line(0)` is from what its values over one window lead one to expect."""
    means = _either_side(line, step * _RUNGS).mean(axis=0) - line(0.0)
    return float(SAFETY * (abs(_FINE @ means) + abs((_FINE - _ROUGH) @ means)))


def jump(line: Line, reach: float, least: float) -> float:
    """The height of a jump within `reach` of 0, or 0 if none above `least` is found.

    Rounding inside a function can leave it flat between jumps, where small steps see no noise.
    """
    low, high, height = -reach, reach, 0.0
    for _ in range(24):
        places = low + (high - low) * _UNEVEN
        rises = np.diff([line(t) for t in places.tolist()])
        finite = np.isfinite(rises)
        if not finite.any():
            return 0.0
        widths = np.diff(_UNEVEN)
        rate = np.median((rises / widths)[finite])
        surprises = np.where(finite, abs(rises - rate * widths), 0)
        k = int(surprises.argmax())
        # With its neighbours, since the odd one out may be the stretch that has no jump.
        low, high = places[max(k - 1, 0)], places[min(k + 2, len(rises))]
        height = float(surprises[k])
        if height <= least:
            return 0.0
        if high - low < 1e-13:
            break
    return height


def precise_slope(line: Callable[[Any], Any], mp: Any) -> Slope:
    """One central difference in mpmath, where a step can be tiny and still lose no digit."""
    step = mp.mpf(10) ** -min(mp.dps // 2 - 5, 60)
    behind, centre, ahead, beyond = (line(k * step) for k in (-1, 0, 1, 2))
    bends = abs(ahead - 2 * centre + behind) + abs(beyond - 2 * ahead + centre)
    smooth = bends <= step**1.5 * (abs(centre) + abs(ahead - behind) / step)
    error = SAFETY * (bends + 1000 * mp.eps * abs(centre)) / step if smooth else math.inf
    return Slope(float((ahead - behind) / (2 * step)), float(error), 0.0, 0.0)
