"""From a graph as read to one in variables only: params put in, sums sorted out, names in order."""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.assumptions import Assumption
from symgd.graph.kinks import MAY_CANCEL, without_false_kinks
from symgd.graph.nodes import SYMBOL, Node, number, substitute, symbol, walk
from symgd.graph.ops import ELEMENT, SUM
from symgd.graph.sums import TooLong, element, free_symbols, separate, split_name, write_out
from symgd.looped import LONGEST_FLAT, element_indices, leaves
from symgd.report import shorten, show_list, suggestion
from symgd.variables import Layout, natural_order, to_numbers

MOST_VARIABLES = 10**8
_SHORT_SUMS = 600  # nodes; sums shorter than this are quicker written out than as loops
_MOST_NAMES = 10**6  # where each variable is a node of its own


class Resolved:
    """Some graphs that share their names. Sums over an `oriented` index came from sympy."""

    def __init__(
        self, parts: Sequence[Node], params: Mapping[str, Any], oriented: Container[str]
    ) -> None:
        nodes = walk(parts)
        values, self.arrays = _split_params(params, nodes)
        self.indexed = any(node.op is SUM or node.op is ELEMENT for node in nodes)
        self.parts = substitute(parts, values) if values else list(parts)
        if self.indexed:
            self.parts = [_sort_out_sums(part, self.arrays, oriented) for part in self.parts]
        self._nodes = walk(self.parts) if values or self.indexed else nodes
        used = {node.op for node in self._nodes}
        self.looped = SUM in used
        if not used.isdisjoint(MAY_CANCEL):
            self.parts = without_false_kinks(self.parts)
            self._nodes = walk(self.parts)

    def layout(self, order: Sequence[str] | None, assumptions: Mapping[str, Assumption]) -> Layout:
        """The variables. An `order` must name all those of the first graph."""
        if self.looped:
            names = {node.data for part in self.parts for node in free_symbols(part)}
        else:
            names = {node.data for node in self._nodes if node.op is SYMBOL}
        spans = self._spans(names) if self.indexed else {}
        for name in names & (spans.keys() | self.arrays.keys()):
            raise ValueError(f"{name} is an array, so it needs an index, as in {name}[0]")
        if self.looped:
            names = {name for name in names if not split_name(name)} | spans.keys()
        else:
            names |= {f"{name}[{k}]" for name, span in spans.items() for k in span}
        partial = len(self.parts) > 1
        ordered = natural_order(names) if order is None else _in_order(names, order, partial)
        return Layout(((name, spans.get(name)) for name in ordered), assumptions)

    def _spans(self, names: set[str]) -> dict[str, range]:
        """For each array of variables, the indices from the lowest to the highest that is used."""
        used = [parts for name in names if (parts := split_name(name))]
        for total in (node for node in self._nodes if node.op is SUM):
            for leaf in (node for node in leaves(total.args[0]) if node.op is ELEMENT):
                where, name = element_indices(total, leaf, self.arrays), leaf.args[0].data
                ends = (where.start, where.stop - 1) if isinstance(where, slice) else where
                if name not in self.arrays:
                    used += [(name, int(np.min(ends))), (name, int(np.max(ends)))]
        spans: dict[str, range] = {}
        for name, k in used:
            span = spans.get(name, range(k, k + 1))
            spans[name] = span = range(min(span.start, k), max(span.stop, k + 1))
            if span.stop - span.start > (MOST_VARIABLES if self.looped else _MOST_NAMES):
                raise ValueError(f"{name}[{span[0]}] to {name}[{span[-1]}] are too many variables")
        return spans


def _sort_out_sums(root: Node, arrays: Mapping[str, Array], oriented: Container[str]) -> Node:
    with suppress(TooLong):
        return write_out(root, arrays, _SHORT_SUMS, oriented)
    return separate(root, arrays, LONGEST_FLAT, oriented)


def _split_params(
    params: Mapping[str, Any], nodes: Sequence[Node]
) -> tuple[dict[Node, Node], dict[str, Array]]:
    """The numbers to put in for symbols, and the arrays."""
    values, arrays = {}, {}
    names = {node.data for node in nodes if node.op is SYMBOL} if params else set()
    elements = {name: parts for name in names if (parts := split_name(name))}
    for name, value in params.items():
        if name not in names and all(array != name for array, _ in elements.values()):
            hint = suggestion(name, sorted(names)[:1000])
            raise ValueError(f"params gives {shorten(name, 40)}, which is not in the formula{hint}")
        numbers = to_numbers(value, f"{name} in params")
        if numbers.ndim > 1 or not np.isfinite(numbers).all():
            raise ValueError(f"{name} in params must be a finite number, or a flat array of them")
        if numbers.ndim:
            arrays[name] = np.array(numbers)
        elif hasattr(value, "denominator"):
            values[symbol(name)] = number(Fraction(int(value.numerator), int(value.denominator)))
        else:
            values[symbol(name)] = number(float(numbers))
    for name, (array, index) in elements.items():
        if array in arrays:
            values[symbol(name)] = element(array, index, arrays)
    return values, arrays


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
