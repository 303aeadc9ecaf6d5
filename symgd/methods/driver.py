"""The one driver: it counts, records and stops the steps of every method."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.formula import Formula
from symgd.optimality.verdict import endless, judge
from symgd.problem import Outcome, Problem, Stop, Visit
from symgd.progress import Progress
from symgd.result import History, Status

HISTORY_STEPS, HISTORY_NUMBERS = 100_000, 4_000_000
_AT_REST = (Status.CONVERGED, Status.STATIONARY)
RISES = 10  # a run that is above its start, and rose this many times in a row, has diverged


@dataclass(frozen=True)
class Step:
    """What a callback is given. It may return True, or raise StopIteration, to end the run."""

    formula: Formula
    step: int
    x: Array

    @cached_property
    def fun(self) -> float:
        return self.formula.objective.value(self.x)

    @cached_property
    def jac(self) -> Array:
        return self.formula.jac(self.x)

    @property
    def point(self) -> dict[str, float]:
        return dict(zip(self.formula.variables, self.x.tolist(), strict=True))


class Run:
    """The steps so far. With `exact`, the limit is a number of steps to take, not a budget."""

    def __init__(
        self,
        formula: Formula,
        start: Array,
        limit: int,
        exact: bool = False,
        history: bool = True,
        callback: Callable[[Step], Any] | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.formula, self.start, self.x = formula, start, start
        self.limit, self.exact, self.callback, self.progress = limit, exact, callback, progress
        self.count, self.interrupted = 0, False
        self.recent = deque([start], maxlen=RISES + 1 if len(start) <= 1 << 16 else 4)
        self._room = max(8, min(HISTORY_STEPS, HISTORY_NUMBERS // len(start))) if history else 0
        self._blocks, self._stride = [start[None]], 1

    @property
    def left(self) -> int:
        return 0 if self.interrupted else self.limit - self.count

    def record(self, iterates: Array) -> None:
        """Take note of some more steps, one to a row."""
        if not len(iterates):
            return
        if self._room:
            self._keep(iterates)
        self.count += len(iterates)
        self.recent.extend(iterates[-RISES - 1 :])
        self.x = self.recent[-1]
        if self.progress:
            self.progress.update(len(iterates))
        if self.callback:
            self.interrupted = True
            with suppress(StopIteration):
                answer = self.callback(Step(self.formula, self.count, self.x.copy()))
                self.interrupted = isinstance(answer, bool | np.bool_) and bool(answer)

    def _keep(self, iterates: Array) -> None:
        """Keep every step whose number is a multiple of the stride, which doubles when full."""
        while (self.count + len(iterates)) // self._stride > self._room:
            self._blocks = [_every(2, np.concatenate(self._blocks))]
            self._stride *= 2
        skipped = -(self.count + 1) % self._stride
        if skipped < len(iterates):
            self._blocks.append(_every(self._stride, iterates[skipped:]))

    def history(self) -> History:
        x = np.concatenate(self._blocks)
        steps = np.arange(len(x)) * self._stride
        if steps[-1] != self.count:
            x, steps = np.concatenate([x, self.x[None]]), np.append(steps, self.count)
        elif self.count:
            x[-1] = self.x
        return History(self.formula, steps, x)

    def follow(self, search: Callable[[Visit], Outcome]) -> Outcome | None:
        """Record a search to its end. None if the steps ran out first."""

        def visit(x: Array) -> None:
            if not self.left:
                raise Stop
            self.record(x[None])

        with suppress(Stop):
            return search(visit)
        return None

    def stay(self, x: Array) -> None:
        """End at x, a polished last iterate, and take there any steps that remain."""
        self.x = x
        while self.exact and self.left:
            count = 1 if self.callback else min(self.left, 1 << 16)
            self.record(np.broadcast_to(self.x, (count, len(self.x))))


def _every(stride: int, rows: Array) -> Array:
    return rows.take(np.arange(0, len(rows), stride), axis=0)  # far quicker than copying a slice


def until_converged(problem: Problem, run: Run, iterates: Iterator[Array]) -> Outcome:
    """Run a method that has no test of its own."""
    threshold = 1e-4 * problem.tol
    best, lowest = run.x, problem.objective.value(run.x)
    while run.left and (x := next(iterates, None)) is not None:
        move = problem.distance(x, x - run.x)
        run.record(x[None])
        if run.exact:
            continue
        if (value := problem.objective.value(x)) <= lowest + 1e-14 * abs(lowest):
            best, lowest = x, value
        if move < threshold:
            outcome, threshold = judge(problem, x), move / 10
            if outcome.status in _AT_REST:
                return outcome
    return conclude(problem, run, run.x if run.exact else best, stuck=bool(run.left))


def conclude(problem: Problem, run: Run, x: Array, stuck: bool = False) -> Outcome:
    """The verdict on a run that ended without passing its own test. It may be `stuck` for good."""
    if not problem.objective.value(run.x) < math.inf:
        return Outcome(x, Status.DIVERGED, f"step {run.count} went to where f is not finite")
    if not run.start.all():  # a variable that started at 0 has shown its size by now
        reached = np.abs(run.history().x).max(axis=0) * (run.start == 0)
        problem = replace(problem, unit=np.where(reached > 0, np.minimum(reached, 1), problem.unit))
    outcome = judge(problem, x)
    if outcome.status is not Status.CONVERGED and x is not run.x:
        at_end = judge(problem, run.x)  # Newton's method may well end higher than it began
        outcome = at_end if at_end.status in _AT_REST else outcome
    if outcome.status is not Status.STEP_LIMIT:
        return outcome

    verdict, steps = outcome.message, f"{run.count:,} step{'s' * (run.count != 1)}"
    if run.interrupted:
        return replace(outcome, message=f"the callback ended the run; {verdict}")
    if _climbing(problem, run):
        message = problem.say("f rose at each of the last {n} steps", n=len(run.recent) - 1)
        return Outcome(x, Status.DIVERGED, message)
    if run.exact and not stuck:
        return replace(outcome, message=f"took the {steps} asked for; {verdict}")
    if ahead := endless(problem, x):
        return ahead
    if stuck:
        message = f"the steps have died out, but {verdict}; try method auto"
        return Outcome(x, Status.STALLED, message)
    message = f"stopped after {steps}; {verdict}; raise max_steps, or try another method"
    return replace(outcome, message=message)


def _climbing(problem: Problem, run: Run) -> bool:
    value = problem.objective.value
    if len(run.recent) < 3 or value(run.x) <= value(run.start):
        return False
    return bool((np.diff([value(x) for x in run.recent]) > 0).all())
