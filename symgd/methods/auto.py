"""`auto` and `global`: choosing the local solver, trying several starts, and proving if it can."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from symgd.arithmetic.floats import Array
from symgd.formula import Formula
from symgd.methods.audit import Audit
from symgd.methods.constrained import constrained
from symgd.methods.settling import settle
from symgd.methods.starts import defined_points, random_points
from symgd.problem import DENSE, Outcome, Search, unit_for
from symgd.proofs.prover import Prover
from symgd.result import Status

GAP = 1e-8
_BOXES_FOR_AUTO, _VARIABLES_FOR_AUTO = 20_000, 10
_LONGEST_TRIAL = 20_000


@dataclass(frozen=True)
class Trial:
    """A search that was run off the record."""

    start: Array
    iterates: list[Array]
    outcome: Outcome

    @classmethod
    def of(cls, start: Array, search: Search) -> "Trial":
        iterates: list[Array] = []
        try:
            while len(iterates) < _LONGEST_TRIAL:
                iterates.append(next(search))
        except StopIteration as end:
            return cls(start, iterates, end.value)
        message = f"no end in {_LONGEST_TRIAL:,} steps; give a start"
        return cls(start, iterates, Outcome(iterates[-1], Status.STEP_LIMIT, message))

    def replay(self) -> Search:
        yield from self.iterates
        return self.outcome


class Automatic:
    def __init__(
        self,
        formula: Formula,
        audit: Audit,
        seed: int | None,
    ) -> None:
        self.formula, self.audit, self.seed = formula, audit, seed
        self.problem, self.relations = audit.problem, audit.relations
        self.prover = Prover(formula, self.problem, self.relations)

    def local(self, x: Array) -> Search:
        """The search from x. Its end is audited, so that no false claim outranks a true one."""
        return self.audit.checked((yield from self._local(x)))

    def _local(self, x: Array) -> Search:
        problem, small = replace(self.problem, unit=unit_for(x)), len(x) <= DENSE
        if self.relations:
            spare = islice(random_points(problem.low, problem.high, self.seed), 8 * small)
            return (yield from constrained(problem, self.relations, x, spare))
        squares = small and problem.objective.linearize is not None
        outcome = yield from settle(problem, x, squares)
        if squares and outcome.status is not Status.CONVERGED:
            # Newton's steps often find a bottom where Gauss-Newton's slide away along a valley.
            other = Trial.of(x, settle(problem, x))
            lower = self._value(other.outcome) < self._value(outcome) * (1 - 1e-6)
            if lower and other.outcome.status is Status.CONVERGED:
                return (yield from other.replay())
        return outcome

    def from_one_start(self, x: Array) -> Search:
        return self.prover.by_form((yield from self.local(x)))

    def globally(self, start: Array, max_boxes: int | None, tol: float | None) -> Search:
        outcome = self.prover.by_boxes(self.local, start, max_boxes, tol or GAP)
        return Trial(start, [outcome.x], outcome).replay()

    def from_several_starts(self, first: Array) -> tuple[Array, Search]:
        """The start that does best, and the search from it."""
        problem, n = self.problem, len(first)
        if n > DENSE:
            return first, self.local(first)
        starts = defined_points(self.formula, problem.low, problem.high, self.seed)
        trials = []
        for start in islice(starts, 12 if n <= 20 else 4):
            trials.append(Trial.of(start, self.from_one_start(start)))
            if _enough([trial.outcome for trial in trials]):
                break
            if (lower := self.prover.lower_point(trials[-1].outcome)) is not None:
                trials.append(Trial.of(lower, self.from_one_start(lower)))
        best = min(trials, key=lambda trial: self._rank(trial.outcome))
        best = replace(best, outcome=self._summed_up(best.outcome, [t.outcome for t in trials]))
        best = self._with_proof(best)
        return best.start, best.replay()

    def _value(self, outcome: Outcome) -> float:
        return self.problem.objective.value(outcome.x)

    def _rank(self, outcome: Outcome) -> tuple[int, float]:
        """Lowest first. A minimum that was reached beats an equal value that was not."""
        value = self._value(outcome)
        if outcome.status is Status.INFEASIBLE or math.isnan(value) or self.audit.missed(outcome.x):
            return 3, outcome.status is not Status.INFEASIBLE
        if outcome.status is not Status.CONVERGED:
            value += 1e-9 * abs(value) + 1e-300
        return (0 if outcome.status is Status.UNBOUNDED else 1 if outcome.proved else 2), value

    def _summed_up(self, best: Outcome, outcomes: Sequence[Outcome]) -> Outcome:
        say, show = self.problem.say, self.problem.layout.show
        minima = [outcome for outcome in outcomes if outcome.status is Status.CONVERGED]
        if best.proved or not minima:
            return best
        if best.status is Status.CONVERGED:
            note = say("the best of {n} starts; a lower minimum may lie elsewhere", n=len(outcomes))
        else:
            note = say("there is a local minimum at {x}", x=show(min(minima, key=self._value).x))
        return replace(best, notes=[note])

    def _with_proof(self, trial: Trial) -> Trial:
        """Search the box within a small budget, if there is a box."""
        best = trial.outcome
        small = self.prover.affordable and len(best.x) <= _VARIABLES_FOR_AUTO
        if best.proved or best.status is Status.UNBOUNDED or not small or self.prover.obstacle():
            return trial
        found = self.prover.by_boxes(self.local, best.x, _BOXES_FOR_AUTO, GAP)
        lower = found.status is Status.CONVERGED and self._rank(found) < self._rank(best)
        if not (found.proved or lower):
            return trial
        moved = not self.problem.negligible(best.x, found.x - best.x)
        return Trial(trial.start, trial.iterates + [found.x] * moved, found)


def _enough(outcomes: Sequence[Outcome]) -> bool:
    """Whether more starts would be wasted. Those that find no minimum are the slow ones."""
    statuses = [outcome.status for outcome in outcomes]
    if outcomes[-1].proved or statuses[-1] is Status.INFEASIBLE:
        return True
    if Status.UNBOUNDED in statuses:
        return Status.CONVERGED in statuses or len(statuses) >= 3
    return len(statuses) - statuses.count(Status.CONVERGED) >= 8
