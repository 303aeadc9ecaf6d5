"""`check_steps`: mark the iterates of a method, as a fair teacher would."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any

from symgd.arithmetic.exact import Exact, as_float, exact
from symgd.arithmetic.floats import EPSILON, SCALARS
from symgd.assumptions import Assume
from symgd.engine.trace import Rule
from symgd.exercises import display
from symgd.exercises.answers import MORE_DIGITS, Written, read_point, steps_in
from symgd.exercises.exact_methods import Position, Step, Stuck, stepper, textbook_method
from symgd.exercises.landscape import Landscape, Vector, floats, moved
from symgd.formula import Formula, Params, Source, as_formula
from symgd.graph.nodes import DIV, Op
from symgd.graph.tape import Arithmetic
from symgd.methods.method import choose, whole_number
from symgd.report import Block, Fields, Table, show_list
from symgd.variables import Point
from symgd.verdict import Verdict

MOST_STEPS = 10_000
MOST_SOLVED_STEPS = 200  # of a method that searches along a line or solves a system
MOST_DIAGNOSED = 5  # wrong steps whose slip is looked for
LAST_FOLLOWED = 200  # the last step to which a student's own value, or a slip, is followed
MOST_SHOWN = 30  # rows of right steps, and of others
LARGEST_GUARD = 1e-4  # an eps above this was chosen to matter
STUCK = "rounding has kept it from moving; give more digits"
NO_EPS = "with eps taken as 0"

SLIPS = {
    "truncated": "it was cut off, not rounded",
    "climbed": "the step was added, so it climbs; subtract it",
    "dropped_rate": "the step was not multiplied by the learning rate",
    "eps_placement": "it fits the other convention for eps, inside or outside the root",
    "off_by_one": "that is the point before this step; step 1 is the first move from the start",
}


def check_steps(
    formula: Source,
    answers: Any,
    x0: Point,
    method: str | Rule = "gd",
    *,
    params: Params | None = None,
    assume: Assume | None = None,
    **settings: Any,
) -> Verdict:
    """Whether `answers` are the points that `method` visits from `x0`.

    They are a list from step 1, a mapping from step number to point, or either of those as text.
    A decimal is judged to the digits written, so give "0.80" as text to keep its zero.

    >>> check_steps("(x-3)^4", ["17/5", "3.387"], 5, lr=0.05).correct
    True
    >>> verdict = check_steps("(x-3)^4", "6.6", 5, lr=0.05)
    >>> verdict.message
    'step 1 is x = 3.4, not 6.6; the step was added, so it climbs; subtract it'
    """
    formula = as_formula(formula, x0, params=params, assume=assume)
    return StepsQuestion(formula, x0, method, settings).check(answers)


class _Path:
    """The positions from a start, worked out as far as they are asked for."""

    def __init__(self, step: Step, start: Position) -> None:
        self.step, self._positions = step, [start]

    def __getitem__(self, t: int) -> Position:
        while len(self._positions) <= t:
            self._positions.append(self.step(self._positions[-1]))
        return self._positions[t]


@dataclass(frozen=True)
class _Mark:
    t: int
    written: Sequence[Written]
    true: Vector  # what the step should have been, from the student's own point after a slip
    correct: bool | None
    note: str = ""
    slips: tuple[str, ...] = ()


class StepsQuestion:
    """A run of a method, ready to mark answers against."""

    def __init__(
        self,
        formula: Formula,
        x0: Point,
        method: str | Rule,
        settings: dict[str, Any],
        steps: int | None = None,
    ) -> None:
        self.land = Landscape(formula)
        self.method = textbook_method(method, settings)
        self.path = _Path(stepper(self.land, self.method), Position(self.land.start(x0)))
        self.steps = None if steps is None else self._step_number(steps, 1)

    @property
    def key(self) -> str:
        points = (self.path[t + 1].x for t in range(self.steps or 3))
        texts = [", ".join(map(display.number, x)) for x in points]
        return ", ".join(texts) if len(self.land.names) == 1 else f"({'), ('.join(texts)})"

    def check(self, answers: Any) -> Verdict:
        given = self._read(answers)
        marks, question = self._marks(given), self
        if not all(mark.correct for mark in marks) and (by_hand := self._without_eps):
            others = by_hand._marks(given)
            if _merit(others) > _merit(marks):
                marks = [replace(m, note=m.note or NO_EPS) if m.correct else m for m in others]
                question = by_hand
        missing = [str(t + 1) for t in range(self.steps or 0) if t + 1 not in given]
        return question._verdict(marks, missing)

    @cached_property
    def _without_eps(self) -> "StepsQuestion | None":
        """The same run as it is worked by hand, where eps only guards against dividing by 0."""
        rule, eps = self.method.rule, self.method.settings.get("eps")
        if not (rule and isinstance(eps, float) and 0 < eps <= LARGEST_GUARD):
            return None
        twin = copy(self)
        twin.method = choose(rule, {"eps": 0})
        twin.land = Landscape(self.land.formula, Arithmetic(exact().number, _with_zero_over_zero))
        twin.path = _Path(stepper(twin.land, twin.method), self.path[0])
        for cached in ("_float_paths", "_faulty_steps"):
            vars(twin).pop(cached, None)
        first = _advanced(twin.path.step, self.path[0], 1)
        return twin if first and [*first.x] != [*self.path[0].x] else None  # Adadelta needs its eps

    def _marks(self, given: Mapping[int, Sequence[Written]]) -> list[_Mark]:
        marks, tracks, wrong = list[_Mark](), [self.path[0]], 0
        for t, written in sorted(given.items()):
            try:
                mark, tracks = self._mark(t, written, tracks, wrong < MOST_DIAGNOSED)
            except Stuck as error:
                mark = _Mark(t, written, (), False, str(error))
            marks.append(mark)
            wrong += mark.correct is False
        return marks

    def _read(self, answers: Any) -> dict[int, list[Written]]:
        names = self.land.names
        if isinstance(answers, str):
            answers = steps_in(answers, names)
        elif not isinstance(answers, Mapping):
            points: Any = answers if isinstance(answers, Iterable | Sized) else [answers]
            answers = dict(enumerate(islice(points, MOST_STEPS + 1), 1))  # one too many is refused
        if not answers:
            raise ValueError("there are no steps to check")
        given = {self._step_number(t, 0): read_point(point, names) for t, point in answers.items()}
        # One point more than was asked for, and the first is the start: they count from 0.
        one_more = self.steps and [*given] == [*range(1, self.steps + 2)]
        if (
            one_more
            and self._grade(given[1], self.path[0])
            and not self._grade(given[1], self.path[1])
        ):
            return {t - 1: point for t, point in given.items()}
        return given

    def _step_number(self, given: Any, least: int) -> int:
        digits = isinstance(given, str) and given.strip().isdecimal() and len(given) < 20
        t = whole_number("a step number", int(given) if digits else given, least)
        if t > (most := MOST_STEPS if self.method.rule else MOST_SOLVED_STEPS):
            raise ValueError(f"{self.method.name} is worked exactly up to step {most:,}, not {t:,}")
        return t

    def _mark(
        self, t: int, written: Sequence[Written], tracks: Sequence[Position], diagnose: bool
    ) -> tuple[_Mark, list[Position]]:
        """The mark for one step, and the positions from which the next may be worked."""
        own = (track for track in tracks if track is not self.path[track.t])
        reached = [p for track in own if (p := _advanced(self.path.step, track, t))]
        strayed = bool(reached) and all(track is not self.path[track.t] for track in tracks)
        reached.insert(0, self.path[t])
        grades = [self._grade(written, position) for position in reached]
        best = next((grade for grade in (True, None) if grade in grades), False)
        if best is False:
            position = reached[1 if strayed else 0]
            slips = tuple(self._slips(written, t, tracks, reached)) if diagnose else ()
            mark = _Mark(t, written, position.x, False, SLIPS[slips[0]] if slips else "", slips)
            if not slips and self._rounding_decides(written, t):
                mark = replace(mark, correct=None, note="rounding errors decide this step")
            return mark, [replace(position, x=[number.value for number in written])]
        fitting = [p for p, grade in zip(reached, grades, strict=True) if grade is best]
        note = "" if fitting[0] is reached[0] else "from your own earlier value"
        if note and any([number.value for number in written] == [*track.x] for track in tracks):
            mark = _Mark(t, written, reached[0].x, None, STUCK)
            return mark, [replace(fitting[0], x=[number.value for number in written])]
        rounded = [replace(p, x=[number.value for number in written]) for p in fitting[:2]]
        mark = _Mark(t, written, fitting[0].x, best, note if best else MORE_DIGITS)
        return mark, [*rounded, *fitting[:2]]

    def _grade(self, written: Sequence[Written], position: Position) -> bool | None:
        grades = {
            self._grade_number(number, true, position.t, k)
            for k, (number, true) in enumerate(zip(written, position.x, strict=True))
        }
        return False if False in grades else None if None in grades else True

    def _grade_number(self, number: Written, true: Exact, t: int, k: int) -> bool | None:
        if number.within(true, Fraction(0)) or (number.rounds(true) and not number.coarse):
            return True
        if not number.unit and isinstance(true, Fraction):
            return False
        scale = max(abs(as_float(x)) for x in (true, *self.path[0].x, *self.path[min(t, 1)].x))
        limit = Fraction(1e-9 * scale)
        if number.rounds(true, limit):
            slack = min(Fraction(20 * self._float_error(t, k)), limit)
            if number.within(true, slack) or (number.rounds(true, slack) and not number.coarse):
                return True
        return None if number.coarse and number.rounds(true) else False

    @cached_property
    def _float_paths(self) -> list[_Path]:
        """A run in float64, and one whose every step is also rounded another way."""
        step, rng = stepper(Landscape(self.land.formula, SCALARS), self.method), random.Random(0)

        def jolted(at: Position) -> Position:
            after = step(at)
            return replace(after, x=[x * (1 + EPSILON * rng.choice((-1, 1))) for x in after.x])

        start = Position(floats(self.path[0].x).tolist())
        return [_Path(step, start), _Path(jolted, start)]

    def _float_error(self, t: int, k: int) -> float:
        true = as_float(self.path[t].x[k])
        try:
            errors = [abs(as_float(path[t].x[k]) - true) for path in self._float_paths]
        except (ArithmeticError, ValueError):  # floats raise where they overflow
            errors = []
        return min(max([EPSILON * abs(true) / 4, *errors]), 1e300)

    def _rounding_decides(self, written: Sequence[Written], t: int) -> bool:
        """Whether a run in floats could have ended up here, far as it is from the exact one."""
        return t > 10 and all(  # so few steps are worked by hand
            number.unit and number.rounds(true, Fraction(3 * self._float_error(t, k)))
            for k, (number, true) in enumerate(zip(written, self.path[t].x, strict=True))
        )

    def _slips(
        self,
        written: Sequence[Written],
        t: int,
        tracks: Sequence[Position],
        reached: Sequence[Position],
    ) -> Iterator[str]:
        def fits(x: Vector, also: Callable[[Written, Exact], bool] = Written.rounds) -> bool:
            return all(n.rounds(v) or also(n, v) for n, v in zip(written, x, strict=True))

        for name, step in self._faulty_steps.items():
            ends = (_advanced(step, track, t) for track in [*tracks[:2], self.path[0]])
            if any(end and fits(end.x) for end in ends):
                yield name
        if any(fits(position.x, Written.truncates) for position in reached):
            yield "truncated"
        if t and fits(self.path[t - 1].x):
            yield "off_by_one"

    @cached_property
    def _faulty_steps(self) -> dict[str, Step]:
        def climbing(at: Position) -> Position:
            after = self.path.step(at)
            return replace(after, x=moved(at.x, 1, moved(at.x, -1, after.x)))

        def changed(**settings: Any) -> Step:
            return stepper(self.land, choose(self.method.rule or self.method.name, settings))

        steps: dict[str, Step] = {"climbed": climbing}
        settings = self.method.settings
        if settings.get("lr", 1) != 1:
            steps["dropped_rate"] = changed(lr=1)
        if "eps_placement" in settings:
            other = "inside" if settings["eps_placement"] == "outside" else "outside"
            steps["eps_placement"] = changed(eps_placement=other)
        return steps

    def _verdict(self, marks: Sequence[_Mark], missing: Sequence[str]) -> Verdict:
        names, words = self.land.names, {True: "right", False: "wrong", None: "undecided"}
        faults = [m for grade in (False, None) for m in marks if m.correct is grade]
        shown = [m for m in marks if m.correct][:MOST_SHOWN] + faults[:MOST_SHOWN]
        rows = [
            [
                str(mark.t),
                ", ".join(number.text for number in mark.written),
                ", ".join(
                    display.plainest(true) if mark.correct is not False else number.apart(true)
                    for number, true in zip(mark.written, mark.true, strict=False)
                ),
                words[mark.correct] + f": {mark.note}" * bool(mark.note),
            ]
            for mark in sorted(shown, key=lambda mark: mark.t)
        ]
        details: list[Block] = [
            Fields(self.land.formula.fields()),
            Table(["step", "yours", "true", ""], rows),
            *[f"{len(marks) - len(shown):,} more steps are not shown."] * (len(shown) < len(marks)),
        ]
        expected = {
            mark.t: dict(zip(names, floats(self.path[mark.t].x).tolist(), strict=True))
            for mark in marks
            if mark.true
        }
        if not faults:
            few = {1: "the step is right", 2: "both steps are right"}
            message = few.get(len(marks), f"all {len(marks):,} steps are right")
            if missing:
                message = f"what is given is right, but step {show_list(missing)} is missing"
            return Verdict(None if missing else True, message, expected, details=details)
        first = faults[0]
        point = expected.get(first.t) if first.correct is False else None
        message = self._complaint(first) + _sequel([m for m in marks if m.t > first.t], first)
        return Verdict(first.correct, message, expected, point, first.slips, details)

    def _complaint(self, mark: _Mark) -> str:
        if not mark.true:
            return mark.note
        if mark.correct is None:
            return f"at step {mark.t}, {mark.note}"
        pairs = zip(self.land.names, mark.written, mark.true, strict=True)
        parts = [
            f"{name} = {number.like(true)}, not {number.text}"
            for k, (name, number, true) in enumerate(pairs)
            if self._grade_number(number, true, mark.t, k) is False
        ]
        return f"step {mark.t} is {' and '.join(parts[:4])}" + f"; {mark.note}" * bool(mark.note)


def _with_zero_over_zero(op: Op) -> Callable[..., Exact] | None:
    """Exact arithmetic in which 0/0 is 0, as it is in the limit of 0/eps."""
    function = exact().function(op)
    return (lambda a, b: function(a, b) if a else a) if function and op is DIV else function


def _merit(marks: Sequence[_Mark]) -> tuple[int, int]:
    return sum(mark.correct is True for mark in marks), sum(mark.correct is None for mark in marks)


def _sequel(later: Sequence[_Mark], first: _Mark) -> str:
    if first.correct is None or not later:
        return ""
    if wrong := [str(mark.t) for mark in later if mark.correct is False]:
        return f"; also wrong: step {show_list(wrong)}"
    return "; the later steps follow from there"


def _advanced(step: Step, position: Position, t: int) -> Position | None:
    if t > LAST_FOLLOWED:
        return None
    try:
        while position.t < t:
            position = step(position)
    except Stuck:
        return None
    return position
