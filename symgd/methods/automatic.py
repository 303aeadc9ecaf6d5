"""`auto` and `global`: choosing the local solver, trying several starts, and proving where it can."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.formula import Formula
from symgd.methods.certificates import cheap_lower_bound, lower_well
from symgd.methods.constrained import Constrained
from symgd.methods.problem import DENSE, Outcome, Problem, Search, finish, unit_for
from symgd.methods.settling import settle
from symgd.methods.starts import defined_points, random_points
from symgd.report import show_number
from symgd.result import Constraint, Status

_BOXES_FOR_AUTO, _VARIABLES_FOR_AUTO = 20_000, 10
_LONGEST_TRIAL = 20_000


class Automatic:
    def __init__(
        self,
        formula: Formula,
        problem: Problem,
        constraints: Sequence[Constraint],
        seed: int | None,
    ) -> None:
        self.formula, self.problem, self.constraints, self.seed = (
            formula,
            problem,
            constraints,
            seed,
        )
        self.root = -formula.root if problem.maximizing else formula.root  # with its constant

    def local(self, x: Array) -> Search:
        problem = replace(self.problem, unit=unit_for(x))
        if self.constraints:
            spare = islice(
                random_points(problem.low, problem.high, self.seed), 8 if len(x) <= DENSE else 0
            )
            return (yield from Constrained(problem, self.constraints).search(x, spare))
        squares = len(x) <= DENSE and problem.objective.linearize is not None
        outcome = yield from settle(problem, x, squares)
        if squares and outcome.status is not Status.CONVERGED:
            # Newton's steps often find a bottom where Gauss-Newton's slide away along a valley.
            iterates, other = _rehearse(settle(problem, x))
            if other.status is Status.CONVERGED and self._value(other) < self._value(outcome) * (
                1 - 1e-6
            ):
                yield from iterates
                return other
        return outcome

    def from_one_start(self, x: Array) -> Search:
        return self.certified((yield from self.local(x)))

    def globally(self, start: Array, max_boxes: int, tol: float) -> Search:
        outcome = self.prove(start, max_boxes, tol)
        return _replay([outcome.x], outcome)

    def _value(self, outcome: Outcome) -> float:
        return self.problem.objective.value(outcome.x)

    def certified(self, outcome: Outcome) -> Outcome:
        """The outcome, proved global if the formula's form makes that cheap."""
        if outcome.status is not Status.CONVERGED or outcome.proved or self.formula.looped:
            return outcome
        if not (proof := cheap_lower_bound(self.root, self.formula.inputs, outcome.x)):
            return outcome
        reason = (
            self.problem.say(proof[1])
            if "even powers" not in proof[1] or not self.problem.maximizing
            else f"minus {proof[1]}"
        )
        message = self.problem.say("the global minimum, proved: f is {reason}", reason=reason)
        return replace(outcome, message=message, proved=True, bound=proof[0])

    def from_several_starts(self, first: Array) -> tuple[Array, Search]:
        """The start that does best, and the search from it."""
        problem, n = self.problem, len(first)
        if n > DENSE:
            return first, self.local(first)
        starts = islice(
            defined_points(self.formula, problem.low, problem.high, self.seed), 12 if n <= 20 else 4
        )
        trials = []
        for start in starts:
            trials.append(self._trial(start))
            if trials[-1][2].proved:
                break
        start, iterates, best = min(trials, key=lambda trial: self._rank(trial[2]))
        while not best.proved and (lower := self._lower_point(best)) is not None:
            trial = self._trial(lower)
            if self._rank(trial[2]) >= self._rank(best):
                break
            start, iterates, best = trial
        return start, _replay(iterates, self._summed_up(best, [trial[2] for trial in trials]))

    def _trial(self, start: Array) -> tuple[Array, list[Array], Outcome]:
        iterates, outcome = _rehearse(self.local(start))
        return start, iterates, self.certified(outcome)

    def _rank(self, outcome: Outcome) -> tuple[int, float]:
        """Lowest first. A minimum that was reached beats an equal value that was not."""
        value = self._value(outcome)
        if outcome.status is Status.INFEASIBLE or math.isnan(value):
            return 2, 0
        if outcome.status is not Status.CONVERGED:
            value += 1e-9 * abs(value) + 1e-300
        return int(outcome.status is not Status.UNBOUNDED), value

    def _lower_point(self, best: Outcome) -> Array | None:
        if self.formula.looped or self.constraints or best.status is not Status.CONVERGED:
            return None
        lower = lower_well(self.root, self.formula.inputs, best.x)
        return None if lower is None else self.problem.clip(lower)

    def _summed_up(self, best: Outcome, outcomes: Sequence[Outcome]) -> Outcome:
        problem = self.problem
        if self._can_try_proof() and not best.proved and best.status is not Status.UNBOUNDED:
            searched = self.prove(best.x, _BOXES_FOR_AUTO)
            if searched.proved or self._rank(searched) < self._rank(best):
                return searched if searched.proved else replace(searched, minimizers=())
        if best.proved:
            return best
        minima = [outcome for outcome in outcomes if outcome.status is Status.CONVERGED]
        if best.status is Status.CONVERGED:
            note = problem.say(
                "the best of {count} starts; a lower minimum may lie elsewhere", count=len(outcomes)
            )
        elif minima:
            note = problem.say(
                "there is a local minimum at {x}",
                x=problem.layout.show(min(minima, key=self._value).x),
            )
        else:
            return best
        return replace(best, notes=(note,))

    def _can_try_proof(self) -> bool:
        problem = self.problem
        boxed = np.isfinite(problem.high - problem.low).all()
        simple = not self.formula.looped and not any(c.equality for c in self.constraints)
        return bool(boxed and simple and len(problem.low) <= _VARIABLES_FOR_AUTO)

    def prove(self, start: Array, max_boxes: int, tol: float = 1e-8) -> Outcome:
        """Branch and bound over the box."""
        from symgd.methods.branching import branch_and_bound

        problem, polished = self.problem, {}
        for k in np.flatnonzero(~np.isfinite(problem.high - problem.low))[:1].tolist():
            raise ValueError(
                f"method global needs finite bounds, and {problem.layout.name(k)} lacks them"
            )
        for constraint in self.constraints:
            if constraint.equality:
                raise ValueError(
                    f"method global takes inequalities only, not {constraint.text}; solve it for one variable, or use method auto"
                )

        def polish(x: Array) -> Array:
            outcome = (
                finish(self.local(x))
                if math.isfinite(problem.objective.value(x))
                else Outcome(x, Status.STALLED, "")
            )
            polished[outcome.x.tobytes()] = outcome
            return outcome.x

        root, *excesses = (
            self.formula.write_out(node)
            for node in (self.root, *(c.excess for c in self.constraints))
        )
        found = branch_and_bound(
            root,
            self.formula.inputs,
            problem.low,
            problem.high,
            polish=polish,
            constraints=excesses,
            tol=tol,
            max_boxes=max_boxes,
            incumbent=start,
        )
        if not found.minimizers:
            evidence = "proved" if found.infeasible else f"not proved: {found.obstacle}"
            return Outcome(
                start,
                Status.INFEASIBLE,
                f"no point in the box is feasible ({evidence}); check the constraints and bounds",
                "global",
            )
        x = found.minimizers[0]
        outcome = polished.get(x.tobytes()) or finish(self.local(x))
        outcome = replace(
            outcome, method="global", bound=found.lower_bound, minimizers=found.minimizers
        )
        gap = show_number(found.value - found.lower_bound, 2)
        if not found.proved:
            note = problem.say(
                "not proved to be the global minimum: {why}; f may be as much as {gap} lower",
                why=found.obstacle,
                gap=gap,
            )
            return replace(outcome, notes=(note,))
        message = problem.say(
            "the global minimum, proved to within {gap} over {boxes:,} boxes",
            gap=gap,
            boxes=found.boxes,
        )
        return replace(outcome, x=x, status=Status.CONVERGED, message=message, proved=True)


def _rehearse(search: Search) -> tuple[list[Array], Outcome]:
    """Run a search off the record."""
    iterates: list[Array] = []
    try:
        while len(iterates) < _LONGEST_TRIAL:
            iterates.append(next(search))
    except StopIteration as end:
        return iterates, end.value
    return iterates, Outcome(
        iterates[-1], Status.STEP_LIMIT, f"no end in {_LONGEST_TRIAL:,} steps; give x0"
    )


def _replay(iterates: Sequence[Array], outcome: Outcome) -> Search:
    yield from iterates
    if iterates and not np.allclose(iterates[-1], outcome.x):
        yield outcome.x
    return outcome
