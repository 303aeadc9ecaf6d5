"""Graphs as a vector function, and its Jacobian in three forms: dense, sparse and as products."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.patterns import ArrayPattern, Pattern, scalar_pattern
from symgd.arithmetic.plans import memory, require_room
from symgd.arithmetic.programs import NUMPY_STEP, PYTHON_STEP
from symgd.arithmetic.rows import Rows
from symgd.arithmetic.signature import Signature
from symgd.graph.contractions import CONTRACT, contracted
from symgd.graph.derivatives import pullback
from symgd.graph.indices import BATCH, Axes, array, count, space, total
from symgd.graph.nodes import ZERO, Index, Node, walk
from symgd.graph.sparsity import sparse_derivatives
from symgd.graph.structure import dependents

_BATCH_ELEMENTS = 2**24  # in the largest array of a batch of products
# Measured costs in nanoseconds: of a pass over arrays, of an op on one element, of a term in a
# product with one vector and with many, and of a sparse entry.
_PASS, _ELEMENT, _TERM, _TERM_OF_MANY, _ENTRY = 20_000, 0.4, 0.3, 0.04, 10
_BUILDING = 300  # a step of a graph, shared among the dozen calls of a short solve


class Jacobian:
    """The derivatives of `outputs`, which have one row for each element over their `axes`.

    If they are themselves a gradient, `value` is the function that they come from.
    """

    def __init__(
        self,
        of: Signature,
        outputs: Sequence[Node],
        axes: Sequence[Axes],
        value: Node | None = None,
    ) -> None:
        self._of, self._outputs, self._axes = of, outputs, axes
        self._symmetric, self._value = value is not None, ZERO if value is None else value
        self.rows = sum(map(count, axes))

    @cached_property
    def values(self) -> Callable[[Array], Any]:
        return self._of.program(self._outputs, self._axes)

    def dense(self, x: Array) -> Array:
        """The gradients of the outputs, as rows."""
        if not self.is_sparse:
            matrix = self._by_products(x)
            return matrix / 2 + matrix.T / 2 if self._symmetric else matrix
        require_room(shape := (self.rows, self._of.size), "the matrix of derivatives")
        (rows, columns, values), matrix = self.pattern, np.zeros(shape)
        matrix[rows, columns] = values(x)
        return matrix

    def sparse(self, x: Array) -> Any:
        """The same as SciPy's `csr_array`."""
        from scipy.sparse import csr_array

        shape = self.rows, self._of.size
        return csr_array((self.pattern.values(x), *self._layout), shape, copy=True)

    @cached_property
    def _layout(self) -> tuple[Any, Any]:
        return self.pattern.columns, np.searchsorted(self.pattern.rows, np.arange(self.rows + 1))

    @cached_property
    def pattern(self) -> Pattern:
        """The entries: all of them, unless it is cheaper to find them one by one."""
        if not self.is_sparse:
            require_room((self.rows, self._of.size), "the matrix of derivatives")
            rows, columns = np.divmod(np.arange(self.rows * self._of.size), self._of.size)
            return Pattern(rows, columns, lambda x: self.dense(x).ravel())
        if self._on_arrays:
            return self._on_arrays.built()
        return scalar_pattern(self._of, self._outputs, self._value, self._symmetric)

    @cached_property
    def is_sparse(self) -> bool:
        if self._of.data is None and not (self._symmetric and self.rows > 6):
            return True
        return self.costs[1] < self.costs[2]

    @cached_property
    def costs(self) -> tuple[float, float, float]:
        """About how many nanoseconds the values take, the sparse matrix, and the dense one."""
        of, short = self._of, min(self.rows, self._of.size)
        if of.data is None:
            users = {node: 1 << k for k, node in enumerate(self._outputs)}
            for node in reversed(order := walk(self._outputs)):
                for arg in node.args:
                    users[arg] = users.get(arg, 0) | users[node]
            swept = sum(users[node].bit_count() for node in order if node.args)
            dense: float = len(order) * (NUMPY_STEP + _BUILDING + short)
            return PYTHON_STEP * len(order), swept * (PYTHON_STEP + _BUILDING) / 2, dense
        moving = dependents(walk(contracted(self._outputs)), of.inputs)
        terms = sum(count(space(node)) for node in moving if node.op is CONTRACT)
        elements = sum(count(space(node)) for node in moving) - terms
        one = _PASS + _TERM * terms + _ELEMENT * elements
        dense = one + short * (_TERM_OF_MANY * terms + 2 * _ELEMENT * elements)
        sparse = one + _ENTRY * self._on_arrays.products if self._on_arrays else math.inf
        return one, sparse, dense if 32 * self.rows * of.size < memory() else math.inf

    @cached_property
    def _on_arrays(self) -> ArrayPattern | None:
        outputs = [*zip(self._outputs, self._axes, strict=True)]
        entries = self._of.data and sparse_derivatives(outputs, self._of.inputs)
        return ArrayPattern(self._of, self._axes, self._value, *entries) if entries else None

    @cached_property
    def weighted_hessian(self) -> "Jacobian":
        """That of a weighted sum of the outputs. Its argument is x followed by the weights."""
        of, (weights, found) = self._of, self._pullback
        return Jacobian(Signature(of.inputs, of.parameters, of.data, weights), found, of.axes, ZERO)

    def pulled_back(self, x: Array, weights: Array) -> Array:
        """The weights times the Jacobian, without forming it."""
        return np.asarray(self._product(x, weights)[1:])

    @cached_property
    def _product(self) -> Callable[[Array, Array], Any]:
        seeds, found = self._pullback
        return self._of.program([self._value, *found], [(), *self._of.axes], seeds)

    @cached_property
    def _pullback(self) -> tuple[list[Node], list[Node]]:
        name = "#direction" if self._symmetric else "#weight"
        return _pullback(self._outputs, self._axes, self._of.inputs, name)

    def _by_products(self, x: Array) -> Array:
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
        return Rows([*of.given, *of.parameters], seeds, [self._value, *found], fates, of.size)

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
