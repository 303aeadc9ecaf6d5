"""From graphs as read to ones in variables only: params put in, arrays lowered, names in order."""

import math
from collections.abc import Container, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from symgd.arithmetic.arrays import Data
from symgd.assumptions import Assumption
from symgd.graph import notation
from symgd.graph.elements import element_name, length_written_out, split_name, stem, write_out
from symgd.graph.indices import Shape
from symgd.graph.kinks import MAY_CANCEL, without_false_kinks
from symgd.graph.nodes import SYMBOL, Node, number, substitute, symbol, walk
from symgd.graph.ops import ELEMENT, SUM
from symgd.graph.tensors import describe
from symgd.reading.lowering import Lowering
from symgd.report import shorten, show_list, suggestion
from symgd.variables import Layout, natural_order, to_numbers

SHORT_SUMS = 400  # nodes; shorter than this, a formula is quicker written out than with indices
_COPIED = 100_000  # elements; a larger array is the caller's own
_MOST_NAMES = 10**6  # where each variable is a node of its own


class Constants:
    """The params as `values` to put in for symbols, and as `arrays`, dense or sparse."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.values: dict[Node, Node] = {}
        self.arrays: dict[str, Any] = {}
        self._sizes: set[str] = set()
        for name, value in given.items():
            numbers = _numbers(value, f"{name} in params")
            if numbers.ndim:
                self.arrays[name] = numbers
            elif hasattr(value, "denominator"):
                exact = Fraction(int(value.numerator), int(value.denominator))
                self.values[symbol(name)] = number(exact)
            else:
                self.values[symbol(name)] = number(float(numbers))
        self.shapes: dict[str, Shape] = {name: a.shape for name, a in self.arrays.items()}

    def add_sizes(self, sizes: Mapping[str, int]) -> None:
        """The letters that are sizes of matrices. The formula need not use them."""
        self.values |= {symbol(name): number(size) for name, size in sizes.items()}
        self._sizes = set(sizes)

    def require_shapes(self, declared: Mapping[str, Shape]) -> None:
        """Give each array any shape that was declared for it, if that only adds an axis of one."""
        for name, shape in declared.items():
            own = self.shapes.get(name, () if symbol(name) in self.values else shape)
            if [size for size in own if size > 1] != [size for size in shape if size > 1]:
                raise ValueError(f"{name} is {describe(shape)}, but params has {describe(own)}")
            if name in self.arrays:
                self.arrays[name], self.shapes[name] = self.arrays[name].reshape(shape), shape

    def require_used(self, nodes: Sequence[Node]) -> None:
        names = {node.data for node in nodes if node.op is SYMBOL}
        used = names | {*map(stem, names)} | self._sizes
        for name in [*(node.data for node in self.values), *self.arrays]:
            if name not in used:
                hint = suggestion(name, sorted(names)[:1000])
                raise ValueError(
                    f"params gives {shorten(name, 40)}, which is not in the formula{hint}"
                )


def _numbers(value: Any, role: str) -> Any:
    if hasattr(value, "tocoo"):
        numbers = value.tocsr().tocoo()  # in order, and with no entry twice
        entries = to_numbers(numbers.data, role)
    else:
        numbers = entries = to_numbers(value, role)
        if numbers.ndim and numbers.size <= _COPIED:
            numbers = np.array(numbers, order="C")
    with np.errstate(all="ignore"):
        if not (math.isfinite(entries.sum()) or np.isfinite(entries).all()):
            raise ValueError(f"{role} must be a finite number, or an array of them")
    if 0 in numbers.shape:
        raise ValueError(f"{role} is empty")
    return numbers


class Resolved:
    """Some graphs that share their names. Sums over an `oriented` index came from sympy.

    `shapes` are those of the arrays of variables. If they are all short, the graphs are written
    out, and there is no `data`.
    """

    def __init__(
        self,
        parts: Sequence[Node],
        params: Constants,
        shapes: Mapping[str, Shape],
        oriented: Container[str],
    ) -> None:
        self._nodes, self._shapes = walk(parts), shapes
        used = {node.op for node in self._nodes}
        if params.values or params.arrays:
            params.require_used(self._nodes)
        self.parts = substitute(parts, params.values) if params.values else [*parts]
        self.lowered = self.parts[0], Data({}, {})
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
        self.lowered = self.parts[0], lowering.data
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
