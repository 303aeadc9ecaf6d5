"""The shapes in a formula: those of undeclared names, and where any do not fit."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from symgd.graph import notation, ops
from symgd.graph.elements import element_name, split_name
from symgd.graph.indices import Shape
from symgd.graph.nodes import (
    NUMBER,
    SYMBOL,
    Node,
    walk,
)
from symgd.graph.notation import (
    EITHER_CARET,
    EITHER_STAR,
)
from symgd.graph.structure import symbols
from symgd.graph.tensors import Misfit, describe
from symgd.reading.array_grammar import Places
from symgd.reading.errors import FormulaError
from symgd.reading.lowering import free_symbols
from symgd.reading.meanings import STARS, Meanings


def used_whole(roots: Sequence[Node], shapes: Mapping[str, Shape]) -> set[str]:
    """Those of some arrays that are used other than one element at a time."""
    whole = set(roots)
    for node in walk(roots):
        subscripts = node.args[1:] if node.op is ops.ELEMENT else None
        plain = subscripts and len(subscripts) == len(shapes.get(node.args[0].data, ()))
        for some in subscripts or ():
            listed = some.op in (notation.SLICE, notation.STACK) or (
                some.op is NUMBER and some.data < 0
            )
            plain = (
                plain
                and not listed
                and shapes.keys().isdisjoint(n.data for n in free_symbols(some))
            )
        whole.update(node.args[bool(plain) :])
    return {node.data for node in whole if node.op is SYMBOL} & shapes.keys()


class Shapes:
    """Gives each of some graphs its one meaning. The first must come to a number.

    `known` holds the declared shapes, `values` the params that are numbers, and `named` any other
    names that were declared.
    """

    def __init__(
        self,
        roots: Sequence[Node],
        places: Places,
        known: Mapping[str, Shape],
        values: Mapping[Node, Node],
        named: Collection[str],
    ) -> None:
        self._roots, self._places, self._known, self._values = roots, places, known, values
        bare = {node.data for root in roots for node in free_symbols(root) if node not in values}
        self._unknown = {name for name in bare if not split_name(name)} - known.keys()
        self._named, self._as_numpy = named, False
        self._unknown -= {"I"}.intersection(named)

    def resolve(self, start: Shape = ()) -> tuple[list[Node], dict[str, Shape]]:
        """The graphs, and the shapes that were worked out. A `start` may be that of a lone name."""
        either = [node for node in walk(self._roots) if node.op in (EITHER_STAR, EITHER_CARET)]
        if not either:
            return self._resolved(start)
        readings, errors = [], []
        for self._as_numpy in (False, True):
            try:
                readings.append(self._resolved(start))
            except FormulaError as error:
                errors.append(error)
        if not readings:
            raise errors[0]
        if readings[0] != readings[-1]:
            reason = "NumPy's * is element by element, and a matrix product fits too; write @ or .*"
            raise self._error(reason, either[-1])
        return readings[0]

    def _resolved(self, start: Shape) -> tuple[list[Node], dict[str, Shape]]:
        found: dict[str, Shape] = {}
        likely: dict[str, Node] = {}  # vectors by a *, which a number would fit too
        while True:
            (one := self._pass(found)).lenient(self._roots)
            sure = {n: shape for n, (shape, by) in one.inferred.items() if by.op not in STARS}
            if not sure:
                likely |= {name: by for name, (_, by) in one.inferred.items()}
            if not one.inferred:
                break
            found |= sure or {name: shape for name, (shape, _) in one.inferred.items()}
        if start and len(self._unknown) == 1 and not found:
            found = dict.fromkeys(self._unknown, start)
        for name, by in likely.items():
            without = {other: shape for other, shape in found.items() if other != name}
            if self._fits(without) and self._fits(found):
                advice = f"write @ for the matrix product, or give the shape of {name} in shapes"
                raise self._error(
                    f"{name} may be a number or {describe(found[name])}; {advice}", by
                )
            found = without if self._fits(without) else found
        return self._strict(found), found

    def _pass(self, found: Mapping[str, Shape]) -> Meanings:
        return Meanings(
            {**self._known, **found}, self._values, self._unknown - found.keys(), self._as_numpy
        )

    def _fits(self, found: Mapping[str, Shape]) -> bool:
        with suppress(FormulaError):
            return bool(self._strict(found))
        return False

    def _strict(self, found: Mapping[str, Shape]) -> list[Node]:
        one = self._pass(found)
        for node in walk(self._roots):
            try:
                one.typed(node)
            except Misfit as misfit:
                raise self._error(str(misfit), node) from None
        results = [one.done[root] for root in self._roots]
        for node in (n for n in walk(self._roots) if any(n in some.doubts for some in results)):
            sign, other = ("*", "@") if node.op in STARS else ("^", "X@X")
            reason = f"on square matrices this {sign} has two meanings; write .{sign} or {other}"
            raise self._error(reason, node)
        self._refuse_strays(one, [some.node for some in results], {**self._known, **found})
        if not results[0].tensor.is_number:
            advice = "take a sum or a norm of it, or give each array an index"
            reason = f"a formula must come to one number, and this is {results[0].tensor}; {advice}"
            raise self._error(reason, self._roots[0])
        return [some.node for some in results]

    def _refuse_strays(
        self, one: Meanings, results: Sequence[Node], shapes: Mapping[str, Shape]
    ) -> None:
        """Refuse a name that was left a variable, though it is likelier to be something else."""
        for node in (n for n in symbols(results) if n.data in self._unknown - {*self._named}):
            array, _, below = node.data.partition("_")
            if below.isdigit() and shapes.get(array):
                first = element_name(array, [0] * len(shapes[array]))
                raise self._error(
                    f"{node.data} may count from 0 or from 1; the first is {first}", node
                )
            if node.data == "I" and any(some.tensor.shape for some in one.done.values()):
                raise self._error("I may be the identity; write eye(n), or declare I in x0", node)

    def _error(self, reason: str, node: Node) -> FormulaError:
        return self._places.get(node, FormulaError)(reason)
