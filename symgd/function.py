"""A graph as a function of a vector, with its derivatives, each built on first use."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import TypeAlias

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.arithmetic.programs import Program, Rows
from symgd.graph import ops
from symgd.graph.derivatives import dot, gradient, rounding_error
from symgd.graph.node_table import without_collection
from symgd.graph.nodes import ONE, Node, symbol
from symgd.graph.structure import squares

Evaluate: TypeAlias = Callable[[Array], list[float]]

_SYMBOLIC_HESSIAN = 6  # variables; past this, one Hessian-vector graph is cheaper to build


class Function:
    """What solvers see of a formula. `parameters` are further inputs, whose values may change."""

    def __init__(
        self, root: Node, inputs: Sequence[Node], parameters: Mapping[Node, float] | None = None
    ) -> None:
        self.root, self.inputs, self.size = root, inputs, len(inputs)
        self.parameters = dict(parameters or {})
        self._tally = count()

    def _with_root(self, root: Node, parameters: Mapping[Node, float]) -> "Function":
        return Function(root, self.inputs, parameters)

    def afresh(self, root: Node) -> "Function":
        """A function of the same variables, whose evaluations are counted from zero."""
        return self._with_root(root, self.parameters)

    def evaluations(self) -> int:
        """How often the value of this function, or of one made `like` it, was worked out."""
        return next(self._tally)

    def like(self, root: Node, parameters: Mapping[Node, float] | None = None) -> "Function":
        """Another function of the same variables."""
        other = self._with_root(root, self.parameters | dict(parameters or {}))
        other._tally = self._tally
        return other

    @property
    def flat(self) -> "Function | None":
        """The same function with no loops, unless that would be too long."""
        return self

    def value(self, x: Array) -> float:
        next(self._tally)
        return self._value(x)[0]

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        next(self._tally)
        values = self._value_and_gradient(x)
        return values[0], np.array(values[1:])

    def gradient(self, x: Array) -> Array:
        return self.value_and_gradient(x)[1]

    def curvature(self, x: Array) -> tuple[float, Array, Array]:
        """The value, the gradient and the Hessian."""
        n = self.size
        if n <= _SYMBOLIC_HESSIAN:
            values = self._curvature(x)
            array = np.array(values)
            return values[0], array[1 : n + 1], array[n + 1 :].reshape(n, n)
        products = np.empty((n + 1, n))
        scalars = [*x.tolist(), *self.parameters.values()]
        self._products(scalars, list(np.eye(n)), list(products), rows=n)
        return *self.value_and_gradient(x), products[1:] / 2 + products[1:].T / 2

    def hessian(self, x: Array) -> Array:
        return self.curvature(x)[2]

    def hessp(self, x: Array, v: Array) -> Array:
        return np.array(self._hessp([*x.tolist(), *self.parameters.values(), *v.tolist()])[1:])

    def noise(self, x: Array) -> float:
        """A bound on the rounding error of `value`."""
        return EPSILON * self._noise(x)[0]

    def values(self, nodes: Sequence[Node]) -> Evaluate:
        """The function that gives the values of some other graphs in the same variables."""
        return self.program(nodes)

    def measure(self, nodes: Sequence[Node]) -> Callable[[Array], Sequence[float]]:
        """The function that gives the sizes of some parts of the graph."""
        return self.program([ops.ABS(node) for node in nodes])

    @cached_property
    def linearize(self) -> Callable[[Array], tuple[Array, Array]] | None:
        """For a sum of squares |r|^2: the function that gives r and its Jacobian J.

        Any pair with the same J'J and J'r will do.
        """
        return None if self._residual_nodes is None else self.jacobian(self._residual_nodes)

    @cached_property
    def residuals(self) -> Evaluate | None:
        """The function that gives r alone, where `linearize` gives it as it is."""
        return None if self._residual_nodes is None else self.program(self._residual_nodes)

    @cached_property
    def _residual_nodes(self) -> list[Node] | None:
        if not (parts := squares(self.root)):
            return None
        return [r if weight is ONE else ops.SQRT(weight) * r for weight, r in parts]

    def jacobian(self, nodes: Sequence[Node]) -> Callable[[Array], tuple[Array, Array]]:
        """The function that gives the values of some nodes, and their gradients as rows."""
        program = self.program([n for node in nodes for n in (node, *gradient(node, self.inputs))])

        def evaluate(x: Array) -> tuple[Array, Array]:
            table = np.array(program(x)).reshape(len(nodes), -1)
            return table[:, 0], table[:, 1:]

        return evaluate

    def program(self, outputs: Sequence[Node]) -> Evaluate:
        run = Program([*self.inputs, *self.parameters], outputs, self.size)
        parameters = self.parameters.values()
        return lambda x: run([*x.tolist(), *parameters])

    @cached_property
    def gradient_nodes(self) -> list[Node]:
        return gradient(self.root, self.inputs)

    @cached_property
    def hessian_nodes(self) -> list[list[Node]]:
        upper = [gradient(part, self.inputs) for part in self.gradient_nodes]
        return [[upper[min(i, j)][max(i, j)] for j in range(self.size)] for i in range(self.size)]

    @cached_property
    def product_nodes(self) -> tuple[list[Node], list[Node]]:
        """The symbols of a direction, and the Hessian times it."""
        direction = [symbol(f"#direction{k}") for k in range(self.size)]
        return direction, gradient(dot(self.gradient_nodes, direction), self.inputs)

    @cached_property
    def _value(self) -> Evaluate:
        return self.program([self.root])

    @cached_property
    @without_collection
    def _value_and_gradient(self) -> Evaluate:
        return self.program([self.root, *self.gradient_nodes])

    @cached_property
    def _curvature(self) -> Evaluate:
        entries = [entry for row in self.hessian_nodes for entry in row]
        return self.program([self.root, *self.gradient_nodes, *entries])

    @cached_property
    def _noise(self) -> Evaluate:
        return self.program([rounding_error(self.root, [*self.inputs, *self.parameters])])

    @cached_property
    def _hessp(self) -> Program:
        direction, product = self.product_nodes
        return Program(
            [*self.inputs, *self.parameters, *direction], [self.root, *product], self.size
        )

    @cached_property
    def _products(self) -> Rows:
        direction, product = self.product_nodes
        outputs = [self.root, *product]
        return Rows(
            [*self.inputs, *self.parameters],
            direction,
            outputs,
            ["store"] * len(outputs),
            self.size,
        )
