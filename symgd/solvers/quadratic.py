"""Quadratic models of a function, and their lowest point within a radius."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.problem import Problem


class Model:
    """A quadratic in scaled variables, along its principal axes."""

    def __init__(self, curvatures: Array, axes: Array, slopes: Array) -> None:
        self.curvatures: list[float] = curvatures.tolist()  # lowest first
        self.slopes: list[float] = slopes.tolist()
        self.axes = axes
        self.damping = 0.0  # what the latest step added to each curvature

    def step(self, radius: float) -> tuple[list[float], bool]:
        """The lowest point within `radius`, along the axes, and whether it is inside."""
        lowest, slope = self.curvatures[0], math.hypot(*self.slopes)
        tiny = 1e-15 * max(self.curvatures[-1], -lowest)
        convex = lowest > -1000 * tiny
        shifted = [max(c if convex else c - lowest, 0.0) for c in self.curvatures]
        # Along a level axis, a slope at rounding level is no reason to move.
        pairs = [
            (0.0 if c <= tiny * tiny and abs(s) <= 1e-14 * slope else s, c)
            for s, c in zip(self.slopes, shifted, strict=True)
        ]
        damping = max(0.0, *(abs(s) / radius - c for s, c in pairs))
        for _ in range(30):
            step = [-s / (c + damping) if s and c + damping else 0.0 for s, c in pairs]
            length = math.hypot(*step)
            if length <= 1.05 * radius:
                break
            # Newton's method on 1/length, which is nearly linear in the damping.
            parts = zip(step, shifted, strict=True)
            rate = sum([(p / length) ** 2 / (c + damping) for p, c in parts if p])
            damping += (length / radius - 1) / (rate or math.inf)
        if not convex and not damping:  # a ridge: either side will do
            step[0] = radius * math.sqrt(1 - min(1.0, length / radius) ** 2)
        self.damping = damping
        return step, convex and not damping

    def gain(self, step: list[float]) -> float:
        parts = zip(step, self.slopes, self.curvatures, strict=True)
        return -sum([p * (s + c * p / 2) for p, s, c in parts])


@dataclass
class Expansion:
    """The function near a point: by its Hessian or, for a sum of squares, by its Jacobian."""

    gradient: Array
    matrix: Array
    residuals: Array | None = None

    def natural_scale(self, size: Array) -> Array:
        """For each variable, the factor that brings its curvature to 1."""
        if self.residuals is None:
            return natural_scale(self.matrix.diagonal(), self.gradient, size)
        return _without_zeros(np.hypot.reduce(self.matrix, axis=0, initial=0) * 2**0.5, size)

    def model(self, scale: Array, free: Any = None) -> Model:
        matrix, gradient = self.matrix / scale, self.gradient / scale
        if free is not None:
            matrix, gradient = matrix[:, free], gradient[free]
        if self.residuals is None:
            matrix = matrix / scale[:, None] if free is None else matrix[free] / scale[free, None]
            curvatures, axes = np.linalg.eigh(finite(matrix))
            return Model(curvatures, axes, gradient @ axes)
        left, sizes, right = np.linalg.svd(finite(matrix), full_matrices=False)
        sizes[sizes < 1e-14 * sizes[0]] = 0
        slopes = 2 * sizes * (self.residuals @ left)
        return Model(2 * sizes[::-1] ** 2, right[::-1].T, slopes[::-1])

    def gain(self, step: Array) -> float:
        bent = self.matrix @ step
        bend = step @ bent / 2 if self.residuals is None else bent @ bent
        return -float(self.gradient @ step + bend)


def natural_scale(diagonal: Array, gradient: Array, size: Array) -> Array:
    """For each variable, the factor that brings its curvature or else its slope to 1."""
    return _without_zeros(np.sqrt(np.maximum(np.abs(diagonal), np.abs(gradient) / size)), size)


def _without_zeros(scale: Array, size: Array) -> Array:
    return scale if scale.all() else np.where(scale > 0, scale, ((scale * size).max() or 1) / size)


def expand(problem: Problem, x: Array, squares: bool = False) -> Expansion:
    """What is not finite is left out; that happens only at a kink or the edge of the domain."""
    if squares and problem.objective.linearize:
        residuals, jacobian = problem.objective.linearize(x)
        if math.isfinite(jacobian.sum() + residuals.sum()):
            return Expansion(finite(2 * (residuals @ jacobian)), jacobian, residuals)
    _, gradient, hessian = problem.objective.curvature(x)
    return Expansion(finite(gradient), finite(hessian))


def finite(values: Array) -> Array:
    """With 0 for NaN, and for infinity a large number that can still be squared."""
    if math.isfinite(values.sum()):
        return values
    return np.nan_to_num(values, posinf=1e150, neginf=-1e150)
