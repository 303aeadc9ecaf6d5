"""`auto` and `global`: choosing the local solver, trying several starts, and proving if it can."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from symgd.arithmetic.floats import Array
from symgd.formula import Formula
from symgd.methods.starts import defined_points, random_points
from symgd.optimality.audit import Audit
from symgd.optimality.local_search import LocalSearch, Start
from symgd.problem import Outcome, Stop, Visit, unit_for, unseen
from symgd.proofs.prover import Prover
from symgd.result import Status
from symgd.solvers.linalg import SMALL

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
    def of(cls, start: Array, search: Callable[[Array, Visit], Outcome]) -> "Trial":
        iterates: list[Array] = []

        def visit(x: Array) -> None:
            iterates.append(x)
            if len(iterates) >= _LONGEST_TRIAL:
                raise Stop

        try:
            return cls(start, iterates, search(start, visit))
        except Stop:
            message = f"no end in {_LONGEST_TRIAL:,} steps; give a start"
            return cls(start, iterates, Outcome(iterates[-1], Status.STEP_LIMIT, message))

    def replay(self, visit: Visit) -> Outcome:
        for x in self.iterates:
            visit(x)
        return self.outcome


class Automatic:
    def __init__(self, formula: Formula, audit: Audit, seed: int | None) -> None:
        self.formula, self.audit, self.seed = formula, audit, seed
        self.problem, self.relations = audit.problem, audit.relations
        self.prover = Prover(formula, self.problem, self.relations)
        self._search = LocalSearch(self.problem)

    def local(self, x: Array, visit: Visit = unseen, multipliers: Array | None = None) -> Outcome:
        """The search from x. Its end is audited, so that no false claim outranks a true one."""
        problem = replace(self.problem, unit=unit_for(x, self.problem.layout))
        search, objective = partial(self._search, problem=problem), problem.objective
        small = len(x) <= SMALL or objective.table
        squares = bool(small and not self.relations and objective.linearize)
        spare = random_points(problem.low, problem.high, self.seed)
        outcome = search(Start(x, multipliers, spare, "lm" * squares), visit)
        if squares and outcome.status is not Status.CONVERGED:
            # Newton's steps often find a bottom where Gauss-Newton's slide away along a valley.
            other = Trial.of(x, lambda y, seen: search(Start(y), seen))
            lower = self._value(other.outcome) < self._value(outcome) * (1 - 1e-6)
            if lower and other.outcome.status is Status.CONVERGED:
                outcome = other.replay(visit)
        return self.audit.checked(outcome)

    def from_one_start(self, x: Array, visit: Visit, multipliers: Array | None = None) -> Outcome:
        return self.prover.by_form(self.local(x, visit, multipliers))

    def globally(self, start: Array, max_boxes: int | None, tol: float | None) -> Trial:
        outcome = self.prover.by_boxes(self.local, start, max_boxes, tol or GAP)
        return Trial(start, [outcome.x], self.audit.checked(outcome))

    @property
    def starts(self) -> int:
        """How many to try: fewer as the variables, and the work on their data, grow."""
        n, rows = self.problem.objective.size, len(self.problem.constraints or ())
        if n <= 20:
            return 12
        work = (n + rows) ** 2 + self.problem.objective.operations
        return max(1, min(4, 200_000 // work))

    def from_several_starts(self) -> Trial:
        """The search from the start that does best."""
        problem, trials = self.problem, []
        starts = defined_points(self.formula, problem.low, problem.high, self.seed)
        for start in islice(starts, self.starts):
            trials.append(Trial.of(start, self.from_one_start))
            if _enough([trial.outcome for trial in trials]):
                break
            if (lower := self.prover.lower_point(trials[-1].outcome)) is not None:
                trials.append(Trial.of(lower, self.from_one_start))
        best = min(trials, key=lambda trial: self._rank(trial.outcome))
        best = replace(best, outcome=self._summed_up(best.outcome, [t.outcome for t in trials]))
        return self._with_proof(best)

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
        return Trial(trial.start, trial.iterates + [found.x] * moved, self.audit.checked(found))


def _enough(outcomes: Sequence[Outcome]) -> bool:
    """Whether more starts would be wasted. Those that find no minimum are the slow ones."""
    statuses = [outcome.status for outcome in outcomes]
    if outcomes[-1].proved or statuses[-1] is Status.INFEASIBLE:
        return True
    if Status.UNBOUNDED in statuses:
        return Status.CONVERGED in statuses or len(statuses) >= 3
    return len(statuses) - statuses.count(Status.CONVERGED) >= 8
