"""The local solver behind `auto`: descend, look for any other way down, and say what was found."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.methods.curvature import Shape, is_bowl, survey
from symgd.methods.descent import descend
from symgd.methods.exploring import Explorer
from symgd.methods.probing import FLOOR, Descent, Prober, Spot, grain
from symgd.problem import DENSE, Outcome, Problem, Search
from symgd.report import show_list, show_number
from symgd.result import Status

_ROUNDS = 25


def settle(problem: Problem, x: Array, squares: bool = False) -> Search:
    """Go down from x until there is no way down, or no end to it."""
    outcome = yield from _Settling(problem, x).run(squares)
    method = "lbfgs" if len(x) > DENSE else "lm" if squares else "trust-region"
    return replace(outcome, method=method)


def in_bowl(problem: Problem, shape: Shape) -> Outcome | None:
    """Success, if the derivatives alone show that the point is a minimum."""
    if not (problem.negligible(shape.x, shape.step) and is_bowl(problem, shape)):
        return None
    if shape.held.all():
        message = problem.say(
            "a local minimum: the gradient holds every variable against its bound"
        )
    else:
        message = problem.say(
            "a local minimum: f curves up in every {free}direction; the step left is {step:.2g}",
            free="free " * bool(shape.held.any()),
            step=np.abs(shape.step).max(),
        )
    return Outcome(shape.x, Status.CONVERGED, message)


def tidy(problem: Problem, x: Array, height: Callable[[Array], float]) -> Array:
    """A round point in place of one that differs from it only by dust, if that is no higher."""
    if len(x) > DENSE:
        return x
    rounded = np.array([float(f"{value:.10g}") for value in x.tolist()])
    rounded = np.where(np.abs(rounded - x) <= 1e-13 * np.abs(x), rounded, x)
    zeroed = np.where(np.abs(x) < 1e-10 * problem.unit, 0.0, rounded)
    for point in map(problem.clip, (zeroed, rounded)):
        if not (point == x).all() and height(point) <= height(x):
            return point
    return x


class _Settling:
    def __init__(self, problem: Problem, x: Array) -> None:
        self.problem, self.start = problem, x
        # The latest iterates show where a slow descent is heading.
        self.trail = deque([x], maxlen=400 if len(x) <= DENSE else 1)

    @cached_property
    def prober(self) -> Prober:
        return Prober(self.problem)

    def run(self, squares: bool) -> Search:
        problem, x, fine_rounds = self.problem, self.start, 0
        widths: tuple[float, ...] = (0.1, 1e-5)
        for _ in range(_ROUNDS):
            for x in () if fine_rounds else descend(problem, self.trail[-1], squares):
                self.trail.append(x)
                yield x
            shape = survey(problem, x := tidy(problem, x, problem.objective.value))
            if outcome := in_bowl(problem, shape):
                # The model has just been shown to hold, so its last small step is safe.
                moves = problem.distance(x, shape.step) > 1e-14
                return replace(outcome, x=problem.clip(x + shape.step)) if moves else outcome
            if shape.value < FLOOR:
                return self._runaway(x, Descent(Spot(x, shape.value), Status.UNBOUNDED))

            explorer = Explorer(self.prober, shape, self.trail, widths)
            widths = widths[-1:] if explorer.softening else widths
            descent = explorer.way_down(polishing=fine_rounds < 2)
            if descent is None:
                return self._bottom(explorer, explorer.here)
            if descent.status:
                return self._runaway(x, descent)
            self.trail.append(x := descent.spot.x)
            yield x
            fine_rounds = fine_rounds + 1 if self._is_fine(explorer.here, descent.spot) else 0
            if fine_rounds > 2:
                return self._bottom(explorer, descent.spot)
        message = "f is still falling, too slowly to follow; try a nearer start, or add bounds"
        return Outcome(x, Status.STALLED, problem.say(message))

    def _is_fine(self, old: Spot, new: Spot) -> bool:
        """Whether a descent only polishes the last digits."""
        distance = self.problem.distance(old.x, new.x - old.x)
        if not self.prober.compare(new, old, closely=False):
            return distance < 0.01
        progress = self.problem.objective.value(self.start) - old.value
        return distance < 1e-10 and old.value - new.value < 1e-3 * progress

    def _bottom(self, explorer: Explorer, here: Spot) -> Outcome:
        """The verdict where no probe found a way down."""
        if self.prober.is_pole(here):
            return self._runaway(here.x, Descent(here, Status.UNBOUNDED))
        for descent in explorer.saturated():
            return self._runaway(here.x, descent)
        idle = show_list([self.problem.layout.name(k) for k in explorer.idle])
        if blind := self._blindness(explorer, here, idle):
            return Outcome(here.x, Status.STALLED, f"{blind}; try a nearer start, or add bounds")
        kind = " with a flat floor" * bool(explorer.shape.flat and not explorer.softening)
        message = f"a local minimum{kind}: probes in every direction found nothing lower"
        message = self.problem.say(message) + f"; f does not change with {idle} here" * bool(idle)
        return Outcome(here.x, Status.CONVERGED, message)

    def _blindness(self, explorer: Explorer, here: Spot, idle: str) -> str | None:
        """Why finding nothing lower shows nothing, if that is so."""
        problem, prober = self.problem, self.prober
        if not math.isfinite(here.value):
            return "f overflows all around this point"
        if idle and prober.smooth and not self._truly_idle(here.x, explorer.idle):
            return f"f is level to rounding in {idle}, so the way on cannot be seen"
        if not explorer.softening.resolved:
            return "the kinks tie too many variables together to confirm a minimum"
        if problem.distance(self.start, here.x) > 1e9:
            blur = prober.noise(here) + grain(explorer.shape, here.x, EPSILON)
            if blur > max(1e-9 * abs(here.value), 1e-20 * abs(problem.objective.value(self.start))):
                return "the variables ran off to where rounding swamps f"
        return None

    def _truly_idle(self, x: Array, idle: list[int]) -> bool:
        """Whether the slopes in these variables are zero by arithmetic, not by underflow."""
        f = self.problem.objective.written_out
        slopes = self.prober.precisely([f.gradient_nodes[k] for k in idle]) if f else None
        return slopes is not None and not any(0 < abs(slope) < 1e-100 for slope in slopes(x))

    def _runaway(self, x: Array, descent: Descent) -> Outcome:
        assert descent.status
        if descent.status is Status.NOT_ATTAINED:
            template = (
                "f levels off {where}, with no minimum on the way; add bounds, or start elsewhere"
            )
        elif (
            descent.heading is None and -math.inf < (self.prober.precise(descent.spot) or 0) < FLOOR
        ):
            template = "f falls past the range of floats {where}; check the signs, or add bounds"
        else:
            template = "f falls without limit {where}; check the signs, or add bounds"
        return Outcome(x, descent.status, self.problem.say(template, where=self._where(x, descent)))

    def _where(self, x: Array, descent: Descent) -> str:
        layout, heading, end = self.problem.layout, descent.heading, descent.spot.x
        if heading is None:
            return f"near {layout.show(end)}"
        pace = np.abs(heading) / self.problem.size(x)
        leaders = np.flatnonzero(pace >= 0.1 * pace.max())[:13].tolist()
        moves = [
            f"{layout.name(k)} {'increases' if heading[k] > 0 else 'decreases'}" for k in leaders
        ]
        first = int(np.argmax(pace))
        reached = f"{layout.name(first)} = {show_number(end[first], 2)}"
        return f"as {show_list(moves)} (followed to {reached})"
