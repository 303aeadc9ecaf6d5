"""Constraints as users give them, read together with their formula."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from symgd.assumptions import Assume
from symgd.formula import (
    Formula,
    Params,
    Source,
    as_formula,
    declared_names,
    read_source,
    with_symbols,
)
from symgd.graph.elements import stem
from symgd.graph.indices import Shape
from symgd.graph.nodes import SUB, Node
from symgd.graph.notation import FAMILY
from symgd.graph.printing import as_math
from symgd.graph.structure import symbols
from symgd.reading.lowering import free_symbols
from symgd.reading.relations import refuse_units, relations_in
from symgd.reading.symbols import with_plain_names
from symgd.reading.text import Notation, names_alone, read_constraint
from symgd.report import show_list, suggestion
from symgd.resolving import Constants
from symgd.result import Constraint
from symgd.variables import name_of, read_shapes, shapes_in


def with_constraints(
    source: Source,
    constraints: Any,
    x0: Any,
    bounds: Any,
    *,
    params: Params | None,
    shapes: Params | None,
    assume: Assume | None,
) -> tuple[Formula, list[Constraint]]:
    """The formula, with any variable that only a constraint uses, and the constraints."""
    if isinstance(constraints, str | Mapping) or not hasattr(constraints, "__iter__"):
        constraints = [] if constraints is None else [constraints]
    lists = (relations_in(given) if isinstance(given, str) else [given] for given in constraints)
    if not (constraints := [*chain.from_iterable(lists)]):
        return as_formula(source, bounds, start=x0, params=params, shapes=shapes, assume=assume), []
    params = {name_of(key): value for key, value in (params or {}).items()}
    known = shapes_in(x0) | read_shapes(shapes)
    if isinstance(source, Formula):
        params, known = source.params | params, known | source.layout.shapes
        assume = {name: str(own) for name, own in source.assumptions.items()} | dict(assume or {})
    declared, constants = declared_names(x0, bounds, shapes, assume), [*params]
    reading = None if isinstance(source, str) else read_source(source, declared, constants)
    texts = [given for given in (source, *constraints) if isinstance(given, str)]
    if reading:
        known |= reading.shapes
        known |= {name: own.shape for name, own in reading.symbols.items() if own.is_Matrix}
    known |= Constants(params).shapes
    has_arrays = bool(shapes) or bool(reading and reading.places is not None)
    notation = Notation.of(texts, known, [*declared, *constants], has_arrays)
    beside = set[str]().union(*(_names_alone(given, notation) for given in constraints))
    reading = reading or read_source(source, declared, constants, beside=beside, notation=notation)
    names = [*declared, *(reading.heading or ()), *(s.data for s in free_symbols(reading.root))]
    own_symbols, relations = dict(reading.symbols), []
    for given in constraints:
        if isinstance(given, str):
            given = with_plain_names(given, reading.symbols)
            relations += read_constraint(
                given,
                names,
                constants=constants,
                beside=beside,
                parts=reading.parts,
                notation=notation,
            )
        else:
            from symgd.reading.expressions import lower_constraint

            relations += lower_constraint(given, own_symbols)
    gaps = [_gap(a, b) for a, _, b in relations]
    strangers = {s.data for s in symbols(gaps)} - {*names, *constants}
    refuse_units([given for given in constraints if isinstance(given, str)], strangers)
    if notation.arrays is not None:
        reading = reading._replace(places=notation.places)
    reading = with_symbols(reading, own_symbols, gaps) if own_symbols else reading
    formula = Formula(reading, params=params, shapes=shapes, assume=assume, _start=x0, _also=gaps)
    each = zip(
        relations, formula.read_parts[1:], formula.companions, formula.companion_shapes, strict=True
    )
    read = [
        _constraint(sign, as_read, gap, shape)
        for (_, sign, _), as_read, gap, shape in each
        if 0 not in shape
    ]
    if not formula.root.constant:  # else the constraints are the whole problem
        linked = {stem(name) for name in names} | _stems(formula.root)
        _require_linked(read, linked, formula.data.arrays if formula.data else ())
    return formula, read


def _gap(left: Node, right: Node) -> Node:
    """The left side less the right."""
    if left.op is FAMILY:
        return FAMILY(SUB(left.args[0], right), *left.args[1:])
    return SUB(left, right)


def _constraint(sign: str, read: Node, gap: Node, shape: Shape) -> Constraint:
    relation, *bindings = read.args if read.op is FAMILY else [read]
    left, right, *limits = (as_math(node).text for node in (*relation.args, *bindings))
    ranges = ", ".join("{} in {}..{}".format(*limits[k : k + 3]) for k in range(0, len(limits), 3))
    if sign == ">=":
        gap = SUB(*gap.args[::-1]) if gap.op is SUB else -gap
    return Constraint(
        f"{left} {sign} {right}" + f" for {ranges}" * bool(ranges), gap, sign == "=", shape
    )


def _names_alone(constraint: Any, notation: Notation) -> set[str]:
    if isinstance(constraint, str):
        return names_alone(constraint, notation.arrays is not None)
    return {name_of(own) for own in getattr(constraint, "free_symbols", ())}


def _require_linked(
    constraints: Sequence[Constraint], known: set[str], data: Iterable[str]
) -> None:
    """Refuse a constraint with no bearing on the formula, as a mistyped name would leave it."""
    apart = {c.text: names for c in constraints if (names := _stems(c.excess).difference(data))}
    while linked := [text for text, names in apart.items() if names & known]:
        known = known.union(*map(apart.pop, linked))
    for text, names in apart.items():
        raise ValueError(
            f"the constraint {text} uses none of the formula's variables, only "
            f"{show_list(sorted(names))}{suggestion(min(names), sorted(known)[:1000])}"
        )


def _stems(root: Node) -> set[str]:
    return {stem(node.data) for node in symbols([root])}
