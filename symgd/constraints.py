"""Constraints as users give them, read together with their formula."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from symgd.assumptions import Assume
from symgd.formula import Formula, Params, Source, as_formula, declared_names, read_source
from symgd.graph.nodes import SUB, Node
from symgd.graph.printing import as_math
from symgd.graph.structure import symbols
from symgd.graph.sums import free_symbols, stem
from symgd.reading.relations import refuse_units, relations_in
from symgd.reading.symbols import with_plain_names
from symgd.reading.text import names_alone, read_constraint
from symgd.report import show_list, suggestion
from symgd.result import Constraint
from symgd.variables import name_of


def with_constraints(
    source: Source, constraints: Any, *named: Any, params: Params | None, assume: Assume | None
) -> tuple[Formula, list[Constraint]]:
    """The formula, with any variable that only a constraint uses, and the constraints."""
    if isinstance(constraints, str | Mapping) or not hasattr(constraints, "__iter__"):
        constraints = [] if constraints is None else [constraints]
    lists = (relations_in(given) if isinstance(given, str) else [given] for given in constraints)
    if not (constraints := [*chain.from_iterable(lists)]):
        return as_formula(source, *named, params=params, assume=assume), []
    if isinstance(source, Formula):
        params = source.params | {name_of(key): value for key, value in (params or {}).items()}
        assume = {name: str(own) for name, own in source.assumptions.items()} | dict(assume or {})
    declared, constants = declared_names(*named, assume), declared_names(params)
    beside = set[str]().union(*map(_names_alone, constraints))
    reading = read_source(source, declared, constants, beside=beside)
    names = [*declared, *(reading.heading or ()), *(s.data for s in free_symbols(reading.root))]
    own_symbols, relations = dict(reading.symbols), []
    for given in constraints:
        if isinstance(given, str):
            given = with_plain_names(given, reading.symbols)
            relations += read_constraint(
                given, names, constants=constants, beside=beside, parts=reading.parts
            )
        else:
            from symgd.reading.expressions import lower_constraint

            relations += lower_constraint(given, own_symbols)
    strangers = {s.data for a, _, b in relations for s in symbols([a, b])} - {*names, *constants}
    refuse_units([given for given in constraints if isinstance(given, str)], strangers)
    excesses = [SUB(b, a) if sign == ">=" else SUB(a, b) for a, sign, b in relations]
    reading = reading._replace(symbols=own_symbols)
    formula = Formula(reading, params=params, assume=assume, _also=excesses)
    read = [
        Constraint(f"{as_math(a).text} {sign} {as_math(b).text}", excess, sign == "=")
        for (a, sign, b), excess in zip(relations, formula.companions, strict=True)
    ]
    if not formula.root.constant:  # else the constraints are the whole problem
        _require_linked(read, {stem(name) for name in names} | _stems(formula.root))
    return formula, read


def _names_alone(constraint: Any) -> set[str]:
    if isinstance(constraint, str):
        return names_alone(constraint)
    return {name_of(own) for own in getattr(constraint, "free_symbols", ())}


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
    return {stem(node.data) for node in symbols([root])}
