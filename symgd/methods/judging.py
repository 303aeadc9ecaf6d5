"""The verdict on the end point of any method, which is what makes `success` mean a minimum."""

from dataclasses import replace

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.methods.curvature import survey
from symgd.methods.problem import DENSE, Outcome, Problem
from symgd.methods.settling import in_bowl, settle
from symgd.result import Status


def judge(problem: Problem, x: Array) -> Outcome:
    """Whether x is a minimum: it is if the local solver, set down there, stays there.

    A point that is still on a slope gets `step_limit`, for the caller to explain.
    """
    shape = survey(problem, x)
    if outcome := in_bowl(problem, shape):
        return outcome
    level = problem.negligible(x, shape.step)
    remaining = float(np.abs(problem.clip(x + shape.step) - x).max())
    on_slope = f"the slope there is {np.abs(shape.slope * ~shape.held).max():.3g}"
    if shape.convex:
        on_slope += f", and its curvature puts the end about {remaining:.2g} away"
    if not level:
        for share in (1, 0.1):
            trial = problem.clip(x + share * shape.step)
            lower = problem.objective.value(trial) < shape.value - 1e-10 * abs(shape.value)
            if lower and not problem.negligible(x, trial - x):
                return Outcome(x, Status.STEP_LIMIT, on_slope)

    search, prober_value = settle(problem, x), problem.objective.value
    try:
        while problem.negligible(x, (y := next(search)) - x) or not prober_value(y) < shape.value:
            pass
    except StopIteration as end:
        outcome = end.value
        assert outcome
        if (
            outcome.status is not Status.CONVERGED
            or problem.negligible(x, outcome.x - x)
            or prober_value(outcome.x) >= shape.value - problem.objective.noise(x) > -np.inf
            and problem.distance(x, outcome.x - x) < 1e-3
        ):
            return (
                replace(outcome, x=x, method="")
                if outcome.status is Status.CONVERGED or not level
                else _stationary(problem, x, outcome.message)
            )
        y = outcome.x
    if level and _leaves(problem, x, shape.step, y):
        return _stationary(
            problem, x, problem.say("f is lower at {y}", y=problem.layout.show(y, 4))
        )
    return Outcome(x, Status.STEP_LIMIT, on_slope)


def _leaves(problem: Problem, x: Array, step: Array, y: Array) -> bool:
    """Whether y is farther than the last stretch to a flat minimum could be."""
    if len(x) > DENSE or not step.any():
        return True
    return problem.distance(x, y - x) > 30 * problem.distance(x, step)


def _stationary(problem: Problem, x: Array, evidence: str) -> Outcome:
    message = "the slope is zero, but this is no minimum: {evidence}; start a little to one side, or use method auto"
    return Outcome(x, Status.STATIONARY, problem.say(message, evidence=evidence))
