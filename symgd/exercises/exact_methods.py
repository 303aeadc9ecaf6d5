"""The textbook methods, one exact step at a time. A rule's step is its own trace."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.exact import Exact, alike, as_float, is_finite, meant_by
from symgd.arithmetic.precise import context, to_precise
from symgd.engine.trace import G, Rule, T, X, previous, trace
from symgd.exercises import display
from symgd.exercises.landscape import Landscape, Vector, dot, floats, moved, ratio
from symgd.formula import Formula
from symgd.graph.tape import Tape, evaluator
from symgd.methods.method import Method, choose
from symgd.rules import RULES
from symgd.solvers.line_search import line_search, sample

BY_HAND = ("steepest", "cg", "newton")


class Stuck(ValueError):
    """The method has no next step."""


@dataclass(frozen=True)
class Position:
    """The point after `t` steps. `work` is what the last step worked out, by name.

    Each name has a value for each variable, or just one. A method finds its state there.
    """

    x: Vector
    t: int = 0
    work: Mapping[str, Vector] = field(default_factory=dict)


Step: TypeAlias = Callable[[Position], Position]


def textbook_method(method: str | Rule, settings: dict[str, Any]) -> Method:
    chosen = choose(method, settings)
    if not (chosen.rule or chosen.name in ("gd", *BY_HAND)):
        raise ValueError(
            f"{chosen.name} has no steps to work by hand; use {', '.join([*RULES, *BY_HAND])}"
        )
    return chosen


def stepper(land: Landscape, method: Method) -> Step:
    """The function from one position to the next. It raises `Stuck` if there is none."""
    if method.name == "newton" and not method.rule:
        step = _newton(land, method.settings["lr"])
    elif method.name in BY_HAND and not method.rule:
        step = _line_searches(land, conjugate=method.name == "cg")
    else:
        step = _rule(land, method.rule or RULES["gd"]())
    low, high = land.formula.layout.bounds(None)

    def checked(at: Position) -> Position:
        after = step(at)
        if not all(map(is_finite, after.x)) or not np.isfinite(floats(after.x)).all():
            raise _stuck(land, at, "the step overflows or is undefined")
        # An assumed sign is a bound at zero, onto which a step is projected, as in `minimize`.
        outside = (floats(after.x) < low) | (floats(after.x) > high)
        return replace(
            after, x=[0 * x if out else x for x, out in zip(after.x, outside, strict=True)]
        )

    return checked


def _stuck(land: Landscape, at: Position, why: str) -> Stuck:
    return Stuck(f"there is no step {at.t + 1}: from {display.point(land.names, at.x)}, {why}")


def _gradient(land: Landscape, at: Position, x: Vector) -> list[Exact]:
    gradient = land.gradient(x)
    if not all(map(is_finite, [*gradient, land.value(x)])):
        raise _stuck(land, at, "the formula has no derivative to follow")
    return gradient


def _rule(land: Landscape, rule: Rule) -> Step:
    traced, kind = trace(rule), land.arithmetic
    settings = [kind.number(meant_by(value)) for value in traced.settings.values()]
    inputs = [*traced.settings, T, X, *map(previous, traced.start)]
    first = evaluator(Tape([*traced.settings], [*traced.start.values()]), kind)(settings)
    probe = evaluator(Tape(inputs, [traced.probe]), kind)
    update = evaluator(Tape([*inputs, G], [*traced.results.values()]), kind)

    def step(at: Position) -> Position:
        t = kind.number(Fraction(at.t + 1))
        known = [
            [*settings, t, x, *([at.work[name][k] for name in traced.start] if at.work else first)]
            for k, x in enumerate(at.x)
        ]
        gradient = _gradient(land, at, [probe(values)[0] for values in known])
        rows = [update([*values, g]) for values, g in zip(known, gradient, strict=True)]
        work = dict(zip(traced.results, zip(*rows, strict=True), strict=True))
        return Position(work.pop("x"), at.t + 1, {"g": gradient, **work})

    return step


def _newton(land: Landscape, lr: float | Formula) -> Step:
    def rate(t: int) -> Exact:
        if isinstance(lr, Formula):
            return evaluator(Tape([T], [lr.written]), land.arithmetic)([Fraction(t)])[0]
        return meant_by(lr)

    def step(at: Position) -> Position:
        gradient, solved = _gradient(land, at, at.x), land.newton_step(at.x, range(len(at.x)))
        if solved is None and any(gradient):
            raise _stuck(land, at, "the Hessian is singular")
        direction = [-value for value in solved or gradient]
        work = {"g": gradient, "H": [h for row in land.hessian(at.x) for h in row], "d": direction}
        return Position(moved(at.x, rate(at.t + 1), direction), at.t + 1, work)

    return step


def _line_searches(land: Landscape, conjugate: bool) -> Step:
    def step(at: Position) -> Position:
        gradient = _gradient(land, at, at.x)
        work, direction = {"g": gradient}, [-value for value in gradient]
        if conjugate:
            before = dot(at.work["g"], at.work["g"]) if at.work else 0
            work["beta"] = [ratio(dot(gradient, gradient), before) if before else Fraction(0)]
            if before:
                direction = moved(direction, work["beta"][0], at.work["d"])
            work["d"] = direction
        work["alpha"] = [_lowest_along(land, at, direction)]
        return Position(moved(at.x, work["alpha"][0], direction), at.t + 1, work)

    return step


def _lowest_along(land: Landscape, at: Position, direction: Vector) -> Exact:
    """The length of the step to the first dip along a ray."""

    def rate(length: Exact) -> Exact:
        return dot(land.gradient(moved(at.x, length, direction)), direction)

    first = rate(0)
    if not first < 0:
        return Fraction(0)
    if land.quadratic:
        first, second = alike([first, rate(1)])
        if second > first:
            return first / (first - second)
    elif (rough := _rough_length(land, at.x, direction)) is not None:
        return _sharpened(rate, rough)
    raise _stuck(land, at, "the formula keeps falling along the line")


@np.errstate(all="ignore")
def _rough_length(land: Landscape, x: Vector, direction: Vector) -> Exact | None:
    problem, size = land.problem(x), max(abs(value) for value in alike(direction))
    ray, start = floats([ratio(value, size) for value in direction]), sample(problem, floats(x))
    end, length = line_search(problem, start, ray, 0.1 / problem.distance(start.x, ray), 0.0)
    if not np.isfinite(end.value) or length > 1e100:
        return None
    return ratio(to_precise(float(length), context()), size)


def _sharpened(rate: Callable[[Exact], Exact], rough: Exact) -> Exact:
    """The zero of `rate` that floats put at `rough`: exact if it is a short fraction."""
    low, high = rough * (1 - 1e-9), rough * (1 + 1e-9)
    if not rate(low) < 0 < rate(high):
        low, high = 0 * rough, 2 * rough
        if not rate(high) > 0:
            return rough
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if rate(middle) < 0 else (low, middle)
    plain = Fraction(min(as_float(low), 1e300)).limit_denominator(10**7)
    return plain if abs(to_precise(plain, context()) - low) <= 1e-28 * low else low
