"""A formula with sums in it: the chain rule from loop to loop."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import count
from typing import Literal

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.arithmetic.programs import SpoiledTargets
from symgd.function import Evaluate, Function
from symgd.graph import ops
from symgd.graph.nodes import SYMBOL, ZERO, Node, symbol, walk
from symgd.graph.sums import TooLong, write_out
from symgd.looped.elements import leaves
from symgd.looped.loop import Loop, Values
from symgd.looped.squares import SquareSum, table_sum
from symgd.looped.table import MOST_PARAMETERS
from symgd.variables import Layout

LONGEST_FLAT = 200_000  # nodes
_FLAT_SUMS, _FLAT_TABLE = 20_000, 1500  # nodes; solvers evaluate `flat` many times in mpmath
_SYMBOLIC_HESSIAN = 24  # variables; past this, the Hessian is built from its products


class LoopedFunction(Function):
    """Set-up does not grow with the number of terms. The whole formula is the last loop, of one."""

    def __init__(
        self,
        root: Node,
        layout: Layout,
        arrays: Mapping[str, Array],
        parameters: Mapping[Node, float] | None = None,
    ) -> None:
        super().__init__(root, (), parameters)
        self.layout, self.arrays, self.size = layout, arrays, layout.size
        totals = [node for node in walk([root]) if node.op is ops.SUM]
        if root.op is not ops.SUM:
            totals.append(ops.SUM(root, symbol("#once"), ZERO, ZERO))
        self.loops = [Loop(total, layout, arrays, self.parameters) for total in totals]
        scalars = [node for loop in self.loops for node in loop.scalars if node.op is SYMBOL]
        self.places = {node: layout.place(node.data) for node in scalars}
        self.table = None
        if len(self.loops) == 1 and not self.loops[0].reads and self.size <= MOST_PARAMETERS:
            self.table = table_sum(self.loops[0], tuple(map(symbol, layout.names)))

    def afresh(self, root: Node) -> Function:
        if root is not self.root:
            return super().afresh(root)
        twin = copy(self)  # with the code that was built, and the passes that were made
        twin._tally = count()
        return twin

    def _with_root(self, root: Node, parameters: Mapping[Node, float]) -> Function:
        return LoopedFunction(root, self.layout, self.arrays, parameters)

    @cached_property
    def flat(self) -> Function | None:
        with suppress(TooLong):
            root = write_out(self.root, self.arrays, _FLAT_TABLE if self.table else _FLAT_SUMS)
            return Function(root, [symbol(name) for name in self.layout.names], self.parameters)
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
        if self.table:
            next(self._tally)
            return self.table.value(x)
        return self._forward(x, self.loops).get(self.loops[-1].total)

    @cached_property
    def _sums_only_added(self) -> bool:
        """Whether the gradient can do without the values of the sums, and so save a pass."""
        uses = [*self.loops[-1].partials, *(loop.body for loop in self.loops[:-1])]
        return not any(node.op is ops.SUM for node in walk(uses))

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        if self.table:
            next(self._tally)
            return self.table.value_and_gradient(x)
        at = self._forward(x, [] if self._sums_only_added else self.loops[:-1])
        partials = self._backward("gradient", at, lambda loop, so_far: (so_far.get(loop.total), 0))
        last = self.loops[-1]
        if self._sums_only_added and len(self.loops) > 1:
            return float(last.sums(last.value, at)[0]), partials.vector
        return at.get(last.total), partials.vector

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
                "gradient", at, lambda loop, w: (w.get(loop.total), 0), loops=outer
            )

        def both(loop: Loop, so_far: Values) -> tuple[float, float]:
            return weights.get(loop.total), 0 if loop is self.loops[-1] else so_far.get(loop.total)

        return self._backward("gradient_change", at, both, change).vector

    def _backward(
        self,
        kernel: Literal["gradient", "gradient_change"],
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
        if self.table and self.size <= _SYMBOLIC_HESSIAN:
            return self.table.curvature(x)
        hessian = np.array([self.hessp(x, v) for v in np.eye(self.size)])
        return *self.value_and_gradient(x), hessian / 2 + hessian.T / 2

    def noise(self, x: Array) -> float:
        at = self._forward(x, self.loops[:-1])
        weights = self._backward("gradient", at, lambda loop, so_far: (so_far.get(loop.total), 0))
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

    def values(self, nodes: Sequence[Node]) -> Evaluate:
        parts = [self.afresh(node) for node in nodes]
        return lambda x: [part.value(x) for part in parts]

    def jacobian(self, nodes: Sequence[Node]) -> Callable[[Array], tuple[Array, Array]]:
        parts = [self.like(node) for node in nodes]

        def evaluate(x: Array) -> tuple[Array, Array]:
            values, rows = zip(*(part.value_and_gradient(x) for part in parts), strict=True)
            return np.array(values), np.array(rows)

        return evaluate

    @cached_property
    def linearize(self) -> Callable[[Array], tuple[Array, Array]] | None:
        return self.table.linearize if isinstance(self.table, SquareSum) else None

    @cached_property
    def residuals(self) -> None:
        return None
