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
)
from symgd.graph.elements import stem
from symgd.graph.indices import Shape
from symgd.graph.nodes import SUB, Node
from symgd.graph.notation import FAMILY
from symgd.graph.printing import as_math
from symgd.graph.structure import symbols
from symgd.reading.relations import relations_in
from symgd.report import show_list, suggestion
from symgd.result import Constraint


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
    constraints = [*chain.from_iterable(lists)]
    known = {"params": params, "shapes": shapes, "assume": assume}
    formula = as_formula(source, bounds, start=x0, _constraints=constraints, **known)
    if not constraints:
        return formula, []
    each = formula.signs, formula.gaps, formula.companions, formula.companion_shapes
    read = [c for c in map(_constraint, *each) if 0 not in c.shape]
    if not formula.root.constant:  # else the constraints are the whole problem
        named = [*declared_names(x0, bounds, shapes, assume), *(formula.order or ())]
        linked = {*map(stem, named)} | _stems(formula.read)
        _require_linked(read, linked, formula.data.arrays if formula.data else ())
    return formula, read


def _constraint(sign: str, read: Node, gap: Node, shape: Shape) -> Constraint:
    relation, *bindings = read.args if read.op is FAMILY else [read]
    left, right, *limits = (as_math(node).text for node in (*relation.args, *bindings))
    ranges = ", ".join("{} in {}..{}".format(*limits[k : k + 3]) for k in range(0, len(limits), 3))
    if sign == ">=":
        gap = SUB(*gap.args[::-1]) if gap.op is SUB else -gap
    return Constraint(
        f"{left} {sign} {right}" + f" for {ranges}" * bool(ranges), gap, sign == "=", shape
    )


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
