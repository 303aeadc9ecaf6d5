"""A sum of squares over a table: its residuals r and their Jacobian J, or a stand-in for both."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from symgd.arithmetic.arrays import Data
from symgd.arithmetic.floats import Array
from symgd.arithmetic.row_sums import FEW, LONG, MOST_PARAMETERS, Key, TableSum, symmetric
from symgd.arithmetic.rows import Rows
from symgd.graph import ops
from symgd.graph.derivatives import partials
from symgd.graph.indices import TOTAL
from symgd.graph.nodes import DIV, MUL, ONE, Node, rebuild, rewrite, walk
from symgd.graph.structure import dependents, squares

_WELL_CONDITIONED = 1e-9  # the least eigenvalue of a scaled J'J that still leaves 6 digits
# A step is a speck if it moves each variable, and bends the value, by less than these shares.
_SPECK_MOVE, _SPECK_BEND = 1e-7, 1e-12


def table_sum(
    root: Node, inputs: Sequence[Node], parameters: Mapping[Node, Any], data: Data
) -> TableSum | None:
    """The best passes for a formula that is one sum over rows of data, in a few plain variables."""
    scalars = [*inputs, *parameters]
    if root.op is not TOTAL or len(inputs) > MOST_PARAMETERS or any(n.free for n in scalars):
        return None
    body, order = root.args[0], walk(root.args[:1])
    moving, stop = dependents(order, scalars), {node for node in order if node.op.free}
    read = [n for n in walk([body], stop) if n in stop or (n.free and not n.args)]
    if len(root.args) > 2 or not read or any(n in moving or n.free != body.free for n in read):
        return None
    given = body, inputs, parameters, {n: np.ascontiguousarray(data.value(n)) for n in read}
    if (parts := squares(body)) is None or len(parts) != 1:
        return TableSum(*given)
    ((weight, residual),), rows = parts, root.args[1].data.size
    kind = ShortSquares if rows <= LONG else LongSquares if len(inputs) <= FEW else SquareSum
    return kind(residual if weight is ONE else ops.SQRT(weight) * residual, *given)


@np.errstate(all="ignore")
def square_stand_in(gram: Array, blocks: Iterable[Array]) -> tuple[Array, Array]:
    """An r and a square J with the same J'J and J'r as the tall ones, whose products are `gram`.

    They come from that where it is safe, and else by QR from `blocks` of [r, J], transposed.
    """
    norms = np.sqrt(gram.diagonal()[1:])
    if np.isfinite(gram).all() and norms.all():
        values, vectors = np.linalg.eigh(gram[1:, 1:] / norms / norms[:, None])
        if values[0] > _WELL_CONDITIONED:
            roots = np.sqrt(values)
            return vectors.T @ (gram[0, 1:] / norms) / roots, (vectors * roots).T * norms
    triangle: Any = np.empty((0, len(gram)))
    for block in blocks:
        triangle = np.linalg.qr(np.vstack([triangle, np.roll(block.T, -1, axis=1)]), mode="r")
    return triangle[:-1, -1], triangle[:-1, :-1]


class SquareSum(TableSum):
    """Memory holds one block of J at a time."""

    def __init__(self, residual: Node, *table: Any) -> None:
        super().__init__(*table)
        self.residual = residual

    @cached_property
    def row(self) -> list[Node]:
        return [self.residual, *partials(self.residual, self.inputs)]

    @cached_property
    def bends(self) -> list[Node]:
        """What the residuals' own curvature adds to the upper triangle of J'J."""
        return [self.residual * node for node in self.upper_partials(self.row[1:])]

    @cached_property
    def _stored(self) -> Rows:
        return self.kernel(self.row, "store")

    def blocks(self, x: Array) -> Iterator[Array]:
        """[r, J], transposed, some rows at a time."""
        for start in range(0, self.rows, LONG):
            block = np.empty((self.size + 1, min(LONG, self.rows - start)))
            columns = [column[start:] for column in self.columns]
            self._stored(self.key(x), columns, list(block), rows=block.shape[1])
            yield block

    def gram(self, x: Array) -> Array:
        """[r, J]'[r, J]."""
        return np.asarray(sum(block @ block.T for block in self.blocks(x)))

    @np.errstate(all="ignore")
    def linearize(self, x: Array) -> tuple[Array, Array]:
        return square_stand_in(self.gram(x), self.blocks(x))


