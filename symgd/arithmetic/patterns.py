"""A Jacobian entry by entry: where its entries lie, what they cost, and their values."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symgd.arithmetic.arrays import Data
from symgd.arithmetic.floats import Array
from symgd.arithmetic.plans import require_room
from symgd.arithmetic.signature import Signature
from symgd.graph.derivatives import gradient
from symgd.graph.indices import Axes, count, sizes
from symgd.graph.node_table import without_collection
from symgd.graph.nodes import ZERO, Node, walk
from symgd.graph.sparsity import Entries

Places: TypeAlias = NDArray[np.intp]


class Pattern(NamedTuple):
    """The entries that may be other than zero, row by row, and the function that gives them."""

    rows: Places
    columns: Places
    values: Callable[[Array], Array]


@without_collection
def scalar_pattern(of: Signature, outputs: Sequence[Node], value: Node, symmetric: bool) -> Pattern:
    """That of graphs with no indices. Of a symmetric matrix, only half is worked out."""
    position, entries = {node: k for k, node in enumerate(of.inputs)}, {}
    for row, output in enumerate(outputs):
        last = row if symmetric else of.size
        leaves = [node for node in walk([output]) if position.get(node, last + 1) <= last]
        for leaf, part in zip(leaves, gradient(output, leaves), strict=True):
            if part is not ZERO:
                entries[row, position[leaf]] = part
    distinct = {node: k for k, node in enumerate(dict.fromkeys([value, *entries.values()]))}
    if symmetric:
        entries |= {(column, row): part for (row, column), part in entries.items()}
    table = [(*place, distinct[entries[place]]) for place in sorted(entries)]
    (rows, columns, order), run = np.array(table, np.intp).reshape(-1, 3).T, of.program([*distinct])
    return Pattern(rows, columns, lambda x: np.array(run(x))[order])


class ArrayPattern:
    """That of graphs with indices. Across an inner sum, it takes the chain rule."""

    def __init__(
        self,
        of: Signature,
        axes: Sequence[Axes],
        value: Node,
        outer: list[list[Entries]],
        inner: dict[Node, list[Entries]],
    ) -> None:
        self._of, self._value, self._inner = of, value, inner
        starts = accumulate(map(count, axes), initial=0)
        # For each inner array and then for the outputs: its entries, each with its first row.
        self._stages = [[(0, some) for some in many] for many in inner.values()]
        self._stages += [
            [(k, some) for k, many in zip(starts, outer, strict=False) for some in many]
        ]

    @cached_property
    def products(self) -> float:
        """About how many numbers the chain rule adds up."""
        widths, found = dict[Node, float](), 0.0
        for node, stage in zip([*self._inner, ZERO], self._stages, strict=True):
            own = sum(count(e.within) * widths.get(e.source, 1) for _, e in stage)
            widths[node], found = min(self._of.size, own / count(node.free)), found + own
        return found

    def built(self) -> Pattern:
        of, n, entries = self._of, self._of.size, [e for _, e in chain(*self._stages)]
        require_room([8 * int(self.products)], "the sparse derivatives")
        outputs = [self._value, *(some.value for some in entries)]
        run = of.program(outputs, [(), *(sorted(some.within) for some in entries)])
        blocks = [*of.inputs, *self._inner]
        ends = accumulate((count(block.free) for block in blocks), initial=0)
        offsets, data = dict(zip(blocks, ends, strict=False)), of.data or Data({}, {})
        # The derivatives of the variables, which are ones, and below them those of each array.
        known_rows = known_columns = np.arange(n)
        steps, done = [], 1
        for node, stage in zip([*self._inner, ZERO], self._stages, strict=True):
            rows = _places(data, [(start, e.row, e) for start, e in stage])
            columns = _places(data, [(offsets[e.source], e.column, e) for _, e in stage])
            own: Any = slice(done, done := done + len(rows))
            other = None
            if any(e.source in self._inner for _, e in stage):
                pairs, other = _matches(columns, known_rows)
                own, rows, columns = own.start + pairs, rows[pairs], known_columns[other]
            places, merged = np.unique(rows * n + columns, return_inverse=True)
            rows, columns = np.divmod(places, n)
            steps.append((own, other, merged, len(places)))
            if node is not ZERO:
                known_rows = np.concatenate([known_rows, offsets[node] + rows])
                known_columns = np.concatenate([known_columns, columns])

        def values(x: Array) -> Array:
            partials, known = np.asarray(run(x)), [np.ones(n)]
            for own, other, merged, length in steps:
                terms = partials[own] if other is None else partials[own] * np.hstack(known)[other]
                known.append(sums(merged, terms, length))
            return known[-1]

        return Pattern(rows, columns, values)


def sums(places: Places, terms: Array, length: int) -> Array:
    """The terms added up by their places."""
    return np.bincount(places, terms, length).astype(float, copy=False)


def _matches(wanted: Places, ordered: Places) -> tuple[Places, Places]:
    """Every pair of places at which the two hold the same number."""
    first, end = (np.searchsorted(ordered, wanted, side) for side in ("left", "right"))
    pairs = np.repeat(np.arange(len(wanted)), end - first)
    return pairs, np.arange(len(pairs)) + (end - np.cumsum(end - first))[pairs]


def _places(data: Data, parts: Sequence[tuple[int, Node, Entries]]) -> Places:
    found = [np.empty(0)]
    for offset, place, entries in parts:
        order = sorted(entries.within)
        found.append(np.broadcast_to(offset + data.value(place, order), sizes(order)).ravel())
    return np.concatenate(found).astype(np.intp)
