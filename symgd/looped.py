"""An objective whose sums, over an index or the rows of a table, run as loops."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array, on_arrays
from symgd.arithmetic.programs import Rows, SpoiledTargets, shared_rows
from symgd.graph import ops
from symgd.graph.derivatives import dot, gradient, rounding_error
from symgd.graph.nodes import (
    ADD,
    MUL,
    NEG,
    NUMBER,
    ONE,
    POW,
    SUB,
    SYMBOL,
    TWO,
    ZERO,
    Node,
    symbol,
    walk,
)
from symgd.graph.structure import terms
from symgd.graph.sums import TooLong, check_index, indices, write_out
from symgd.graph.tape import Tape
from symgd.objective import Objective
from symgd.variables import Layout

LONGEST_FLAT = 200_000  # nodes
_WEIGHT, _WEIGHT_CHANGE = symbol("#weight"), symbol("#weight_change")
_QR_ROWS = 1 << 13  # up to this many rows, the Jacobian is simply held whole
_WELL_CONDITIONED = 1e-7  # the least eigenvalue of a scaled J'J that still leaves 9 digits


def element_indices(total: Node, element: Node, arrays: Mapping[str, Array]) -> Any:
    """The indices that one ELEMENT of a SUM reads, checked: a slice, or else an array."""
    index, terms_, (array, position) = total.args[1], indices(total), element.args
    inner = [node for node in walk([position]) if node.op is ops.ELEMENT]
    parts = walk([position], set(inner))
    for node in parts:
        if (node.op is SYMBOL and node is not index) or (
            node in inner and node.args[0].data not in arrays
        ):
            name = (node if node.op is SYMBOL else node.args[0]).data
            raise ValueError(f"an index of {array.data} uses {name}; give it a value in params")
    shifted = all(node.op in (ADD, SUB, MUL, NEG, NUMBER, SYMBOL) for node in parts)
    shifted = shifted and gradient(position, [index])[0] is ONE
    at = np.arange(terms_.start, min(terms_.stop, terms_.start + 1) if shifted else terms_.stop)
    read = [arrays[node.args[0].data][element_indices(total, node, arrays)] for node in inner]
    values = on_arrays(Tape([index, *inner], [position]))([at.astype(float), *read])[0] + 0 * at
    if not np.all(np.isfinite(values) & (values == np.round(values))):
        raise ValueError(f"an index of {array.data} must be a whole number")
    if not terms_:
        return slice(0, 0)
    lowest, highest = int(values.min()), int(values.max()) + shifted * (len(terms_) - 1)
    check_index(array.data, lowest, arrays)
    check_index(array.data, highest, arrays)
    return slice(lowest, highest + 1) if shifted else values.astype(np.intp)


def leaves(body: Node) -> list[Node]:
    """What one term of a sum reads: symbols, elements and the values of other sums."""
    stop = {node for node in walk([body]) if node.op is ops.SUM or node.op is ops.ELEMENT}
    return [node for node in walk([body], stop) if node in stop or node.op is SYMBOL]


class Loop:
    """One sum. Its `active` inputs depend on the variables: `scalars`, then `reads`."""

    def __init__(self, total: Node, owner: "LoopedObjective") -> None:
        self.total, self.knobs = total, owner.knobs
        self.body, index = total.args[:2]
        self.rows = len(terms_ := indices(total))
        self.scalars: list[Node] = []
        self.reads: dict[Node, Any] = {}  # where in the vector of variables
        self.data: dict[Node, Array] = {}
        for leaf in leaves(self.body):
            if leaf is index:
                self.data[leaf] = np.arange(terms_.start, terms_.stop, dtype=float)
            elif leaf.op is not ops.ELEMENT:
                self.scalars += [] if leaf in self.knobs else [leaf]
            elif (name := leaf.args[0].data) in owner.arrays:
                self.data[leaf] = owner.arrays[name][element_indices(total, leaf, owner.arrays)]
            else:
                where = element_indices(total, leaf, owner.arrays)
                shift = owner.layout.offsets[name] - (owner.layout.blocks[name] or [0])[0]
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
            *self.knobs,
            _WEIGHT,
            _WEIGHT_CHANGE,
            *self._changes[: count * changes],
        ]
        columns = [*self.reads, *self.data, *(self._changes[count:] if changes else [])]
        fates: tuple[Any, ...] = ("sum",) * len(sums) + (fate,) * len(kept)
        movable = len(scalars) + len(self.reads) if self.reads else count
        return shared_rows(tuple(scalars), tuple(columns), (*sums, *kept), fates, movable)

    def arguments(
        self, at: "Values", weights: tuple[float, float] = (1, 0), change: "Values | None" = None
    ) -> tuple[list[float], list[Array]]:
        scalars = [*map(at.get, self.scalars), *self.knobs.values(), *weights]
        columns = [*(at.vector[where] for where in self.reads.values()), *self.data.values()]
        if change is not None:
            scalars += map(change.get, self.scalars)
            columns += [change.vector[where] for where in self.reads.values()]
        return scalars, columns

    def sums(self, kernel: Rows, at: "Values", change: "Values | None" = None) -> Array:
        return kernel(*self.arguments(at, change=change), rows=self.rows)

    def scatter(
        self, kernel: Rows, arguments: tuple[Any, Any], into: "Values", careful: bool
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
    def slope(self) -> Rows:
        return self._for_active([_WEIGHT * partial for partial in self.partials])

    @cached_property
    def change(self) -> Rows:
        return self.kernel([self.body, dot(self.partials, self._changes)], changes=True)

    @cached_property
    def slope_change(self) -> Rows:
        both = _WEIGHT * dot(self.partials, self._changes) + _WEIGHT_CHANGE * self.body
        return self._for_active(gradient(both, self.active), changes=True)

    @cached_property
    def noise(self) -> Rows:
        return self.kernel([rounding_error(self.body, leaves(self.body))])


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


class LoopedObjective(Objective):
    """Set-up does not grow with the number of terms. The whole formula is the last loop, of one."""

    def __init__(
        self,
        root: Node,
        layout: Layout,
        arrays: Mapping[str, Array],
        knobs: Mapping[Node, float] | None = None,
    ) -> None:
        super().__init__(root, (), knobs)
        self.layout, self.arrays, self.size = layout, arrays, layout.size
        totals = [node for node in walk([root]) if node.op is ops.SUM]
        if root.op is not ops.SUM:
            totals.append(ops.SUM(root, symbol("#once"), ZERO, ZERO))
        self.loops = [Loop(total, self) for total in totals]
        scalars = [node for loop in self.loops for node in loop.scalars if node.op is SYMBOL]
        self.places = {node: layout.place(node.data) for node in scalars}

    def _with_root(self, root: Node, knobs: Mapping[Node, float]) -> Objective:
        return LoopedObjective(root, self.layout, self.arrays, knobs)

    @cached_property
    def flat(self) -> Objective | None:
        with suppress(TooLong):
            root = write_out(self.root, self.arrays, LONGEST_FLAT)
            return Objective(root, [symbol(name) for name in self.layout.names], self.knobs)
        return None

    def _values(self, vector: Array | None = None) -> Values:
        return Values(
            np.zeros(self.size) if vector is None else np.ascontiguousarray(vector), self.places
        )

    def _forward(self, x: Array, loops: Sequence[Loop]) -> Values:
        next(self._tally)
        at = self._values(x)
        for loop in loops:
            at.sums[loop.total] = float(loop.sums(loop.value, at)[0])
        return at

    def value(self, x: Array) -> float:
        return self._forward(x, self.loops).get(self.loops[-1].total)

    @cached_property
    def _sums_only_added(self) -> bool:
        """Whether the gradient can do without the values of the sums, and so save a pass."""
        uses = [*self.loops[-1].partials, *(loop.body for loop in self.loops[:-1])]
        return not any(node.op is ops.SUM for node in walk(uses))

    def slope(self, x: Array) -> tuple[float, Array]:
        at = self._forward(x, [] if self._sums_only_added else self.loops[:-1])
        slopes = self._backward("slope", at, lambda loop, so_far: (so_far.get(loop.total), 0))
        last = self.loops[-1]
        if self._sums_only_added and len(self.loops) > 1:
            return float(last.sums(last.value, at)[0]), slopes.vector
        return at.get(last.total), slopes.vector

    def hessp(self, x: Array, v: Array) -> Array:
        at, change = self._values(x), self._values(v)
        weights = self._values(np.empty(0))
        weights.sums[self.loops[-1].total] = 1.0
        if not self._sums_only_added:
            for loop in self.loops[:-1]:
                at.sums[loop.total], change.sums[loop.total] = loop.sums(loop.change, at, change)
        if len(self.loops) > 1:
            outer = [loop for loop in self.loops if any(n.op is ops.SUM for n in loop.scalars)]
            weights = self._backward(
                "slope", at, lambda loop, w: (w.get(loop.total), 0), loops=outer
            )

        def both(loop: Loop, so_far: Values) -> tuple[float, float]:
            return weights.get(loop.total), 0 if loop is self.loops[-1] else so_far.get(loop.total)

        return self._backward("slope_change", at, both, change).vector

    def _backward(
        self,
        kernel: Literal["slope", "slope_change"],
        at: Values,
        weights: Callable[[Loop, Values], tuple[float, float]],
        change: Values | None = None,
        loops: Sequence[Loop] = (),
        careful: bool = False,
    ) -> Values:
        found = self._values()
        found.sums[self.loops[-1].total] = 1.0
        try:
            for loop in reversed(loops or self.loops):
                arguments = loop.arguments(at, weights(loop, found), change)
                at.sums[loop.total] = loop.scatter(getattr(loop, kernel), arguments, found, careful)
        except SpoiledTargets:
            return self._backward(kernel, at, weights, change, loops, careful=True)
        return found

    def curvature(self, x: Array) -> tuple[float, Array, Array]:
        if (kernel := self._second_sums) is None:
            hessian = np.array([self.hessp(x, v) for v in np.eye(self.size)])
            return *self.slope(x), hessian / 2 + hessian.T / 2
        sums = self.loops[0].sums(kernel, self._values(x))
        return float(sums[0]), sums[1 : self.size + 1], _symmetric(sums[self.size + 1 :], self.size)

    @cached_property
    def _table_inputs(self) -> list[Node] | None:
        """The variables, if this is one sum over data with a few parameters, as in a fit."""
        if len(self.loops) > 1 or self.loops[0].reads or self.size > 40:
            return None
        return [symbol(name) for name in self.layout.names]

    @cached_property
    def _second_sums(self) -> Rows | None:
        if (inputs := self._table_inputs) is None:
            return None
        loop = self.loops[0]
        first = gradient(loop.body, inputs)
        second = [node for k, part in enumerate(first) for node in gradient(part, inputs)[k:]]
        return loop.kernel([loop.body, *first, *second])

    def noise(self, x: Array) -> float:
        at = self._forward(x, self.loops[:-1])
        weights = self._backward("slope", at, lambda loop, so_far: (so_far.get(loop.total), 0))
        # Adding up the terms loses a little more than working them out.
        return EPSILON * sum(
            abs(weights.get(loop.total))
            * float(loop.sums(loop.noise, at)[0])
            * (1 + loop.rows**0.25)
            for loop in self.loops
        )

    def measure(self, nodes: Sequence[Node]) -> Callable[[Array], Sequence[float]]:
        """Inside a sum, a size is the mean over its terms."""
        parts = [set(walk([loop.body], set(leaves(loop.body)))) for loop in self.loops]
        homes = [
            next(
                loop
                for loop, known in zip(self.loops, parts, strict=True)
                if known.issuperset(leaves(node))
            )
            for node in nodes
        ]

        def sizes(x: Array) -> list[float]:
            at = self._forward(x, self.loops[:-1])
            return [
                float(loop.sums(loop.kernel([ops.ABS(node)]), at)[0]) / max(1, loop.rows)
                for node, loop in zip(nodes, homes, strict=True)
            ]

        return sizes

    def jacobian(self, nodes: Sequence[Node]) -> Callable[[Array], tuple[Array, Array]]:
        parts = [self.like(node) for node in nodes]

        def evaluate(x: Array) -> tuple[Array, Array]:
            values, rows = zip(*(part.slope(x) for part in parts), strict=True)
            return np.array(values), np.array(rows)

        return evaluate

    @cached_property
    def linearize(self) -> Callable[[Array], tuple[Array, Array]] | None:
        loop, inputs = self.loops[0], self._table_inputs
        (weight, square), *others = terms(loop.body)
        if inputs is None or others or not (square.op is POW and square.args[1] is TWO):
            return None
        if weight.op is not NUMBER or weight.data <= 0:
            return None
        residual = square.args[0] if weight is ONE else ops.SQRT(weight) * square.args[0]
        row = [residual, *gradient(residual, inputs)]
        stored = loop.kernel([], row, "store")
        if loop.rows <= _QR_ROWS:
            return lambda x: _split(self._jacobian_block(stored, x, 0))
        products = loop.kernel([a * b for k, a in enumerate(row) for b in row[k:]])
        return lambda x: self._compressed(products, stored, x)

    def _jacobian_block(self, kernel: Rows, x: Array, start: int) -> Array:
        """Some rows of [r, J]."""
        loop = self.loops[0]
        scalars, columns = loop.arguments(self._values(x))
        block = np.empty((self.size + 1, min(_QR_ROWS, loop.rows - start)))
        kernel(scalars, [column[start:] for column in columns], list(block), rows=block.shape[1])
        return block.T

    @np.errstate(all="ignore")
    def _compressed(self, products: Rows, stored: Rows, x: Array) -> tuple[Array, Array]:
        """A square stand-in for a tall Jacobian: from J'J where that is safe, else by QR."""
        gram = _symmetric(self.loops[0].sums(products, self._values(x)), self.size + 1)
        if not np.isfinite(gram).all():
            return _split(np.full((self.size, self.size + 1), np.nan))
        norms = np.sqrt(gram.diagonal()[1:])
        if norms.all():
            values, vectors = np.linalg.eigh(gram[1:, 1:] / norms / norms[:, None])
            if values[0] > _WELL_CONDITIONED:
                roots = np.sqrt(values)
                return vectors.T @ (gram[0, 1:] / norms) / roots, (vectors * roots).T * norms
        triangle = np.empty((0, self.size + 1))
        for start in range(0, self.loops[0].rows, _QR_ROWS):
            block = np.roll(self._jacobian_block(stored, x, start), -1, axis=1)
            triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
        return triangle[:-1, -1], triangle[:-1, :-1]


def _split(table: Array) -> tuple[Array, Array]:
    return table[:, 0], table[:, 1:]


def _symmetric(upper: Array, size: int) -> Array:
    matrix = np.empty((size, size))
    rows, columns = np.triu_indices(size)
    matrix[rows, columns] = matrix[columns, rows] = upper
    return matrix
