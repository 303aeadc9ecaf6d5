"""`check_gradient`: claimed derivatives against finite differences, at many points."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.assumptions import Assume
from symgd.formula import as_formula
from symgd.report import show_list
from symgd.testing.claims import DECISIVE, Claim, Comparison
from symgd.testing.failures import Failure, explain, isolate, simplify
from symgd.testing.samples import around, scales, scattered
from symgd.testing.subjects import Subject, is_code, subjects
from symgd.variables import Bounds, Layout
from symgd.verdict import Verdict

_ONE_BY_ONE = 16  # entries of a derivative; more are checked along random directions
_BLENDED = -1  # stands for the column of a comparison that moves many


def check_gradient(
    f: Any,
    gradient: Any = None,
    *,
    at: Any = None,
    bounds: Bounds | None = None,
    n: int | None = None,
    hessian: Any = None,
    assume: Assume | None = None,
) -> Verdict:
    """Whether `gradient` is the gradient of `f`, by finite differences that know their own error.

    `f` is a formula or a callable on a vector. `gradient` is a callable, or one formula for each
    variable in a list or a mapping; without it, symgd's own is checked. `hessian` is a callable,
    rows of formulas, or True for symgd's own. `n` is the number of variables, if need be.

    Points are drawn across scales, inside `bounds` and the domain of `f`. With `at`, which is one
    point or a list of them, the check keeps to those points and others within a tenth of them.

    >>> check_gradient("(x-3)^4", "4(x-3)^3").correct
    True
    >>> check_gradient(lambda v: 1e-9 * v[0] ** 2, lambda v: -2e-9 * v, n=1)
    wrong: the gradient's component for x[0] is -2e-09 at x[0] = 1, but differences give 2e-09:
    yours is -1 times the true one
    ...
    """
    if assume:
        f = as_formula(f, at, bounds, gradient, assume=assume)
    verdict = Inspection(f, gradient, hessian, at, bounds, n).verdict()
    if verdict.correct and _may_be_one_matrix(f, gradient, at):
        at = np.array(at, float)
        whole = [lambda v, code=code: code(v.reshape(at.shape)) for code in (f, gradient)]
        if Inspection(whole[0], whole[1], None, at.ravel(), None, None).verdict().correct is False:
            raise ValueError(
                "at may be a point in each row, or one matrix, at which the gradient is wrong; "
                "give one point at a time, or at.ravel() with functions that reshape it"
            )
    return verdict


def _may_be_one_matrix(f: Any, gradient: Any, at: Any) -> bool:
    """Whether the user's code takes all of `at` as one point too."""
    if not (is_code(f) and is_code(gradient) and np.ndim(at) > 1):
        return False
    try:
        with np.errstate(all="ignore"):
            value, partials = (code(np.array(at, float)) for code in (f, gradient))
        return bool(np.size(value) == 1 and np.size(partials) == np.size(at))
    except Exception:
        return False


