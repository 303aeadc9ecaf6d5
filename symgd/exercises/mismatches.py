"""The search for a point where an answer is not the derivative.

Floats screen thousands of points. High precision then looks at the suspects, at each smooth piece
and at each feature, and nothing counts against an answer until it has survived shaking.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from symgd.arithmetic.exact import Exact, as_float, exact, is_finite, shaken
from symgd.arithmetic.floats import Array
from symgd.arithmetic.precise import context, precisely, to_precise
from symgd.assumptions import Assumption
from symgd.exercises.features import Survey, all_breaks, breaks, survey, values_at
from symgd.exercises.identity import difference
from symgd.graph import ops
from symgd.graph.nodes import DIV, NUMBER, POW, SUB, WHERE, Node, walk
from symgd.graph.tape import Tape, evaluator

DIGITS = 50
MOST_EXTRA_DIGITS = 300
MOST_PIECES = 40
MOST_FEATURES = 30

_SIMPLE = [Fraction(n) for n in (1, 2, 3, 5, -1, -2, 0, 0.5, 4, 10, -5)]
_NUDGE = 2.0**-130

Place = Sequence[Fraction]


@dataclass(frozen=True)
class Mismatch:
    """A point where the answer is wrong. `gap` is the answer less the truth."""

    at: Place
    answer: Exact
    truth: Exact
    gap: Exact


class MismatchSearch:
    """Whether `answer` equals `truth` wherever `formula` is real and smooth.

    Only points that fit what is `assumed` of each input are looked at.
    """

    def __init__(
        self,
        formula: Node,
        truth: Node,
        answer: Node,
        inputs: Sequence[Node],
        assumed: Sequence[Assumption],
    ) -> None:
        self.formula, self.truth, self.answer, self.inputs = formula, truth, answer, inputs
        self._assumed = assumed
        self.agreements: list[Place] = []
        self.hole: Place | None = None  # a lone point where only the answer is undefined
        self._left = left = difference(answer, truth)
        self.identical = bool(left and left.vanishes)
        self._roots = [formula, truth, answer]
        sides = [left.gains, left.losses] if left and not left.vanishes else []
        self._tape = Tape(inputs, [*self._roots, *sides])
        self._digits = DIGITS + (0 if self.identical else self._extra_digits())
        self._evaluate = precisely(self._tape, self._digits)

    def _extra_digits(self) -> int:
        """A slip can hide as far down as a number is long, or as one part is beside another."""
        nodes, mp = walk(self._roots), context(15)
        values = precisely(Tape(self.inputs, nodes), 15)(next(self._generic_points()))
        bits = [abs(mp.mag(v)) for v in values if type(v) is not bool and mp.isnormal(v)]
        numbers = (node.data for node in nodes if node.op is NUMBER)
        bits += [part.bit_length() for number in numbers for part in number.as_integer_ratio()]
        return int(min(max(bits, default=0) // 66 * 20, MOST_EXTRA_DIGITS))

    def mismatch(self) -> Mismatch | None:
        """The simplest that can be found."""
        if self.identical and not self._may_lose_ground():
            first = next(self._generic_points())
            if not self._look(first) and self.agreements:
                return None
        for point in self._places():
            if found := self._look(point):
                return self._simplified(found)
        return self._at_features()

    def _may_lose_ground(self) -> bool:
        """Whether the answer could be undefined over a stretch where the formula is smooth."""
        own, given = walk([self.formula, self.truth]), walk([self.answer])
        if any(node.op.branches or node.op in (ops.ABS, ops.SIGN, WHERE) for node in own):
            own = []
        new = [node for node in {*given} - {*own} if breaks(node) or node.op.foreign]
        rational = all(node.op is DIV or _is_reciprocal(node) for node in given if breaks(node))
        return bool(new) and not (rational and not any(node.op.foreign for node in new))

    def _generic_points(self) -> Iterator[Place]:
        for value in (Fraction(11, 16), Fraction(-37, 16)):
            yield _nudged([value + Fraction(k, 7 + 4 * k) for k in range(len(self.inputs))])

    @cached_property
    def _survey(self) -> Survey:
        return survey([self.formula, self.answer], self.inputs)

    def _places(self) -> Iterator[Place]:
        yield from self._generic_points()
        for point in self._chosen_from(self._survey.cloud):
            yield _nudged(point)
        for point in self._survey.beside.T[:MOST_FEATURES]:
            yield _nudged(point)

    @np.errstate(all="ignore")
    def _chosen_from(self, cloud: Array) -> Array:
        """Those points that look wrong in floats, then one in each smooth piece, then a spread."""
        cloud = np.array([fact.nearby(row) for fact, row in zip(self._assumed, cloud, strict=True)])
        cloud = cloud[:, np.argsort(abs(np.log(abs(cloud))).sum(axis=0), kind="stable")]
        switches = all_breaks([self.formula, self.answer])
        table = values_at([*self._roots, *switches], self.inputs)(cloud)
        value, truth, answer = table[:3]
        defined = ~np.isnan(value)
        error = abs(answer - truth) / (abs(answer) + abs(truth))
        differing = np.flatnonzero(defined & (error > 1e-9))
        missing = np.flatnonzero(defined & np.isfinite(truth) & ~np.isfinite(answer))
        signs = np.random.default_rng(0).random(len(switches) + 1) @ np.vstack(
            [np.nan_to_num(np.sign(table[3:]), nan=2), defined]
        )
        pieces = np.sort(np.unique(signs, return_index=True)[1])[:MOST_PIECES]
        chosen = [
            _spread(differing, 4),
            _spread(missing, 2),
            pieces,
            _spread(np.flatnonzero(defined), 3),
        ]
        return cloud.T[list(dict.fromkeys(np.concatenate(chosen).tolist()))]

    def _fitting(self, point: Place) -> Place:
        return [Fraction(fact.nearby(v)) for fact, v in zip(self._assumed, point, strict=True)]

    def _look(self, point: Place) -> Mismatch | None:
        mp, point = context(self._digits), self._fitting(point)
        value, truth, answer, *sides = self._evaluate(point)
        if not (mp.isfinite(value) and mp.isfinite(truth)):
            return None
        closeness = mp.ldexp(1, -int(3.32 * (self._digits - 12)))

        def same(a: Exact, b: Exact) -> bool:
            return bool(abs(a - b) <= closeness * abs(b))

        if mp.isfinite(answer) and same(answer, truth) and (not sides or same(*sides)):
            self.agreements.append(point)
            return None
        return self._confirmed(point)

    @cached_property
    def _careful(self) -> list[Callable[[Place], list[Exact]]]:
        left, gaps = self._left, [SUB(self.answer, self.truth)]
        if left:
            gaps.append(DIV(SUB(left.gains, left.losses), left.divisor))
        tape, digits = Tape(self.inputs, [*self._roots, *gaps]), 2 * self._digits
        plain, size = exact(digits), context(digits).mpf(10) ** (10 - digits)
        kinds = [plain, shaken(plain, size, 1), shaken(plain, size, 2)]
        return [evaluator(tape, kind) for kind in kinds]

    def _confirmed(self, point: Place) -> Mismatch | None:
        runs = [self._careful[0](point)]
        if not all(isinstance(value, Fraction) for value in runs[0]):
            runs += [evaluate(point) for evaluate in self._careful[1:]]
        values, truths, answers, *gaps = zip(*runs, strict=True)
        if not all(map(is_finite, values + truths)):
            return None
        if not any(map(is_finite, answers)):
            return (
                None if self._overflows(point) else Mismatch(point, math.nan, truths[0], math.nan)
            )
        if not all(map(is_finite, answers)):
            return None
        for gap in reversed(gaps):
            if gap[0] and _steady(gap):
                return Mismatch(point, answers[0], truths[0], gap[0])
        if _steady(answers) or not truths[0]:
            self.agreements.append(point)
        return None

    def _overflows(self, point: Place) -> bool:
        mp, tape = context(self._digits), Tape(self.inputs, walk([self.answer]))
        values = precisely(tape, self._digits)(point)
        return any(mp.isfinite(value) and abs(value) > 1e300 for value in values)

    @cached_property
    def _switches(self) -> Callable[[Sequence[Exact]], list[Exact]]:
        return precisely(Tape(self.inputs, all_breaks([self.formula])), self._digits)

    def _smooth_at(self, point: Place) -> bool:
        return not any(abs(value) < 1e-35 for value in self._switches(self._fitting(point)))

    def _simplified(self, found: Mismatch) -> Mismatch:
        best = found
        for point in self._simpler(found.at):
            if self._smooth_at(point) and (simpler := self._look(point)):
                if is_finite(simpler.answer) != is_finite(found.answer):
                    continue
                if not abs(as_float(simpler.gap)) < 1e-6 * abs(as_float(simpler.truth)):
                    return simpler
                best = (
                    simpler if best is found or _relative(simpler) > 10 * _relative(best) else best
                )
        return best

    def _simpler(self, point: Place) -> Iterator[Place]:
        for k in range(len(_SIMPLE)):
            yield [_SIMPLE[(k + j) % len(_SIMPLE)] for j in range(len(point))]
        for digits in (1, 2, 3, 4, 6, 9, 12, 15, 17):
            yield [Fraction(f"{as_float(value):.{digits}g}") for value in point]

    def _at_features(self) -> Mismatch | None:
        """An answer may be wrong at one point alone, as sign(x)^2 is for the slope of x."""
        if not set(all_breaks([self.answer])) - set(all_breaks([self.formula])):
            return None
        for feature in islice(self._survey.features.T, MOST_FEATURES):
            point = [Fraction(value).limit_denominator(1000) for value in feature.tolist()]
            if self._smooth_at(point) and (found := self._look(point)):
                if is_finite(found.answer):
                    return found
                self.hole = self.hole or point
        return None


def _is_reciprocal(node: Node) -> bool:
    return node.op is POW and node.args[1].op is NUMBER and node.args[1].data.denominator == 1


def _relative(found: Mismatch) -> Exact:
    gap, truth = (abs(to_precise(value, context())) for value in (found.gap, found.truth))
    return gap / (gap + truth)


def _nudged(point: Iterable[Any]) -> Place:
    """Each coordinate moved by a speck of its own, off any kink and any slice such as a = b."""
    return [
        Fraction(value) + Fraction(_NUDGE * math.log(3 + k) ** 1.5) * Fraction(value or 1)
        for k, value in enumerate(point)
    ]


def _spread(places: Any, count: int) -> Any:
    """The first, which is the most ordinary, and others up to well along."""
    return places[(len(places) * np.arange(count) * 0.8 / (count - 1)).astype(int)[: len(places)]]


def _steady(values: Sequence[Exact]) -> bool:
    first, *others = (to_precise(value, context()) for value in values)
    return is_finite(first) and all(abs(other - first) <= 1e-6 * abs(first) for other in others)
