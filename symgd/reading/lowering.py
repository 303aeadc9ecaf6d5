"""From a graph as it was written to one in indices: sums bound, subscripts checked."""

import math
from collections.abc import Container, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.arrays import Data
from symgd.arithmetic.plans import require_room
from symgd.graph import notation, tensors
from symgd.graph.derivatives import gradient
from symgd.graph.elements import element_name, split_name, write_out
from symgd.graph.indices import (
    ENTRY,
    Shape,
    array,
    axes,
    line,
    moved,
    scatter,
    union,
    value_of,
)
from symgd.graph.nodes import (
    NUMBER,
    SYMBOL,
    ZERO,
    Index,
    Node,
    fold,
    number,
    rebuild,
    rewrite,
    walk,
)
from symgd.graph.ops import ELEMENT, SUM
from symgd.graph.printing import to_text
from symgd.graph.structure import symbols
from symgd.graph.tensors import Misfit, Tensor, describe, from_axes

Bound: TypeAlias = Mapping[Node, Node]  # the value of each index symbol that is in scope

MOST_TERMS = 10**8
MOST_DIFFERENTIATED = 100_000  # nodes, under the derivative signs of one formula
_BINDERS = (SUM, notation.FAMILY)


def whole_number(node: Node, role: str) -> int:
    value = _folded(node)
    if value.op is not NUMBER or value.data.denominator != 1:
        hint = "" if value.constant else "; give its names values in params"
        raise Misfit(f"{role} must be a whole number, not {to_text(node)}{hint}")
    return int(value.data)


def _folded(root: Node) -> Node:
    def build(node: Node, args: tuple[Node, ...]) -> Node:
        exact = fold(node.op, args)
        return rebuild(node, args) if exact is None else exact

    return rewrite([root], build)[0]


def free_symbols(root: Node) -> list[Node]:
    """The symbols that are neither the index of a sum around them nor the name of an array."""
    stop = {node for node in walk([root]) if node.op in _BINDERS or node.op is ELEMENT}
    found: dict[Node, None] = {}
    for node in walk([root], stop):
        if node.op is SYMBOL:
            found[node] = None
        elif node.op is ELEMENT:
            parts = node.args[node.args[0].op is SYMBOL :]
            found |= {inner: None for part in parts for inner in free_symbols(part)}
        elif node in stop:
            found |= {n: None for n in free_symbols(node.args[0]) if n not in node.args[1::3]}
    return list(found)


def derivative(root: Node, variable: Node, oriented: Container[str] = ()) -> Node:
    """One partial derivative of a graph as it was read, which may hold short sums."""
    lowering = Lowering({}, {}, oriented)
    (lowered,) = lowering.lower([root])
    return gradient(write_out(lowered.node, lowering.data, MOST_DIFFERENTIATED)[0], [variable])[0]