class Inspection:
    """The claims to test, the points to test them at, and what has been confirmed so far."""

    def __init__(
        self, f: Any, gradient: Any, hessian: Any, at: Any, bounds: Bounds | None, n: int | None
    ) -> None:
        self.layout, (self.low, self.high), chain = subjects(f, gradient, hessian, at, bounds, n)
        self.function = chain[0]
        self.asked = [] if at is None else _given_points(at, self.layout, self.low, self.high)
        wanted = 55 if self.layout.size <= 4 else 22 if self.layout.size <= _ONE_BY_ONE else 11
        self._levels: Counter[float] = Counter()
        if self.asked:
            self.points = [x for x in self.asked if self.inside(x)]
            self.points += around(self.asked, self.inside, self.low, self.high, 6)
        else:
            self.points = scattered(self._is_new, self.low, self.high, wanted)
        self.claims = self._claims(chain) if self.points else []
        # The best accuracy by role, row and column: where the claim was 0, and where it was not.
        self.flat: dict[tuple[str, int, int], float] = {}
        self.sloping: dict[tuple[str, int, int], float] = {}
        self.agreeing = 0

    def inside(self, x: Array) -> bool:
        return bool(np.isfinite(self.function(x)))

    def _is_new(self, x: Array) -> bool:
        """Whether `x` is inside, and not on a plateau that already has its share of the points."""
        value = float(self.function(x))
        self._levels[value] += 1
        return math.isfinite(value) and self._levels[value] <= 6

    def _claims(self, chain: Sequence[Subject]) -> list[Claim]:
        n, typical = self.layout.size, {}
        for subject in chain:
            values = np.array([subject(x) for x in self.points[: 22 if n <= 300 else 5]])
            subject.notice_precision(values)
            typical[subject.role] = _typical(values)
        return [
            Claim(lower, upper, self.low, self.high, np.ones(1), typical[upper.role].reshape(-1, n))
            for lower, upper in pairwise(chain)
        ]

    def verdict(self) -> Verdict:
        if not self.points:
            where = "at or near the given point" if self.asked else "at any point tried"
            hint = "" if self.asked else "; pass `at` or `bounds` to say where it is"
            if len(self.asked) > 1 and self.function.raised:
                hint = "; f is given one vector at a time, so each row of `at` is a point"
            raised = f" (it raised {self.function.raised})" if self.function.raised else ""
            return Verdict(None, f"f is not a finite number {where}{raised}{hint}")
        for claim in self.claims:
            for x in self.points:
                asked = any(x is point for point in self.asked)
                if failure := self.failure(claim, x, asked):
                    return self.explain(failure if asked else simplify(failure, bool(self.asked)))
        return self._summary()

    def explain(self, failure: Failure) -> Verdict:
        verdict = explain(failure, self.points, self.layout)
        if not self._may_be_stairs(failure):
            return verdict
        doubt = "f has steps that floats may not resolve, and yours is right between them"
        return Verdict(None, f"{verdict.message.partition(': ')[0]}; {doubt}")

    def _may_be_stairs(self, failure: Failure) -> bool:
        """Whether steps of `floor` or its like could make a right claim fail.

        Treads too narrow for floats pass for a ramp, and on a tread the chain rule can meet 0/0.
        """
        found = failure.comparison
        is_number = math.isfinite(found.claimed)
        if is_number and not found.is_ramp:
            return False
        moved = found.direction if is_number else np.ones(self.layout.size)
        others = filter(None, map(failure.at, self.points))
        treads = (other.point for other in others if other.gap <= 1e-6 * other.size)
        return any(failure.claim.jumps(x, moved, parts=4) > 1 for x in treads)

    def failure(self, whole: Claim, x: Array, asked: bool = False) -> Failure | None:
        """An entry of the claim that is wrong at `x`. Those that are confirmed are recorded."""
        agrees = False
        for claim, row, column, found in self._comparisons(whole, x):
            key = (claim.derivative.role, row, column)
            accuracy = math.inf if found is None else found.accuracy
            record = self.sloping if found and 0 < abs(found.claimed) < math.inf else self.flat
            record[key] = min(record.get(key, math.inf), accuracy)
            agrees |= accuracy <= DECISIVE
            if found and found.wrong and (asked or not self._may_be_floats(claim, found)):
                if failure := isolate(claim, found):
                    return failure
                self.sloping[key[0], _BLENDED, -2] = math.inf  # wrong in sum, in no one entry
        self.agreeing += agrees and whole is self.claims[0]
        return None

    def _may_be_floats(self, claim: Claim, found: Comparison) -> bool:
        """Whether a failure is of a kind that right code shows too, far from plain numbers."""
        sizes = abs(found.point[found.point != 0])
        tiny, large = (sizes < 1e-5).any(), (sizes > 20).any()
        if not math.isfinite(found.claimed):
            return bool(tiny or large)  # not all code says when it has overflowed
        if tiny and found.error > 1e-7 * abs(found.measured):
            return True
        # The treads of a staircase can be too narrow there for floats to tell it from a ramp.
        may_be_stairs = (tiny or large) and found.is_ramp
        return bool(may_be_stairs and claim.jumps(self.points[0], found.direction))

    def _comparisons(
        self, whole: Claim, x: Array
    ) -> Iterator[tuple[Claim, int, int, Comparison | None]]:
        rows, n = whole.typical.shape
        free = self.low < self.high
        if rows * n <= _ONE_BY_ONE:
            for row, weights in enumerate(np.eye(rows)):
                claim = replace(whole, weights=weights)
                claimed = claim.gradient(x)
                for column in np.flatnonzero(free).tolist():
                    yield claim, row, column, claim.compare(x, claim.axis(x, column), claimed)
            return
        rng = np.random.default_rng(x.view(np.uint64)[:8])
        claim = whole
        if rows > 1:
            claim = replace(whole, weights=_levelled(whole.typical @ abs(x), rng))
        claimed = claim.gradient(x)
        lengths = scales(x, self.low, self.high) * ((self.low < x) & (x < self.high))
        # A small component is lost among large ones, so it also gets more weight, and less company.
        directions = [_levelled(sizes, rng) for sizes in (np.ones(n), abs(claimed) * lengths)]
        typical = abs(claim.weights) @ claim.typical
        if typical.min() < 1e-3 * typical.max():
            ranks = np.argsort(typical + rng.random(n) * 1e-300).argsort()
            weakest = ranks < n ** rng.random() ** 2
            directions.append(directions[0] * weakest)
        for direction in directions:
            yield claim, _BLENDED, _BLENDED, claim.compare(x, lengths * direction, claimed)

    def _summary(self) -> Verdict:
        best = self.flat | self.sloping
        doubtful = [key for key, accuracy in best.items() if accuracy > DECISIVE]
        if not best:
            return Verdict(None, "the bounds leave no variable room to move")
        if doubtful:
            raised = self.claims[0].derivative.raised or self.claims[-1].derivative.raised
            cause = "f is too flat for its size there, too noisy, or not smooth"
            return Verdict(
                None,
                f"differences cannot decide {show_list([*map(self._name, doubtful)], 4)} at the "
                f"{len(self.points)} points tried: "
                + (f"yours raised {raised}" if raised else f"{cause}; try other points with `at`"),
            )
        if not self.sloping:
            return Verdict(True, f"f is flat and the gradient is 0 at {self.agreeing} points tried")
        digits = min(15, math.floor(-math.log10(max(*best.values(), 1e-15))))
        what = "gradient agrees" if len(self.claims) == 1 else "gradient and the Hessian agree"
        blended = any(column == _BLENDED for _, _, column in best)
        return Verdict(
            True,
            f"the {what} with finite differences at {self.agreeing} points, "
            f"{'along random directions' if blended else 'in every component'}, "
            f"to {digits} digits where they are sharpest",
        )

    def _name(self, key: tuple[str, int, int]) -> str:
        role, row, column = key
        if column < 0:
            return f"the {role} along random directions"
        if role == "gradient":
            return f"the component for {self.layout.name(column)}"
        return f"the Hessian's entry for ({self.layout.name(row)}, {self.layout.name(column)})"


