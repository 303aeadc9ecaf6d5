"""The local solver behind `auto`: descend, look for any other way down, and say what was found."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.optimality.active_set import near_active_set, polished
from symgd.optimality.degenerate import Search
from symgd.optimality.endless import FLOOR, WayDown, is_pole
from symgd.optimality.feasibility import least_violating, missed, restored
from symgd.optimality.heights import Heights, Spot, grain
from symgd.optimality.kkt import Conditions
from symgd.optimality.multipliers import best_multipliers, left_over
from symgd.optimality.nonsmooth import within_domain, without_edges, without_kinks
from symgd.optimality.reformulation import Reformulation, presolved
from symgd.optimality.softening import Softening
from symgd.problem import Outcome, Problem, Visit, unseen
from symgd.report import show_list, show_number
from symgd.result import Status
from symgd.solvers.constrained import attempts
from symgd.solvers.descent import Descent
from symgd.solvers.linalg import SMALL
from symgd.solvers.scaling import End

_ROUNDS = 25


@dataclass(frozen=True)
class Start:
    """Where a search begins. The `spare` starts serve only to find a feasible point."""

    x: Array
    multipliers: Array | None = None
    spare: Iterable[Array] = ()
    solver: str = ""  # the name of a `Descent`


class LocalSearch:
    """It goes down until there is no way down, or no end to it."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @cached_property
    def _reformulation(self) -> tuple[Reformulation, "LocalSearch"] | None:
        form = without_kinks(self.problem) or presolved(self.problem)
        return (form, LocalSearch(form.inner)) if form else None

    def __call__(
        self, start: Start, visit: Visit = unseen, problem: Problem | None = None
    ) -> Outcome:
        """`problem` is the search's own, with other units."""
        problem = problem or self.problem
        if self._reformulation:
            form, inner = self._reformulation
            return _by_way_of(form, problem, start, visit, inner)
        problem = within_domain(problem) if problem.constraints else problem
        return _Run(problem, start, visit).outcome()


def _by_way_of(
    form: Reformulation,
    problem: Problem,
    start: Start,
    visit: Visit,
    search: Callable[..., Outcome],
) -> Outcome:
    z, known = form.lift(start.x), start.multipliers
    multipliers = None if known is None else form.inner_multipliers(known)
    solver = start.solver * (form.inner.objective is problem.objective)
    inner = Start(z, multipliers, map(form.lift, start.spare), solver)
    outcome = form.carried_back(
        search(inner, lambda y: visit(form.drop(y)), form.posed(problem, z))
    )
    if outcome.status is not Status.CONVERGED:
        return outcome
    return replace(outcome, x=tidy(problem, outcome.x))


def strict_minimum(at: Conditions) -> Outcome | None:
    """Success, if the derivatives alone show that the point is a minimum."""
    problem = at.problem
    if not (at.is_strict_minimum or at.solves_quadratic_program):
        return None
    if problem.constraints:
        reason = "the constraints hold to {miss:.2g}, their multipliers balance the gradient"
        reason += ", and f curves up along them" * (
            at.is_strict_minimum and at.least_curvature < math.inf
        )
    elif at.held.all():
        reason = "the gradient holds every variable against its bound"
    else:
        free = "free " * bool(at.held.any())
        reason = f"f curves up in every {free}direction; the step left is {{step:.2g}}"
    miss = problem.constraints.misses(at.x).max() if problem.constraints else 0
    message = problem.say(f"a local minimum: {reason}", miss=miss, step=np.abs(at.step).max())
    multipliers = at.next_multipliers if problem.constraints else None
    return Outcome(at.x, Status.CONVERGED, message, multipliers=multipliers)


def tidy(problem: Problem, x: Array) -> Array:
    """A round point in place of one that differs from it only by dust, if that is no worse."""
    if len(x) > SMALL:
        return x
    constraints, value = problem.constraints, problem.objective.value
    rounded = np.array([float(f"{number:.10g}") for number in x.tolist()])
    rounded = np.where(np.abs(rounded - x) <= 1e-13 * np.abs(x), rounded, x)
    zeroed = np.where(np.abs(x) < 1e-10 * problem.unit, 0.0, rounded)
    for y in map(problem.clip, (zeroed, rounded)):
        if (y == x).all():
            break
        if not constraints:
            if value(y) <= value(x):
                return y
        elif (
            constraints.misses(y) <= constraints.misses(x) + EPSILON * constraints.sizes(y)
        ).all():
            slack = 1e-13 * np.abs(problem.objective.gradient(x)) @ problem.size(x)
            if value(y) <= value(x) + np.nan_to_num(slack, posinf=0) or constraints.misses(x).any():
                return y if math.isfinite(value(y)) else x
    return x


