"""`Formula`: text or a sympy expression, with its derivatives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.programs import shared_rows
from symgd.assumptions import Assume, Assumption
from symgd.function import Function
from symgd.graph.derivatives import gradient
from symgd.graph.node_table import without_collection
from symgd.graph.nodes import Node, symbol
from symgd.graph.printing import as_math
from symgd.graph.stable import stabilize
from symgd.graph.structure import symbols
from symgd.graph.sums import stem, write_out
from symgd.looped import LONGEST_FLAT, LoopedFunction
from symgd.reading.symbols import times_of
from symgd.reading.text import Reading, read_formula
from symgd.report import (
    Block,
    Fields,
    Math,
    Reportable,
    shorten,
    show_list,
    show_number,
    suggestion,
)
from symgd.resolving import Resolved
from symgd.variables import Layout, Point, name_of, to_numbers

Source: TypeAlias = Any  # text, a sympy expression or a Formula
Params: TypeAlias = Mapping[Any, Any]


class Formula(Reportable):
    """A real function of named variables, from text or from a sympy expression.

    `variables` gives their order, `params` fixes named constants, and `assume` says of a name that
    it is "positive", say. A point is a mapping by name, a sequence in the order of `variables`, or
    one number for all. Many points are an array whose last axis runs over the variables, or a
    mapping of arrays.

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
        assume: Assume | None = None,
        _declared: Sequence[str] = (),
        _also: Sequence[Node] = (),  # graphs that share its variables; they become `companions`
        _table: tuple[Layout, dict[str, Array]] | None = None,  # a fit's parameters and columns
    ) -> None:
        order = None if variables is None else _names(variables)
        self.params = {name_of(key): value for key, value in (params or {}).items()}
        declared = [*(order or ()), *_declared, *declared_names(assume)]
        reading = read_source(source, declared, list(self.params))
        self.read, heading, self.own_symbols, self.named_parts = reading
        self.assumptions: dict[str, Assumption] = {}
        if isinstance(source, Formula):
            self.params, self.assumptions = source.params | self.params, source.assumptions
        for name in self.params.keys() & set(order or ()):
            raise ValueError(f"{name} is both a variable and in params")
        if order is None and heading is not None:
            order = [name for name in heading if name not in self.params]
        self._order, parts = order, [self.read, *_also]
        if assume or self.own_symbols:
            self.assumptions = self._assumed(assume or {}, parts)
        if _table:  # batches need even a short sum to stay a loop
            (self.layout, self.arrays), self.looped = _table, True
        else:
            resolved = Resolved(parts, self.params, oriented=self.own_symbols)
            parts, self.layout = resolved.parts, resolved.layout(order, self.assumptions)
            self.arrays, self.looped = resolved.arrays, resolved.looped
        self._resolved = parts[0]
        self._require_fixed_times()
        self.root, *self.companions = map(stabilize, parts)

    def _assumed(self, assume: Assume, parts: Sequence[Node]) -> dict[str, Assumption]:
        """All that is assumed, by `assume` and by the symbols, checked against the params."""
        if not isinstance(assume, Mapping):
            raise ValueError('assume is a mapping by name, such as {"n": "positive"}')
        given = [(name, Assumption.of_symbol(own)) for name, own in self.own_symbols.items()]
        known = {node.data for node in symbols(parts)} if assume else set()
        known |= {stem(name) for name in known} | {*(self._order or ())}
        for key, words in assume.items():
            if (name := name_of(key)) not in known:
                hint = suggestion(name, sorted(known)[:1000])
                raise ValueError(
                    f"assume names {shorten(name, 40)}, which is not in the formula{hint}"
                )
            given.append((name, Assumption.read(words)))
        found = dict(self.assumptions)
        for name, assumption in (pair for pair in given if pair[1].words):
            found[name] = assumption = found.get(name, assumption) | assumption
            if not assumption.possible:
                raise ValueError(f"{name} cannot be {assumption}")
        for name in found.keys() & self.params.keys():
            found[name].require(name, to_numbers(self.params[name], f"{name} in params"))
        return found

    def _require_fixed_times(self) -> None:
        """A sympy q(t) is one variable, which would not follow a t that changes."""
        for own in self.own_symbols.values():
            times = {*map(name_of, times_of(own))}
            for time in (t for t in times if t in self.own_symbols and t not in self.params):
                raise ValueError(
                    f"{own} is an undefined function of {time}, which is not fixed; "
                    f"put a formula in its place, or give {time} in params"
                )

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

    @cached_property
    def flat(self) -> Node:
        """The stable form of `written`."""
        return stabilize(self.written) if self.looped else self.root

    @cached_property
    def objective(self) -> Function:
        if self.looped:
            return LoopedFunction(self.root, self.layout, self.arrays)
        return Function(self.root, self.inputs)

    @property
    def math(self) -> Math:
        return as_math(self.read)

    def _to_sympy(self, roots: Sequence[Node]) -> list[Any]:
        import sympy

        from symgd.arithmetic.symbolic import to_sympy

        assumed = {
            name: sympy.Symbol(name, **dict.fromkeys(assumption.words, True))
            for name, assumption in self.assumptions.items()
        }
        return list(to_sympy(roots, {**assumed, **self.own_symbols}))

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

        rows, size = Function(self.written, self.inputs).hessian_nodes, self.layout.size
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
        return self._at_many(self.points(x), f.gradient, lambda: f.gradient_nodes, shape)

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
        assumed = [
            f"{name} {assumption}"
            for name, assumption in self.assumptions.items()
            if name not in self.params and self.layout.holds(name)
        ]
        lists = {"params": given, "assuming": assumed}
        return [("formula", self.math), *((k, show_list(v)) for k, v in lists.items() if v)]

    def report(self) -> Sequence[Block]:
        return [Fields([*self.fields(), ("variables", self.layout.summary() or "none")])]

    def __str__(self) -> str:
        return self.math.text

    def __repr__(self) -> str:
        return f"Formula({self.math.text!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "objective"}


def as_formula(
    source: Source, *named: Any, params: Params | None = None, assume: Assume | None = None
) -> Formula:
    """A Formula from what a user passed. The keys of the mappings in `named` declare names."""
    if isinstance(source, Formula) and not (params or assume):
        return source
    return Formula(source, params=params, assume=assume, _declared=declared_names(*named))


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
    source: Source, declared: Sequence[str], constants: Sequence[str], **context: Any
) -> Reading:
    """The graph of any source. `context` holds more keywords of `read_formula`."""
    if isinstance(source, str):
        return read_formula(source, declared, constants=constants, **context)
    if isinstance(source, Formula):
        order = None if source._order is None else tuple(source._order)
        return Reading(source.read, order, source.own_symbols, dict(source.named_parts))
    if isinstance(source, Reading | Node):
        return source if isinstance(source, Reading) else Reading(source, None)
    if callable(source) and not hasattr(source, "free_symbols"):
        raise ValueError(
            "a formula is text or a sympy expression, not a Python function; "
            "call the function on sympy symbols to get an expression"
        )
    from symgd.reading.expressions import lower

    root, own = lower(source)
    return Reading(root, None, own)
