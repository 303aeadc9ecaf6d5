"""From a solver's end to the constraints that it lies on, and onto them to the last digit."""

import math

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.lagrangian import Mask
from symgd.optimality.feasibility import missed, restored, violation
from symgd.optimality.kkt import Conditions
from symgd.problem import Problem
from symgd.solvers.linalg import SMALL
from symgd.solvers.quadratic import finite, natural_scale

_MOST_STEPS, _MOST_STEPS_IF_SMALL = 10, 60
_LAST_DIGITS = 1e-13


def polished(problem: Problem, x: Array, multipliers: Array) -> Conditions | None:
    """Newton's method on the conditions, with the active set revised at each step.

    None if it does not come to rest where they hold.
    """
    constraints = problem.constraints
    assert constraints
    binding, held, goal = _likely_active(problem, x, multipliers)
    x, held = _moved(problem, x, np.where(held, goal - x, 0.0))
    multipliers, rested, last_move = multipliers * binding, None, math.inf
    for _ in range(_MOST_STEPS_IF_SMALL if len(x) <= SMALL else _MOST_STEPS):
        at = Conditions(problem, x, multipliers, binding, held)
        move = problem.distance(x, at.step)
        if not (math.isfinite(at.value) and move < 1):
            break
        multipliers = at.next_multipliers
        pressure = at.gradient + constraints.pull(at.entries, multipliers)
        y, landed = _moved(problem, x, at.step)
        broken = violation(problem, y, ~binding) > 16 * EPSILON
        now_binding = constraints.equal | (binding & (multipliers > 0)) | broken
        now_held = (held & problem.held(x, pressure)) | (landed & ~held)
        if (now_binding == binding).all() and (now_held == held).all():
            if move > 0.9 * last_move:
                break
            settled = np.abs(multipliers - at.multipliers) <= 1e-9 * np.abs(multipliers).max()
            rested, last_move = at if problem.negligible(x, at.step) else None, move
            if move < _LAST_DIGITS and settled.all():
                break
        else:
            last_move = math.inf
        x, binding, held, multipliers = y, now_binding, now_held, multipliers * now_binding
    return rested


def near_active_set(problem: Problem, x: Array, multipliers: Array) -> Conditions | None:
    """An interior point whose gap is small, moved onto the bounds that plainly hold it.

    Where a fine grid stands for a curve, no digit of f tells whether the rest do.
    """
    binding, held, goal = _likely_active(problem, x, multipliers)
    moved, held = _moved(problem, x, np.where(held, goal - x, 0.0))
    for y in restored(problem, moved, binding, held, steps=4), x:
        if y is not None and not missed(problem, y).any():
            at = Conditions(problem, y, multipliers, binding, interior=True)
            if at.gap <= at.tolerance:
                return at
    return None


def _likely_active(problem: Problem, x: Array, multipliers: Array) -> tuple[Mask, Mask, Array]:
    """The rows and the bounds whose push is more than their slack, and the nearer bounds.

    Both are shares: of the forces on the variables, and of the size of the variables.
    """
    constraints, size, near = problem.constraints, problem.size(x), problem.inside(x)
    assert constraints
    gradient, entries = finite(problem.objective.gradient(near)), finite(constraints.entries(near))
    pressure = gradient + constraints.pull(entries, multipliers)
    forces = np.abs(gradient) + constraints.pull(np.abs(entries), np.abs(multipliers))
    forces = np.maximum(forces, np.median(forces * size) / size)
    forces = natural_scale(0 * x, forces, size) ** 2 * size
    push = multipliers * constraints.change(np.abs(entries), 1 / forces)
    slack = -constraints.values(x) / constraints.change(np.abs(entries), size)
    goal = np.where(x - problem.low < problem.high - x, problem.low, problem.high)
    outward = np.where(goal == problem.low, pressure, -pressure)
    held = (outward / forces > np.abs(goal - x) / size) | (problem.low == problem.high)
    return constraints.equal | ((push > slack) & (multipliers > 0)), held, goal


def _moved(problem: Problem, x: Array, step: Array) -> tuple[Array, Mask]:
    """The end of a step, and which variables it leaves on a bound.

    A bound that repels without limit, as 0 does in x*log(x), is neared geometrically instead.
    """
    y = problem.clip(x + step)
    landed = ((y <= problem.low) & (step <= 0)) | ((y >= problem.high) & (step >= 0))
    if (arrived := landed & (y != x)).any() and not np.isfinite(
        problem.objective.gradient(y)
    ).all():
        steep = ~np.isfinite(problem.objective.gradient(y))
        repelled = arrived & steep & (problem.objective.gradient(problem.inside(y)) * step > 0)
        gap = np.where(repelled, x - y, 1.0)
        y = np.where(repelled, y + gap * np.exp(np.maximum(step / gap, -50)), y)
        landed &= ~repelled
    return y, landed
