"""The names of an array's elements, and graphs with indices written out in them."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial, reduce
from typing import Any, Protocol

import numpy as np

from symgd.graph import ops
from symgd.graph.indices import (
    COFACTORS,
    DET,
    INDEX,
    LARGEST,
    LOAD,
    LOGDET,
    LOGSUMEXP,
    OF_SQUARES,
    SCATTER,
    TOTAL,
    Axes,
    arranged,
    axes_of,
    positions_of,
    sizes,
    space,
)
from symgd.graph.nodes import ADD, DIV, LOG, MUL, ONE, SUB, ZERO, Node, Op, fold, make, number, walk
from symgd.graph.structure import operations

_ELEMENT = re.compile(r"(.+?)((?:\[\d+\])+)")
_JOINING = {TOTAL: ADD, LARGEST: ops.MAX, LOGSUMEXP: ops.LOGADDEXP}


class TooLong(ValueError):
    """Written out, the graph would pass the limit."""


class Elements(Protocol):
    def element(self, name: str, place: Sequence[int]) -> Node:
        """One element of an input: a number if it is data, else a variable."""

    def value(self, node: Node, wanted: Axes) -> Any:
        """The value of a part that uses no variable."""


def element_name(name: str, place: Iterable[int]) -> str:
    return name + "".join(f"[{k}]" for k in place)


def split_name(name: str) -> tuple[str, tuple[int, ...]] | None:
    """("W", (3, 0)) for "W[3][0]"."""
    match = _ELEMENT.fullmatch(name) if name.endswith("]") else None
    return (match[1], tuple(map(int, match[2][1:-1].split("][")))) if match else None


def stem(name: str) -> str:
    """The name of an element's array, as x is for x[3]. Any other name stays."""
    return name.partition("[")[0]


def length_written_out(roots: Sequence[Node]) -> int:
    """About how many nodes writing out would add."""
    squares = [node.args[1].data.size for node in walk(roots) if node.op in OF_SQUARES]
    return operations(roots) + sum(size**2 * 2 ** min(size, 64) for size in squares)


def write_out(root: Node, given: Elements, limit: int, wanted: Axes = ()) -> list[Node]:
    """The elements of `root` with no indices left, if that adds fewer than `limit` nodes."""
    if length_written_out([root]) > limit:
        raise TooLong("the sums and arrays in this formula are too long to write out term by term")
    return list(np.broadcast_to(_Writer(given, root).along(root, wanted), sizes(wanted)).flat)


class _Writer:
    """Holds for each node a NumPy array of nodes, with an axis for each free index."""

    def __init__(self, given: Elements, root: Node) -> None:
        self._given, self._arrays = given, dict[Node, Any]()
        for node in walk([root]):
            if node.args:
                self._arrays[node] = np.asarray(self._written(node), object)

    def along(self, node: Node, wanted: Axes) -> Any:
        if not node.args:
            return np.asarray(self._leaf(node, [*map(partial(_counting, wanted), axes_of(node))]))
        return arranged(self._arrays[node], sorted(node.free), wanted)

    def _leaf(self, node: Node, places: Sequence[Any]) -> Any:
        if node.op is INDEX:
            return np.frompyfunc(number, 1, 1)(*places)
        if not places:
            return np.array(node, object)
        return _each(lambda *place: self._given.element(node.data, place), places)

    def _written(self, node: Node) -> Any:
        op, first, order = node.op, node.args[0], sorted(space(node))
        if not op.free:
            build = partial(_step, op, bool(node.free))
            return _each(build, [self.along(arg, order) for arg in node.args])
        if op is LOAD:
            places = self._places(node, axes_of(first), order)
            found = (
                self.along(first, axes_of(first))[*places]
                if first.args
                else self._leaf(first, places)
            )
            return np.broadcast_to(np.asarray(found, object), sizes(order))
        if op is SCATTER:
            target = np.full(sizes(sorted(node.free)), ZERO, object)
            places = self._places(node, sorted(node.free), order)
            for term, *at in np.broadcast(self.along(first, order), *places):
                target[*at] = term if target[*at] is ZERO else ADD(target[*at], term)
            return target
        own = [index.data for index in node.args[1:]]
        order = [*sorted(node.free - {*own}), *own]
        terms = np.broadcast_to(self.along(first, order), sizes(order))
        found = np.empty(terms.shape if op.adjoint else terms.shape[: -len(own)], object)
        for place in np.ndindex(terms.shape[: -len(own)]):
            some = terms[place]
            found[place] = (
                reduce(_JOINING[op], some.flat) if op in _JOINING else _by_minors(op, some)
            )
        return arranged(found, order[: found.ndim], sorted(node.free))

    def _places(self, node: Node, indices: Axes, order: Axes) -> list[Any]:
        positions = positions_of(node)
        return [self._given.value(positions[index], order).astype(int) for index in indices]


def _counting(wanted: Axes, index: Any) -> Any:
    return arranged(np.arange(index.size), [index], wanted)


def _each(function: Callable[..., Node], arrays: Sequence[Any]) -> Any:
    together = np.broadcast(*arrays)
    found = np.empty(together.size, object)
    found[:] = [function(*args) for args in together]
    return found.reshape(together.shape)


def _step(op: Op, indexed: bool, *args: Node) -> Node:
    exact = fold(op, args) if indexed else None
    return make(op, args) if exact is None else exact


def _by_minors(op: Op, matrix: Any) -> Any:
    """A determinant or an inverse, by Laplace's expansion."""

    @cache
    def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> Node:
        if len(rows) <= 1:
            return matrix[rows[0], columns[0]] if rows else ONE
        terms = [MUL(matrix[rows[0], k], minor(rows[1:], _without(columns, k))) for k in columns]
        for k in range(1, len(terms)):
            terms[0] = (SUB if k % 2 else ADD)(terms[0], terms[k])
        return terms[0]

    every = tuple(range(len(matrix)))
    determinant = minor(every, every)
    if op is DET or op is LOGDET:
        return determinant if op is DET else LOG(determinant)
    cofactors = [
        [(-1) ** (j + k) * minor(_without(every, j), _without(every, k)) for k in every]
        for j in every
    ]
    if op is COFACTORS:
        return cofactors
    return [[DIV(row[k], determinant) for row in cofactors] for k in every]


def _without(places: tuple[int, ...], k: int) -> tuple[int, ...]:
    return tuple(place for place in places if place != k)
