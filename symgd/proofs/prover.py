"""The proof that a minimum is global, as the outcome of a run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.formula import Formula
from symgd.graph.nodes import Node
from symgd.problem import Outcome, Problem
from symgd.proofs.certificates import cheap_lower_bound, lower_well
from symgd.report import show_number
from symgd.result import Constraint, Status


class Prover:
    def __init__(
        self, formula: Formula, problem: Problem, constraints: Sequence[Constraint]
    ) -> None:
        self.formula, self.problem, self.constraints = formula, problem, constraints
        self.root: Node = -formula.root if problem.maximizing else formula.root  # constant and all
        self.affordable = formula.data is None  # unasked, a proof writes out no long sum

    def by_form(self, outcome: Outcome) -> Outcome:
        """The outcome, proved global if the form of the formula makes that cheap."""
        if outcome.status is not Status.CONVERGED or outcome.proved or not self.affordable:
            return outcome
        if not (proof := cheap_lower_bound(self.root, self.formula.inputs, outcome.x)):
            return outcome
        subject = "-f" if self.problem.maximizing else "f"
        message = self.problem.say("the global minimum, proved: ") + f"{subject} is {proof[1]}"
        return replace(outcome, message=message, proved=True, bound=proof[0])

    def lower_point(self, outcome: Outcome) -> Array | None:
        """A point in a lower well, if the form of the formula shows one."""
        if not self.affordable or self.constraints or outcome.status is not Status.CONVERGED:
            return None
        lower = lower_well(self.root, self.formula.inputs, outcome.x)
        return lower if lower is not None and (self.problem.clip(lower) == lower).all() else None

    def obstacle(self) -> str | None:
        """Why there can be no search over boxes."""
        for k in np.flatnonzero(~np.isfinite(self.problem.high - self.problem.low))[:1].tolist():
            return (
                f"method global needs finite bounds, and {self.problem.layout.name(k)} lacks them"
            )
        for text in (constraint.text for constraint in self.constraints if constraint.equality):
            return (
                f"method global takes inequalities only, not {text}; "
                "solve it for one variable, or use method auto"
            )
        return None

    def by_boxes(
        self, local: Callable[[Array], Outcome], start: Array, max_boxes: int | None, tol: float
    ) -> Outcome:
        """Branch and bound, with `local` to polish the points that it finds."""
        from symgd.proofs.branch_and_bound import branch_and_bound

        if obstacle := self.obstacle():
            raise ValueError(obstacle)
        problem, polished = self.problem, {}

        def polish(x: Array) -> Array:
            if not math.isfinite(problem.objective.value(x)):
                return x
            outcome = local(x)
            polished[outcome.x.tobytes()] = outcome
            return outcome.x

        found = branch_and_bound(
            self.formula.write_out(self.root)[0],
            self.formula.inputs,
            problem.low,
            problem.high,
            polish=polish,
            constraints=[
                n for c in self.constraints for n in self.formula.write_out(c.excess, c.shape)
            ],
            tol=tol,
            max_boxes=max_boxes,
            incumbent=start,
        )
        if found.infeasible:
            message = "no point in the box is feasible, proved; check the constraints and bounds"
            return Outcome(start, Status.INFEASIBLE, message, "global")
        if not found.minimizers:
            message = f"no feasible point was found, though there may be one: {found.obstacle}"
            return Outcome(start, Status.STALLED, message, "global", bound=found.lower_bound)

        x, gap = found.minimizers[0], show_number(found.value - found.lower_bound, 2)
        outcome = polished.get(x.tobytes())
        if not found.proved:
            note = "not proved to be the global minimum: {why}"
            note += "; f may be as much as {gap} lower" * math.isfinite(found.lower_bound)
            note = problem.say(note, why=found.obstacle, gap=gap)
            outcome = outcome or local(x)
            return replace(outcome, method="global", bound=found.lower_bound, notes=[note])
        if self.constraints and not outcome:
            outcome = local(x)  # for its multipliers
        message = "the global minimum, proved to within {gap} over {boxes:,} boxes"
        return Outcome(
            x,
            Status.CONVERGED,
            problem.say(message, gap=gap, boxes=found.boxes),
            "global",
            outcome.multipliers if outcome else None,
            proved=True,
            bound=found.lower_bound,
            minimizers=found.minimizers,
        )
