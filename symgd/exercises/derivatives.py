"""`check_derivative`: is this the derivative, and if not, where and why?"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

from symgd.arithmetic.exact import as_float, is_finite
from symgd.assumptions import Assume, assumption_for
from symgd.exercises import display
from symgd.exercises.answers import by_name, components, variable_meant, without_frame
from symgd.exercises.labels import Label, Partial, entry_labels, read_label, show_partial
from symgd.exercises.mismatches import Mismatch, MismatchSearch
from symgd.exercises.mistakes import likely_mistakes
from symgd.exercises.partials import Partials, before_last, worked_out
from symgd.formula import Formula, Params, Source, read_source
from symgd.graph.derivatives import gradient
from symgd.graph.elements import stem
from symgd.graph.nodes import ZERO, substitute, symbol
from symgd.graph.printing import as_math
from symgd.graph.structure import symbols
from symgd.reading.lists import is_enclosed, split
from symgd.reading.symbols import with_plain_names
from symgd.reading.text import FormulaError, holds_derivative, names_alone
from symgd.report import Fields, Math, shorten, show_list
from symgd.variables import name_of
from symgd.verdict import Verdict

# A first side of this form is a label, though it may say nothing: "slope =", "g(x) =".
_LABEL = re.compile(r"^$|['′’∂∇]|[/{]\s*d|\\(nabla|partial|prime)|^[^\W\d][\w {}]*$|^[fgh]\w*\(")
_NAMED_DERIVATIVE = re.compile(r"(?:(?<![A-Za-z])d|∂|\\partial) ?\\?\w+ ?(?:/|\} ?\{)")
_ARITHMETIC = re.compile(r"^-|^\d+\*?[^\W\d]|[!<>+]")  # makes it none, as in "2f'(x) ="


def check_derivative(
    formula: Source,
    answer: Any,
    wrt: Any = None,
    *,
    order: int | None = None,
    params: Params | None = None,
    assume: Assume | None = None,
) -> Verdict:
    """Whether `answer` equals the derivative wherever the formula is real and differentiable.

    Without `wrt`, a formula in several variables takes its whole gradient: a list, a mapping or
    text such as "(2x, 2y)". Where `wrt` or `order` is left open, a label such as "f_y =" or
    "f''(x) =" decides. The message says whether the verdict was proved or sampled.

    >>> check_derivative("sin(3x)^2", "3sin(6x)").correct
    True
    >>> verdict = check_derivative("(5x-4)^4", "4(5x-4)^3")
    >>> verdict.counterexample, verdict.mistakes
    ({'x': 1.0}, ('chain_rule', 'constant_factor'))
    """
    beside: set[str] = set()
    if isinstance(answer, str):
        with suppress(FormulaError):  # it is refused when it is read
            beside = names_alone(answer.rpartition("=")[2])
    question = DerivativeQuestion(Partials.read(formula, wrt, order, params, assume, beside))
    verdict = question.check(answer)
    if verdict.correct is False and isinstance(formula, str) and holds_derivative(formula):
        read = f"the formula, with its own derivative worked out, is {question.formula}"
        return replace(verdict, message=f"{verdict.message}; {read}")
    return verdict


@dataclass(frozen=True)
class _Entry:
    """One entry of an answer, as in "dy/dx = 2(x+1) = 2x + 2". Every side must be right."""

    labels: Sequence[Label]
    sides: Sequence[Any]


class DerivativeQuestion:
    """Some derivatives, ready to mark answers against."""

    def __init__(self, partials: Partials) -> None:
        self.partials, self.formula, self.asked = partials, partials.formula, partials.asked
        self.names = {*self.formula.variables, *(name for by in self.asked for name in by)}

    @cached_property
    def _shown(self) -> dict[Partial, Math]:
        return self._worked_out(self.asked)

    def _worked_out(self, wanted: Sequence[Partial]) -> dict[Partial, Math]:
        return {by: as_math(node) for by, node in worked_out(self.formula.written, wanted).items()}

    @property
    def key(self) -> str:
        texts = [derivative.text for derivative in self._shown.values()]
        return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"

    def check(self, answer: Any) -> Verdict:
        entries = self._entries(answer)
        claims = [(by, entry) for own, entry in entries for by in self._labelled(entry, own)]
        whole = len(entries) > 1 and len(self.asked) > 1 and entries[0][0] is not None
        if complaint := self._misfit(claims, self.partials.variable_given or whole):
            return self._verdict(False, complaint)
        given = list(dict.fromkeys(by for by, _ in claims))
        read = [(by, self._read(side, e.labels)) for by, e in claims for side in e.sides]
        searches = []
        for by, claimed in read:
            searches.append(search := self._search(by, claimed))
            if found := search.mismatch():
                return self._wrong(by, given, claimed, search, found)
        return self._right(given, searches)

    def _entries(self, answer: Any) -> list[tuple[Partial | None, _Entry]]:
        """Each entry, with the derivative that its place or its key stands for."""
        several, outer = len(self.asked) > 1, list[Label]()
        pieces = answer if isinstance(answer, list | tuple) else []
        if isinstance(answer, str):
            answer = without_frame(answer)
            pieces = components(re.sub(r",?\s+and\s+(?=[^(\s])", ", ", answer))
            if len(pieces) == 1 and several:
                pieces, outer = self._gradient_pieces(answer)
        entries = [self._entry(piece) for piece in pieces]
        if entries and all(e.labels and (not several or e.labels[0].by) for e in entries):
            return [(None if several else self.asked[0], entry) for entry in entries]
        if isinstance(answer, str):
            answer = pieces if several else [answer]
        what = "the gradient (give wrt for one derivative)" if several else "the answer"
        entries = [*map(self._entry, by_name(answer, ["".join(by) for by in self.asked], what))]
        entries = [_Entry([*outer, *entry.labels], entry.sides) for entry in entries]
        return list(zip(self.asked, entries, strict=True))

    def _gradient_pieces(self, text: str) -> tuple[list[str], list[Label]]:
        """The entries of "grad f = (2x, 2y)", and the labels of the whole."""
        *earlier, last = split(text, "=:")
        if len(pieces := components(last)) == 1:
            return [text], []
        labels = list(self._entry(text).labels)
        for own in (entry_labels(side, self.names) for side in earlier):
            if len(own) == len(pieces) and all(label.order == 1 for label in labels):
                return [*map(" = ".join, zip(own, pieces, strict=True))], []
        return pieces, labels

    def _entry(self, entry: Any) -> _Entry:
        if not isinstance(entry, Real | str):
            return _Entry((), [entry])
        *earlier, last = split(without_frame(str(entry)), "=:")
        labels, sides = [], []
        for k, side in enumerate(map(self._in_leibniz_notation, earlier)):
            if name_of(side) in self.names:
                if len(self.asked) > 1 and not k:  # "x: 2xy"
                    labels.append(Label(1, (name_of(side),)))
                else:
                    sides.append(side)
            elif len(_NAMED_DERIVATIVE.findall(side)) > 1 and k:  # the chain rule, in letters
                continue
            elif k and holds_derivative(side):  # working, as in "y' = d/dx (x^2) = 2x"
                sides.append(side)
            elif (not k or not self._as_formula(side)) and (label := read_label(side, self.names)):
                # "d/dx (3x^2)" is also working, and may be the last step to a higher derivative.
                working = self._is_working(side)
                sides += [side] * working
                if not (working and self.partials.order_given and label.order < len(self.asked[0])):
                    labels.append(label)
            elif k or not _LABEL.search(side) or _ARITHMETIC.search(side):
                sides.append(side)
        return _Entry(labels, [*sides, last])

    def _in_leibniz_notation(self, side: str) -> str:
        """(x^3)' is d/dx (x^3), where x is the only variable."""
        body = side.rstrip("'′’")
        if body == side or len(self.names) > 1 or not is_enclosed(body):
            return side
        return f"{show_partial(tuple(self.names) * (len(side) - len(body)))} {body}"

    def _is_working(self, side: str) -> bool:
        """Whether it is the derivative of a formula, and not of a name, as d/dx (y) is."""
        formula = self._as_formula(side) if holds_derivative(side) else None
        return formula is not None and formula.read is not ZERO

    def _as_formula(self, side: str) -> Formula | None:
        """The side, if it reads as a formula in the question's variables."""
        try:
            formula = self._read(side)
        except ValueError:
            return None
        return formula if self.names.issuperset(formula.variables) else None

    def _labelled(self, entry: _Entry, own: Partial | None) -> list[Partial]:
        """The derivatives that an entry claims to be."""
        found = []
        for label in entry.labels:
            by = tuple(variable_meant(name, self.names) for name in label.by)
            by = by or own or entry.labels[0].by
            parts = self.formula.named_parts
            for name in (name for name in (label.of, *by) if name in parts):
                if name in by or parts[name] is not self.formula.read:
                    advice = "give only the derivative of the whole, by a variable"
                    raise ValueError(f"{shorten(name, 40)} is a part of the formula; {advice}")
            if len(by) != label.order:
                if len(self.asked) > 1:
                    raise ValueError("a label must say by which variables, as f_xy does")
                by = by[:1] * label.order
            found.append(next((asked for asked in self.asked if sorted(asked) == sorted(by)), by))
        return list(dict.fromkeys(found or [own or ()]))

    def _misfit(self, claims: Sequence[tuple[Partial, _Entry]], variable_given: bool) -> str | None:
        """Why the answer is to another question, if it is."""
        question, given = self.partials, [by for by, _ in claims]
        if any(label.at_one_point for _, entry in claims for label in entry.labels):
            return "the label gives a value at one point, but the question asks for a formula"
        if any(isinstance(e.sides[-1], str) and holds_derivative(e.sides[-1]) for _, e in claims):
            return "yours still holds a derivative to work out"
        for name in {label.of for _, entry in claims for label in entry.labels} & self.names:
            return f"as labelled, yours is a derivative of {name}, which is a variable here"

        def answers(by: Partial, asked: Partial) -> bool:
            same_order = len(by) == len(asked) or not question.order_given
            if not variable_given:
                return same_order
            return same_order and sorted(by) == sorted(asked * (len(by) // len(asked)))

        missing = [asked for asked in self.asked if not any(answers(by, asked) for by in given)]
        strangers = [name for by in given for name in by if name not in self.names]
        if not (missing or (strangers and self.formula.variables)):
            return None
        said, wanted = (show_list([show_partial(by, "f") for by in p]) for p in (given, missing))
        if missing:
            also = "also " * (len(missing) < len(self.asked))
            return f"as labelled, yours is {said}, but the question {also}asks for {wanted}"
        return f"as labelled, yours is {said}, but the formula has no {shorten(strangers[0], 40)}"

    def _read(self, side: Any, labels: Sequence[Label] = ()) -> Formula:
        """The function that a label names stands for the formula, as in y' = y(1 + ln x)."""
        formula = self.formula
        if isinstance(side, Formula):
            return side
        side = with_plain_names(side, formula.own_symbols) if isinstance(side, str) else side
        reading = read_source(
            side, sorted(self.names), list(formula.params), parts=formula.named_parts
        )
        strays = [node for node in symbols([reading.root]) if node.data not in self.names]
        meant = {node: symbol(variable_meant(node.data, self.names)) for node in strays}
        meant |= {symbol(label.of): formula.read for label in labels if symbol(label.of) in meant}
        if meant:
            reading = reading._replace(root=substitute([reading.root], meant)[0])
        used = {stem(node.data) for node in symbols([reading.root])}
        return Formula(reading, params={k: v for k, v in formula.params.items() if k in used})

    def _search(self, by: Partial, claimed: Formula) -> MismatchSearch:
        formula, answer = self.formula, claimed.written
        (truth,) = gradient(before_last(formula.written, by), [symbol(by[-1])])
        names = dict.fromkeys([*formula.variables, *by, *(s.data for s in symbols([answer]))])
        assumed = [
            assumption_for(name, formula.assumptions) | assumption_for(name, claimed.assumptions)
            for name in names
        ]
        return MismatchSearch(formula.written, truth, answer, [*map(symbol, names)], assumed)

    def _right(self, given: Sequence[Partial], searches: Sequence[MismatchSearch]) -> Verdict:
        count = min(len(search.agreements) for search in searches)
        if not count:
            message = (
                "no point was found where the formula has a derivative and yours can be computed"
            )
            return self._verdict(None, message, given)
        if all(search.identical for search in searches):
            message = "proved: multiplied out, yours and the derivative are the same"
        else:
            message = (
                f"sampled: yours and the derivative agree at {count} points, in high precision"
            )
        if not {*given} >= {*self.asked}:
            message += f"; as labelled, it is {show_list([show_partial(by, 'f') for by in given])}"
        for search in searches:
            if search.hole:
                where = display.point([node.data for node in search.inputs], search.hole)
                message += f"; as written, yours has a hole at {where}"
                break
        return self._verdict(True, message, given)

    def _wrong(
        self,
        by: Partial,
        given: Sequence[Partial],
        claimed: Formula,
        search: MismatchSearch,
        found: Mismatch,
    ) -> Verdict:
        names, lower = [node.data for node in search.inputs], before_last(search.formula, by)
        mistakes = likely_mistakes(
            lower, search.truth, search.answer, search.inputs, symbol(by[-1]), found.at
        )
        yours = display.plainest(found.answer) if is_finite(found.answer) else "undefined"
        true = display.plainest(found.truth)
        which = f" with respect to {by[0]}" * (len({*self.formula.variables, *by}) > 1)
        which = f" {show_partial(by, 'f')}" if len(by) > 1 else which
        if yours == true:
            yours = f"off by {display.decimal(found.gap, 3)}"
        parts = [f"at {display.point(names, found.at)} yours is {yours}"]
        parts += [f"the derivative{which} is {true}", *list(mistakes.values())[:1]]
        if strays := [shorten(n, 40) for n in names if n not in self.names and n not in by]:
            parts.append(f"the formula has no {show_list(strays)}")
        parts.append(f"yours was read as {shorten(claimed.math.text)}")
        point = dict(zip(names, map(as_float, found.at), strict=True))
        return self._verdict(False, "; ".join(parts), given, point, tuple(mistakes))

    def _verdict(
        self,
        correct: bool | None,
        message: str,
        given: Sequence[Partial] = (),
        point: dict[str, float] | None = None,
        mistakes: tuple[str, ...] = (),
    ) -> Verdict:
        shown = self._shown if not given or {*given} == {*self.asked} else self._worked_out(given)
        rows = [(show_partial(by), derivative) for by, derivative in shown.items()]
        texts = [derivative.text for derivative in shown.values()]
        expected = texts[0] if len(texts) == 1 else texts
        details = [Fields([*self.formula.fields(), *rows[:12]])]
        return Verdict(correct, message, expected, point, mistakes, details)