class ShortSquares(SquareSum):
    """r and J are held whole, and give the value and the gradient too."""

    _latest: tuple[Key, Array] = ((), np.empty(0))

    def _table(self, x: Array) -> Array:
        (known, table), key = self._latest, self.key(x)
        if known != key:
            table = np.empty((self.size + 1, self.rows))
            self._stored(key, self.columns, list(table), rows=self.rows)
            self._latest = key, table
        return table

    def linearize(self, x: Array) -> tuple[Array, Array]:
        table = self._table(x)
        return table[0], table[1:].T

    def value(self, x: Array) -> float:
        residuals = self._table(x)[0]
        return float(np.vdot(residuals, residuals))

    @np.errstate(all="ignore")
    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        table = self._table(x)
        gradient = 2 * (table[1:] @ table[0])
        # a square may have a gradient where its root has none
        if not math.isfinite(gradient.sum()):
            return super().value_and_gradient(x)
        return self.value(x), gradient

    @cached_property
    def _bends(self) -> Rows:
        return self.kernel([self.residual, *self.bends])

    @np.errstate(all="ignore")
    def curvature(self, x: Array) -> tuple[float, Array, Array]:
        columns = self._table(x)[1:]
        hessian = 2 * (columns @ columns.T + symmetric(self.run(self._bends, x)[1:], self.size))
        return (
            (*self.value_and_gradient(x), hessian)
            if math.isfinite(hessian.sum())
            else super().curvature(x)
        )


class LongSquares(SquareSum):
    """One pass gives the value, both derivatives and J'J. A speck of a step needs no pass."""

    @cached_property
    def _products(self) -> Rows:
        products = [a * b for k, a in enumerate(self.row) for b in self.row[k:]]
        outputs = [*products, *self.bends]
        varying = dependents(walk(outputs), self.names)

        def multiplied(node: Node, args: tuple[Node, ...]) -> Node:
            """A divisor that is the same on every row is inverted once."""
            if node.op is DIV and node.args[0] in varying and node.args[1] not in varying:
                return MUL(args[0], DIV(ONE, args[1]))
            return rebuild(node, args)

        return self.kernel(rewrite(outputs, multiplied))

    @np.errstate(all="ignore")
    def _pass(self, x: Array) -> Array:
        """`everything`, followed by the upper triangle of J'J."""
        sums, n = self.run(self._products, x), self.size
        squared, bends = np.split(sums[n + 1 :], 2)
        return np.concatenate([sums[:1], 2 * sums[1 : n + 1], 2 * (squared + bends), squared])

    @np.errstate(all="ignore")
    def recall(self, x: Array) -> Array | None:
        if (sums := super().recall(x)) is not None or self.parameters:
            return sums
        n = self.size
        for key, sums in self.known.items():
            if (np.abs(step := x - key) <= _SPECK_MOVE * np.abs(x)).all():
                hessian = symmetric(sums[n + 1 :], n)
                if np.abs(step) @ np.abs(hessian) @ np.abs(step) <= _SPECK_BEND * sums[0]:
                    gradient, change = sums[1 : n + 1], hessian @ step
                    value = sums[0] + step @ (gradient + change / 2)
                    return np.concatenate([[value], gradient + change, sums[n + 1 :]])
        return None

    def gram(self, x: Array) -> Array:
        sums, n = self.everything(x), self.size
        upper = [sums[:1], sums[1 : n + 1] / 2, sums[-(n * (n + 1) // 2) :]]
        return symmetric(np.concatenate(upper), n + 1)
