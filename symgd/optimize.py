"""`minimize` and `maximize`: check what was asked, run it, and report."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.assumptions import Assume
from symgd.constraints import with_constraints
from symgd.engine.batches import Batches
from symgd.engine.trace import Rule, checked_number
from symgd.formula import Formula, Params, Source
from symgd.graph.indices import axes
from symgd.graph.structure import without_constant
from symgd.lagrangian import Constraints, Rows
from symgd.methods.auto import Automatic
from symgd.methods.driver import Run, Step, conclude, until_converged
from symgd.methods.method import Method, choose, whole_number
from symgd.methods.starts import defined_points, require_defined
from symgd.methods.update_rules import run_rule
from symgd.optimality.audit import Audit
from symgd.optimality.local_search import LocalSearch, Start
from symgd.problem import TOLERANCE, Outcome, Problem, Visit, unit_for
from symgd.progress import Progress
from symgd.result import Constraint, Result, Status, as_start
from symgd.variables import Bounds, Point

MAX_STEPS = 100_000


def minimize(
    formula: Source,
    x0: Point | Result | None = None,
    method: str | Rule = "auto",
    *,
    bounds: Bounds | None = None,
    constraints: Any = (),
    params: Params | None = None,
    shapes: Params | None = None,
    assume: Assume | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
    tol: float | None = None,
    seed: int | None = 0,
    history: bool = True,
    callback: Callable[[Step], Any] | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Result:
    """Find a minimum of a formula, or say why there is none.

    With `x0`, which may be an earlier Result, the search is local; without, `auto` tries several
    starts drawn from `seed`. `steps` takes exactly that many steps and returns the last. Otherwise
    the run stops once it is within `tol` of a minimum, or at `max_steps`. Other keywords are the
    settings of the method.

    >>> minimize("(x-3)^4").point
    {'x': 3.0}
    >>> minimize("(x+5)^2", 3, "gd", lr=0.05, steps=100).x
    array([-4.99978751])
    >>> minimize("x^2 + y^2", constraints=["x + 2y >= 5"]).point
    {'x': 1.0, 'y': 2.0}
    """
    options = Options(steps, max_steps, tol, seed, history, callback, progress)
    formula, relations = with_constraints(
        formula, constraints, as_start(x0), bounds, params=params, shapes=shapes, assume=assume
    )
    return solve(formula, x0, choose(method, settings), bounds, options, relations)


def maximize(
    formula: Source,
    x0: Point | Result | None = None,
    method: str | Rule = "auto",
    *,
    bounds: Bounds | None = None,
    constraints: Any = (),
    params: Params | None = None,
    shapes: Params | None = None,
    assume: Assume | None = None,
    **settings: Any,
) -> Result:
    """The twin of `minimize`, with the same options.

    >>> result = maximize("x*y", constraints=["x + y = 10"])
    >>> result.point, result.fun
    ({'x': 5.0, 'y': 5.0}, 25.0)
    """
    options = Options.taken_from(settings)
    formula, relations = with_constraints(
        formula, constraints, as_start(x0), bounds, params=params, shapes=shapes, assume=assume
    )
    return solve(formula, x0, choose(method, settings), bounds, options, relations, maximizing=True)


@dataclass
class Options:
    """What every method takes."""

    steps: int | None = None
    max_steps: int | None = None
    tol: float | None = None
    seed: int | None = 0
    history: bool = True
    callback: Callable[[Step], Any] | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.steps is not None and self.max_steps is not None:
            raise ValueError("give steps, to take exactly that many, or max_steps, but not both")
        for name in ("steps", "max_steps", "seed"):
            if getattr(self, name) is not None:
                setattr(self, name, whole_number(name, getattr(self, name)))
        if self.tol is not None:
            self.tol = checked_number("tol", self.tol)
            if not 0 < self.tol < 1:
                raise ValueError(f"tol must be between 0 and 1, not {self.tol}")
        if self.callback is not None and not callable(self.callback):
            raise ValueError("callback must be a function that takes one step")

    @classmethod
    def taken_from(cls, keywords: dict[str, Any]) -> "Options":
        """Take the options out of some keywords, which leaves the settings of the method."""
        return cls(**{f.name: keywords.pop(f.name) for f in fields(cls) if f.name in keywords})

    @property
    def limit(self) -> int:
        return next(n for n in (self.steps, self.max_steps, MAX_STEPS) if n is not None)

    def run(self, formula: Formula, start: Array, bar: Progress) -> Run:
        exact = self.steps is not None
        return Run(formula, start, self.limit, exact, self.history, self.callback, bar)


@np.errstate(all="ignore")
def solve(
    formula: Formula,
    x0: Point | Result | None,
    method: Method,
    bounds: Bounds | None,
    options: Options,
    constraints: Sequence[Constraint] = (),
    maximizing: bool = False,
    batches: Batches | None = None,
) -> Result:
    """The work of `minimize`, `maximize` and `fit`, once their arguments are read."""
    if constraints and method.name not in ("auto", "global"):
        raise ValueError(f"{method.name} handles bounds but no other constraints; use method auto")
    problem, start, notes = pose(formula, as_start(x0), bounds, options, maximizing)
    if constraints:
        rows = [Rows(c.excess, axes(c.shape), c.equality) for c in constraints]
        problem = replace(problem, constraints=Constraints(problem.objective, rows))
    audit = Audit(problem, constraints)
    with Progress(options.steps, options.progress) as bar:
        if method.rule:
            run = options.run(formula, start, bar)
            outcome = audit.checked(run_rule(problem, run, method.rule, batches))
        elif method.descent:
            run = options.run(formula, start, bar)
            outcome = audit.checked(until_converged(problem, run, method.descent(problem, start)))
        else:
            auto = Automatic(formula, audit, options.seed)
            start, search = _searching(auto, method, start, x0, options.tol)
            run = options.run(formula, start, bar)
            outcome = run.follow(search) or audit.checked(_cut_short(problem, run))
            run.stay(outcome.x)
        if run.exact and outcome.status is not Status.DIVERGED:
            run.stay(outcome.x)
    return _result(audit, run, outcome, method, notes)


def pose(
    formula: Formula,
    x0: Point | None,
    bounds: Bounds | None,
    options: Options,
    maximizing: bool = False,
) -> tuple[Problem, Array, list[str]]:
    """The problem, a start inside its bounds and its domain, and notes on what was changed."""
    layout, notes = formula.layout, list[str]()
    if not layout.size:
        raise ValueError(f"{formula} has no variables to adjust")
    layout.require_real()
    low, high = formula.layout.bounds(bounds)
    if x0 is None:
        start = next(defined_points(formula, low, high, options.seed))
    else:
        x0, notes = layout.without_unused(x0)
        given = layout.point(x0, "the start")
        if not np.isfinite(given).all():
            raise ValueError(f"the start must be finite, not {layout.show(given)}")
        start = given.clip(low, high)
        if not np.array_equal(start, given):
            notes.append(f"the start was outside the bounds, and was moved to {layout.show(start)}")
    root = without_constant(formula.root)
    objective = formula.objective.afresh(-root if maximizing else root)
    if not math.isfinite(objective.value(start)):
        require_defined(formula, start)
    tol = options.tol or TOLERANCE
    return (
        Problem(objective, layout, low, high, unit_for(start, layout), tol, maximizing),
        start,
        notes,
    )


def _searching(
    auto: Automatic, method: Method, start: Array, x0: Any, tol: float | None
) -> tuple[Array, Callable[[Visit], Outcome]]:
    """The start of the search, which may be another, and the search."""
    if method.name == "global":
        return start, auto.globally(start, method.settings["max_boxes"], tol).replay
    if method.name == "auto" and x0 is None and auto.starts > 1:
        best = auto.from_several_starts()
        return best.start, best.replay
    if method.name == "auto":
        known = auto.audit.in_lagrangian(x0.multipliers) if isinstance(x0, Result) else None
        return start, partial(auto.from_one_start, start, multipliers=known)
    if method.name == "lm" and not auto.problem.objective.linearize:
        raise ValueError("lm needs a sum of squares; use trust-region or auto")
    search = LocalSearch(auto.problem)
    return start, lambda visit: auto.audit.checked(search(Start(start, solver=method.name), visit))


def _cut_short(problem: Problem, run: Run) -> Outcome:
    if not problem.constraints:
        return conclude(problem, run, run.x)
    message = f"stopped after {run.count:,} steps, before the constraints were checked"
    return Outcome(run.x, Status.STEP_LIMIT, message)


def _result(audit: Audit, run: Run, outcome: Outcome, method: Method, notes: list[str]) -> Result:
    problem = audit.problem
    formula, x, sign = run.formula, outcome.x.copy(), -1 if problem.maximizing else 1
    value, gradient = problem.objective.value_and_gradient(x)
    if problem.objective.root is not formula.root:
        value = formula.objective.value(x)
    bound = None if outcome.bound is None else sign * outcome.bound
    return Result(
        formula=formula,
        x=x,
        fun=value,
        jac=sign * gradient,
        status=outcome.status,
        message=outcome.message,
        method=outcome.method or method.name,
        nit=run.count,
        nfev=problem.objective.evaluations() + (run.count if method.rule else 0),
        history=run.history(),
        bounds=(problem.low, problem.high),
        settings=method.settings,
        maximizing=problem.maximizing,
        constraints=audit.relations,
        multipliers=audit.multipliers(outcome),
        proved=outcome.proved,
        lower_bound=None if problem.maximizing else bound,
        upper_bound=bound if problem.maximizing else None,
        minimizers=[
            dict(zip(formula.variables, y.tolist(), strict=True)) for y in outcome.minimizers
        ],
        notes=[*notes, *outcome.notes],
    )
