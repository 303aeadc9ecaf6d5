"""`sweep`: check what was asked, cut it into jobs, and hand them to workers."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.programs import NUMPY_ELEMENT, NUMPY_STEP
from symgd.arithmetic.threads import cores, in_parallel
from symgd.assumptions import Assume
from symgd.engine.lanes import LANES, Ends, Lanes
from symgd.engine.steppers import FUSED
from symgd.engine.trace import Rule
from symgd.formula import Formula, Params, Source, as_formula
from symgd.methods.method import choose, whole_number
from symgd.methods.starts import defined_points
from symgd.optimize import Options
from symgd.problem import TOLERANCE
from symgd.progress import Progress
from symgd.result import Result, as_start
from symgd.sweeps.outcomes import Sweep
from symgd.sweeps.plan import Plan
from symgd.variables import Bounds, Point, shapes_in

MOST_NUMBERS = 10**8  # runs times variables
_DEFAULT_MAX_STEPS = 10_000
_WORK_A_JOB = 2e8  # operations
_COMPILE = 3e7  # nanoseconds, roughly


def sweep(
    formula: Source,
    x0: Point | Result | None = None,
    method: str | Rule = "gd",
    *,
    starts: int | None = None,
    bounds: Bounds | None = None,
    params: Params | None = None,
    shapes: Params | None = None,
    assume: Assume | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
    tol: float | None = None,
    seed: int | None = 0,
    workers: int | Executor | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Sweep:
    """Run a method from many starts, and with every combination of the settings given as lists.

    `x0` is one point or an (m, n) array; or `starts=m` draws them inside `bounds`. `workers` is a
    number of threads or an Executor, and does not change the answers.

    >>> runs = sweep("x^2", 8, "gd", lr=[0.25, 0.5, 1.5], steps=3)
    >>> runs.x.shape, runs.x.ravel()
    ((1, 3, 1), array([  1.,   0., -64.]))
    >>> runs.status.tolist(), runs.best.settings
    ([['step_limit', 'converged', 'diverged']], {'lr': 0.5})
    """
    if steps is None and max_steps is None:
        max_steps = _DEFAULT_MAX_STEPS
    options = Options(steps, max_steps, tol, seed)
    x0 = as_start(x0)
    formula = _formula(formula, x0, bounds, params=params, shapes=shapes, assume=assume)
    axes = _axes(method, settings)
    fixed = {name: value for name, value in settings.items() if name not in axes}
    formula.layout.require_real()
    box = formula.layout.bounds(bounds)
    room = MOST_NUMBERS // (math.prod(map(len, axes.values())) * max(1, formula.layout.size))
    plan = Plan(
        formula, method, fixed, axes, _starts(formula, x0, starts, box, seed, room), box, options
    )
    if plan.method_of(0).name == "gd" and not plan.method_of(0).rule:
        raise ValueError("a sweep with gd needs lr: a number, or a list of them")

    found = Sweep(plan)
    with np.errstate(all="ignore"), Progress(plan.count, progress, "run") as bar:
        _work(list(_jobs(plan, found)), workers, bar)
        found.finish()
    return found


def _formula(source: Source, x0: Point | None, bounds: Bounds | None, **given: Any) -> Formula:
    """An array in x0 holds many starts, unless the formula needs it to be one array."""
    if x0 is None or not shapes_in(x0):
        return as_formula(source, x0, bounds, **given)
    with suppress(ValueError):
        formula = as_formula(source, x0, bounds, **given)
        if not formula.has_notation or formula.layout.shapes.keys() >= shapes_in(x0).keys():
            formula.points(x0)
            return formula
    return as_formula(source, bounds, start=x0, **given)


def _axes(method: Any, settings: dict[str, Any]) -> dict[str, list[Any]]:
    axes = {}
    for name, values in settings.items():
        if isinstance(values, list | tuple | range) or np.ndim(values):
            if np.ndim(values) != 1 or not len(values):
                raise ValueError(f"{name} must be one value, or a flat list with at least one")
            axes[name] = values.tolist() if hasattr(values, "tolist") else list(values)
            for value in axes[name]:
                choose(method, {name: value})
    return axes


def _starts(
    formula: Formula,
    x0: Point | None,
    starts: int | None,
    box: tuple[Array, Array],
    seed: int | None,
    room: int,
) -> Array:
    if not formula.layout.size:
        raise ValueError(f"{formula} has no variables to adjust")
    if x0 is not None and starts is not None:
        raise ValueError("give the starts as x0, or their number as starts, but not both")
    points = (
        None if x0 is None else np.atleast_2d(formula.points(formula.layout.without_unused(x0)[0]))
    )
    count = (
        whole_number("starts", 1 if starts is None else starts, 1)
        if points is None
        else len(points)
    )
    if count > room:
        raise ValueError(f"a sweep may hold {MOST_NUMBERS:,} numbers at most: runs times variables")
    if points is not None:
        if points.ndim > 2 or not count or not np.isfinite(points).all():
            raise ValueError("x0 must be one finite point, or an (m, n) array of them")
        return points.clip(*box)
    if starts is None:
        return np.array(list(islice(defined_points(formula, *box, seed), 1)))
    for k in np.flatnonzero(~np.isfinite(box[1] - box[0]))[:1].tolist():
        raise ValueError(f"starts are drawn inside bounds, and {formula.layout.name(k)} lacks them")
    return np.random.default_rng(seed).uniform(*box, (count, formula.layout.size))


@dataclass
class _Job:
    work: Callable[[], Any]  # it can be pickled
    keep: Callable[[Any], None]
    size: int
    lanes: Lanes | None = None


def _jobs(plan: Plan, found: Sweep) -> Iterator[_Job]:
    formula, everything = plan.formula, np.arange(plan.count)
    short = formula.layout.size <= FUSED and formula.objective.written_out is not None
    if not (short and plan.method_of(0).rule):
        for runs in np.array_split(everything, min(plan.count, 64)):
            yield _Job(
                partial(_one_by_one, plan, runs), partial(found.keep_verdicts, runs), len(runs)
            )
        return

    # Numbers can differ from lane to lane. Any other setting changes the code.
    swept = tuple(name for name, values in plan.axes.items() if all(map(_is_number, values)))
    places, kinds = plan.places(everything), np.zeros(plan.count, int)
    for (name, values), place in zip(plan.axes.items(), places[1:], strict=True):
        kinds = kinds if name in swept else kinds * len(values) + place
    for kind in range(kinds.max() + 1):
        yield from _lane_jobs(plan, found, everything[kinds == kind], swept)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _lane_jobs(plan: Plan, found: Sweep, runs: Any, swept: tuple[str, ...]) -> Iterator[_Job]:
    rule, options = plan.method_of(runs[0]).rule, plan.options
    assert rule
    threshold = None if options.steps is not None else 1e-4 * (options.tol or TOLERANCE)
    lanes = Lanes(plan.formula, rule, swept, plan.box, threshold)
    work = max(1, options.limit) * len(lanes.tape.steps)
    lanes.compiled = work * (NUMPY_STEP + NUMPY_ELEMENT * len(runs)) > _COMPILE
    size = LANES * int(np.clip(_WORK_A_JOB / work / LANES, 1, 2048)) if lanes.native else 8192
    found.lanes.append((lanes, runs))
    for first in range(0, len(runs), size):
        some = runs[first : first + size]
        run = partial(lanes.run, *plan.inputs(some, swept), options.limit)
        yield _Job(run, partial(found.keep_ends, some), len(some), lanes)


def _one_by_one(plan: Plan, runs: Any) -> tuple[Ends, list[str]]:
    x, nit, statuses = plan.starts[plan.places(runs)[0]], np.zeros(len(runs)), []
    for k, run in enumerate(runs):
        if math.isnan(plan.formula.objective.value(x[k])):
            statuses.append("diverged")
            continue
        result = plan.alone(run)
        x[k], nit[k] = result.x, result.nit
        statuses.append(result.status.value)
    return Ends(x, nit), statuses


def _work(jobs: Sequence[_Job], workers: int | Executor | None, bar: Progress) -> None:
    def keep(job: _Job, answer: Any) -> None:
        job.keep(answer)
        bar.update(job.size)

    def do(k: int) -> None:
        try:
            keep(jobs[k], jobs[k].work())
        except BaseException:  # Ctrl-C reaches this thread only
            for lanes in filter(None, (job.lanes for job in jobs)):
                lanes.cancelled = True
            raise

    if isinstance(workers, Executor):
        futures = {workers.submit(job.work): job for job in jobs}
        try:
            for future in as_completed(futures):
                keep(futures[future], future.result())
        finally:
            for future in futures:
                future.cancel()
        return
    threads = (
        cores() if workers is None else whole_number("workers, unless an Executor,", workers, 1)
    )
    # Runs that are not in lanes hold Python's lock, so threads would only slow them.
    in_parallel(do, len(jobs), threads if jobs[0].lanes else 1)
