"""Which derivatives of which formula an exercise asks for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgd.assumptions import Assume
from symgd.exercises.labels import Partial, split_names
from symgd.formula import Formula, Params, Source, as_formula, declared_names, read_source
from symgd.graph.elements import stem
from symgd.graph.nodes import Node, walk
from symgd.graph.tidy import tidy_gradient
from symgd.methods.method import whole_number
from symgd.reading.expressions import HIGHEST_DERIVATIVE
from symgd.reading.lowering import MOST_DIFFERENTIATED
from symgd.reading.text import FormulaError, names_alone
from symgd.report import shorten, suggestion
from symgd.variables import name_of


@dataclass(frozen=True)
class Partials:
    """A formula, and the derivatives `asked` of it. What was not given is open to a label."""

    formula: Formula
    asked: Sequence[Partial]
    variable_given: bool
    order_given: bool

    @classmethod
    def read(
        cls,
        source: Source,
        wrt: Any = None,
        order: int | None = None,
        params: Params | None = None,
        assume: Assume | None = None,
        beside: Iterable[str] = (),
        doubts: list[str] | None = None,
    ) -> "Partials":
        """Given a list of `doubts`, as for a sheet, what would be refused is added to it."""
        words = _words(wrt)
        formula, own = _formula(source, words, params, assume, beside=beside, doubts=doubts)
        asked = [by for word in words for by in _meant(word, formula, doubts)]
        asked = asked or [(name,) for name in own or formula.variables or ["x"]]
        mixed = any(len(by) > 1 for by in asked)
        if order is not None:
            order = whole_number("order", order, 1)
            if any(len(by) not in (1, order) for by in asked):
                raise ValueError(f"wrt names a derivative of another order than {order}")
            if order > 1 and len(asked) > 1 and not words:
                raise ValueError('a higher derivative in several variables needs wrt, as in "xy"')
            check_order(order)
            asked = [by * (order // len(by)) for by in asked]
        sheet = doubts is not None
        return cls(formula, asked, sheet or bool(words), sheet or mixed or order is not None)


def check_order(order: int) -> None:
    if order > HIGHEST_DERIVATIVE:
        raise ValueError(f"the order of a derivative is {HIGHEST_DERIVATIVE} at most")


def before_last(root: Node, by: Partial) -> Node:
    """The derivative by all but the last of some variables."""
    check_order(len(by))
    for name in by[:-1]:
        (root,) = tidy_gradient(root, [name])
        if len(walk([root])) > MOST_DIFFERENTIATED:
            raise ValueError("a derivative of this order is too long to work out")
    return root


def worked_out(root: Node, wanted: Sequence[Partial]) -> dict[Partial, Node]:
    """Some derivatives, as a person would write them."""
    if all(len(by) == 1 for by in wanted):  # one sweep gives them all
        return dict(zip(wanted, tidy_gradient(root, [name for (name,) in wanted]), strict=True))
    return {by: tidy_gradient(before_last(root, by), by[-1:])[0] for by in wanted}


def _words(wrt: Any) -> list[str]:
    if isinstance(wrt, str):
        wrt = re.split(r"\s*,\s*", wrt.strip())
    return [] if wrt is None else [*map(name_of, wrt if isinstance(wrt, list | tuple) else [wrt])]


def _formula(
    source: Source,
    words: Sequence[str],
    params: Params | None,
    assume: Assume | None,
    **context: Any,
) -> tuple[Formula, list[str]]:
    """The formula, and the variables in its heading. Any other name in it is a constant."""
    if not isinstance(source, str):
        return as_formula(source, params=params, assume=assume), []
    declared, constants = declared_names(assume), declared_names(params)
    letters = [word for word in words if len(word) == 1]
    try:
        reading = read_source(source, declared + letters, constants, **context)
    except FormulaError:
        # A longer word of wrt settles a doubt, but never makes one name of a product.
        alone = names_alone(source) | {*"xyz"}
        names = [word for word in words if len(split_names(word, alone)) < 2]
        reading = read_source(source, declared + letters + names, constants, **context)
    heading = [name for name in reading.heading or () if name not in constants]
    formula = Formula(reading._replace(heading=None), params=params, assume=assume)
    if not heading:
        return formula, []
    others = [name for name in formula.variables if stem(name) not in heading]
    formula = Formula(formula, heading + others)
    return formula, [name for name in formula.variables if name not in others]


def _meant(word: str, formula: Formula, doubts: list[str] | None) -> list[Partial]:
    """One variable, each element of an array, or a mixed partial."""
    layout = formula.layout
    if layout.holds(word):
        places = np.atleast_1d(np.arange(layout.size)[layout.place(word)])
        return [(layout.name(k),) for k in places.tolist()]
    if mixed := split_names(word.replace(" ", ""), formula.variables):
        return [mixed]
    shown = shorten(word, 40)
    if word in formula.params:
        problem = f"wrt is {shown}, which params fixes; leave it out of params"
    elif layout.size:
        hint = suggestion(word, formula.variables[:1000])
        problem = f"wrt is {shown}, but the variables are {layout.summary()}{hint}"
    else:
        return [(word,)]
    if doubts is None:
        raise ValueError(problem)
    doubts.append(problem)
    return [(word,)]
