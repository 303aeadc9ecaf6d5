"""The values in `params`: exact numbers to put into the graph, and arrays that stay outside it."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from symgd.graph.elements import stem
from symgd.graph.indices import Shape
from symgd.graph.nodes import SYMBOL, Node, number, symbol
from symgd.graph.ops import ELEMENT
from symgd.graph.tensors import describe
from symgd.report import shorten, suggestion
from symgd.variables import to_numbers

_COPIED = 100_000  # elements; a larger array is the caller's own


class ParamValues:
    """The params as `values` to put in for symbols, and as `arrays`, dense or sparse."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given = given
        self.values: dict[Node, Node] = {}
        self.arrays: dict[str, Any] = {}
        self._sizes: set[str] = set()
        for name, value in given.items():
            numbers = _numbers(value, f"{name} in params")
            if numbers.ndim:
                self.arrays[name] = numbers
            elif hasattr(value, "denominator"):
                exact = Fraction(int(value.numerator), int(value.denominator))
                self.values[symbol(name)] = number(exact)
            else:
                self.values[symbol(name)] = number(float(numbers))
        self.shapes: dict[str, Shape] = {name: a.shape for name, a in self.arrays.items()}

    def add_sizes(self, sizes: Mapping[str, int]) -> None:
        """The letters that are sizes of matrices. The formula need not use them."""
        self.values |= {symbol(name): number(size) for name, size in sizes.items()}
        self._sizes = set(sizes)

    def require_shapes(self, declared: Mapping[str, Shape]) -> None:
        """Give each array any shape that was declared for it, if that only adds an axis of one."""
        for name, shape in declared.items():
            own = self.shapes.get(name, () if symbol(name) in self.values else shape)
            if [size for size in own if size > 1] != [size for size in shape if size > 1]:
                raise ValueError(f"{name} is {describe(shape)}, but params has {describe(own)}")
            if name in self.arrays:
                self.arrays[name], self.shapes[name] = self.arrays[name].reshape(shape), shape

    def refuse_masks(self, nodes: Sequence[Node]) -> None:
        """True and False would count as the positions 1 and 0."""
        for name in (s.data for node in nodes if node.op is ELEMENT for s in node.args[1:]):
            if name in self.arrays and np.asarray(self.given[name]).dtype == bool:
                raise ValueError(f"{name} is a mask; give its positions, as np.flatnonzero({name})")

    def require_used(self, nodes: Sequence[Node]) -> None:
        names = {node.data for node in nodes if node.op is SYMBOL}
        used = names | {*map(stem, names)} | self._sizes
        for name in [*(node.data for node in self.values), *self.arrays]:
            if name not in used:
                hint = suggestion(name, sorted(names)[:1000])
                raise ValueError(
                    f"params gives {shorten(name, 40)}, which is not in the formula{hint}"
                )


def _numbers(value: Any, role: str) -> Any:
    if hasattr(value, "tocoo"):
        numbers = value.tocsr().tocoo()  # in order, and with no entry twice
        entries = to_numbers(numbers.data, role)
    else:
        numbers = entries = to_numbers(value, role)
        if numbers.ndim and numbers.size <= _COPIED:
            numbers = np.array(numbers, order="C")
    with np.errstate(all="ignore"):
        if not (math.isfinite(entries.sum()) or np.isfinite(entries).all()):
            raise ValueError(f"{role} must be a finite number, or an array of them")
    if 0 in numbers.shape:
        raise ValueError(f"{role} is empty")
    return numbers
