"""A formula for other libraries: as sympy expressions, and as a plain function."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import sympy

from symgd.arithmetic import symbolic
from symgd.arithmetic.arrays import Data
from symgd.arithmetic.matrix_forms import MatrixForms
from symgd.assumptions import Assumption
from symgd.function import Function
from symgd.graph.derivatives import gradient
from symgd.graph.elements import element_name
from symgd.graph.indices import Shape, axes_of
from symgd.graph.kinks import without_false_kinks
from symgd.graph.nodes import Node, symbol
from symgd.graph.stable import stabilize
from symgd.graph.tensors import describe
from symgd.reading.lowering import Lowering
from symgd.variables import Layout


class Exported(Protocol):
    layout: Layout
    assumptions: dict[str, Assumption]
    own_symbols: Mapping[str, Any]
    arrays: dict[str, Any]
    has_notation: bool
    with_params: Node

    @property
    def written(self) -> Node: ...
    @property
    def inputs(self) -> tuple[Node, ...]: ...
    @property
    def objective(self) -> Function: ...


class Exports:
    """In matrix notation, an array is one MatrixSymbol. Otherwise each element is a symbol."""

    def __init__(self, formula: Exported) -> None:
        self._of, self._layout = formula, formula.layout
        shapes = {
            name: array.shape for name, array in formula.arrays.items()
        } | formula.layout.shapes
        self._arrays = {
            name: formula.own_symbols[name] if name in formula.own_symbols else _array(name, shape)
            for name, shape in (shapes.items() if formula.has_notation else ())
        }
        assumed = {
            name: sympy.Symbol(name, **dict.fromkeys(assumption.words, True))
            for name, assumption in formula.assumptions.items()
        }
        self._symbols = {**assumed, **formula.own_symbols, **self._arrays}

    def plain(self, roots: Sequence[Node]) -> list[Any]:
        """Graphs with no indices."""
        elements = {
            element_name(name, place): self._arrays[name][(*place, 0)[: max(2, len(shape))]]
            for name, shape in self._layout.shapes.items()
            for place in np.ndindex(shape)
        }
        return symbolic.to_sympy(roots, self._symbols | elements)

    @cached_property
    def arguments(self) -> list[str]:
        """The names of the variables, of which an array is one."""
        layout, names = self._layout, list[str]()
        for name in layout.blocks:
            is_one = name in layout.shapes or not layout.blocks[name]
            names += [name] if is_one else layout.names[layout.place(name)]
        return names

    def symbols(self) -> list[Any]:
        return symbolic.to_sympy([*map(symbol, self.arguments)], self._symbols)

    def solution(self, x: Any) -> dict[Any, Any]:
        found = {}
        for name, own in zip(self.arguments, self.symbols(), strict=True):
            value = self._layout.part(x, name)
            kind = sympy.ImmutableMatrix if own.is_Matrix else sympy.ImmutableDenseNDimArray
            found[own] = kind(value.tolist()) if np.ndim(value) else float(value)
        return found

    @property
    def _in_matrices(self) -> bool:
        return bool(self._layout.shapes) and len(self.arguments) == len(self._layout.blocks)

    def _lowered(self, by_name: bool = True) -> tuple[Node, Data]:
        """The graph with its indices, however short. If `by_name`, sparse data is not opened."""
        arrays = {
            name: np.broadcast_to(0.0, array.shape) if by_name and hasattr(array, "nnz") else array
            for name, array in self._of.arrays.items()
        }
        shapes = {name: array.shape for name, array in arrays.items()} | self._layout.shapes
        lowering = Lowering(shapes, arrays, self._of.own_symbols)
        (found,) = lowering.lower([self._of.with_params])
        return without_false_kinks([found.node])[0], lowering.data

    def in_matrices(self) -> Any:
        root, data = self._lowered()
        return MatrixForms(self._symbols, data).of(root)

    def gradient(self) -> list[Any]:
        if self._arrays and not any(
            self._layout.blocks[n] for n in self._layout.blocks.keys() - self._arrays
        ):
            root, data = self._lowered()
            forms, inputs = MatrixForms(self._symbols, data), self._layout.inputs
            pairs = zip(gradient(stabilize(root), inputs), inputs, strict=True)
            return [forms.of(part, axes_of(node)) for part, node in pairs]
        parts = np.empty(self._layout.size, object)
        parts[:] = self.plain(gradient(self._of.written, self._of.inputs))
        found = (self._layout.part(parts, name) for name in self.arguments)
        return [
            sympy.ImmutableMatrix(p) if np.ndim(p) else p[()] if isinstance(p, np.ndarray) else p
            for p in found
        ]

    def lambdify(self, modules: Any) -> Callable[..., tuple[Any, list[Any]]]:
        library, of = symbolic.library_name(modules), self._of
        if library == "numpy" and self._layout.shapes:
            return self._in_numpy
        if library == "jax" and self._in_matrices:
            from symgd.arithmetic.jax_arrays import in_jax

            (root, data), inputs = self._lowered(by_name=False), self._layout.inputs
            parts = zip(
                gradient(root := stabilize(root), inputs), map(axes_of, inputs), strict=True
            )
            function = in_jax([(root, ()), *parts], inputs, data, symbolic.JAX)
        else:
            function = symbolic.lambdify(
                [of.written, *gradient(of.written, of.inputs)], of.inputs, modules
            )
            function = self._by_elements(function) if self._layout.shapes else function

        def value_and_gradient(*point: Any) -> tuple[Any, list[Any]]:
            if self._layout.shapes:
                self._require_shapes(point)
            value, *partials = function(*point)
            return value, partials

        return value_and_gradient

    def _in_numpy(self, *point: Any) -> tuple[Any, list[Any]]:
        self._require_count(point)
        x = self._layout.points(dict(zip(self.arguments, point, strict=True)))
        values, gradients = np.empty(x.shape[:-1]), np.empty(x.shape)
        for k in np.ndindex(values.shape):
            values[k], gradients[k] = self._of.objective.value_and_gradient(x[k])
        return values[()], [self._layout.part(gradients, name)[()] for name in self.arguments]

    def _by_elements(self, function: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
        def on_arrays(*point: Any) -> list[Any]:
            arrays = (np.array(p.tolist() if hasattr(p, "tolist") else p, object) for p in point)
            value, *partials = function(*(element for array in arrays for element in array.flat))
            found = np.array(partials, object)
            return [value, *(self._layout.part(found, name)[()] for name in self.arguments)]

        return on_arrays

    def _require_shapes(self, point: Sequence[Any]) -> None:
        self._require_count(point)
        for name, value in zip(self.arguments, point, strict=True):
            given = np.shape(
                value if hasattr(value, "shape") or not hasattr(value, "tolist") else value.tolist()
            )
            shape = self._layout.shapes.get(name, ())
            if [size for size in given if size > 1] != [size for size in shape if size > 1]:
                raise ValueError(f"{name} is {describe(shape)}, not {describe(given)}")

    def _require_count(self, point: Sequence[Any]) -> None:
        if len(point) != len(self.arguments):
            raise TypeError(
                f"the function takes {self._layout.summary()}, not {len(point)} arguments"
            )


def _array(name: str, shape: Shape) -> Any:
    if len(shape) > 2:
        return sympy.IndexedBase(name, shape)
    return sympy.MatrixSymbol(name, *(*shape, 1)[:2])
