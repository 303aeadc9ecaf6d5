"""`Formula`: text or a sympy expression, with its derivatives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.programs import shared_rows
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import Node, symbol
from symgd.graph.printing import as_math
from symgd.graph.sharing import without_collection
from symgd.graph.stable import stabilize
from symgd.graph.sums import write_out
from symgd.looped import LONGEST_FLAT, LoopedObjective
from symgd.objective import Objective
from symgd.reading.text import read_formula
from symgd.report import (
    Block,
    Fields,
    Math,
    Reportable,
    show_list,
    show_number,
)
from symgd.resolving import Resolved
from symgd.variables import Bounds, Layout, Point, name_of, to_numbers

Source: TypeAlias = Any  # text, a sympy expression or a Formula
Params: TypeAlias = Mapping[Any, Any]


class Formula(Reportable):
    """A real function of named variables, from text or from a sympy expression.

    `variables` gives their order, and `params` fixes named constants. A point is a mapping by name,
    a sequence in the order of `variables`, or one number for all. Many points are an array whose
    last axis runs over the variables, or a mapping of arrays.

    >>> f = Formula("x^2 + 3xy")
    >>> f.variables, f.gradient
    (('x', 'y'), [2*x + 3*y, 3*x])
    >>> f.fun({"x": 1, "y": 2}), f.jac([1, 2])
    (7.0, array([8., 3.]))
    """

    @without_collection
    def __init__(
        self,
        source: Source,
        variables: Iterable[Any] | str | None = None,
        *,
        params: Params | None = None,
        _declared: Sequence[str] = (),
        _also: Sequence[Node] = (),  # graphs that share its variables; they become `companions`
        _table: tuple[Layout, dict[str, Array]] | None = None,  # a fit's parameters and columns
    ) -> None:
        order = None if variables is None else _names(variables)
        self.params = {name_of(key): value for key, value in (params or {}).items()}
        self.read, self._symbols, heading = read_source(
            source, [*(order or ()), *_declared], list(self.params)
        )
        if isinstance(source, Formula):
            self.params = source.params | self.params
        for name in self.params.keys() & set(order or ()):
            raise ValueError(f"{name} is both a variable and in params")
        if order is None and heading is not None:
            order = [name for name in heading if name not in self.params]
        self._order, parts = order, [self.read, *_also]
        if _table:  # batches need even a short sum to stay a loop
            (self.layout, self.arrays), self.looped = _table, True
        else:
            resolved = Resolved(parts, self.params)
            parts, self.layout = resolved.parts, resolved.layout(order)
            self.arrays, self.looped = resolved.arrays, resolved.looped
        self._resolved = parts[0]
        self.root, *self.companions = map(stabilize, parts)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of the variables, in the order that vectors use."""
        return self.layout.names

    @cached_property
    def inputs(self) -> tuple[Node, ...]:
        return tuple(map(symbol, self.variables))

    @cached_property
    def written(self) -> Node:
        """The graph as read, with params put in and sums written out."""
        return self.write_out(self._resolved)

    def write_out(self, node: Node) -> Node:
        return write_out(node, self.arrays, LONGEST_FLAT) if self.looped else node

    def box(self, bounds: Bounds | None) -> tuple[Array, Array]:
        """The lowest and highest value of each variable, with any sign that its symbol assumes."""
        low, high = self.layout.bounds(bounds)
        for name in self._symbols.keys() & self.layout.blocks.keys():
            given, k = self._symbols[name], self.layout.place(name)
            low[k] = np.maximum(low[k], 0 if given.is_nonnegative else -np.inf)
            high[k] = np.minimum(high[k], 0 if given.is_nonpositive else np.inf)
            if np.any(low[k] > high[k]):
                raise ValueError(f"the bounds of {name} contradict the sign of its symbol")
        return low, high

    @cached_property
    def flat(self) -> Node:
        """The stable form of `written`."""
        return stabilize(self.written) if self.looped else self.root

    @cached_property
    def objective(self) -> Objective:
        if self.looped:
            return LoopedObjective(self.root, self.layout, self.arrays)
        return Objective(self.root, self.inputs)

    @property
    def math(self) -> Math:
        return as_math(self.read)

    def _to_sympy(self, roots: Sequence[Node]) -> list[Any]:
        from symgd.arithmetic.symbolic import to_sympy

        return list(to_sympy(roots, self._symbols))

    @cached_property
    def symbols(self) -> tuple[Any, ...]:
        """The variables as sympy symbols: your own, if the formula came from sympy."""
        return tuple(self._to_sympy(self.inputs))

    @cached_property
    def expr(self) -> Any:
        """The formula as a sympy expression."""
        return self._to_sympy([self._resolved])[0]

    @cached_property
    def gradient(self) -> list[Any]:
        """The partial derivatives, as a list of sympy expressions."""
        return self._to_sympy(gradient(self.written, self.inputs))

    @cached_property
    def hessian(self) -> Any:
        """The second derivatives, as a sympy matrix."""
        import sympy

        rows, size = Objective(self.written, self.inputs).hessian_nodes, self.layout.size
        return sympy.ImmutableMatrix(size, size, self._to_sympy([n for row in rows for n in row]))

    def lambdify(self, modules: Any = "numpy") -> Callable[..., tuple[Any, list[Any]]]:
        """`(x, y, ...) -> (value, [partials])`, by `sympy.lambdify`, for NumPy, mpmath or JAX.

        >>> Formula("x^2 y").lambdify()(np.array([3.0]), 2)[1][0]
        array([12.])
        """
        from symgd.arithmetic.symbolic import lambdify

        function = lambdify(
            [self.written, *gradient(self.written, self.inputs)], self.inputs, modules
        )

        def value_and_gradient(*point: Any) -> tuple[Any, list[Any]]:
            value, *partials = function(*point)
            return value, partials

        return value_and_gradient

    def fun(self, x: Point) -> Any:
        """The value: a float at one point, an array at many. It is NaN where undefined."""
        points = self.points(x)
        if points.ndim == 1:
            return self.objective.value(points)
        return self._at_many(points, self.objective.value, list, ())

    def jac(self, x: Point) -> Array:
        """The gradient."""
        f, shape = self.objective, (self.layout.size,)
        return self._at_many(
            self.points(x), lambda p: f.slope(p)[1], lambda: f.gradient_nodes, shape
        )

    def hess(self, x: Point) -> Array:
        """The Hessian."""
        f, shape = self.objective, (self.layout.size,) * 2

        def entries() -> list[Node]:
            return [node for row in f.hessian_nodes for node in row]

        return self._at_many(self.points(x), f.hessian, entries, shape)

    def hessp(self, x: Point, v: Point) -> Array:
        """The Hessian times the vector `v`, without forming the Hessian."""
        points, directions = np.broadcast_arrays(self.points(x), self.points(v))
        products = np.empty(points.shape)
        if points.ndim > 1 and self.layout.size <= 6:
            return np.einsum("...ij,...j->...i", self.hess(points), directions, out=products)
        for k in np.ndindex(points.shape[:-1]):
            products[k] = self.objective.hessp(points[k], directions[k])
        return products

    def points(self, x: Point) -> Array:
        """Points as an array. With one variable, a flat list is so many points."""
        if self.layout.size == 1 and not isinstance(x, Mapping):
            values = to_numbers(x, "the point")
            return values if values.shape[-1:] == (1,) else values[..., None]
        return self.layout.points(x)

    def _at_many(
        self,
        points: Array,
        at_one: Callable[[Array], Any],
        outputs: Callable[[], list[Node]],
        shape: tuple[int, ...],
    ) -> Array:
        if points.ndim == 1:
            return np.asarray(at_one(points))
        rows = points.reshape(int(np.prod(points.shape[:-1])), self.layout.size)
        if self.looped or len(rows) < 4:
            return np.array([at_one(row) for row in rows]).reshape(points.shape[:-1] + shape)
        nodes = (self.root, *outputs())
        values = np.empty((len(nodes), len(rows)))
        kernel = shared_rows((), self.inputs, nodes, ("store",) * len(nodes), self.layout.size)
        kernel([], list(np.ascontiguousarray(rows.T)), list(values), rows=len(rows))
        return (values[1:] if shape else values).T.reshape(points.shape[:-1] + shape)

    def fields(self) -> list[tuple[str, str | Math]]:
        """The rows that say, in a report, what was read."""
        given = [
            f"{name} = {show_number(float(to_numbers(value, name)))}"
            if name not in self.arrays
            else f"{name} = {len(self.arrays[name])} values"
            for name, value in self.params.items()
        ]
        return [("formula", self.math), *([("params", show_list(given))] if given else [])]

    def report(self) -> Sequence[Block]:
        return [Fields([*self.fields(), ("variables", self.layout.summary() or "none")])]

    def __str__(self) -> str:
        return self.math.text

    def __repr__(self) -> str:
        return f"Formula({self.math.text!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "objective"}


