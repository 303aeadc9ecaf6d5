"""`check_derivative`: is this the derivative, and if not, where and why?"""

import re
from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any

from symgd.arithmetic.exact import as_float, is_finite
from symgd.exercises import showing
from symgd.exercises.answers import by_name, components, labelled
from symgd.exercises.mismatches import Mismatch, MismatchSearch
from symgd.exercises.mistakes import likely_mistakes
from symgd.exercises.tidying import tidy_gradient
from symgd.formula import Formula, Params, Source, as_formula, read_source
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import Node, symbol
from symgd.graph.printing import as_math
from symgd.graph.structure import symbols
from symgd.reading.lists import split
from symgd.report import Fields, Math, shorten, show_list
from symgd.variables import name_of
from symgd.verdict import Verdict

_LABEL = re.compile(r"^$|['′’∂∇]|[/{]\s*d|\\(nabla|partial|prime)|^[^\W\d][\w {}]*$|^[fgh]\w*\(")
_BY_VARIABLE = re.compile(r"(?:/\s*[d∂]\s*|^[a-zA-Z]_)\{?(\w+)\}?(?:\(.*\))?$")


def check_derivative(
    formula: Source, answer: Any, wrt: Any = None, *, params: Params | None = None
) -> Verdict:
    """Whether `answer` equals the derivative wherever the formula is real and differentiable.

    Without `wrt`, a formula in several variables takes its whole gradient: a list, a mapping or
    text such as "(2x, 2y)". The message says whether the verdict was proved or sampled.

    >>> check_derivative("sin(3x)^2", "3sin(6x)").correct
    True
    >>> verdict = check_derivative("(5x-4)^4", "4(5x-4)^3")
    >>> verdict.counterexample, verdict.mistakes
    ({'x': 1.0}, ('chain_rule', 'constant_factor'))
    """
    return DerivativeQuestion(formula, wrt, params).check(answer)


class DerivativeQuestion:
    """A derivative or a gradient, ready to mark answers against."""

    def __init__(self, formula: Source, wrt: Any = None, params: Params | None = None) -> None:
        several = isinstance(wrt, list | tuple)
        given = [] if wrt is None else [*map(name_of, wrt if several else [wrt])]
        self.formula = as_formula(formula, dict.fromkeys(given), params=params)
        self.names = given or list(self.formula.variables) or ["x"]
        self.truths = gradient(self.formula.written, [*map(symbol, self.names)])

    @cached_property
    def _shown(self) -> list[Math]:
        return [*map(as_math, tidy_gradient(self.formula.written, self.names))]

    @property
    def key(self) -> str:
        texts = [slope.text for slope in self._shown]
        return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"

    def check(self, answer: Any) -> Verdict:
        entries = zip(self.names, self.truths, self._entries(answer), strict=True)
        claims = [
            (name, truth, self._read(side))
            for name, truth, entry in entries
            for side in self._sides(entry)
        ]
        searches = []
        for name, truth, node in claims:
            names = [*self.formula.variables, name, *(found.data for found in symbols([node]))]
            inputs = [*map(symbol, dict.fromkeys(names))]
            search = MismatchSearch(self.formula.written, truth, node, inputs)
            if found := search.mismatch():
                return self._wrong(name, search, found)
            searches.append(search)
        return self._right(searches)

    def _entries(self, answer: Any) -> list[Any]:
        if isinstance(answer, str):
            pieces = components(answer)
            if len(pieces) == 1 and len(self.names) > 1:  # as in "grad f = (2x, 2y)"
                pieces = components(labelled(answer)[1])
            pairs = [labelled(piece) for piece in pieces] if len(self.names) > 1 else []
            labels = [self._variable_in(label) for label, _ in pairs]
            answer = pieces if pairs else [answer]
            if pairs and all(labels) and len({*labels}) == len(labels):
                answer = dict(zip(labels, pieces, strict=True))
        what = "the gradient (give wrt for one derivative)" if len(self.names) > 1 else "the answer"
        return by_name(answer, self.names, what)

    def _variable_in(self, label: str | None) -> str | None:
        """The x of "df/dx", "f_x" or "x"."""
        found = _BY_VARIABLE.search(label or "")
        return next(
            (n for n in (label, found and found[1]) if n and name_of(n) in self.names), None
        )

    def _sides(self, entry: Any) -> list[Any]:
        """The formulas in "dy/dx = 2(x+1) = 2x + 2". All of them must be right."""
        if not isinstance(entry, Real | str):
            return [entry]
        sides = split(str(entry).strip().strip("$"), "=:")
        first = sides[0]
        named = first in self.formula.variables and len(self.names) == 1
        return sides[1:] if len(sides) > 1 and not named and _LABEL.search(first) else sides

    def _read(self, entry: Any) -> Node:
        formula = self.formula
        if isinstance(entry, Formula):
            return entry.written
        root, _, _ = read_source(entry, [*formula.variables, *self.names], list(formula.params))
        used = {node.data.partition("[")[0] for node in symbols([root])}
        return Formula(root, params={k: v for k, v in formula.params.items() if k in used}).written

    def _right(self, searches: Sequence[MismatchSearch]) -> Verdict:
        count = min(len(search.agreements) for search in searches)
        if not count:
            message = (
                "no point was found where the formula has a derivative and yours can be computed"
            )
            return self._verdict(None, message)
        if all(search.identical for search in searches):
            message = "proved: multiplied out, yours and the derivative are the same"
        else:
            message = (
                f"sampled: yours and the derivative agree at {count} points, in high precision"
            )
        for search in searches:
            if search.hole:
                where = showing.point([node.data for node in search.inputs], search.hole)
                return self._verdict(True, f"{message}; as written, yours has a hole at {where}")
        return self._verdict(True, message)

    def _wrong(self, name: str, search: MismatchSearch, found: Mismatch) -> Verdict:
        formula, truth, answer = search.formula, search.truth, search.answer
        names = [node.data for node in search.inputs]
        mistakes = likely_mistakes(formula, truth, answer, search.inputs, symbol(name), found.at)
        yours = showing.plainest(found.answer) if is_finite(found.answer) else "undefined"
        true = showing.plainest(found.truth)
        which = f" with respect to {name}" * (len({*self.formula.variables, name}) > 1)
        if yours == true:
            yours = f"off by {showing.decimal(found.gap, 3)}"
        parts = [f"at {showing.point(names, found.at)} yours is {yours}"]
        parts += [f"the derivative{which} is {true}", *list(mistakes.values())[:1]]
        if strays := [
            shorten(n, 40) for n in names if n not in self.formula.variables and n != name
        ]:
            parts.append(f"the formula has no {show_list(strays)}")
        point = dict(zip(names, map(as_float, found.at), strict=True))
        return self._verdict(False, "; ".join(parts), point, tuple(mistakes))

    def _verdict(
        self,
        correct: bool | None,
        message: str,
        point: dict[str, float] | None = None,
        mistakes: tuple[str, ...] = (),
    ) -> Verdict:
        slopes = self._shown
        rows = [(f"d/d{name}", slope) for name, slope in zip(self.names, slopes, strict=True)]
        texts = [slope.text for slope in slopes]
        expected = texts[0] if len(texts) == 1 else texts
        details = [Fields([*self.formula.fields(), *rows[:12]])]
        return Verdict(correct, message, expected, point, mistakes, details)