class _Run:
    def __init__(self, problem: Problem, start: Start, visit: Visit, edges: bool = True) -> None:
        self.problem, self.start, self._visit, self._edges = problem, start, visit, edges
        self.heights, self.method, self._steps = Heights(problem), "", 0
        self._unconfirmed: list[Array] = []  # ends that nearly meet the constraints
        # The latest iterates show where a slow descent is heading.
        self.trail = deque([start.x], maxlen=400 if len(start.x) <= SMALL else 1)

    def visit(self, x: Array) -> None:
        if not np.array_equal(x, self.trail[-1]):
            self.trail.append(x)
            self._steps += 1
            self._visit(x)

    def outcome(self) -> Outcome:
        outcome = self._rounds()
        if outcome.status is Status.STALLED:
            outcome = replace(
                outcome, x=min([outcome.x, *self._unconfirmed], key=self.problem.objective.value)
            )
        return replace(outcome, method=outcome.method or self.method)

    def _rounds(self) -> Outcome:
        problem, x, multipliers, fine_rounds = self.problem, self.start.x, self.start.multipliers, 0
        widths: tuple[float, ...] = (0.1, 1e-5)
        for turn in range(_ROUNDS):
            if problem.constraints:
                at = self._constrained(x, multipliers, turn > 0)
                if isinstance(at, Outcome):
                    return at
            else:
                at = self._within_bounds(x, moving=not fine_rounds)
            x, multipliers = at.x, at.multipliers
            if outcome := strict_minimum(at):
                # The model has just been shown to hold, so its last small step is safe.
                moves = problem.distance(x, at.step) > (0 if problem.constraints else 1e-14)
                y = problem.clip(x + at.step) if moves else x
                jumps = not problem.smooth and problem.objective.value(
                    y
                ) > at.value + at.tolerance + 1e-9 * abs(at.value)
                x = x if jumps else y
                return replace(outcome, x=tidy(problem, x) if problem.constraints else x)
            if at.value < FLOOR or (turn and is_pole(problem, x, self.start.x)):
                return self._runaway(x, WayDown(Spot(x, at.value), Status.UNBOUNDED))
            if self._edges and (form := without_edges(problem, x)):
                return _by_way_of(
                    form, problem, replace(self.start, x=x), self._visit, _up_to_edges
                )

            softening = Softening(problem, x)
            search = Search(at, self.heights, self.trail, bool(softening))
            way = self._across_kinks(search, softening, widths) if softening else None
            widths = widths[-1:] if softening else widths
            leftover = [] if self._is_balanced(at) else self._unbalanced_way(at)
            # On a plateau nothing says which way is nearest, so the lowest of several is taken.
            ways = islice(search.ways_down(leftover), 1 if at.gradient.any() else 8)
            way = way or min(ways, key=lambda some: some.spot.height, default=None)
            if way is None and leftover and not turn:  # the solvers may do better from here
                continue
            if way is None:
                return self._bottom(search, search.here, softening)
            if way.status:
                return self._runaway(x, way)
            self.visit(x := way.spot.x)
            fine_rounds = fine_rounds + 1 if self._is_fine(search.here, way.spot) else 0
            if fine_rounds > 2:
                return self._bottom(search, way.spot, softening)
        message = "f is still falling, too slowly to follow; try a nearer start, or add bounds"
        return Outcome(x, Status.STALLED, problem.say(message))

    def _within_bounds(self, x: Array, moving: bool) -> Conditions:
        if moving:
            for x in (descent := Descent(self.problem, x, self.start.solver)):  # noqa: B020
                self.visit(x)
            self.method = descent.name
        effort = math.inf if self.method == "newton" else 10 + 3 * self._steps
        return Conditions(self.problem, tidy(self.problem, x), effort=effort)

    def _constrained(self, x: Array, known: Array | None, feasible: bool) -> Conditions | Outcome:
        """The best feasible end of the solvers, moved onto its active set."""
        problem, constraints = self.problem, self.problem.constraints
        assert constraints
        value, best = problem.objective.value, None
        at = None if known is None else self._polished(x, known)
        if at and at.is_strict_minimum and not (feasible and at.value > value(x) + grain(at, x)):
            self.method = self.method or "newton"
            self.visit(at.x)
            return at
        for end in attempts(problem, x, known, self.visit):
            at = self._at_end(end)
            if at and not (best and best.value < at.value - grain(at, at.x) - 1e-3 * at.tolerance):
                best, self.method = at, end.method
            # An interior point that could not be moved onto its active set is worth another try.
            if at and (at.is_strict_minimum or (end.solved and (at.interior or at.is_at_rest))):
                break
            if at and problem.distance(x, at.x - x) > 1e4:  # it runs off, and can be followed
                break
        if feasible and not (best and best.value <= value(x) + grain(best, x)):
            return Conditions(problem, x, best_multipliers(problem, x, known))
        if best:
            return best
        self.visit(x := least_violating(problem, x, self.start.spare))
        if missed(problem, x).any() or not math.isfinite(value(x)):
            return Outcome(x, Status.INFEASIBLE, "", "feasibility search")
        self.method = "feasibility search"
        return self._constrained(x, None, True)

    def _at_end(self, end: End) -> Conditions | None:
        """The conditions at a feasible point beside a solver's end, if there is one."""
        problem, constraints, (x, multipliers, *_) = self.problem, self.problem.constraints, end
        assert constraints
        # Polishing is local: it may cost only what the solver gained by missing the constraints.
        ceiling = problem.objective.value(x) + 2 * np.abs(multipliers) @ np.abs(
            constraints.values(x)
        )
        if (at := self._polished(x, multipliers)) and at.value <= ceiling + at.tolerance + grain(
            at, x, 1e-6
        ):
            return at
        if end.solved and len(x) > SMALL and (at := near_active_set(problem, x, multipliers)):
            return at
        exact = restored(problem, x, constraints.equal, problem.low == problem.high)
        if exact is None and not end.solved:
            self._unconfirmed += [x] * (not missed(problem, x).any())
            return None
        x = x if exact is None else exact
        usable = math.isfinite(problem.objective.value(x)) and not missed(problem, x).any()
        if not usable:
            return None
        return Conditions(
            problem, x, multipliers if end.solved else best_multipliers(problem, x, multipliers)
        )

    def _polished(self, x: Array, multipliers: Array) -> Conditions | None:
        at = polished(self.problem, x, multipliers)
        if at is None or missed(self.problem, at.x).any():
            return None
        is_firm = (at.held == at.firmly_held).all() and (at.binding == at.firmly_binding).all()
        return at if is_firm else Conditions(self.problem, at.x, at.multipliers * at.firmly_binding)

    def _is_balanced(self, at: Conditions) -> bool:
        return (
            at.interior
            or not self.problem.constraints
            or left_over(self.problem, at.x, at.multipliers)[1]
        )

    def _unbalanced_way(self, at: Conditions) -> list[Array]:
        """By Farkas's lemma, what the best multipliers leave of the gradient is a way down."""
        best = best_multipliers(self.problem, at.x, at.multipliers)
        return [-np.nan_to_num(left_over(self.problem, at.x, best)[0]) * at.size**2]

    def _across_kinks(
        self, search: Search, soft: Softening, widths: Iterable[float]
    ) -> WayDown | None:
        for width in widths:
            spots = map(
                partial(self.heights.spot, near=search.near), soft.path(search.here.x, width)
            )
            lowest = min(spots, key=lambda spot: spot.height)
            far = self.problem.distance(search.here.x, lowest.x - search.here.x) > 1e6
            if not far and self.heights.compare(lowest, search.here) < 0:
                return WayDown(lowest)
        return None

    def _is_fine(self, old: Spot, new: Spot) -> bool:
        """Whether a descent only polishes the last digits."""
        distance = self.problem.distance(old.x, new.x - old.x)
        if not self.heights.compare(new, old):
            return distance < 1e-4
        progress = self.problem.objective.value(self.start.x) - old.value
        return self.problem.negligible(old.x, new.x - old.x) and old.value - new.value < 1e-3 * abs(
            progress
        )

    def _bottom(self, search: Search, here: Spot, softening: Softening) -> Outcome:
        """The verdict where no way down was found."""
        problem, near, multipliers = self.problem, search.near, None
        if is_pole(problem, here.x, self.start.x):
            return self._runaway(here.x, WayDown(here, Status.UNBOUNDED))
        idle = show_list([problem.layout.name(k) for k in search.idle if k < problem.layout.size])
        blind = self._blindness(search, here, idle, softening)
        if problem.constraints and not blind:
            multipliers = near.multipliers
            if not self._is_balanced(near):
                multipliers = best_multipliers(problem, here.x, multipliers)
                if not (softening or left_over(problem, here.x, multipliers)[1]):
                    blind = "no multipliers are seen to balance the gradient"
        if blind:
            return Outcome(here.x, Status.STALLED, f"{blind}; try a nearer start, or add bounds")
        kind = " with a flat floor" * bool(near.flat_axes and not softening)
        where = "feasible " * bool(problem.constraints)
        message = f"a local minimum{kind}: probes in every {where}direction found nothing lower"
        if near.interior:
            message = "a local minimum to within {gap:.2g}: the constraints hold, and their "
            message += "multipliers balance the gradient"
        message = problem.say(
            message, gap=near.gap
        ) + f"; f does not change with {idle} here" * bool(idle)
        return Outcome(tidy(problem, here.x), Status.CONVERGED, message, multipliers=multipliers)

    def _blindness(self, search: Search, here: Spot, idle: str, softening: Softening) -> str | None:
        """Why finding nothing lower shows nothing, if that is so."""
        problem = self.problem
        if not math.isfinite(here.value):
            return "f overflows all around this point"
        if idle and problem.smooth and not self._truly_idle(here.x, search.idle):
            return f"f is level to rounding in {idle}, so the way on cannot be seen"
        if not softening.resolved:
            return "the kinks tie too many variables together to confirm a minimum"
        if problem.distance(self.start.x, here.x) > 1e9:
            blur = self.heights.noise(here) + grain(search.near, here.x, EPSILON)
            if search.near.flat_axes or blur > max(
                1e-9 * abs(here.value), 1e-20 * abs(problem.objective.value(self.start.x))
            ):
                return "the variables ran off to where rounding swamps f"
        return None

    def _truly_idle(self, x: Array, idle: list[int]) -> bool:
        """Whether the slopes in these variables are zero by arithmetic, not by underflow."""
        f = self.problem.objective.written_out
        slopes = self.heights.precisely([f.gradient_nodes[k] for k in idle]) if f else None
        return slopes is not None and not any(0 < abs(slope) < 1e-100 for slope in slopes(x))

    def _runaway(self, x: Array, way: WayDown) -> Outcome:
        assert way.status
        problem, end = self.problem, self.problem.original(way.spot.x)
        if way.status is Status.NOT_ATTAINED:
            how = "levels off {where}, with no minimum on the way; add bounds, or start elsewhere"
        elif way.behind is None and -math.inf < (self.heights.precise(way.spot) or 0) < FLOOR:
            how = "falls past the range of floats {where}; check the signs, or add bounds"
        else:
            how = "falls without limit {where}; check the signs, or add bounds"
        where, name = f"near {problem.layout.show(end)}", problem.layout.name
        if way.behind is not None:
            heading = end - problem.original(way.behind)
            pace = np.abs(heading) / np.maximum(np.abs(end - heading), problem.unit[: len(end)])
            leaders, first = np.flatnonzero(pace >= 0.1 * pace.max())[:13], int(np.argmax(pace))
            moves = [f"{name(k)} {'increases' if heading[k] > 0 else 'decreases'}" for k in leaders]
            where = (
                f"as {show_list(moves)} (followed to {name(first)} = {show_number(end[first], 2)})"
            )
        return Outcome(x, way.status, problem.say(f"f {how}", where=where))


def _up_to_edges(start: Start, visit: Visit, problem: Problem) -> Outcome:
    return _Run(problem, start, visit, edges=False).outcome()
