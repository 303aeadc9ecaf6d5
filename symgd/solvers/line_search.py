"""Methods that pick a direction and search along it, and plain Newton, which does not search."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.problem import HORIZON, Problem


@dataclass
class Sample:
    """A point with its value, and its gradient less what presses against a bound."""

    x: Array
    value: float
    gradient: Array


def sample(problem: Problem, x: Array) -> Sample:
    value, gradient = problem.objective.value_and_gradient(x)
    if problem.bounded:
        gradient = np.where(problem.held(x, gradient), 0.0, gradient)
    return Sample(x, value, gradient)


def line_search(
    problem: Problem, start: Sample, direction: Array, length: float, slack: float
) -> tuple[Sample, float]:
    """The first dip along a ray, to where the slope has shrunk by `slack`, and how far it is."""
    first_rate = float(start.gradient @ direction)
    best, low, low_rate = start, 0.0, first_rate
    high, high_rate = math.inf, math.nan
    blur = 1e-13 * abs(start.value)
    for turn in range(200 if first_rate < 0 else 0):
        straight = start.x + (direction if length == 1 else length * direction)
        at = sample(problem, problem.clip(straight))
        rate = float(
            at.gradient @ (direction * (at.x == straight) if problem.bounded else direction)
        )
        ceiling = min(start.value, best.value) if rate < 0 else start.value
        lower = at.value <= ceiling + blur and math.isfinite(rate)
        if lower and (abs(rate) <= -slack * first_rate or at.value == -math.inf):
            return at, length
        if lower and rate < 0:
            best, low, low_rate = at, length, rate
        else:
            high, high_rate = length, rate
        if high == math.inf:
            length *= 2 if turn < 8 else 8
        elif high - low <= 4e-16 * high or (slack and turn > 60):
            break
        else:
            # The secant's root, kept off the ends; halving in between makes sure of progress.
            share = low_rate / (low_rate - high_rate) if high_rate > 0 and turn % 3 < 2 else 0.5
            margin = 0.01 if slack else 1e-12
            length = low + (high - low) * min(max(share, margin), 1 - margin)
    return best, low


def descend_along(
    problem: Problem,
    x: Array,
    slack: float,
    choose: Callable[[Sample, Sample], Array],
    scaled: bool = False,
) -> Iterator[Array]:
    """Search along `choose(before, now)` at each step. A `scaled` direction is a whole step."""
    now, before, gain, idle = sample(problem, x), None, 0.0, 0
    while np.isfinite(now.gradient).all():
        direction = -now.gradient if before is None else choose(before, now)
        if problem.bounded:
            pressed = (now.gradient == 0) & ((now.x <= problem.low) | (now.x >= problem.high))
            direction = np.where(pressed | problem.held(now.x, -direction), 0.0, direction)
        rate = float(now.gradient @ direction)
        if before is None or not -math.inf < rate < 0:
            if not now.gradient.any():
                return
            direction = -now.gradient / np.abs(now.gradient).max()
            length, rate = 0.1 / problem.distance(now.x, direction), float(now.gradient @ direction)
        else:
            length = 1.0 if scaled else min(gain / rate, 1 / problem.distance(now.x, direction))
        after, length = line_search(problem, now, direction, length, slack)
        if not (length and np.abs(after.x).max() < HORIZON):
            return
        idle = 0 if now.value - after.value > 1e-15 * abs(now.value) else idle + 1
        before, now, gain = now, after, length * rate
        if idle and (idle > 20 or np.array_equal(before.x, now.x)):
            return
        yield now.x


def steepest(problem: Problem, x: Array, slack: float = 0.0) -> Iterator[Array]:
    """Steepest descent, by default with an exact line search."""
    return descend_along(problem, x, slack, lambda before, now: -now.gradient)


def conjugate_gradients(problem: Problem, x: Array) -> Iterator[Array]:
    """Fletcher and Reeves's method, with an exact line search."""
    direction: Array | None = None

    def choose(before: Sample, now: Sample) -> Array:
        nonlocal direction
        previous = -before.gradient if direction is None else direction
        beta = (now.gradient @ now.gradient) / (before.gradient @ before.gradient)
        direction = beta * previous - now.gradient
        return direction

    return descend_along(problem, x, 0.0, choose)


def newton(problem: Problem, x: Array, rate: Callable[[int], float]) -> Iterator[Array]:
    """Newton's method with no safeguard. It ends where the Hessian is singular."""
    step_number = 1
    while True:
        _, gradient, hessian = problem.objective.curvature(x)
        free, step = ~problem.held(x, gradient), np.zeros(len(x))
        try:
            step[free] = np.linalg.solve(hessian[free][:, free], gradient[free])
        except np.linalg.LinAlgError:
            return
        x, before = problem.clip(x - rate(step_number) * step), x
        if not np.isfinite(x).all() or np.array_equal(x, before):
            return
        step_number += 1
        yield x
