"""Newton's method and Levenberg-Marquardt, which differ only in their model of the curvature."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.problem import Problem
from symgd.solvers.locality import Locality
from symgd.solvers.quadratic import Expansion, Model, expand

_MEMORY = 0.7  # scales may shrink only this fast, or a variable that loses its effect flies off
_LEAP, _RUNAWAY = 10, 1e12  # times the size of a variable


class TrustRegion:
    """Iterating gives the accepted points, until floats show no more progress."""

    def __init__(self, problem: Problem, x: Array, squares: bool = False) -> None:
        self.problem, self.squares = problem, squares
        self.x, self.value = x, problem.objective.value(x)
        self.scale: Any = None
        self.radius, self._locality = math.inf, Locality(problem)

    def __iter__(self) -> Iterator[Array]:
        if not math.isfinite(self.value):
            return
        problem, far = self.problem, _RUNAWAY * np.maximum(np.abs(self.x), 1)
        unseen_move, last_move, specks = math.inf, 0.0, 0
        while True:
            before, value = self.x, self.value
            if not self._advance():
                return
            move, size = np.abs(self.x - before), np.abs(self.x)
            relative = float((move / np.maximum(size, problem.unit)).max())
            if value - self.value <= 16 * EPSILON * abs(value):
                # Values can no longer tell. Gradients still can, for as long as the steps shrink.
                if relative > 0.97 * unseen_move:
                    self.x, self.value = before, value
                    return
                unseen_move = relative
            yield self.x
            # The faster the steps shrink, the larger the last one may be.
            small = min(1e-7, 1e-11 * last_move / relative) if relative < 0.2 * last_move else 1e-14
            last_move = relative
            if relative < small:
                specks += 1
                beside_others = (self.scale * size).max() / self.scale
                if specks > 8 or (move <= small * np.maximum(size, beside_others)).all():
                    return
            if relative > 1e-3 and (size > far).any():
                return

    def _advance(self) -> bool:
        problem, x, before = self.problem, self.x, self.value or 1.0
        near, size = expand(problem, x, self.squares), problem.size(x)
        scale = near.natural_scale(size)
        first = self.scale is None
        self.scale = scale = scale if first else np.maximum(scale, _MEMORY * self.scale)
        free = ~problem.held(x, near.gradient) if problem.bounded else None
        if free is not None and not free.any():
            return False
        model = near.model(scale, free)
        if first:
            reach, slope = math.hypot(*(scale * size).tolist()), math.hypot(*model.slopes)
            self.radius = reach if self.squares else min(reach, max(2 * slope, 1e-3 * reach))

        for _ in range(60):
            if not 0 < self.radius < math.inf:
                return False
            along, inside = model.step(self.radius)
            if free is None:
                trial, gain = x + model.axes @ along / scale, model.gain(along)
            else:
                trial, gain = self._within_bounds(near, model, along, free)
            if (trial == x).all():
                return False
            length, value = math.hypot(*along), problem.objective.value(trial)
            ratio = self._agreement(near, trial, value, gain, inside)
            if ratio < 0.7 and free is None and value < math.inf and gain > 1e-9 * self.value > 0:
                trial, value = self._bent(near, model, along, trial, value)
                ratio = (self.value - value) / gain
            if ratio >= 0.1 and self._is_local(trial, ratio):
                if ratio > 0.7:
                    self.radius = max(self.radius, 2.5 * length)
                elif ratio < 0.25:
                    self.radius = length / 2
                self._take(trial, value, size)
                # Where Gauss-Newton's steps fall short, f drops to 1/16 to 1/e^2 of itself.
                if inside and (ratio > 1.15 or (self.squares and 0.06 < value / before < 0.14)):
                    self.x, self.value = self._locality.stretched(x, self.x, self.value)
                return True
            self.radius = min(length, self.radius) / (3 if ratio > -10 else 8)
        return False

    def _is_local(self, trial: Array, ratio: float) -> bool:
        if self._locality.crosses_pole(self.x, trial):
            return False
        foreseen = self.squares or 0.9 < ratio < 1.5
        return foreseen or self._locality.well(self.x, trial) is None

    def _bent(
        self, near: Expansion, model: Model, along: list[float], trial: Array, value: float
    ) -> tuple[Array, float]:
        """The step corrected for the curve of the residuals, if the change is small and pays."""
        residuals = self.problem.objective.residuals
        if near.residuals is None or residuals is None:
            return trial, value
        surprise = residuals(trial) - near.residuals - near.matrix @ (trial - self.x)
        slopes = (2 * surprise @ near.matrix / self.scale) @ model.axes
        bend = -slopes / (np.array(model.curvatures) + model.damping)
        if not math.hypot(*bend.tolist()) < math.hypot(*along):
            return trial, value
        bent = trial + model.axes @ bend / self.scale
        bent_value = self.problem.objective.value(bent)
        return (bent, bent_value) if bent_value < value else (trial, value)

    def _agreement(
        self, near: Expansion, trial: Array, value: float, gain: float, inside: bool
    ) -> float:
        """The fall in the value as a share of the model's `gain`."""
        if not (gain > 0 and value < math.inf):
            return -math.inf
        fall, step = self.value - value, trial - self.x
        blur = 16 * EPSILON * abs(self.value)
        if inside and fall < 0.1 * gain and gain < 1e-9 * abs(self.value):
            blur *= 1e5  # cancellation can be far worse than the last digit
        if max(gain, abs(fall)) <= blur:
            fall = (
                -float((near.gradient + expand(self.problem, trial, self.squares).gradient) @ step)
                / 2
            )
            return min(fall / gain, 1.0) if inside else -math.inf
        return fall / gain

    def _take(self, trial: Array, value: float, size: Array) -> None:
        """Move to `trial`, less any leap that gains next to nothing: there is no way back."""
        leaps = np.abs(trial - self.x) > _LEAP * size
        if leaps.any():
            modest = np.where(leaps, self.x + np.sign(trial - self.x) * size / 2, trial)
            modest_value = self.problem.objective.value(modest)
            if modest_value - value < 1e-3 * min(self.value - value, abs(value)):
                trial, value = modest, modest_value
        self.x, self.value = trial, value

    def _within_bounds(
        self, near: Expansion, model: Model, along: list[float], free: Any
    ) -> tuple[Array, float]:
        """The better of the step cut short at a bound, and the step bent along the bounds."""
        problem, x = self.problem, self.x
        while True:
            step = np.zeros(len(x))
            step[free] = model.axes @ along / self.scale[free]
            blocked = problem.held(x, -step) & free
            if not blocked.any():
                break
            if (free == blocked).all():
                step = -step if model.curvatures[0] < 0 else -near.gradient * free / self.scale**2
                step *= min(1.0, self.radius / (np.linalg.norm(step * self.scale) or 1.0))
                break
            free = free & ~blocked
            model = near.model(self.scale, free)
            along = model.step(self.radius)[0]
        bent = problem.clip(x + step)
        outside = bent != x + step
        if not outside.any():
            return bent, near.gain(bent - x)
        shares = np.where(outside, (bent - x) / step, np.inf)
        short = np.where(shares == shares.min(), bent, problem.clip(x + shares.min() * step))
        return max(((y, near.gain(y - x)) for y in (bent, short)), key=lambda pair: pair[1])
