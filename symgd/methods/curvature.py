"""What the first two derivatives say about a point: the step left, and the doubtful ways."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.methods.quadratic import expand, finite
from symgd.problem import DENSE, Problem

_FLAT = 1e-5  # of the scaled curvature; an axis flatter than this may be a valley floor
_RESOLVED = 1e-13
_PROBE = 1e-6  # relative distance at which the model is put to the test
_MOST_PRODUCTS, _STRIPES = 1000, 4


@dataclass
class Shape:
    """The function around a point, over the variables that no bound holds."""

    x: Array
    value: float
    gradient: Array
    held: Any
    stiffness: Array  # about the second derivative in each variable
    step: Array  # to the bottom of the model, with each curvature taken as upward
    convex: bool = False
    axes: list[Array] = field(default_factory=list)  # flattest first
    flat: int = 0  # how many of them are flat, or curve down
    probe: Array | None = (
        None  # a step that tests every axis, and the change of gradient it should make
    )
    response: Array | None = None
    gauge: Any = None  # puts a change of gradient on a scale where `response` is about 1


def survey(problem: Problem, x: Array) -> Shape:
    return _by_hessian(problem, x) if len(x) <= DENSE else _by_products(problem, x)


def _firmly_held(problem: Problem, x: Array, gradient: Array, stiffness: Array) -> Any:
    """Held against a bound by more gradient than a tiny move could undo."""
    if not problem.bounded:
        return np.zeros(len(x), bool)
    firm = np.abs(gradient) > 1e-9 * stiffness * problem.size(x)
    return problem.held(x, np.where(firm, gradient, 0.0))


def _by_hessian(problem: Problem, x: Array) -> Shape:
    near, size = expand(problem, x), problem.size(x)
    stiffness = np.abs(near.matrix.diagonal())
    held = _firmly_held(problem, x, near.gradient, stiffness)
    shape = Shape(
        x, problem.objective.value(x), near.gradient, held, stiffness, np.zeros(len(x)), True
    )
    if held.all():
        return shape
    scale = near.natural_scale(size)
    model = near.model(scale, ~held if problem.bounded else None)
    curvatures, slopes = np.array(model.curvatures), np.array(model.slopes)
    axes = np.zeros((len(x), len(curvatures)))
    axes[~held] = model.axes / scale[~held, None]
    shape.step = axes @ (-slopes / np.maximum(np.abs(curvatures), _RESOLVED))
    shape.axes, shape.flat = list(axes.T), sum(c < _FLAT for c in model.curvatures)
    shape.convex = model.curvatures[0] > _RESOLVED
    if shape.convex:
        whitened = axes / np.sqrt(curvatures)
        mix = 1 + np.arange(len(curvatures)) * 0.618034 % 1  # along no axis or diagonal
        left = math.hypot(*(slopes / np.sqrt(curvatures)).tolist())
        reach = max(_PROBE / problem.distance(x, whitened @ mix), 4 * left)
        shape.probe = reach * (whitened @ mix)
        shape.response = near.matrix @ shape.probe
        shape.gauge = lambda change: np.abs(change @ whitened).max() / reach
    return shape


def stiffness_by_products(problem: Problem, x: Array) -> Array:
    """The size of the Hessian's diagonal, from a few products. Exact if it is narrowly banded."""
    stiffness, signs = np.empty(len(x)), _signs(len(x))
    for first in range(_STRIPES):
        stripe, direction = slice(first, None, _STRIPES), np.zeros(len(x))
        direction[stripe] = signs[stripe]
        stiffness[stripe] = problem.objective.hessp(x, direction)[stripe]
    return finite(np.abs(stiffness))


def natural_weights(problem: Problem, x: Array, gradient: Array, stiffness: Array) -> Array:
    """For each variable, about 1 over its curvature."""
    size = problem.size(x)
    stiffness = np.maximum(stiffness, np.abs(finite(gradient)) / size)
    weights: Array = 1 / np.where(stiffness > 1e-300, stiffness, stiffness.max() or 1.0)
    return weights


def _signs(count: int) -> Array:
    return np.where(np.random.default_rng(0).integers(0, 2, count, bool), 1.0, -1.0)


def _by_products(problem: Problem, x: Array) -> Shape:
    value, gradient = problem.objective.value_and_gradient(x)
    stiffness = stiffness_by_products(problem, x)
    held = _firmly_held(problem, x, gradient, stiffness)
    weights = natural_weights(problem, x, gradient, stiffness) * ~held
    step, step_solved, down = _solve(problem, x, -finite(gradient), weights, 1e-3)
    shape = Shape(x, value, gradient, held, stiffness, step, axes=down, flat=len(down))
    if down or not problem.negligible(x, step):
        return shape
    # A random right side has some part along every axis, so solving for it meets any that is flat.
    target = _signs(len(x)) / np.sqrt(np.where(held, np.inf, weights))
    probe, solved, down = _solve(problem, x, target, weights, 0.1 / math.sqrt(len(x)))
    shape.axes, shape.flat, shape.convex = (
        [*down, probe],
        len(down) + (not solved),
        solved and step_solved,
    )
    if shape.convex and probe.any():
        reach = max(_PROBE, 4 * problem.distance(x, step)) / problem.distance(x, probe)
        shape.probe, shape.response = reach * probe, reach * target
        shape.gauge = lambda change: np.abs(change * np.sqrt(weights)).max() / reach / 2
    return shape


def _solve(
    problem: Problem, x: Array, target: Array, weights: Array, accuracy: float
) -> tuple[Array, bool, list[Array]]:
    """Conjugate gradients on the Hessian: a solution, whether it is one, and any way down."""
    solution, residual = np.zeros(len(x)), target.copy()
    direction = weights * residual
    left = first = float(direction @ residual)
    for _ in range(_MOST_PRODUCTS):
        if left <= accuracy**2 * first:
            return solution, True, []
        image = problem.objective.hessp(x, direction)
        bend = float(direction @ image)
        if not bend > _RESOLVED * left:
            return solution if solution.any() else direction, False, [direction]
        solution += left / bend * direction
        residual -= left / bend * image
        weighted = weights * residual
        left, before = float(weighted @ residual), left
        direction *= left / before
        direction += weighted
    return solution, False, []


def is_bowl(problem: Problem, shape: Shape) -> bool:
    """Whether the point is in a bowl whose model holds well past its bottom.

    A small step and upward curvature are not enough: x^3 has both, just right of 0.
    """
    if not (shape.convex and math.isfinite(shape.value)):
        return False
    x, lowest = shape.x, shape.value - 1e-12 * abs(shape.value)
    if shape.probe is not None and shape.response is not None:
        for way in (1, -1):
            value, gradient = problem.objective.value_and_gradient(x + way * shape.probe)
            change = np.where(shape.held, 0.0, gradient - shape.gradient - way * shape.response)
            if not (value >= lowest and shape.gauge(change) < 0.25):
                return False
    pressed = shape.held & (problem.low < problem.high)
    if pressed.any():
        inward = np.sign(shape.gradient) * pressed * problem.size(x)
        value, gradient = problem.objective.value_and_gradient(problem.clip(x + 1e-11 * inward))
        return value >= lowest and bool((gradient * shape.gradient > 0)[pressed].all())
    return True
