"""One sum over the rows of a table, with a few variables: the loss of a fit."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.rows import Rows, shared_rows
from symgd.graph.derivatives import partials
from symgd.graph.nodes import Node

MOST_PARAMETERS = 200
LONG = 1 << 13  # rows; past this, passes and compiling are what a fit costs
FEW = 8  # variables, whose second derivatives add little to a pass
_PASSES_PER_COMPILE = 12
_REMEMBERED = 4

Key: TypeAlias = tuple[float, ...]  # the variables, then the parameters


class TableSum:
    """On a long table one kernel gives everything, until lighter ones are worth compiling."""

    def __init__(
        self,
        body: Node,
        inputs: Sequence[Node],
        parameters: Mapping[Node, float],
        columns: Mapping[Node, Array],
    ) -> None:
        self.body, self.inputs, self.parameters = body, inputs, parameters
        self.names, self.columns = tuple(columns), [*columns.values()]
        self.rows, self.size = len(self.columns[0]), len(inputs)
        self.known: dict[Key, Array] = {}  # the sums of `everything` at the latest points
        self._spare = _PASSES_PER_COMPILE if self.rows > LONG and self.size <= FEW else 0

    def key(self, x: Array) -> Key:
        return *x.tolist(), *self.parameters.values()

    def kernel(self, outputs: Sequence[Node], fate: Any = "sum") -> Rows:
        scalars, fates = (*self.inputs, *self.parameters), (fate,) * len(outputs)
        return shared_rows(scalars, self.names, tuple(outputs), fates, self.size)

    def run(self, kernel: Rows, x: Array) -> Array:
        return kernel(self.key(x), self.columns, rows=self.rows)

    def upper_partials(self, parts: Sequence[Node]) -> list[Node]:
        """The upper triangle of the matrix of the partials of `parts`."""
        return [node for k, part in enumerate(parts) for node in partials(part, self.inputs[k:])]

    @cached_property
    def _first(self) -> list[Node]:
        return [self.body, *partials(self.body, self.inputs)]

    @cached_property
    def _value(self) -> Rows:
        return self.kernel([self.body])

    @cached_property
    def _value_and_gradient(self) -> Rows:
        return self.kernel(self._first)

    @cached_property
    def _everything(self) -> Rows:
        return self.kernel([*self._first, *self.upper_partials(self._first[1:])])

    def _pass(self, x: Array) -> Array:
        return self.run(self._everything, x)

    def recall(self, x: Array) -> Array | None:
        return self.known.get(self.key(x))

    def everything(self, x: Array) -> Array:
        """The value, the gradient and the upper triangle of the Hessian, end to end."""
        if (sums := self.recall(x)) is None:
            sums = self._pass(x)
            self.known = dict([*self.known.items(), (self.key(x), sums)][-_REMEMBERED:])
        return sums

    def _at_hand(self, x: Array) -> Array | None:
        """`everything`, if that is the cheapest way to part of it."""
        if (sums := self.recall(x)) is None and self._spare > 0:
            self._spare -= 1
            sums = self.everything(x)
        return sums if sums is not None and math.isfinite(sum(sums.tolist())) else None

    def value(self, x: Array) -> float:
        sums = self._at_hand(x)
        return float((self.run(self._value, x) if sums is None else sums)[0])

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        sums = self._at_hand(x)
        sums = self.run(self._value_and_gradient, x) if sums is None else sums
        return float(sums[0]), sums[1 : self.size + 1].copy()

    def curvature(self, x: Array) -> tuple[float, Array, Array]:
        hessian = symmetric(self.everything(x)[self.size + 1 :], self.size)
        return *self.value_and_gradient(x), hessian


def symmetric(upper: Array, size: int) -> Array:
    """The matrix whose upper triangle, row by row, is at the start of `upper`."""
    return np.asarray(upper[_places(size)])


@cache
def _places(size: int) -> Any:
    places, (rows, columns) = np.empty((size, size), np.intp), np.triu_indices(size)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places
