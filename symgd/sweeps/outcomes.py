"""`Sweep`: where each run ended, and the verdict on each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.engine.lanes import Ends, Lanes
from symgd.methods.driver import RISES
from symgd.optimality.audit import Audit
from symgd.optimality.verdict import endless, judge
from symgd.optimize import Options, pose
from symgd.problem import TOLERANCE, Problem, allowance, unit_for
from symgd.report import Block, Fields, Reportable, Table, plain, show_list, show_number
from symgd.result import Result, Status
from symgd.sweeps.plan import Plan

_BLOWN = 1e30
_LONGEST_TABLE = 30  # combinations of settings


class Sweep(Reportable):
    """The ends of many runs. Arrays have an axis for the starts, then one for each of `axes`.

    >>> from symgd import sweep
    >>> runs = sweep("(x^2-1)^2", [[-2], [2]], "gd", lr=0.01)
    >>> runs.x.round(6).tolist(), runs.success.tolist()
    ([[-1.0], [1.0]], [True, True])
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self.formula = plan, plan.formula
        self.starts, self.axes = plan.starts, plan.axes
        self.bounds, self.method = plan.box, plan.method_of(0).name
        self.lanes: list[tuple[Lanes, Any]] = []  # with the runs that each took
        self._x = np.empty((plan.count, plan.starts.shape[1]))
        self._nit = np.zeros(plan.count, int)
        self._status = np.full(plan.count, "", dtype="U12")

    def keep_ends(self, runs: Any, ends: Ends) -> None:
        self._x[runs], self._nit[runs] = ends.x, ends.nit

    def keep_verdicts(self, runs: Any, answer: tuple[Ends, list[str]]) -> None:
        self.keep_ends(runs, answer[0])
        self._status[runs] = answer[1]

    def finish(self) -> None:
        """Do again, alone, the runs that halted on a gradient that one run would have rescued."""
        short = (self._nit < self._plan.options.limit) & (self._status == "")
        halted = np.flatnonzero(short & (np.abs(self._x).max(axis=1) < _BLOWN))
        for lanes, _ in self.lanes[:1]:
            for run in halted[lanes.needs_rescue(self._x[halted])].tolist():
                result = self._plan.alone(run)
                self._x[run], self._nit[run] = result.x, result.nit
                self._status[run] = result.status

    @property
    def variables(self) -> tuple[str, ...]:
        return self.formula.variables

    @property
    def x(self) -> Array:
        return self._x.reshape(*self._plan.shape, -1)

    @property
    def nit(self) -> Any:
        return self._nit.reshape(self._plan.shape)

    @cached_property
    def fun(self) -> Array:
        return np.asarray(self.formula.fun(self._x)).reshape(self._plan.shape)

    @cached_property
    def status(self) -> Any:
        """The `Status` of each run, as an array of strings."""
        with np.errstate(all="ignore"):
            self._mark_failures()
            self._judge(np.flatnonzero(self._status == ""))
        if self.lanes:
            self._status[self._at_rest & (self._status == Status.STEP_LIMIT)] = Status.STALLED
        return self._status.reshape(self._plan.shape)

    @property
    def success(self) -> Any:
        return self.status == Status.CONVERGED

    def result(self, *index: int) -> Result:
        """One run in full, with its history, by its index in `fun`."""
        return self._again(int(np.arange(self._plan.count).reshape(self._plan.shape)[index]))

    @property
    def best_run(self) -> int:
        """The place in `fun.ravel()` of the run that ended lowest."""
        return int(np.argmin(np.where(np.isnan(self.fun), np.inf, self.fun)))

    @cached_property
    def best(self) -> Result:
        """The run that ended lowest."""
        return self._again(self.best_run)

    def _again(self, run: int) -> Result:
        plan = self._plan
        if self.lanes and self._at_rest[run]:  # alone it would stop a few steps sooner
            plan = replace(plan, options=Options(int(self._nit[run]), tol=plan.options.tol))
        return plan.alone(run, history=True)

    @cached_property
    def _at_rest(self) -> Any:
        """Which runs were stopped because their steps had died out."""
        options, calm = self._plan.options, np.abs(self._x).max(axis=1) < _BLOWN
        return calm & np.isfinite(self.fun.ravel()) & (self._nit < (options.max_steps or 0))

    def _problem(self, run: int) -> Problem:
        plan = self._plan
        start = plan.starts[plan.places(run)[0]]
        return pose(self.formula, start, np.column_stack(plan.box), plan.options)[0]

    def _mark_failures(self) -> None:
        plan, value = self._plan, self.fun.ravel()
        first = np.asarray(self.formula.fun(plan.starts))[plan.places(np.arange(plan.count))[0]]
        cut_short = (self._nit < plan.options.limit) & ~self._at_rest
        blown = (self._status == "") & (cut_short | ~np.isfinite(value))
        self._status[blown] = Status.DIVERGED
        for run, alike in _groups(np.flatnonzero(blown & (value < first)), np.sign(self._x)):
            if outcome := endless(problem := self._problem(run), self._x[run]):
                self._status[alike] = Audit(problem).checked(outcome).status
        for lanes, runs in self.lanes:
            higher = runs[((value > first) & (self._status == ""))[runs]]
            if len(higher) and plan.options.limit > 1:
                self._status[higher[self._climbing(lanes, higher)]] = Status.DIVERGED

    def _climbing(self, lanes: Lanes, runs: Any) -> Any:
        """Which of the runs rose at each of their last steps."""
        limit = self._plan.options.limit
        state = lanes.first_state(*self._plan.inputs(runs, lanes.swept))
        lanes.advance(state, max(0, limit - RISES))
        values = []
        for _ in range(min(limit, RISES) + 1):
            values.append(self.formula.fun(lanes.ends(state, len(runs)).x))
            lanes.advance(state, 1)
        return (np.diff(values, axis=0) > 0).all(axis=0)

    def _judge(self, runs: Any) -> None:
        """Runs that are plainly on a slope are found at once. The rest share verdicts."""
        plan, formula, x = self._plan, self.formula, self._x[runs]
        if not len(runs):
            return
        unit = unit_for(plan.starts[plan.places(runs)[0]], formula.layout)
        allowed = allowance(x, unit, plan.options.tol or TOLERANCE)
        gradient, hessian = np.nan_to_num(formula.jac(x)), np.nan_to_num(formula.hess(x))
        curvatures, axes = np.linalg.eigh(hessian)
        along = np.einsum("kij,ki->kj", axes, gradient) / np.abs(curvatures)
        step = np.einsum("kij,kj->ki", axes, np.nan_to_num(along, posinf=0, neginf=0))
        step = np.where(step.any(axis=1)[:, None], step, np.sign(gradient) * 1e3 * allowed)
        sloping, value = np.zeros(len(runs), bool), self.fun.ravel()[runs]
        for share in (1, 0.1, 1e-3):
            trial = (x - share * step).clip(*plan.box)
            sloping |= (np.abs(trial - x) > allowed).any(axis=1) & (formula.fun(trial) < value)
        self._status[runs[sloping]] = Status.STEP_LIMIT

        keys = np.zeros((plan.count, x.shape[1]))
        grid = 2.0 ** np.floor(np.log2(allowed / 2))
        keys[runs] = np.round(x / grid) * grid
        for run, alike in _groups(runs[~sloping], keys):
            problem = self._problem(run)
            self._status[alike] = Audit(problem).checked(judge(problem, self._x[run])).status

    def to_dict(self) -> dict[str, Any]:
        """The fields, as values that strict JSON can hold."""
        names = ("variables", "method", "axes", "starts", "x", "fun", "nit", "status")
        fields = {name: plain(getattr(self, name)) for name in names}
        return {"formula": str(self.formula), **fields, "best": self.best.to_dict()}

    def report(self) -> Sequence[Block]:
        rows = [*self.formula.fields(), ("starts", f"{len(self.starts):,}")]
        show = self.formula.layout.show
        tabled = 1 < self.fun[0].size <= _LONGEST_TABLE
        if not tabled:
            rows += [(name, show_list(list(map(_show, v)), 8)) for name, v in self.axes.items()]
        if not np.isnan(self.fun).all():
            best = self.best
            chosen = [f"{name} = {_show(best.settings[name])}" for name in self.axes]
            rows.append(("lowest", f"{show_number(best.fun, 10)} at {show(best.x)}"))
            rows.append(("from", ", ".join([show(best.history.x[0]), *chosen])))
        title = f"{self._plan.count:,} runs of {self.method}: {_tally(self.status)}"
        return [title, Fields(rows), *([self._by_setting()] if tabled else [])]

    def _by_setting(self) -> Table:
        rows = []
        for place in np.ndindex(self.fun.shape[1:]):
            runs = (slice(None), *place)
            settings = [_show(v[k]) for v, k in zip(self.axes.values(), place, strict=True)]
            lowest, steps = np.fmin.reduce(self.fun[runs]), np.median(self.nit[runs])
            rows.append(
                [*settings, show_number(lowest, 4), f"{steps:,.0f}", _tally(self.status[runs])]
            )
        return Table([*self.axes, "lowest", "median steps", "status"], rows)


def _tally(statuses: Any) -> str:
    names, counts = np.unique(statuses, return_counts=True)
    return ", ".join(f"{counts[k]:,} {names[k]}" for k in np.argsort(-counts, kind="stable"))


def _show(value: Any) -> str:
    return show_number(value, 4) if isinstance(value, float) else str(value)


def _groups(runs: Any, keys: Array) -> list[tuple[int, Any]]:
    """One run of each set whose keys are equal, with the whole set."""
    if not len(runs):
        return []
    labels = np.unique(keys[runs], axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(labels, kind="stable")
    sets = np.split(runs[order], np.flatnonzero(np.diff(labels[order])) + 1)
    return [(int(alike[0]), alike) for alike in sets]
