"""An update rule as a method: it steps until the verdict is that x is a minimum."""

import math
from dataclasses import replace

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.engine.batches import Batches
from symgd.engine.steppers import stepper_for
from symgd.engine.trace import Rule
from symgd.methods.driver import Run, conclude
from symgd.optimality.verdict import endless, judge
from symgd.problem import Outcome, Problem
from symgd.result import Status

_FALSE_ALARMS = 6
_MOST_FOR_ADVICE = 500  # variables, since it takes the Hessian's eigenvalues


def run_rule(problem: Problem, run: Run, rule: Rule, batches: Batches | None = None) -> Outcome:
    """Step until the verdict is that x is a minimum, which is asked whenever a step is tiny."""
    stepper = stepper_for(problem, rule, run.x, not run.exact, batches)
    alarms, stuck = 0, False
    if not run.exact:
        stepper.watch(1e-4 * problem.tol, 0)
    while run.left and not stuck:
        # With no end in sight, expect as many steps again as there have been.
        expected = run.left if run.exact else min(run.left, max(256, run.count))
        iterates, halted = stepper.advance(1 if run.callback else expected)
        run.record(iterates)
        if stepper.broken:
            return _blown_up(problem, run, rule, run.x if run.exact else stepper.best)
        if halted:
            outcome = judge(problem, run.x)
            at_rest = outcome.status is Status.STATIONARY and alarms > 2  # it may yet slide off
            if at_rest or outcome.status is Status.CONVERGED:
                return outcome
            alarms += 1
            stuck = alarms > _FALSE_ALARMS
            stepper.watch(1e-4 * problem.tol / 30**alarms, 3 * alarms**2)

    value = problem.objective.value
    best = run.x if run.exact or value(run.x) <= value(stepper.best) else stepper.best
    outcome = conclude(problem, run, best, stuck)
    if outcome.status is Status.DIVERGED:
        return replace(outcome, message=f"{outcome.message}; {_rate_advice(problem, run, rule)}")
    return outcome


def _blown_up(problem: Problem, run: Run, rule: Rule, x: Array) -> Outcome:
    """The verdict when a step is not finite. That may be the formula's doing, not the rule's."""
    value, gradient = problem.objective.value_and_gradient(run.x)
    if value <= problem.objective.value(run.start):
        if math.isfinite(value) and (outcome := judge(problem, run.x)).status is Status.CONVERGED:
            return outcome
        finite = x if math.isfinite(problem.objective.value(x)) else run.start
        if ahead := endless(problem, finite):
            return replace(ahead, x=x)
    where = problem.layout.show(run.x, 4)
    if math.isnan(value):
        message = f"step {run.count} left the domain of f, at {where}; lower lr, or add bounds"
    elif math.isfinite(value) and np.abs(run.x).max() < 1e30:
        part = "rule's step" if np.isfinite(gradient).all() else "gradient"
        message = f"the {part} is not finite at {where}; check the settings, or try another start"
    else:
        advice = _rate_advice(problem, run, rule)
        message = f"the steps grew until they overflowed, at step {run.count}; {advice}"
    return Outcome(x, Status.DIVERGED, message)


def _rate_advice(problem: Problem, run: Run, rule: Rule) -> str:
    rate = rule.settings.get("lr")
    if len(run.x) <= _MOST_FOR_ADVICE and isinstance(rate, float):
        for k, x in enumerate(run.history().x[:3]):
            hessian = problem.objective.hessian(x)
            curvature = float(np.linalg.eigvalsh(hessian)[-1]) if np.isfinite(hessian).all() else 0
            limit = rule.stable_rate(curvature) if curvature > 0 else None
            if limit and limit <= rate:
                where = "at the start" if k == 0 else "on the way"
                return f"the curvature {where} is {curvature:.4g}, which needs lr below {limit:.3g}"
    return "lower lr, or try method auto"
