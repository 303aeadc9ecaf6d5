"""`Formula`: text or a sympy expression, with its derivatives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from symgd.arithmetic.arrays import Data
from symgd.arithmetic.floats import Array
from symgd.arithmetic.rows import shared_rows
from symgd.assumptions import Assume, Assumption
from symgd.function import Function
from symgd.graph.elements import write_out
from symgd.graph.indices import Shape, axes
from symgd.graph.node_table import without_collection
from symgd.graph.nodes import ZERO, Node, symbol
from symgd.graph.printing import as_math
from symgd.graph.stable import stabilize
from symgd.params import ParamValues
from symgd.reading.pasted import NO_ARRAYS
from symgd.reading.problems import Known, Read, read_problem, with_symbols
from symgd.reading.symbols import times_of
from symgd.reading.text import FormulaError, Reading, read_formula
from symgd.report import (
    Block,
    Fields,
    Math,
    Reportable,
    show_list,
    show_number,
)
from symgd.resolving import Resolved, checked_shapes, require_names
from symgd.variables import Layout, Point, name_of, read_shapes, shapes_in, show_shape, to_numbers

if TYPE_CHECKING:
    from symgd.exports import Exports

LONGEST_WRITTEN = 200_000  # nodes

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
        shapes: Params | None = None,
        assume: Assume | None = None,
        _declared: Sequence[str] = (),
        _start: Any = None,  # whose arrays show their shapes
        _in_notation: bool = False,  # whether matrix notation is meant, though no array is named
        _constraints: Sequence[Any] = (),  # they share its variables, and become its `companions`
    ) -> None:
        order = None if variables is None else _names(variables)
        self.params = {name_of(key): value for key, value in (params or {}).items()}
        self._shapes, self.assumptions = read_shapes(shapes), dict[str, Assumption]()
        if isinstance(source, Formula):
            self.params, self.assumptions = source.params | self.params, source.assumptions
        values = ParamValues(self.params)
        declared = (*(order or ()), *_declared, *self._shapes, *declared_names(assume))
        arrays = shapes_in(_start) | self._shapes | values.shapes
        dimensions = tuple((name, len(shape)) for name, shape in arrays.items())
        known = Known(declared, tuple(self.params), dimensions, bool(shapes) or _in_notation)
        if not isinstance(source, str | Read):
            source = read_source(source, declared, known.constants)
        reading, gaps, self.signs = (
            source if isinstance(source, Read) else read_problem(source, _constraints, known)
        )
        self.own_symbols, self.named_parts = reading.symbols, reading.parts
        for name in self.params.keys() & set(order or ()):
            raise ValueError(f"{name} is both a variable and in params")
        if order is None and reading.heading is not None:
            order = [name for name in reading.heading if name not in self.params]
        self.order, parts, arrays = order, [reading.root, *gaps], dict[str, Shape]()
        self.has_notation = reading.places is not None or bool(shapes)
        if self.has_notation:
            given, named = (
                {**reading.shapes, **self._shapes},
                [*declared, *(order or ()), *reading.symbols],
            )
            require_names("shapes", given, parts, order or ())
            parts, self._shapes, arrays = checked_shapes(
                parts, reading, values, given, _start, named
            )
        self.read, *self.gaps = parts
        if assume or self.own_symbols:
            self.assumptions = self._assumed(assume or {}, parts)
        resolved = Resolved(parts, values, arrays, oriented=self.own_symbols)
        self.layout, self.data = resolved.layout(order, self.assumptions), resolved.data
        self.arrays, self._resolved = values.arrays, resolved.parts[0]
        self.with_params = resolved.unlowered  # as it was read, with the numbers of params put in
        self._require_fixed_times()
        self.root, *self.companions = map(stabilize, resolved.parts)
        self.companion_shapes = resolved.shapes[1:]

    @classmethod
    def over_rows(
        cls, read: Node, root: Node, layout: Layout, columns: dict[str, Array]
    ) -> "Formula":
        """A sum over the rows of some columns, as written and with its index. It stays a loop."""
        formula = cls(ZERO)
        formula.read, formula.root, formula.layout = read, stabilize(root), layout
        formula.arrays, formula.data = columns, Data(columns, {})
        formula._resolved, formula.with_params = root, read
        return formula

    def _assumed(self, assume: Assume, parts: Sequence[Node]) -> dict[str, Assumption]:
        """All that is assumed, by `assume` and by the symbols, checked against the params."""
        if not isinstance(assume, Mapping):
            raise ValueError('assume is a mapping by name, such as {"n": "positive"}')
        given = [(name, Assumption.of_symbol(own)) for name, own in self.own_symbols.items()]
        if assume:
            require_names("assume", map(name_of, assume), parts, self.order or ())
        given += [(name_of(key), Assumption.read(words)) for key, words in assume.items()]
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
        return self.write_out(self._resolved)[0]

    def write_out(self, node: Node, shape: Shape = ()) -> list[Node]:
        """The elements of one of its graphs, with no indices."""
        return write_out(node, self.data, LONGEST_WRITTEN, axes(shape)) if self.data else [node]

    @cached_property
    def stable(self) -> Node:
        """The stable form of `written`."""
        return stabilize(self.written) if self.data else self.root

    @cached_property
    def objective(self) -> Function:
        return Function(self.root, self.layout.inputs if self.data else self.inputs, data=self.data)

    @property
    def math(self) -> Math:
        return as_math(self.read)

    @cached_property
    def exports(self) -> "Exports":
        from symgd.exports import Exports

        return Exports(self)

    @cached_property
    def symbols(self) -> tuple[Any, ...]:
        """The variables in sympy, where an array is one: your own, if the formula came from it."""
        return tuple(self.exports.symbols())

    @cached_property
    def expr(self) -> Any:
        """The formula as a sympy expression."""
        if self.has_notation:
            return self.exports.in_matrices()
        return self.exports.plain([self.with_params if self.data else self.written])[0]

    @cached_property
    def gradient(self) -> list[Any]:
        """The partial derivatives, as sympy expressions: one for each of `symbols`.

        >>> Formula("||Ax - b||^2", params={"A": np.ones((5, 3)), "b": np.ones(5)}).gradient
        [2*A.T*(A*x - b)]
        """
        return self.exports.gradient()

    @cached_property
    def hessian(self) -> Any:
        """The second derivatives, as a sympy matrix."""
        import sympy

        rows, size = Function(self.written, self.inputs).hessian_nodes, self.layout.size
        entries = self.exports.plain([node for row in rows for node in row])
        return sympy.ImmutableMatrix(size, size, entries)

    def lambdify(self, modules: Any = "numpy") -> Callable[..., tuple[Any, list[Any]]]:
        """`(x, y, ...) -> (value, [partials])`, for NumPy, mpmath or JAX. An array is one argument.

        >>> Formula("x^2 y").lambdify()(np.array([3.0]), 2)[1][0]
        array([12.])
        """
        return self.exports.lambdify(modules)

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

    def hess(self, x: Point, sparse: bool = False) -> Any:
        """The Hessian. With `sparse`, it is a `scipy.sparse.csr_array`, at one point."""
        f, shape = self.objective, (self.layout.size,) * 2
        if sparse:
            return f.second_derivatives.sparse(self.layout.point(x))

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
        if self.data or len(rows) < 4:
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
            else f"{name} = {show_shape(self.arrays[name].shape)} values"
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
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("objective", "exports")
        }


def as_formula(source: Source, *named: Any, start: Any = None, **given: Any) -> Formula:
    """A Formula from what a user passed, and any of `params`, `shapes` and `assume`.

    The keys of the mappings in `named` declare names. A `start` also declares its arrays.
    """
    if isinstance(source, Formula) and not any(given.values()):
        return source
    read = partial(Formula, source, **given, _declared=declared_names(start, *named), _start=start)
    if not isinstance(source, str) or not isinstance(start, list | tuple | np.ndarray):
        return read()
    # A list may be the start of the one variable, where the text makes no other sense of it.
    try:
        formula = read()
    except FormulaError as error:
        if NO_ARRAYS not in error.reason:
            raise
        return read(_in_notation=True)
    if formula.layout.size == 1 < np.size(start):
        with suppress(ValueError):
            return read(_in_notation=True)
    return formula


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
        order = None if source.order is None else tuple(source.order)
        places: Any = {} if source.has_notation else None
        parts = dict(source.named_parts)
        return Reading(source.read, order, source.own_symbols, parts, places, source._shapes)
    if isinstance(source, Reading | Node):
        return source if isinstance(source, Reading) else Reading(source, None)
    if callable(source) and not hasattr(source, "free_symbols"):
        raise ValueError(
            "a formula is text or a sympy expression, not a Python function; "
            "call the function on sympy symbols to get an expression"
        )
    from symgd.reading.expressions import lower

    root, own = lower(source)
    return with_symbols(Reading(root, None), own, [root])
