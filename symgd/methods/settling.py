"""The local solver behind `auto`: descend, look for any other way down, and say what was found."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.precise import precisely
from symgd.graph.tape import Tape
from symgd.methods.curvature import Shape, is_bowl, survey
from symgd.methods.descent import descend
from symgd.methods.probing import Descent, Prober, Spot, grain
from symgd.methods.problem import DENSE, Outcome, Problem, Search
from symgd.methods.softening import Softening, is_smooth
from symgd.report import show_list, show_number
from symgd.result import Status

_ROUNDS = 40
_MOST_LINES = 24


def settle(problem: Problem, x: Array, squares: bool = False) -> Search:
    """Go down from x until there is no way down, or no end to it."""
    search = _Settling(problem, x, squares)
    outcome = yield from search.run()
    method = "lbfgs" if len(x) > DENSE else "lm" if squares else "trust-region"
    return replace(outcome, method=method)


def in_bowl(problem: Problem, shape: Shape) -> Outcome | None:
    """Success, if the derivatives alone show that the point is a minimum."""
    if not (problem.negligible(shape.x, shape.step) and is_bowl(problem, shape)):
        return None
    if shape.held.all():
        message = problem.say("a local minimum: the slope holds every variable against its bound")
    else:
        message = problem.say(
            "a local minimum: f curves up in every {free}direction, and the step left is {step:.2g}",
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
    def __init__(self, problem: Problem, x: Array, squares: bool) -> None:
        self.problem, self.squares = problem, squares
        self.trail = [x]  # the latest iterates, which show where a slow descent is heading
        self.softened = False
        self.idle: list[int] = []  # variables that the latest probes found to have no effect

    @cached_property
    def prober(self) -> Prober:
        return Prober(self.problem, is_smooth(self.problem.objective.root))

    def run(self) -> Search:
        problem, x, fine_rounds = self.problem, self.trail[0], 0
        for _ in range(_ROUNDS):
            if not fine_rounds:
                x = yield from self._descend(x)
            x = tidy(problem, x, problem.objective.value)
            shape = survey(problem, x)
            if outcome := in_bowl(problem, shape):
                # The model has just been shown to hold, so its last small step is safe.
                moves = problem.distance(x, shape.step) > 1e-14
                return replace(outcome, x=problem.clip(x + shape.step)) if moves else outcome
            here = Spot(x, shape.value)
            descent = (
                Descent(here, Status.UNBOUNDED)
                if here.value == -math.inf
                else self._way_down(shape, here)
            )
            if descent is not None and descent.status:
                return self._runaway(x, descent)
            if descent is None:
                return self._bottom(shape, here)
            x = descent.spot.x
            yield x
            fine_rounds = fine_rounds + 1 if self._is_fine(here, descent.spot) else 0
            if fine_rounds > 2:
                return self._bottom(shape, descent.spot)
            self.trail.append(x)
        message = "f is still falling, too slowly to follow; try a nearer start, or rescale or bound the variables"
        return Outcome(x, Status.STALLED, problem.say(message))

    def _descend(self, x: Array) -> Generator[Array, None, Array]:
        for x in descend(self.problem, self.trail[-1], self.squares):
            self.trail = [self.trail[0], *self.trail[1:][-(400 if len(x) <= DENSE else 1) :], x]
            yield x
        return x

    def _is_fine(self, old: Spot, new: Spot) -> bool:
        """Whether a descent only polishes the last digits."""
        problem, step = self.problem, new.x - old.x
        if not self.prober.compare(new, old, closely=False):
            return problem.distance(old.x, step) < 0.01
        progress = problem.objective.value(self.trail[0]) - old.value
        return problem.distance(old.x, step) < 1e-10 and old.value - new.value < 1e-3 * progress

    def _way_down(self, shape: Shape, here: Spot) -> Descent | None:
        """A way down that has no end, or else the lowest point found, if any is lower."""
        best, overflowed = None, here.value == math.inf
        for descent in self._descents(shape, here):
            if descent.status is Status.UNBOUNDED:
                return descent
            order = (
                -1
                if best is None
                else self.prober.compare(descent.spot, best.spot, closely=overflowed)
            )
            if order < 0 or (order == 0 and descent.status):
                best = descent
        if best is None and len(here.x) > 1:
            # The way down may curve, as from the origin of (y - x^2)(y - 2x^2).
            axes = (
                shape.axes[: min(shape.flat, 3)]
                if len(here.x) <= DENSE and self.prober.smooth
                else []
            )
            walks = (
                self.prober.along_valley(here.x, way * axis, shape, True)
                for axis in axes
                for way in (1, -1)
            )
            best = next(filter(None, walks), None)
        return best

    def _descents(self, shape: Shape, here: Spot) -> Iterator[Descent]:
        prober, problem = self.prober, self.problem
        self.idle = []
        for direction in self._directions(shape):
            forward, backward = (prober.along_line(shape, here, way * direction) for way in (1, -1))
            yield from (found for found in (forward, backward) if isinstance(found, Descent))
            if np.count_nonzero(direction) == 1 and True in (forward, backward):
                level_way = direction if forward is True else -direction
                if forward is backward:
                    self.idle.append(int(np.argmax(np.abs(direction))))
                elif (
                    prober.smooth and False in (forward, backward) and self._rises(here, -level_way)
                ):
                    yield Descent(here, Status.NOT_ATTAINED, level_way)

        if softening := Softening(problem, here.x):
            for width in (1e-5,) if self.softened else (0.1, 1e-5):
                lowest = min(
                    map(prober.spot, softening.path(here.x, width)),
                    key=lambda s: (math.isnan(s.value), s.value),
                )
                if prober.compare(lowest, here, closely=False) < 0:
                    yield Descent(lowest)
                    break
            self.softened = True
        elif drift := self._drift(shape):
            descent = prober.along_valley(*drift, shape, short=False)
            if descent and (
                descent.status or prober.compare(descent.spot, here, closely=False) < 0
            ):
                yield descent

    def _rises(self, here: Spot, direction: Array) -> bool:
        points = (
            self.problem.clip(here.x + distance * direction)
            for distance in (0.5, 0.99, 0.9999, 1, 2)
        )
        spots = [spot for spot in map(self.prober.spot, points) if math.isfinite(spot.value)]
        return any(self.prober.compare(spot, here) > 0 for spot in spots)

    def _directions(self, shape: Shape) -> list[Array]:
        n, size = len(shape.x), self.problem.size(shape.x)
        if n == 1:
            return [size]
        loosest = np.argsort(shape.stiffness * size**2, kind="stable")[
            : _MOST_LINES if n <= DENSE else 2
        ]
        coordinates = [np.where(np.arange(n) == k, size, 0.0) for k in loosest]
        flat = shape.axes[: max(1, min(shape.flat, _MOST_LINES))]
        lines = [*coordinates, shape.step, *flat, -shape.slope * size**2]
        if shape.flat > 1 or not self.prober.smooth or n > DENSE:
            # Between flat axes the value may fall where it does along none: x*y*z at the origin.
            random = np.random.default_rng(0)
            basis = np.array(
                [axis / self.problem.distance(shape.x, axis) for axis in flat if axis.any()]
            )
            mixes = random.normal(size=(12, len(basis))) @ basis if len(basis) > 1 else []
            inward = np.where(shape.x >= self.problem.high, -size, size)
            lines += [*mixes, inward, size * random.normal(size=n)]
        return lines

    def _drift(self, shape: Shape) -> tuple[Array, Array] | None:
        """Where the descent was when floats could still see it, and its heading, if it was moving."""
        if not 1 < len(shape.x) <= DENSE:
            return None
        values = np.array([self.problem.objective.value(x) for x in self.trail])
        blur = 100 * self.prober.noise(Spot(shape.x, shape.value)) + grain(shape, shape.x, 1e-11)
        seen = np.flatnonzero(values[:-1] - values[1:] > blur)
        if not len(seen):
            return None
        before, after = self.trail[seen[-1]], self.trail[seen[-1] + 1]
        start = self.trail[seen[-min(len(seen), 5)]]
        moving = self.problem.distance(
            before, after - before
        ) > 1e-4 or not self.problem.negligible(shape.x, shape.step)
        return (start, after - start) if moving else None

    def _bottom(self, shape: Shape, here: Spot) -> Outcome:
        """The verdict where no probe found a way down."""
        if self.prober.is_pole(here):
            return self._runaway(here.x, Descent(here, Status.UNBOUNDED))
        idle = show_list([self.problem.layout.name(k) for k in self.idle])
        if blind := self._blindness(shape, here, idle):
            return Outcome(here.x, Status.STALLED, f"{blind}; try a nearer start, or add bounds")
        kind = " at a kink or an edge" if self.softened else " with a flat floor" * bool(shape.flat)
        message = f"a local minimum{kind}: probes in every direction found nothing lower"
        message = self.problem.say(message) + f"; f does not change with {idle} here" * bool(idle)
        return Outcome(here.x, Status.CONVERGED, message)

    def _blindness(self, shape: Shape, here: Spot, idle: str) -> str | None:
        """Why finding nothing lower shows nothing, if that is so."""
        if not math.isfinite(here.value):
            return "f overflows all around this point"
        if idle and self.prober.smooth and not self._truly_idle(here):
            return f"f is level to rounding in {idle}, so the way on cannot be seen"
        ran_off = shape.flat and self.problem.distance(self.trail[0], here.x) > 1e9
        if ran_off and 1e-9 < self.prober.noise(here) / abs(here.value or math.inf) < 1e-2:
            return "the variables ran off to where rounding swamps f"
        return None

    def _truly_idle(self, here: Spot) -> bool:
        """Whether the slopes in the idle variables are zero by arithmetic, not by underflow."""
        flat = self.problem.objective.flat
        if flat is None:
            return False
        tape = Tape([*flat.inputs, *flat.knobs], [flat.gradient_nodes[k] for k in self.idle])
        slopes = precisely(tape)([*here.x.tolist(), *flat.knobs.values()])
        return not any(0 < abs(slope) < 1e-100 for slope in slopes)

    def _runaway(self, x: Array, descent: Descent) -> Outcome:
        problem, heading = self.problem, descent.heading
        assert descent.status
        if heading is None:
            where = f"near {problem.layout.show(descent.spot.x)}"
        else:
            pace = np.abs(heading) / problem.size(x)
            leaders = np.flatnonzero(pace >= 0.1 * pace.max())[:13].tolist()
            names = [
                f"{problem.layout.name(k)} {'grows' if heading[k] > 0 else 'shrinks'}"
                for k in leaders
            ]
            reached = show_number(descent.spot.x[int(np.argmax(pace))], 2)
            where = f"as {show_list(names)} (followed to {reached})"
        if descent.status is Status.UNBOUNDED:
            overflowed = heading is None and abs(self.prober.precise(descent.spot) or 0) < math.inf
            how = (
                "past the range of floats"
                if overflowed and math.isinf(descent.spot.value)
                else "without limit"
            )
            template = "f falls " + how + " {where}; check the signs, or add bounds"
        else:
            template = "f levels off {where}, and no minimum was met on the way; add bounds, or try another start"
        return Outcome(x, descent.status, problem.say(template, where=where))
