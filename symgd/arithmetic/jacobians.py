"""Graphs as a vector function, and its Jacobian in three forms: dense, sparse and as products."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np

from symgd.arithmetic.arrays import Data
from symgd.arithmetic.floats import Array
from symgd.arithmetic.plans import require_room
from symgd.arithmetic.programs import Program
from symgd.arithmetic.row_blocks import array_program
from symgd.arithmetic.rows import Rows
from symgd.graph.derivatives import gradient, pullback
from symgd.graph.indices import BATCH, Axes, array, axes_of, count, sizes, total
from symgd.graph.nodes import ZERO, Index, Node, walk
from symgd.graph.sparsity import Entries, sparse_derivatives

_NOTHING = np.empty(0)
_BATCH_ELEMENTS = 2**24  # in the largest array of a batch of products


class Signature:
    """The inputs that make up x, and what else a graph may read. Indices need `data`."""

    def __init__(
        self, inputs: Sequence[Node], parameters: Mapping[Node, Any], data: Data | None
    ) -> None:
        self.inputs, self.parameters, self.data = inputs, parameters, data
        self.axes: Sequence[Axes] = [*map(axes_of, inputs)] if data else [()] * len(inputs)
        self.size = sum(map(count, self.axes)) if data else len(inputs)

    def program(
        self, outputs: Sequence[Node], axes: Sequence[Axes] | None = None, more: Sequence[Node] = ()
    ) -> Callable[..., Any]:
        """The function from x, and a vector for any `more` inputs, to the outputs end to end."""
        parameters = self.parameters.values()
        if self.data is None:
            run = Program([*self.inputs, *self.parameters, *more], outputs, self.size)
            return lambda x, v=_NOTHING: run([*x.tolist(), *parameters, *v.tolist()])
        groups = [self.inputs, [*self.parameters, *more]]
        shaped = list(zip(outputs, axes or map(axes_of, outputs), strict=True))
        on_arrays = array_program(groups if groups[1] else groups[:1], shaped, self.data)
        if not parameters:
            return on_arrays
        return lambda x, v=_NOTHING: on_arrays(x, np.concatenate([*map(np.ravel, parameters), v]))


class Jacobian:
    """The derivatives of `outputs`, which have one row for each element over their `axes`.

    If they are themselves derivatives, `value` is the function that they come from.
    """

    def __init__(
        self, of: Signature, outputs: Sequence[Node], axes: Sequence[Axes], value: Node = ZERO
    ) -> None:
        self._of, self._outputs, self._axes, self._value = of, outputs, axes, value
        self.rows = sum(map(count, axes))

    @cached_property
    def values(self) -> Callable[[Array], Any]:
        return self._of.program(self._outputs, self._axes)

    def dense(self, x: Array) -> tuple[Array, Array]:
        """The values, and their gradients as rows."""
        if self._of.data:
            return self.values(x), self.by_products(x)
        table = np.array(self._by_rows(x)).reshape(self.rows, -1)
        return table[:, 0], table[:, 1:]

    @cached_property
    def _by_rows(self) -> Callable[[Array], Any]:
        inputs = self._of.inputs
        return self._of.program([n for y in self._outputs for n in (y, *gradient(y, inputs))])

    def pulled_back(self, x: Array, weights: Array) -> Array:
        """The weights times the Jacobian, without forming it."""
        return np.asarray(self._product(x, weights)[1:])

    @cached_property
    def _product(self) -> Callable[[Array, Array], Any]:
        seeds, found = self._pullback
        return self._of.program([self._value, *found], [(), *self._of.axes], seeds)

    @cached_property
    def _pullback(self) -> tuple[list[Node], list[Node]]:
        return _pullback(self._outputs, self._axes, self._of.inputs, "#weight")

    def by_products(self, x: Array) -> Array:
        """The whole matrix, from its products with many columns of the identity at once."""
        require_room((self.rows, self._of.size), "the matrix of derivatives")
        if self._of.data is None:
            products = np.empty((self._of.size + 1, self.rows))
            scalars = [*x.tolist(), *self._of.parameters.values()]
            self._on_rows(scalars, list(np.eye(self.rows)), list(products), rows=self.rows)
            return products[1:].T
        short, (width, run) = min(self.rows, self._of.size), self._batches
        blocks = [
            run(x, np.eye(short, width, -first).ravel())[1:].reshape(-1, width)
            for first in range(0, short, width)
        ]
        matrix = (np.hstack(blocks) if blocks[1:] else blocks[0])[:, :short]
        return matrix if self.rows > self._of.size else matrix.T

    @cached_property
    def _on_rows(self) -> Rows:
        of, (seeds, found) = self._of, self._pullback
        fates: Any = ["store"] * (len(found) + 1)
        return Rows([*of.inputs, *of.parameters], seeds, [self._value, *found], fates, of.size)

    @cached_property
    def _batches(self) -> tuple[int, Callable[[Array, Array], Array]]:
        of, short = self._of, min(self.rows, self._of.size)
        steps = (
            count(node.free) for node in walk(self._outputs) if node.op.free and node.args[0].args
        )
        largest = max(self.rows, of.size, *steps)
        width = math.ceil(short / math.ceil(short * largest / _BATCH_ELEMENTS))
        batch = Index(width, BATCH)
        if self.rows > of.size:  # the pullback of the pullback is the product from the right
            weights, first = self._pullback
            (seeds, found), axes = _pullback(first, of.axes, weights, "#way", batch), self._axes
        else:
            seeds, found = _pullback(self._outputs, self._axes, of.inputs, "#way", batch)
            axes = of.axes
        return width, of.program([self._value, *found], [(), *((*a, batch) for a in axes)], seeds)

    @cached_property
    def _entries(self) -> tuple[list[list[Entries]], dict[Node, list[Entries]]] | None:
        return sparse_derivatives([*zip(self._outputs, self._axes, strict=True)], self._of.inputs)

    def sparse(self, x: Array) -> Any:
        """The matrix as SciPy's `csr_array`. Across an inner sum, it takes the chain rule."""
        from scipy.sparse import csr_array, eye_array, vstack

        if self._entries is None:
            return csr_array(self.by_products(x))
        values, n = self._entry_values(x), self._of.size
        known = dict[Node, Any]()
        for node, (rows, columns, part), sources in self._pattern:
            height = self.rows if node is None else count(node.free)
            width = n + sum(count(source.free) for source in sources)
            matrix = csr_array((values[part], (rows, columns)), (height, width))
            if sources:
                chained = vstack([eye_array(n), *map(known.get, sources)], format="csr")
                most = min(int(np.diff(chained.indptr)[matrix.indices].sum()), height * n)
                require_room([2 * most], "the sparse derivatives")
                matrix = matrix @ chained
            known[node] = matrix
        return matrix

    @cached_property
    def _entry_values(self) -> Callable[[Array], Array]:
        assert self._entries
        outer, inner = self._entries
        entries = [*chain(*inner.values(), *outer)]
        require_room([sum(4 * count(some.within) for some in entries)], "the sparse derivatives")
        outputs = [self._value, *(some.value for some in entries)]
        run = self._of.program(outputs, [(), *(sorted(some.within) for some in entries)])
        return lambda x: np.asarray(run(x)[1:])

    @cached_property
    def _pattern(self) -> list[tuple[Any, tuple[Any, Any, slice], list[Node]]]:
        """For each inner array and then for the outputs: the places of its entries, which of the
        values they are, and the inner arrays whose elements have the columns past those of x."""
        assert self._entries
        (outer, inner), of, found, done = self._entries, self._of, [], 0
        data, starts = of.data or Data({}, {}), accumulate(map(count, self._axes), initial=0)
        groups: dict[Any, Any] = {node: [(0, some)] for node, some in inner.items()}
        for node, parts in (groups | {None: [*zip(starts, outer, strict=False)]}).items():
            entries = [(start, some) for start, many in parts for some in many]
            sources = [*dict.fromkeys(e.source for _, e in entries if e.source in inner)]
            blocks = [*of.inputs, *sources]
            ends = accumulate((count(block.free) for block in blocks), initial=0)
            offsets = dict(zip(blocks, ends, strict=False))
            rows = _places(data, [(start, e.row, e) for start, e in entries])
            columns = _places(data, [(offsets[e.source], e.column, e) for _, e in entries])
            found.append((node, (rows, columns, slice(done, done := done + len(rows))), sources))
        return found


def _places(data: Data, parts: Sequence[tuple[int, Node, Entries]]) -> Any:
    found = [np.empty(0)]
    for offset, place, entries in parts:
        order = sorted(entries.within)
        found.append(np.broadcast_to(offset + data.value(place, order), sizes(order)).ravel())
    return np.concatenate(found).astype(np.intp)


def _pullback(
    outputs: Sequence[Node], axes: Sequence[Axes], inputs: Sequence[Node], name: str, *batch: Index
) -> tuple[list[Node], list[Node]]:
    """An input that weighs each output, and the gradient of the weighted sum."""
    seeds = [array(f"{name}{k}", [*own, *batch]) for k, own in enumerate(axes)]
    weighted = [
        (node, total(seed, {*own} - node.free) if own else seed)
        for node, seed, own in zip(outputs, seeds, axes, strict=True)
    ]
    return seeds, pullback(weighted, inputs)