class Lowering:
    """`shapes` holds those of the `arrays`, which are data, and of any arrays of variables.

    Any other name that has subscripts is an array of variables too, from its lowest subscript to
    its highest. A sum over an `oriented` index follows sympy: reversed limits change its sign, as
    for an integral. Any other sum with reversed limits is empty.
    """

    def __init__(
        self, shapes: Mapping[str, Shape], arrays: Mapping[str, Any], oriented: Container[str] = ()
    ) -> None:
        self.shapes, self.spans = shapes, dict[str, tuple[range, ...]]()
        self.data, self._oriented = Data(dict(arrays), {}), oriented
        self._checking = False  # without it, only the shapes are right

    def lower(self, roots: Sequence[Node]) -> list[Tensor]:
        self._checking, given = True, self.data.arrays.copy()
        found = [self._tensor(root, {}) for root in roots]
        if not self.spans:
            return found
        for node in (n for root in roots for n in free_symbols(root) if n.data in self.spans):
            name = node.data
            raise ValueError(
                f"{name} is an array, so it needs an index, as in {name}[0], or a shape"
            )
        for node in symbols(roots):
            if (parts := split_name(node.data)) and parts[0] in self.spans:
                self._element(parts[0], [Tensor(number(k)) for k in parts[1]])
        origins = {name: [some.start for some in span] for name, span in self.spans.items()}
        self.data = Data(given, {**origins})
        self.shapes = {**self.shapes, **{n: tuple(map(len, s)) for n, s in self.spans.items()}}
        return [self._tensor(root, {}) for root in roots]

    def _tensor(self, root: Node, bound: Bound) -> Tensor:
        binders, done = {n for n in walk([root]) if n.op in _BINDERS}, dict[Node, Tensor]()
        for node in walk([root], binders):
            if node in binders:
                done[node] = (self._sum if node.op is SUM else self._family)(node, bound)
            elif node in bound:
                done[node] = Tensor(bound[node])
            else:
                done[node] = self.step(node, [done[arg] for arg in node.args])
        return done[root]

    def step(self, node: Node, args: Sequence[Tensor]) -> Tensor:
        """One node, given its arguments."""
        op = node.op
        if op is SYMBOL and (parts := split_name(node.data)) and parts[0] in self.shapes:
            return self._element(parts[0], [Tensor(number(k)) for k in parts[1]])
        if op is SYMBOL and node.data in self.shapes:
            return self._input(node.data)
        if op is ELEMENT and node.args[0].op is SYMBOL and not split_name(node.args[0].data):
            return self._element(node.args[0].data, args[1:])
        if op is ELEMENT:
            return self._subscripted(args[0], args[1:], to_text(node.args[0]))
        if op is notation.IDENTITY:
            return tensors.identity(whole_number(args[0].node, "the size of an identity matrix"))
        if op is notation.FILLED:
            return Tensor(args[0].node, tuple(whole_number(a.node, "a size") for a in args[1:]))
        if op in _BINDERS:
            return args[0]
        if op not in tensors.MEANINGS:
            return tensors.keeps_shape(node, args) if args else Tensor(node)
        if node.args[-1].op is notation.AXIS:
            return tensors.MEANINGS[op](*args[:-1], whole_number(args[-1].node.args[0], "an axis"))
        return tensors.MEANINGS[op](*args)

    def _input(self, name: str) -> Tensor:
        own, given = axes(self.shapes[name]), self.data.arrays.get(name)
        if not hasattr(given, "nnz"):
            return from_axes(array(name, own), own)
        entry = Index(given.nnz, ENTRY)  # type: ignore[union-attr]
        values, *places = (
            self._table(f"#{name}:{k}", column, entry)
            for k, column in enumerate([given.data, *given.coords])  # type: ignore[union-attr]
        )
        node = scatter(values, dict(zip(own, places, strict=True)), frozenset([entry]))
        return from_axes(node if entry.size else ZERO, own)

    def _table(self, name: str, values: Any, index: Index) -> Node:
        if name not in self.data.arrays:
            self.data.arrays[name] = np.asarray(values, float)
        return array(name, [index])

    def _element(self, name: str, subscripts: Sequence[Tensor]) -> Tensor:
        if name in self.data.origins:
            pairs = zip(subscripts, self.data.origins[name], strict=True)
            subscripts = [Tensor(some.node - origin) for some, origin in pairs]
        if name in self.shapes:
            return self._subscripted(self._input(name), subscripts, name)
        if any(some.shape or some.node.op is notation.SLICE for some in subscripts):
            raise Misfit(f"the length of {name} is not known; give it in shapes")
        if self._checking:
            self._widen(name, [self._extent(some.node, name) for some in subscripts])
        return Tensor(array(name, union(some.node for some in subscripts)))  # a stand-in

    def _widen(self, name: str, extents: Sequence[tuple[int, int]]) -> None:
        lowest = [low for low, _ in extents]
        if min(lowest) < 0:
            raise ValueError(f"{element_name(name, lowest)} is out of range: indices start at 0")
        span = self.spans.get(name) or tuple(range(k, k + 1) for k in lowest)
        if len(span) != len(extents):
            raise ValueError(
                f"{name} has {len(span)} indices in one place, and {len(extents)} here"
            )
        self.spans[name] = span = tuple(
            range(min(some.start, low), max(some.stop, high + 1))
            for some, (low, high) in zip(span, extents, strict=True)
        )
        if math.prod(some.stop - some.start for some in span) > MOST_TERMS:
            first, last = (element_name(name, [some[end] for some in span]) for end in (0, -1))
            raise ValueError(f"{first} to {last} are too many variables")

    def _subscripted(self, whole: Tensor, subscripts: Sequence[Tensor], name: str) -> Tensor:
        if len(subscripts) > len(whole.shape):
            many = f"{len(subscripts)} indices" if subscripts[1:] else "index"
            raise Misfit(f"{name} is {describe(whole.shape)}, so it takes no {many}")
        taken: list[Tensor | range] = []
        for axis, (some, size) in enumerate(zip(subscripts, whole.shape, strict=False)):
            position = _folded(some.node)
            if position.op is notation.SLICE:
                ends = [
                    None if end.op is notation.OPEN else whole_number(end, "the end of a slice")
                    for end in position.args
                ]
                if ends[2] == 0:
                    raise Misfit("the step of a slice cannot be 0")
                taken.append(range(size)[slice(*ends)])
                continue
            if some.node.op is NUMBER and -size <= position.data < 0:
                position += size
            for k in self._extent(position, name) if self._checking else ():
                if not 0 <= k < size:
                    along = f" along axis {axis}" * (len(whole.shape) > 1)
                    why = "indices start at 0" if k < 0 else f"{name} has {size} values{along}"
                    raise ValueError(f"{name}{'[:]' * axis}[{k}] is out of range: {why}")
            taken.append(Tensor(position, some.shape))
        return tensors.subscripted(whole, taken)

    def _extent(self, position: Node, name: str) -> tuple[int, int]:
        """The lowest and the highest value of a subscript."""
        if found := line(_folded(position)):
            reaches = [step * (index.size - 1) for index, step in found[1].items()]
            return tuple(found[0] + sum(end(r, 0) for r in reaches) for end in (min, max))  # type: ignore[return-value]
        values = self._whole_numbers(position, f"an index of {name}")
        return int(values.min()), int(values.max())

    def _whole_numbers(self, node: Node, role: str, order: Sequence[Index] | None = None) -> Any:
        if node.constant and not node.free:
            whole_number(node, role)
        for used in symbols([node]):
            if used.data not in self.data.arrays:
                raise ValueError(f"{role} uses {used.data}; give it a value in params")
        values = self.data.value(node, order)
        if not np.all((np.abs(values) < 2**53) & (values == np.round(values))):
            raise ValueError(f"{role} must be a whole number")
        return values

    def _sum(self, node: Node, bound: Bound) -> Tensor:
        body, *binding = node.args
        inner, index, outer, sign = self._bind(bound, *binding)
        if not index.size:
            self._checking, was = False, self._checking
            empty = Tensor(ZERO, self._tensor(body, inner).shape)
            self._checking = was
            return empty
        terms = self._tensor(body, inner)
        return Tensor(scatter(sign * terms.node, outer, frozenset([index])), terms.shape)

    def _family(self, node: Node, bound: Bound) -> Tensor:
        own: list[Index] = []
        for k in range(1, len(node.args), 3):
            bound, index, outer, _ = self._bind(bound, *node.args[k : k + 3])
            own = [*(i for i in own if i not in outer), index]
            if not index.size:
                return Tensor(ZERO, (0,))
        each = self._tensor(node.args[0], bound)
        return from_axes(each.node, [*own, *(() if each.is_number else axes(each.shape))])

    def _bind(
        self, bound: Bound, name: Node, *limits: Node
    ) -> tuple[Bound, Index, dict[Index, Node], Node]:
        """The scope inside a sum, its index, the values of any indices that it stands for too,
        and the sign of its terms. Limits that vary make one index over all the pairs."""
        label = 1 + max((index.label for index in union(bound.values())), default=0)
        ends = [self._tensor(limit, bound).node for limit in limits]
        outer, role = sorted(union(ends)), "the limit of a sum"
        if any(end.constant for end in ends) and not any(end.free for end in ends):
            ends = [number(whole_number(end, role)) for end in ends]
        first, last = np.broadcast_arrays(*(self._whole_numbers(e, role, outer) for e in ends))
        backward = (last + 1 < first) & (name.data in self._oriented)
        first, last = np.where(backward, last + 1, first), np.where(backward, first - 1, last)
        counts = np.maximum(last - first + 1, 0)
        if counts.sum() > MOST_TERMS:
            raise ValueError(f"a sum may have {MOST_TERMS:,} terms at most")
        index = Index(int(counts.sum()), label)
        if not (outer and index.size):
            value = int(first.flat[0]) + value_of(index)
            return {**bound, name: value}, index, {}, number(1 - 2 * int(backward.any()))
        require_room((index.size, len(outer) + 1), "the indices of a sum")
        counts, starts = counts.astype(np.intp).ravel(), first.ravel()
        own = np.arange(index.size) + np.repeat(starts - (counts.cumsum() - counts), counts)
        value, *places = (
            self._table(f"#pairs{len(self.data.arrays)}", column, index)
            for column in [own, *(np.repeat(k, counts) for k in np.indices(first.shape))]
        )
        positions, sign = dict(zip(outer, places, strict=True)), number(1)
        if backward.any():
            sign = self._table(
                f"#pairs{len(self.data.arrays)}", np.repeat(1 - 2 * backward, counts), index
            )
        inner = {symbol: moved(old, positions) for symbol, old in bound.items()}
        return inner | {name: value}, index, positions, sign
