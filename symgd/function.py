"""A graph as a function of a vector, with its derivatives, each built on first use."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.arrays import ArrayProgram, Data
from symgd.arithmetic.floats import EPSILON, Array
from symgd.arithmetic.jacobians import Jacobian
from symgd.arithmetic.row_sums import LONG
from symgd.arithmetic.signature import Signature
from symgd.arithmetic.squares import SquareSum, square_stand_in, table_sum
from symgd.graph import indices, ops
from symgd.graph.derivatives import gradient, rounding_error
from symgd.graph.elements import TooLong, write_out
from symgd.graph.indices import Axes, axes_of, total
from symgd.graph.node_table import without_collection
from symgd.graph.nodes import ONE, Node
from symgd.graph.structure import divisors, operations, squares, symbols

Evaluate: TypeAlias = Callable[[Array], Any]  # it gives a list or an array of floats

# Variables. Past these, the Hessian is cheaper to build from its products than entry by entry.
_SYMBOLIC_HESSIAN, _SYMBOLIC_ON_ROWS = 6, 24
_WRITTEN_SUMS, _WRITTEN_ROWS = 12_000, 1000  # nodes; solvers evaluate them many times in mpmath
_LARGEST_JACOBIAN = 2**24  # entries, of residuals that are not rows of a table


class Function:
    """What solvers see of a formula. An input may be an array, and then it has its run of x.

    `parameters` are further inputs, whose values may change. A graph with indices needs `data`.
    """

    def __init__(
        self,
        root: Node,
        inputs: Sequence[Node],
        parameters: Mapping[Node, Any] | None = None,
        data: Data | None = None,
    ) -> None:
        self.root, self.inputs, self.data = root, inputs, data
        self.parameters = dict(parameters or {})
        self._signature = Signature(inputs, self.parameters, data)
        self.size, self._tally = self._signature.size, count()
        self._divisors: dict[tuple[Node, ...], Evaluate | None] = {}
        # One sum over rows of data, such as the loss of a fit, has passes that do more at once.
        self.table = table_sum(root, inputs, self.parameters, data) if data else None

    def afresh(self, root: Node) -> "Function":
        """A function of the same variables, whose evaluations are counted from zero."""
        if root is not self.root:
            return Function(root, self.inputs, self.parameters, self.data)
        twin = copy(self)  # with the code that was built, and the passes that were made
        twin._tally = count()
        return twin

    def evaluations(self) -> int:
        """How often the value of this function, or of one made `like` it, was worked out."""
        return next(self._tally)

    def like(
        self, root: Node, parameters: Mapping[Node, Any] | None = None, more: Sequence[Node] = ()
    ) -> "Function":
        """Another function of the same variables, and of any `more`."""
        parameters = self.parameters | dict(parameters or {})
        other = Function(root, [*self.inputs, *more], parameters, self.data)
        other._tally = self._tally
        return other

    @cached_property
    def input_set(self) -> frozenset[Node]:
        return frozenset(self.inputs)

    @cached_property
    def operations(self) -> int:
        """About how many steps its indices stand for: 0 if it has none."""
        return operations([self.root]) if self.data else 0

    @property
    def written_out(self) -> "Function | None":
        """The same function with no indices, unless that would be long."""
        return self._written_out if self.data else self

    @cached_property
    def _written_out(self) -> "Function | None":
        data, limit = self.data, _WRITTEN_ROWS if self.table else _WRITTEN_SUMS
        if data and self.size <= limit and not any(node.free for node in self.parameters):
            with suppress(TooLong):
                inputs = [
                    e for node in self.inputs for e in write_out(node, data, 0, axes_of(node))
                ]
                return Function(write_out(self.root, data, limit)[0], inputs, self.parameters)
        return None

    def value(self, x: Array) -> float:
        next(self._tally)
        return self.table.value(x) if self.table else float(self._value(x)[0])

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        next(self._tally)
        if self.table:
            return self.table.value_and_gradient(x)
        values = self._value_and_gradient(x)
        value, gradient = float(values[0]), np.asarray(values[1:])
        if self.data and not math.isfinite(value):  # a sum that overflowed leaves false zeros
            gradient[(gradient == 0) | math.isnan(value)] = math.nan
        return value, gradient

    def in_place(self, x: Array) -> tuple[Callable[[], float], Array]:
        """A call that gives the value at whatever x then holds, and the gradient that it fills."""
        out = np.empty(self.size + 1)
        program = None if self.table else self._value_and_gradient
        run = program.bind([x], out).run if isinstance(program, ArrayProgram) else None

        def evaluate() -> float:
            if run:
                next(self._tally)
                run()
            else:
                out[0], out[1:] = self.value_and_gradient(x)
            return out.item(0)

        return evaluate, out[1:]

    def gradient(self, x: Array) -> Array:
        return self.value_and_gradient(x)[1]

    def curvature(self, x: Array) -> tuple[float, Array, Array]:
        """The value, the gradient and the Hessian."""
        n = self.size
        if self.table and n <= _SYMBOLIC_ON_ROWS:
            return self.table.curvature(x)
        if n <= _SYMBOLIC_HESSIAN and not self.data:
            values = self._curvature(x)
            array = np.array(values)
            return values[0], array[1 : n + 1], array[n + 1 :].reshape(n, n)
        return *self.value_and_gradient(x), self.second_derivatives.dense(x)

    def hessian(self, x: Array) -> Array:
        return self.curvature(x)[2]

    def hessp(self, x: Array, v: Array) -> Array:
        return self.second_derivatives.pulled_back(x, v)

    @cached_property
    def second_derivatives(self) -> Jacobian:
        """The Hessian in each form: dense, sparse, or as products."""
        return Jacobian(self._signature, self.gradient_nodes, self._signature.axes, self.root)

    def jacobian(self, nodes: Sequence[Node], axes: Sequence[Axes] | None = None) -> Jacobian:
        """That of some other graphs in the same variables, each with its own axes."""
        return Jacobian(self._signature, nodes, axes or [*map(axes_of, nodes)])

    def noise(self, x: Array) -> float:
        """A bound on the rounding error of `value`."""
        return EPSILON * float(self._noise(x)[0])

    def values(self, nodes: Sequence[Node], axes: Sequence[Axes] | None = None) -> Evaluate:
        """The function that gives the values of some other graphs in the same variables."""
        return self._signature.program(nodes, axes)

    def divisors(self, roots: tuple[Node, ...]) -> Evaluate | None:
        """The function that gives what changes sign across a pole of some graphs, if any does."""
        if roots not in self._divisors:
            found = divisors(roots, self.inputs)
            self._divisors[roots] = self.values(found) if found else None
        return self._divisors[roots]

    def measure(self, nodes: Sequence[Node]) -> Evaluate:
        """The function that gives the sizes of some parts of the graph: for an array, the mean."""
        return self.values([total(ops.ABS(n), n.free) / indices.count(n.free) for n in nodes])

    @cached_property
    def linearize(self) -> Callable[[Array], tuple[Array, Array]] | None:
        """For a sum of squares |r|^2: the function that gives r and its Jacobian J.

        Any pair with the same J'J and J'r will do.
        """
        if isinstance(self.table, SquareSum):
            return self.table.linearize
        if (jacobian := self._residual_jacobian) is None:
            return None

        def both(x: Array) -> tuple[Array, Array]:
            return np.asarray(jacobian.values(x)), jacobian.dense(x)

        def stand_in(x: Array) -> tuple[Array, Array]:
            block = np.empty((jacobian.rows, self.size + 1))
            block[:, 0], block[:, 1:] = both(x)
            return square_stand_in(block.T @ block, [block.T])

        return both if self.residuals else stand_in

    @cached_property
    def residuals(self) -> Evaluate | None:
        """The function that gives r alone, where `linearize` gives it as it is."""
        jacobian = None if self.table else self._residual_jacobian
        return jacobian.values if jacobian and jacobian.rows <= max(LONG, self.size) else None

    @cached_property
    def _residual_jacobian(self) -> Jacobian | None:
        parts = squares(self.root) or []
        residuals = [r if weight is ONE else ops.SQRT(weight) * r for weight, r in parts]
        found = self.jacobian(residuals, None if self.data else [()] * len(parts))
        return found if 0 < found.rows * self.size <= _LARGEST_JACOBIAN else None

    @cached_property
    def gradient_nodes(self) -> list[Node]:
        return gradient(self.root, self.inputs)

    @cached_property
    def hessian_nodes(self) -> list[list[Node]]:
        """The entries of the Hessian of a function with no indices."""
        upper = [gradient(part, self.inputs[k:]) for k, part in enumerate(self.gradient_nodes)]
        return [[upper[min(i, j)][abs(i - j)] for j in range(self.size)] for i in range(self.size)]

    @cached_property
    def _value(self) -> Evaluate:
        return self.values([self.root])

    @cached_property
    @without_collection
    def _value_and_gradient(self) -> Evaluate:
        return self.values([self.root, *self.gradient_nodes], [(), *self._signature.axes])

    @cached_property
    def _curvature(self) -> Evaluate:
        entries = [entry for row in self.hessian_nodes for entry in row]
        return self.values([self.root, *self.gradient_nodes, *entries])

    @cached_property
    def _noise(self) -> Evaluate:
        return self.values([rounding_error(self.root, symbols([self.root]))])
