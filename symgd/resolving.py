"""From graphs as read to ones in variables only: params put in, arrays lowered, names in order."""

import math
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any

from symgd.arithmetic.arrays import Data
from symgd.assumptions import Assumption
from symgd.graph import notation
from symgd.graph.elements import element_name, length_written_out, split_name, stem, write_out
from symgd.graph.indices import Shape
from symgd.graph.kinks import MAY_CANCEL, without_false_kinks
from symgd.graph.nodes import SYMBOL, Node, substitute, walk
from symgd.graph.ops import ELEMENT, SUM
from symgd.graph.structure import symbols
from symgd.params import ParamValues
from symgd.reading.lowering import Lowering
from symgd.reading.matrices import sizes_of
from symgd.reading.shapes import Shapes, used_whole
from symgd.reading.text import Reading
from symgd.report import shorten, show_list, suggestion
from symgd.variables import Layout, natural_order, shapes_in, to_numbers

SHORT_SUMS = 400  # nodes; shorter than this, a formula is quicker written out than with indices
_MOST_NAMES = 10**6  # where each variable is a node of its own


def checked_shapes(
    parts: Sequence[Node],
    reading: Reading,
    params: ParamValues,
    declared: Mapping[str, Shape],
    start: Any,
    named: Collection[str],
) -> tuple[list[Node], dict[str, Shape], dict[str, Shape]]:
    """Graphs in matrix notation with their meaning settled; the shapes that were declared, by any
    means; and those of all the arrays of variables."""
    in_start = shapes_in(start)
    of_matrices, sizes = sizes_of(
        reading.symbols, {**in_start, **declared} | params.shapes, params.given
    )
    params.add_sizes(sizes)
    params.require_shapes({**declared, **of_matrices})
    params.refuse_masks(walk(parts))
    whole = used_whole(parts, in_start | params.shapes) & in_start.keys()
    declared = {**{name: in_start[name] for name in whole}, **declared}
    own = {n: shape for n, shape in (declared | of_matrices).items() if n not in params.given}
    unnamed = () if isinstance(start, Mapping | None) else to_numbers(start, "the start").shape
    check = Shapes(parts, reading.places or {}, own | params.shapes, params.values, named)
    parts, inferred = check.resolve(() if any(own.values()) else unnamed)
    return parts, declared, {name: shape for name, shape in (own | inferred).items() if shape}


def require_names(
    keyword: str, names: Iterable[str], parts: Sequence[Node], others: Iterable[str]
) -> None:
    """Refuse a name that is neither in the graphs nor among the `others`."""
    known = {node.data for node in symbols(parts)}
    known |= {*map(stem, known), *others}
    for name in (name for name in names if name not in known):
        hint = suggestion(name, sorted(known)[:1000])
        raise ValueError(f"{keyword} names {shorten(name, 40)}, which is not in the formula{hint}")


class Resolved:
    """Some graphs that share their names. Sums over an `oriented` index came from sympy.

    `shapes` are those of the arrays of variables. If they are all short, the graphs are written
    out, and there is no `data`.
    """

    def __init__(
        self,
        parts: Sequence[Node],
        params: ParamValues,
        shapes: Mapping[str, Shape],
        oriented: Container[str],
    ) -> None:
        self._nodes, self._shapes = walk(parts), shapes
        used = {node.op for node in self._nodes}
        if params.values or params.arrays:
            params.require_used(self._nodes)
        self.parts = substitute(parts, params.values) if params.values else [*parts]
        self.unlowered = self.parts[0]
        self.shapes: list[Shape] = [()] * len(parts)
        self.data: Data | None = None
        self._spans: Mapping[str, tuple[range, ...]] = {}
        if (
            params.arrays
            or shapes
            or SUM in used
            or ELEMENT in used
            or not used.isdisjoint(notation.OPS)
        ):
            self._lower(Lowering({**params.shapes, **shapes}, params.arrays, oriented))
            used.update(MAY_CANCEL)
        if not used.isdisjoint(MAY_CANCEL):
            self.parts = without_false_kinks(self.parts)
        if self.parts != parts:
            self._nodes = walk(self.parts)

    def _lower(self, lowering: Lowering) -> None:
        found = lowering.lower(self.parts)
        self.parts = [tensor.node for tensor in found]
        self.shapes = [() if tensor.is_number else tensor.shape for tensor in found]
        if self.shapes[0]:
            raise ValueError(f"a formula is one number, not {found[0]}; give each array an index")
        self._spans, self.data = lowering.spans, lowering.data
        lengths = [length_written_out([part]) for part in self.parts]
        lengths += map(math.prod, self._shapes.values())
        spanned = sum(math.prod(map(len, span)) for span in self._spans.values())
        if max(lengths) <= SHORT_SUMS and not any(self.shapes) and spanned <= _MOST_NAMES:
            self.parts = [write_out(part, lowering.data, SHORT_SUMS)[0] for part in self.parts]
            self.data = None

    def layout(self, order: Sequence[str] | None, assumptions: Mapping[str, Assumption]) -> Layout:
        """The variables. An `order` must name all those of the first graph."""
        names = {node.data for node in self._nodes if node.op is SYMBOL}
        blocks = {name: tuple(map(range, shape)) for name, shape in self._shapes.items()}
        names -= self.data.arrays.keys() if self.data else set()
        for name, span in self._spans.items():
            if self.data or len(span) > 1:
                blocks[name] = span
            else:
                names |= {element_name(name, [k]) for k in span[0]}
        if blocks:
            names = {name for name in names if stem(name) not in blocks} | blocks.keys()
        partial = len(self.parts) > 1
        ordered = natural_order(names) if order is None else _in_order(names, order, partial)
        return Layout(((name, blocks.get(name)) for name in ordered), assumptions, self._shapes)


def _in_order(names: set[str], order: Sequence[str], partial: bool) -> list[str]:
    """`order`, with "x" standing for every x[k]. It must cover `names` unless it is `partial`."""
    groups: dict[str, list[str]] = {}
    for name in natural_order(names - set(order)):
        groups.setdefault((split_name(name) or (name,))[0], []).append(name)
    ordered = [found for name in order for found in groups.pop(name, [name])]
    left_out = [name for group in groups.values() for name in group]
    if left_out and not partial:
        raise ValueError(
            f"the formula uses {show_list(left_out)}, which is not among its variables "
            f"({show_list(order)}); list it there, or fix its value in params"
        )
    return ordered + left_out
