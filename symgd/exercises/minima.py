"""`check_minimum`: is this point the minimum, only a local one, a saddle, or on a slope?"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import chain, product
from typing import Any

import numpy as np

from symgd.arithmetic.exact import Exact, alike, as_float, is_finite, meant_by
from symgd.arithmetic.floats import EPSILON
from symgd.assumptions import Assume
from symgd.exercises import display
from symgd.exercises.answers import MORE_DIGITS, Written, point_and_value
from symgd.exercises.features import survey, values_at
from symgd.exercises.landscape import Landscape, Vector, floats, moved
from symgd.exercises.stationary import is_local_minimum, kind_of
from symgd.formula import Formula, Params, Source, as_formula
from symgd.optimize import minimize
from symgd.report import Fields
from symgd.result import Result, Status
from symgd.variables import Bounds, name_of
from symgd.verdict import Verdict

MOST_BOXES = 20_000
MOST_STEPS = 300  # of a search that starts near its goal
_USUAL_NAMES = "fyzFJL"  # of a function's value; h = 2 may be something else
KINDS = {
    "maximum": "a local maximum",
    "saddle": "a saddle",
    "inflection": "level, but neither a minimum nor a maximum",
}


def check_minimum(
    formula: Source,
    answer: Any,
    *,
    bounds: Bounds | None = None,
    params: Params | None = None,
    assume: Assume | None = None,
) -> Verdict:
    """Whether `answer` is a point where the formula is least, to the digits written.

    The message says whether the minimum is proved to be global, or is only the lowest found.

    >>> [check_minimum("(9x+2)^2", x).correct for x in ("-2/9", "-0.222", "-0.2", "-0.223")]
    [True, True, None, False]
    >>> check_minimum("3x^4 + 4x^3 - 12x^2", 1).message
    'x = 1 is only a local minimum, with f = -5; f is -32 at x = -2'
    """
    formula = as_formula(formula, answer, bounds, params=params, assume=assume)
    return MinimumQuestion(formula, bounds).check(answer)


@dataclass(frozen=True)
class _Lowest:
    """The lowest point known, and the search that says what is known about lower ones."""

    x: Vector
    value: Exact
    result: Result


class MinimumQuestion:
    """A formula whose minimum is asked for, ready to mark answers against."""

    def __init__(self, formula: Formula, bounds: Bounds | None = None) -> None:
        self.land, self.formula, self.bounds = Landscape(formula), formula, bounds
        self.low, self.high = formula.layout.bounds(bounds)

    @property
    def key(self) -> str:
        lowest = self._lowest
        if not lowest.result.success:
            return f"no minimum was found: {lowest.result.message.partition('; ')[0]}"
        return self._show(lowest.x)

    def _show(self, x: Vector) -> str:
        return display.point(self.land.names, x)

    def _solve(self, start: Any = None, method: str = "auto", **settings: Any) -> Result:
        settings = {"bounds": self.bounds, "history": False, "progress": False} | settings
        return minimize(self.formula, start, method, **settings)

    @cached_property
    def _lowest(self) -> _Lowest:
        results = [self._solve()]
        if not results[0].proved and results[0].status is not Status.UNBOUNDED:
            results += self._wider_searches()
        found = [
            _Lowest(x, self.land.value(x), result)
            for result in results
            for near in [result.x.tolist(), *([*point.values()] for point in result.minimizers[:8])]
            for x in [self._sharpened(near) if result.success else [*map(meant_by, near)]]
        ]
        found = [one for one in found if one.value == one.value]
        if not found:
            raise ValueError(f"no stretch was found on which {self.formula} is real")
        values = alike([one.value for one in found])
        least = found[values.index(min(values))]
        tied = [one for one in found if not self._above(one.x, least.x)]
        return max(tied, key=lambda one: (one.result.proved, one.result.success))

    def _above(self, x: Vector, y: Vector) -> bool:
        """Whether f is higher at x than at y, by more than finding them numerically can explain."""
        higher, lower, doubt = alike(
            [*map(self.land.value, (x, y)), self._doubt(x) + self._doubt(y)]
        )
        if not isinstance(higher, Fraction):
            doubt += 1e-28 * abs(higher) + 1e-60
        return bool(higher - lower > doubt)

    def _doubt(self, x: Vector) -> Fraction:
        """How far off the value may be at a kink, which is located only to the digits of floats."""
        here, *beside = alike([*map(self.land.value, [x, *_neighbours(x, Fraction(1, 10**9))])])
        changes = (as_float(abs(value - here)) for value in beside)
        return Fraction(max(filter(math.isfinite, changes), default=0))

    def _in_domain(self, x: Vector) -> Vector:
        """x, moved back in if rounding has put it just past the edge of the domain."""
        nearby = (y for digits in (70, 15) for y in _neighbours(x, Fraction(1, 10**digits)))
        return next((y for y in chain([x], nearby) if is_finite(self.land.value(y))), x)

    @np.errstate(all="ignore")
    def _wider_searches(self) -> Iterator[Result]:
        """From the lowest points around the formula's features, and through any box."""
        formula = self.formula
        cloud = survey([formula.written], formula.inputs).cloud
        cloud = np.unique(cloud.clip(self.low[:, None], self.high[:, None]), axis=1)
        cloud = cloud[:, abs(cloud).max(axis=0) < 1e12]
        (values,) = values_at([formula.stable], formula.inputs)(cloud)
        order = np.argsort(values)[: np.isfinite(values).sum()]
        for start in cloud.T[order[np.isfinite(values[order])][:16:5]]:
            yield self._solve(start, max_steps=MOST_STEPS)
        if np.isfinite([self.low, self.high]).all() and len(self.low) <= 6:
            yield self._solve(None, "global", max_boxes=MOST_BOXES)

    def _sharpened(self, near: Any) -> Vector:
        """A minimum from floats, to many digits unless it is a kink."""
        near = np.asarray(near, dtype=float)
        rough = self._in_domain([*map(meant_by, near.tolist())])
        plain = [meant_by(float(f"{value:.9g}") if abs(value) > 1e-12 else 0) for value in near]
        ratios = [Fraction(value).limit_denominator(1000) for value in near.tolist()]
        choices = [
            x
            for x in (self._level_near(rough), ratios, plain)
            if x and self._inside(x) and np.allclose(floats(x), near, 1e-3, 1e-3)
        ]
        *values, bar = alike([*map(self.land.value, [*choices, rough])])
        return next((x for x, v in zip(choices, values, strict=True) if v <= bar), rough)

    def _level_near(self, x: Vector) -> Vector | None:
        near = floats(x)
        free = np.flatnonzero((self.low < near) & (near < self.high)).tolist()
        return self.land.stationary_near(x, free)

    def _inside(self, x: Vector) -> bool:
        return bool(np.all((self.low <= floats(x)) & (floats(x) <= self.high)))

    def check(self, answer: Any) -> Verdict:
        written, value, label = point_and_value(answer, self.land.names)
        named = self.formula.named_parts.get(name_of(label))
        if named is not None and named is not self.formula.read:
            raise ValueError(f"{label} is a part of the formula; give only the variables")
        pairs = zip(self.land.names, written, strict=True)
        said = ", ".join(f"{name} = {number.text}" for name, number in pairs)
        given = [number.value for number in written]
        if not np.isfinite(floats(given)).all():
            raise ValueError(f"{said} is too large")
        lowest = self._lowest
        meant = next(self._minima_meant(written), None)
        if meant is None:
            return self._no_minimum(written, said)
        here, least = alike([self.land.value(meant), lowest.value])
        if self._above(meant, lowest.x):
            message = f"{said} is only a local minimum, with f = {display.plainest(here)}; "
            lower = f"f is {display.plainest(least)} at {self._show(lowest.x)}"
            message += lower if lowest.result.success else lowest.result.message.partition("; ")[0]
            if display.plainest(here) == display.plainest(least):
                message += f", which is {display.decimal(here - least, 3)} less"
            return self._verdict(False, message, "local_minimum")
        if any(
            n.coarse and not n.within(v, _slack(v)) for n, v in zip(written, meant, strict=True)
        ):
            return self._verdict(None, MORE_DIGITS)
        if value is not None:
            heights = [
                here,
                *filter(is_finite, [self.land.value(given)]),
            ]  # or at the rounded point
            fitting = [height for height in heights if _fits([value], [height])]
            if not fitting:
                message = f"{said} is right, but f there is {value.like(here)}, not {value.text}"
                if named is None and len(label) == 1 and label not in _USUAL_NAMES:
                    return self._verdict(None, f"{message}; the formula has no {label}")
                return self._verdict(False, message, "wrong_value")
            if value.coarse and not value.within(fitting[0], _slack(fitting[0])):
                return self._verdict(None, MORE_DIGITS)
        if lowest.result.proved:
            return self._verdict(True, f"{said} is the global minimum, proved")
        return self._verdict(
            True, f"{said} is a local minimum and no lower point was found, but that is not proved"
        )

    def _minima_meant(self, written: Sequence[Written]) -> Iterator[Vector]:
        """Local minima that round to what was written."""
        given, lowest = self._in_domain([number.value for number in written]), self._lowest
        if lowest.result.success and _fits(written, lowest.x):
            yield lowest.x
        if self._defined(given) and is_local_minimum(self.land, given, self.bounds):
            yield given
        units = floats([number.unit for number in written])
        low = np.maximum(floats(given) - units, self.low)
        high = np.minimum(floats(given) + units, self.high)
        if not units.any() or np.any(low > high):
            return
        # From the point itself, for the nearest of a valley's floor; then anywhere close by.
        for start, bounds in (floats(given), self.bounds), (None, np.column_stack([low, high])):
            with suppress(ValueError):  # the formula is undefined there
                x = self._sharpened(self._solve(start, bounds=bounds, max_steps=MOST_STEPS).x)
                if _fits(written, x) and is_local_minimum(self.land, x, self.bounds):
                    yield x

    def _defined(self, x: Vector) -> bool:
        return self._inside(x) and is_finite(self.land.value(x))

    def _no_minimum(self, written: Sequence[Written], said: str) -> Verdict:
        given, lowest = self._in_domain([number.value for number in written]), self._lowest
        rest = f"the minimum is at {self.key}" if lowest.result.success else self.key
        if lowest.result.success and not lowest.result.proved:
            rest = f"the lowest point found is {self.key}"
        if not self._inside(given):
            return self._verdict(False, f"{said} is outside the bounds; {rest}", "out_of_bounds")
        if not is_finite(self.land.value(given)):
            return self._verdict(False, f"the formula is undefined at {said}; {rest}", "undefined")
        level = self.land.stationary_near(given)
        if level and _fits(written, level) and self._defined(level):
            kind = kind_of(self.land, level, self.bounds)
            if kind in KINDS:
                return self._verdict(False, f"{said} is {KINDS[kind]}; {rest}", kind)
        partials = ", ".join(display.plainest(value) for value in self.land.gradient(given)[:12])
        message = f"{said} is not stationary: the {'slope' if len(given) == 1 else 'gradient'} "
        return self._verdict(False, f"{message}there is {partials}; {rest}", "not_stationary")

    def _verdict(self, correct: bool | None, message: str, *mistakes: str) -> Verdict:
        lowest = self._lowest
        point = dict(zip(self.land.names, floats(lowest.x).tolist(), strict=True))
        expected = point if lowest.result.success else None
        lower = point if correct is False else None
        return Verdict(correct, message, expected, lower, mistakes, [Fields(self.formula.fields())])


def _neighbours(x: Vector, share: Fraction) -> Iterator[Vector]:
    """x with one coordinate changed by a share of itself. A short fraction is taken as exact."""
    for k, way in product(range(len(x)), (1, -1)):
        if not display.is_short(x[k]):
            yield [*x[:k], *moved([x[k]], way * share, [x[k]]), *x[k + 1 :]]


def _slack(value: Exact) -> Fraction:
    """Digits beyond float64 are not held against an answer."""
    return Fraction(4 * EPSILON * abs(as_float(value)))


def _fits(written: Sequence[Written], x: Vector) -> bool:
    return all(
        number.rounds(value, _slack(value) if number.unit or not isinstance(value, Fraction) else 0)
        for number, value in zip(written, x, strict=True)
    )