def _typical(values: Array) -> Array:
    """The median size of the values along the first axis that are finite and not 0."""
    sizes = np.sort(abs(np.nan_to_num(values, posinf=0, neginf=0)), axis=0)
    middle = len(sizes) - 1 - np.count_nonzero(sizes, axis=0, keepdims=True) // 2
    return np.asarray(np.take_along_axis(sizes, middle, axis=0)[0])


def _levelled(sizes: Array, rng: np.random.Generator) -> Array:
    """Random weights of at most 1 that bring `sizes` to about the same level."""
    usable = np.isfinite(sizes) & (sizes > 0)
    level = sizes[usable].min() if usable.any() else 1.0
    weights = np.maximum(level / np.where(usable, sizes, level), 1e-6)
    return np.asarray(weights * rng.uniform(0.5, 1, len(sizes)) * rng.choice([-1, 1], len(sizes)))


def _given_points(at: Any, layout: Layout, low: Array, high: Array) -> list[Array]:
    several = isinstance(at, list | tuple) and any(isinstance(point, Mapping) for point in at)
    points = np.array([layout.points(point, "at") for point in (at if several else [at])])
    if not points.size or not np.isfinite(points).all():
        raise ValueError("at must hold a point, and only finite numbers")
    rows = list(points.reshape(-1, layout.size))
    for x in rows:
        if not ((low <= x) & (x <= high)).all():
            raise ValueError(f"at is outside the bounds: {layout.show(x)}")
    return rows