def as_formula(source: Source, *named: Any, params: Params | None = None) -> Formula:
    """A Formula from what a user passed. The keys of the mappings in `named` declare names."""
    if isinstance(source, Formula) and not params:
        return source
    return Formula(source, params=params, _declared=declared_names(*named))


def declared_names(*named: Any) -> list[str]:
    return [name_of(key) for mapping in named if isinstance(mapping, Mapping) for key in mapping]


def _names(variables: Iterable[Any] | str) -> list[str]:
    if isinstance(variables, str):
        variables = variables.replace(",", " ").split()
    names = [
        name_of(name) for name in (variables if isinstance(variables, Iterable) else [variables])
    ]
    if len(set(names)) < len(names):
        raise ValueError(f"variables names {max(names, key=names.count)} twice")
    return names


def read_source(
    source: Source, declared: Sequence[str], constants: Sequence[str]
) -> tuple[Node, dict[str, Any], Sequence[str] | None]:
    """The graph, the user's sympy symbols, and the order of variables if the source gives one."""
    if isinstance(source, str):
        reading = read_formula(source, declared, constants=constants)
        return reading.root, {}, reading.heading
    if isinstance(source, Formula):
        return source.read, source._symbols, source._order
    if isinstance(source, Node):
        return source, {}, None
    if callable(source) and not hasattr(source, "free_symbols"):
        raise ValueError(
            "a formula is text or a sympy expression, not a Python function; "
            "call the function on sympy symbols to get an expression"
        )
    from symgd.reading.expressions import lower

    return *lower(source), None
