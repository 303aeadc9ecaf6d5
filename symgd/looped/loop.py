"""One sum as a loop: its value and derivatives, each from one pass over its terms."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.programs import Rows, shared_rows
from symgd.graph import ops
from symgd.graph.derivatives import dot, gradient, rounding_error
from symgd.graph.nodes import Node, symbol
from symgd.graph.sums import indices
from symgd.looped.elements import element_indices, leaves
from symgd.variables import Layout

_WEIGHT, _WEIGHT_CHANGE = symbol("#weight"), symbol("#weight_change")


class Values:
    """A number for each variable and for each sum."""

    def __init__(self, vector: Array, places: Mapping[Node, int]) -> None:
        self.vector, self.places = vector, places
        self.sums: dict[Node, float] = {}

    def get(self, node: Node) -> float:
        return (
            self.sums.get(node, 0.0)
            if node.op is ops.SUM
            else float(self.vector[self.places[node]])
        )

    def add(self, node: Node, share: float) -> None:
        if node.op is ops.SUM:
            self.sums[node] = self.get(node) + share
        else:
            self.vector[self.places[node]] = self.get(node) + share


class Loop:
    """One sum. Its `active` inputs depend on the variables: `scalars`, then `reads`."""

    def __init__(
        self,
        total: Node,
        layout: Layout,
        arrays: Mapping[str, Array],
        parameters: Mapping[Node, float],
    ) -> None:
        self.total, self.parameters = total, parameters
        self.body, index = total.args[:2]
        self.rows = len(terms := indices(total))
        self.scalars: list[Node] = []
        self.reads: dict[Node, Any] = {}  # where in the vector of variables
        self.data: dict[Node, Array] = {}
        for leaf in leaves(self.body):
            if leaf is index:
                self.data[leaf] = np.arange(terms.start, terms.stop, dtype=float)
            elif leaf.op is not ops.ELEMENT:
                self.scalars += [] if leaf in self.parameters else [leaf]
            elif (name := leaf.args[0].data) in arrays:
                self.data[leaf] = arrays[name][element_indices(total, leaf, arrays)]
            else:
                where = element_indices(total, leaf, arrays)
                shift = layout.offsets[name] - (layout.blocks[name] or [0])[0]
                contiguous = isinstance(where, slice)
                self.reads[leaf] = (
                    slice(where.start + shift, where.stop + shift) if contiguous else where + shift
                )
        self.active = [*self.scalars, *self.reads]
        self._changes = [symbol(f"#change{k}") for k in range(len(self.active))]

    def kernel(
        self,
        sums: Sequence[Node],
        kept: Sequence[Node] = (),
        fate: Any = "add",
        changes: bool = False,
    ) -> Rows:
        """Code for some sums over the rows, and some values of each row."""
        count = len(self.scalars)
        scalars = [
            *self.scalars,
            *self.parameters,
            _WEIGHT,
            _WEIGHT_CHANGE,
            *self._changes[: count * changes],
        ]
        columns = [*self.reads, *self.data, *(self._changes[count:] if changes else [])]
        fates: tuple[Any, ...] = ("sum",) * len(sums) + (fate,) * len(kept)
        movable = len(scalars) + len(self.reads) if self.reads else count
        return shared_rows(tuple(scalars), tuple(columns), (*sums, *kept), fates, movable)

    def arguments(
        self, at: Values, weights: tuple[float, float] = (1, 0), change: Values | None = None
    ) -> tuple[list[float], list[Array]]:
        scalars = [*map(at.get, self.scalars), *self.parameters.values(), *weights]
        columns = [*(at.vector[where] for where in self.reads.values()), *self.data.values()]
        if change is not None:
            scalars += map(change.get, self.scalars)
            columns += [change.vector[where] for where in self.reads.values()]
        return scalars, columns

    def sums(self, kernel: Rows, at: Values, change: Values | None = None) -> Array:
        return kernel(*self.arguments(at, change=change), rows=self.rows)

    def scatter(
        self, kernel: Rows, arguments: tuple[Any, Any], into: Values, careful: bool
    ) -> float:
        """Add a kernel's outputs for the active inputs to `into`. Returns the sum itself."""
        places = self.reads.values()
        targets = [into.vector[p] if isinstance(p, slice) else np.zeros(self.rows) for p in places]
        run = kernel.interpreted if careful else kernel
        total, *shares = run(*arguments, targets, rows=self.rows).tolist()
        for node, share in zip(self.scalars, shares, strict=True):
            into.add(node, share)
        for place, target in zip(places, targets, strict=True):
            if not isinstance(place, slice):
                np.add.at(into.vector, place, target)
        return float(total)

    def _for_active(self, parts: Sequence[Node], changes: bool = False) -> Rows:
        count = len(self.scalars)
        return self.kernel([self.body, *parts[:count]], parts[count:], changes=changes)

    @cached_property
    def partials(self) -> list[Node]:
        return gradient(self.body, self.active)

    @cached_property
    def value(self) -> Rows:
        return self.kernel([self.body])

    @cached_property
    def gradient(self) -> Rows:
        return self._for_active([_WEIGHT * partial for partial in self.partials])

    @cached_property
    def change(self) -> Rows:
        return self.kernel([self.body, dot(self.partials, self._changes)], changes=True)

    @cached_property
    def gradient_change(self) -> Rows:
        both = _WEIGHT * dot(self.partials, self._changes) + _WEIGHT_CHANGE * self.body
        return self._for_active(gradient(both, self.active), changes=True)

    @cached_property
    def noise(self) -> Rows:
        return self.kernel([rounding_error(self.body, leaves(self.body))])
