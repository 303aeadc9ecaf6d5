"""Constraints as users give them, read together with their formula."""

from collections.abc import Mapping, Sequence
from typing import Any

from symgd.formula import Formula, Params, Source, as_formula, declared_names, read_source
from symgd.graph.nodes import SUB, Node
from symgd.graph.printing import as_math
from symgd.graph.structure import symbols
from symgd.graph.sums import free_symbols
from symgd.reading.text import read_constraint
from symgd.report import show_list, suggestion
from symgd.result import Constraint


def with_constraints(
    source: Source, constraints: Any, params: Params | None, *named: Any
) -> tuple[Formula, list[Constraint]]:
    """The formula, with any variable that only a constraint uses, and the constraints."""
    if isinstance(constraints, str | Mapping) or not hasattr(constraints, "__iter__"):
        constraints = [] if constraints is None else [constraints]
    if not (constraints := list(constraints)):
        return as_formula(source, *named, params=params), []
    declared = declared_names(*named)
    constants = declared_names(params, getattr(source, "params", None))
    alone, _, order = read_source(source, declared, constants)
    names = [*declared, *(order or ()), *(node.data for node in free_symbols(alone))]
    relations = [found for given in constraints for found in _relations(given, names, constants)]
    excesses = [SUB(b, a) if sign == ">=" else SUB(a, b) for a, sign, b in relations]
    formula = Formula(source, params=params, _declared=declared, _also=excesses)
    read = [
        Constraint(f"{as_math(a).text} {sign} {as_math(b).text}", excess, sign == "=")
        for (a, sign, b), excess in zip(relations, formula.companions, strict=True)
    ]
    if not formula.root.constant:  # else the constraints are the whole problem
        _require_linked(read, {_stem(name) for name in names} | _stems(formula.root))
    return formula, read


def _relations(
    constraint: Any, names: Sequence[str], constants: Sequence[str]
) -> list[tuple[Node, str, Node]]:
    if isinstance(constraint, str):
        return read_constraint(constraint, names, constants=constants)
    from symgd.reading.expressions import lower_constraint

    return lower_constraint(constraint)


def _require_linked(constraints: Sequence[Constraint], known: set[str]) -> None:
    """Refuse a constraint with no bearing on the formula, as a mistyped name would leave it."""
    apart = {c.text: names for c in constraints if (names := _stems(c.excess))}
    while linked := [text for text, names in apart.items() if names & known]:
        known = known.union(*map(apart.pop, linked))
    for text, names in apart.items():
        raise ValueError(
            f"the constraint {text} uses none of the formula's variables, only "
            f"{show_list(sorted(names))}{suggestion(min(names), sorted(known)[:1000])}"
        )


def _stems(root: Node) -> set[str]:
    return {_stem(node.data) for node in symbols([root])}


def _stem(name: str) -> str:
    return name.partition("[")[0]
