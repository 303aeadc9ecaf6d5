"""Indexed sums: their limits, the elements they read, and writing short ones out."""

import re
from collections.abc import Container, Mapping
from typing import Any

from symgd.graph.nodes import (
    ADD,
    NEG,
    NUMBER,
    SYMBOL,
    ZERO,
    Node,
    fold,
    number,
    rebuild,
    rewrite,
    symbol,
    walk,
)
from symgd.graph.ops import ELEMENT, SUM
from symgd.graph.printing import to_text

MOST_TERMS = 10**8
_INDEXED_NAME = re.compile(r"(.+)\[(\d+)\]")


class TooLong(ValueError):
    """Written out, the sums would pass the limit."""


def split_name(name: str) -> tuple[str, int] | None:
    """("x", 3) for "x[3]"."""
    match = _INDEXED_NAME.fullmatch(name) if name.endswith("]") else None
    return (match[1], int(match[2])) if match else None


def stem(name: str) -> str:
    """The name of an element's array, as x is for x[3]. Any other name stays."""
    return name.partition("[")[0]


def whole_number(node: Node, role: str) -> int:
    (value,) = rewrite([node], _fold)
    if value.op is not NUMBER or value.data.denominator != 1:
        hint = "" if value.constant else "; give its names values in params"
        raise ValueError(f"{role} must be a whole number, not {to_text(node)}{hint}")
    return int(value.data)


def _fold(node: Node, args: tuple[Node, ...]) -> Node:
    exact = fold(node.op, args)
    return rebuild(node, args) if exact is None else exact


def indices(total: Node) -> range:
    """The values that the index of a SUM takes."""
    first, last = (whole_number(limit, "the limit of a sum") for limit in total.args[2:])
    if last - first >= MOST_TERMS:
        raise ValueError(f"a sum may have {MOST_TERMS:,} terms at most")
    return range(first, max(first, last + 1))


def check_index(name: str, index: int, arrays: Mapping[str, Any]) -> None:
    if index < 0:
        raise ValueError(f"{name}[{index}] is out of range: indices start at 0")
    if name in arrays and index >= len(arrays[name]):
        raise ValueError(f"{name}[{index}] is out of range: {name} has {len(arrays[name])} values")


def element(name: str, index: int, arrays: Mapping[str, Any]) -> Node:
    """One element: a number if it is among the given `arrays`, else a variable."""
    check_index(name, index, arrays)
    return number(float(arrays[name][index])) if name in arrays else symbol(f"{name}[{index}]")


def write_out(
    root: Node, arrays: Mapping[str, Any], limit: int, oriented: Container[str] = ()
) -> Node:
    """`root` with no sums or elements left, if that adds fewer than `limit` nodes.

    A sum over an `oriented` index follows sympy: reversed limits change its sign, as for an
    integral. Any other sum with reversed limits is empty.
    """
    return _Unroller(arrays, limit, oriented).unroll(root, {}, everything=True)


def separate(
    root: Node, arrays: Mapping[str, Any], limit: int, oriented: Container[str] = ()
) -> Node:
    """`root` with only those sums left that can run as loops: they use no index but their own."""
    return _Unroller(arrays, limit, oriented).unroll(root, {}, everything=False)


class _Unroller:
    def __init__(self, arrays: Mapping[str, Any], limit: int, oriented: Container[str]) -> None:
        self.arrays, self.left, self.oriented = arrays, limit, oriented

    def unroll(self, root: Node, bound: dict[Node, Node], everything: bool) -> Node:
        """`bound` maps each index in scope to its value, or to itself inside a loop."""
        totals = {node for node in walk([root]) if node.op is SUM}
        done = bound | {
            node: self._total(node, bound, everything)
            for node in walk([root], totals)
            if node.op is SUM
        }
        return rewrite([root], self._resolve, done)[0]

    def _resolve(self, node: Node, args: tuple[Node, ...]) -> Node:
        if node.op is ELEMENT and args[1].constant:
            name = args[0].data
            return element(name, whole_number(args[1], f"an index of {name}"), self.arrays)
        return rebuild(node, args)

    def _total(self, total: Node, bound: dict[Node, Node], everything: bool) -> Node:
        body, index, *limits = total.args
        total = SUM(body, index, *(self.unroll(limit, bound, True) for limit in limits))
        if index.data in self.oriented and (ends := indices(total)).stop == ends.start:
            after = whole_number(total.args[3], "the limit of a sum") + 1
            if after < ends.start:
                return NEG(self._total(SUM(body, index, after, ends.start - 1), bound, everything))
        inside = walk([body])
        uses_outer = any(bound.get(node) is node and node is not index for node in inside)
        inner_limits = [arg for node in inside if node.op is SUM for arg in node.args[2:]]
        if not (everything or uses_outer or index in set(walk(inner_limits))):
            return SUM(self.unroll(body, bound | {index: index}, False), *total.args[1:])
        self.left -= len(indices(total)) * len(inside)
        if self.left < 0:
            raise TooLong("the sums in this formula are too long to write out term by term")
        result = ZERO
        for k in indices(total):
            term = self.unroll(body, bound | {index: number(k)}, everything)
            result = term if result is ZERO else ADD(result, term)
        return result


def free_symbols(root: Node) -> list[Node]:
    """The symbols that are neither the index of a sum around them nor the name of an array."""
    stop = {node for node in walk([root]) if node.op is SUM or node.op is ELEMENT}
    found: dict[Node, None] = {}
    for node in walk([root], stop):
        if node.op is SYMBOL:
            found[node] = None
        elif node.op is ELEMENT:
            found |= dict.fromkeys(free_symbols(node.args[1]))
        elif node.op is SUM:
            body, index = node.args[:2]
            found |= {inner: None for inner in free_symbols(body) if inner is not index}
    return list(found)
