"""Arrays with shapes, and what matrix notation makes of them in terms of indices."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from symgd.graph import notation, ops
from symgd.graph.indices import (
    DET,
    INNER,
    INV,
    LARGEST,
    LOGSUMEXP,
    SCATTER,
    Axes,
    Shape,
    axes,
    contraction,
    count,
    line,
    load,
    moved,
    reduction,
    scatter,
    total,
    value_of,
)
from symgd.graph.nodes import (
    ADD,
    DIV,
    LOG,
    MUL,
    NEG,
    NO_INDICES,
    NUMBER,
    ONE,
    POW,
    SUB,
    TWO,
    ZERO,
    Index,
    Node,
    Op,
    make,
    number,
    rebuild,
)
from symgd.graph.stable import stabilize


class Misfit(ValueError):
    """Shapes that an op does not take."""


@dataclass(frozen=True)
class Tensor:
    """`node` runs over the `axes` of the shape, other than those of one element.

    A vector is a column, and a row has the shape (1, n). A `loose` one is either, as fits.
    """

    node: Node
    shape: Shape = ()
    loose: bool = False
    factors: tuple["Tensor", ...] = ()  # of a matrix product

    @property
    def is_number(self) -> bool:
        return math.prod(self.shape) == 1

    @property
    def is_row(self) -> bool:
        return len(self.shape) == 2 and self.shape[0] == 1 < self.shape[1]

    @property
    def is_matrix(self) -> bool:
        return sum(size > 1 for size in self.shape) > 1

    @property
    def is_square(self) -> bool:
        return len(self.shape) == 2 and self.shape[0] == self.shape[1] > 1

    def on(self, indices: Axes) -> Node:
        """The node with other indices for its axes."""
        pairs = zip(axes(self.shape), indices, strict=True)
        names = {old: value_of(new) for old, new in pairs if old != new and old.size > 1}
        return moved(self.node, names) if names else self.node

    def __str__(self) -> str:
        return describe(self.shape)


def describe(shape: Shape) -> str:
    if len(shape) < 2:
        return f"a vector of {shape[0]:,}" if shape else "a number"
    if len(shape) == 2 and shape[0] == 1 < shape[1]:
        return f"a row of {shape[1]:,}"
    return f"a {' by '.join(f'{size:,}' for size in shape)} {'array' if shape[2:] else 'matrix'}"


def from_axes(node: Node, own: Axes) -> Tensor:
    """The array whose axes are some indices of a node."""
    shape = tuple(index.size for index in own)
    pairs = zip(own, axes(shape), strict=True)
    places = {old: value_of(new) if old.size > 1 else ZERO for old, new in pairs}
    return Tensor(moved(node, {i: p for i, p in places.items() if p.data != i}), shape)


def vector(array: Tensor) -> Tensor:
    """A row, or a matrix of one column, as a vector. Anything else stays."""
    if len(array.shape) != 2 or array.is_matrix:
        return array
    own = axes((math.prod(array.shape),))
    return Tensor(array.on(own * 2), (own[0].size,), array.loose)


def transpose(array: Tensor) -> Tensor:
    if len(array.shape) > 2:
        raise Misfit(f"{array} has no transpose")
    if len(array.shape) < 2:
        return replace(array, shape=(1, *array.shape) if array.shape else ())
    shape = array.shape[::-1]
    return Tensor(array.on(axes(shape)[::-1]), shape, array.loose)


def elementwise(op: Op, args: Sequence[Tensor]) -> Tensor:
    arrays = [arg for arg in args if not arg.is_number]
    if len({arg.shape for arg in arrays}) > 1:
        args = [arg if arg.is_number else _beside(arg, arrays) for arg in args]
        arrays = [arg for arg in args if not arg.is_number]
    shape: Shape = () if arrays else max((arg.shape for arg in args), key=len)
    for k, array in enumerate(arrays):
        pairs = list(zip(reversed(shape), reversed(array.shape), strict=False))
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            raise Misfit(f"{arrays[k - 1]} and {array} do not fit, element by element")
        shape = (*max(shape, array.shape, key=len)[: -len(pairs) or None], *map(max, pairs[::-1]))
    loose = bool(arrays) and all(array.loose for array in arrays)
    return Tensor(_squared_out(make(op, tuple(arg.node for arg in args))), shape, loose)


def _beside(array: Tensor, others: Sequence[Tensor]) -> Tensor:
    """An array as it counts beside others of another shape."""
    firm = [other for other in others if not other.loose and other.shape != array.shape]
    if array.loose and not array.is_matrix:
        return transpose(vector(array)) if any(o.is_row for o in firm) else vector(array)
    for other in firm:
        if array.is_row and not other.is_matrix and not other.is_row:
            raise Misfit(f"{array} and {other} do not fit: transpose one of them")
        if array.shape[1:] == (1,) and other.is_matrix and other.shape[-2] == array.shape[0]:
            if other.shape[-1] != array.shape[0]:
                return array
            raise Misfit(f"{array} may run down or across {other}; give it as a vector, for across")
    return vector(array) if array.shape[1:] == (1,) else array


def _squared_out(node: Node) -> Node:
    """A power of a norm as one of the sum of squares, so that the square has no kink."""
    a, b = node.args[0], node.args[-1]
    if a.op is ops.LENGTH and node.op is MUL and a is b:
        return a.args[0]
    if a.op is ops.LENGTH and node.op is POW and b.op is NUMBER and b.data >= 2:
        return a.args[0] ** (b / 2)
    return POW(a, TWO) if node.op is MUL and a is b and a.free else node


def product(a: Tensor, b: Tensor) -> Tensor:
    """The product of matrices as on paper, where a vector is a column."""
    if len(a.shape) == 1 and not (a.loose or b.is_row):
        raise _no_product(a, b)
    return matmul(a, b)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """As NumPy's @, and a column times a row is a matrix."""
    if not (0 < len(a.shape) <= 2 and 0 < len(b.shape) <= 2):
        raise _no_product(a, b)
    left, right = (vector(side) if side.loose else side for side in (a, b))
    if len(left.shape) == 1 and right.is_row and not left.loose:
        left = Tensor(left.on(axes((*left.shape, 1))[:1]), (*left.shape, 1))
    if left.shape[-1] != right.shape[0] and left.shape[1:] == (1,):
        left = vector(left)
    if left.shape[-1] != right.shape[0]:
        raise _no_product(a, b)
    if left.factors and not right.is_matrix and not right.is_row:
        return matmul(left.factors[0], matmul(left.factors[1], right))  # no matrix is formed
    shape, inner = (*left.shape[:-1], *right.shape[1:]), Index(right.shape[0], INNER)
    own, split = axes(shape), len(left.shape) - 1
    node = _scaled_product(left.on([*own[:split], inner]), right.on([inner, *own[split:]]), inner)
    found = Tensor(node, shape, loose=a.loose and len(shape) == 1)
    return replace(found, factors=(left, right)) if found.is_matrix else found


def _scaled_product(left: Node, right: Node, inner: Index) -> Node:
    """A sum or a multiple of sparse matrices is taken term by term, so that it stays sparse."""
    if left is right:
        return total(POW(left, TWO), [inner])
    for side, other in (left, right), (right, left):
        if side.op is not SCATTER and _is_sparse(side):
            terms = (_scaled_product(arg, other, inner) if arg.free else arg for arg in side.args)
            return side.op(*terms)
    return contraction(left, right, inner)


def _is_sparse(matrix: Node, depth: int = 8) -> bool:
    if matrix.op is SCATTER:
        return len(matrix.free) == 2 and all(place.free for place in matrix.args[2::2])
    arrays = [arg for arg in matrix.args if arg.free]
    linear = matrix.op in (ADD, SUB, NEG) and len(arrays) == len(matrix.args)
    scaled = (matrix.op is MUL and len(arrays) == 1) or (
        matrix.op is DIV and not matrix.args[1].free
    )
    return depth > 0 and (linear or scaled) and all(_is_sparse(arg, depth - 1) for arg in arrays)


def _no_product(a: Tensor, b: Tensor) -> Misfit:
    hint = "; give the shape of each array in shapes" * (() in (a.shape, b.shape))
    return Misfit(f"{a} and {b} do not fit as a matrix product{hint}")


def _over(array: Tensor, axis: int | None) -> tuple[Axes, Axes]:
    """The axes to reduce, and those that are left."""
    own = axes(array.shape)
    if axis is None:
        return own, ()
    if not -len(own) <= axis < len(own):
        raise Misfit(f"{array} has no axis {axis}")
    return [own[axis]], [index for index in own if index != own[axis]]


def _reduce(how: Callable[[Node, Axes], Node], array: Tensor, axis: int | None = None) -> Tensor:
    over, left = _over(array, axis)
    return from_axes(how(array.node, over), left)


def _largest(body: Node, over: Axes) -> Node:
    return reduction(LARGEST, body, own) if (own := body.free & {*over}) else body


def _log_sum_exp(body: Node, over: Axes) -> Node:
    own = body.free & {*over}
    found, repeats = reduction(LOGSUMEXP, body, own) if own else body, count({*over} - own)
    return found if repeats == 1 else ADD(found, LOG(repeats))


def _one_axis(array: Tensor, axis: int | None, name: str) -> tuple[Tensor, Index]:
    if axis is None and array.is_matrix:
        raise Misfit(f"{name} of {array} needs an axis, as in {name}(Z, axis=1)")
    array = vector(array) if axis is None else array
    return array, _over(array, axis or 0)[0][0]


def _softmax(array: Tensor, axis: int | None = None) -> Tensor:
    was_row, (array, along) = array.is_row and axis is None, _one_axis(array, axis, "softmax")
    found = Tensor(ops.EXP(SUB(array.node, _log_sum_exp(array.node, [along]))), array.shape)
    return transpose(found) if was_row else found


def _diff(array: Tensor, axis: int | None = None) -> Tensor:
    array, along = _one_axis(array, axis, "diff")
    before = [range(index.size) for index in axes(array.shape)[: along.label]]
    ends = (subscripted(array, [*before, range(k, along.size - 1 + k)]) for k in (1, 0))
    return elementwise(SUB, list(ends))


def norm(array: Tensor, order: Node, axis: int | None = None) -> Tensor:
    if array.is_matrix and axis is None and order.op is not notation.FROBENIUS:
        raise Misfit(f"a norm of {array} has several meanings; for Frobenius's, write ||X||_F")
    if order.op is notation.INFINITY:
        return _reduce(lambda body, over: _largest(ops.ABS(body), over), array, axis)
    power = TWO if order.op is notation.FROBENIUS else stabilize(order)
    if power.op is not NUMBER or power.data < 1:
        raise Misfit("the order of a norm is inf, or a number from 1 up")

    def size(body: Node, over: Axes) -> Node:
        if power is TWO:
            return ops.LENGTH(total(POW(body, TWO), over))
        return total(ops.ABS(body) ** power, over) ** (1 / power)

    return _reduce(size, array, axis)


def _of_square(op: Op, matrix: Tensor) -> Tensor:
    """A trace, a determinant or an inverse."""
    if matrix.is_number:
        return Tensor(DIV(ONE, matrix.node), matrix.shape) if op is INV else Tensor(matrix.node)
    if not matrix.is_square:
        raise Misfit(f"this needs a square matrix, not {matrix}")
    if op is ADD:
        return _reduce(total, _diag(matrix))
    own = [value_of(index) for index in axes(matrix.shape)]
    whole = matrix.node
    for index in own:  # a matrix that is the same along an axis still has that axis
        whole = whole if index.data in whole.free else ADD(whole, MUL(ZERO, index))
    return Tensor(op(whole, *own), matrix.shape if op is INV else ())


def _diag(array: Tensor) -> Tensor:
    """The diagonal of a square matrix, or the matrix that has a vector on its diagonal."""
    if array.is_matrix and not array.is_square:
        raise Misfit(f"diag takes a vector or a square matrix, not {array}")
    (index,) = axes((max(array.shape, default=1),))
    if array.is_square and array.factors:  # only the products on the diagonal are needed
        (left, right), inner = array.factors, Index(array.factors[1].shape[0], INNER)
        return Tensor(
            total(MUL(left.on([index, inner]), right.on([inner, index])), [inner]), (index.size,)
        )
    if array.is_square:
        return Tensor(array.on([index, index]), (index.size,))
    places = dict.fromkeys(axes(shape := (index.size,) * 2), value_of(index))
    node = vector(array).node
    return Tensor(node if array.is_number else scatter(node, places, frozenset([index])), shape)


def identity(size: int) -> Tensor:
    return _diag(Tensor(ONE, (size,)))


def stack(*entries: Tensor) -> Tensor:
    """Numbers as a vector, or vectors as the rows of a matrix."""
    rows = [
        Tensor(entry.node) if entry.is_number and not entry.loose else entry for entry in entries
    ]
    for entry in rows:
        if entry.shape != rows[0].shape:
            raise Misfit(f"{rows[0]} and {entry} do not fit in one array")
    shape = (len(rows), *rows[0].shape)
    node = rows[0].node if len(rows) == 1 else ZERO
    for k, entry in enumerate(rows if len(rows) > 1 else ()):
        node += scatter(entry.node, {axes(shape)[0]: number(k)}, NO_INDICES)
    return Tensor(node, shape, loose=len(shape) == 1)


def subscripted(array: Tensor, subscripts: Sequence[Tensor | range]) -> Tensor:
    """As in NumPy. Each subscript is a range, or positions that are inside the array."""
    subscripts = [*subscripts, *map(range, array.shape[len(subscripts) :])]
    if any(isinstance(some, range) and not some for some in subscripts):
        raise Misfit(f"this takes no element of {array}")
    listed = {k: vector(s) for k, s in enumerate(subscripts) if isinstance(s, Tensor) and s.shape}
    if listed and max(listed) - min(listed) >= len(listed):
        raise Misfit("arrays of indices must stand side by side")
    shared = elementwise(ADD, [Tensor(ZERO), *listed.values()]).shape
    shape: list[int] = []
    starts: list[int] = []
    for k, some in enumerate(subscripts):
        starts.append(starts[-1] if k in listed and k - 1 in listed else len(shape))
        shape += (
            [len(some)]
            if isinstance(some, range)
            else shared
            if k == min(listed, default=-1)
            else ()
        )
    own, positions = axes(tuple(shape)), {}
    for k, (index, some) in enumerate(zip(axes(array.shape), subscripts, strict=True)):
        if isinstance(some, range):
            step = some.step * value_of(own[starts[k]]) if len(some) > 1 else ZERO
            positions[index] = some.start + step
        else:
            end = starts[k] + len(shared)
            positions[index] = (
                listed[k].on(own[end - len(listed[k].shape) : end]) if k in listed else some.node
            )
    follow = moved if all(map(line, positions.values())) else load  # a gather may repeat elements
    return Tensor(follow(array.node, positions), tuple(shape))


def keeps_shape(node: Node, args: Sequence[Tensor]) -> Tensor:
    """Any op that works element by element."""
    if not any(arg.shape for arg in args):
        return Tensor(_squared_out(rebuild(node, tuple(arg.node for arg in args))))
    return elementwise(node.op, args)


def fits(combine: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> bool:
    with suppress(Misfit):
        return bool(combine(a, b))
    return False


MEANINGS: dict[Op, Callable[..., Tensor]] = {
    notation.MATMUL: matmul,
    notation.DOT: matmul,
    notation.TRANSPOSE: transpose,
    notation.TIMES: lambda *args: elementwise(MUL, args),
    notation.OVER: lambda *args: elementwise(DIV, args),
    notation.TO_THE: lambda *args: elementwise(POW, args),
    notation.SUM_OF: partial(_reduce, total),
    notation.MEAN: partial(_reduce, lambda body, over: total(body, over) / count(over)),
    notation.MAX_OF: partial(_reduce, _largest),
    notation.MIN_OF: partial(_reduce, lambda body, over: -_largest(-body, over)),
    notation.LOGSUMEXP_OF: partial(_reduce, _log_sum_exp),
    notation.SOFTMAX: _softmax,
    notation.DIFF: _diff,
    notation.NORM: lambda array, order, axis=None: norm(array, order.node, axis),
    notation.TRACE: partial(_of_square, ADD),
    notation.DETERMINANT: partial(_of_square, DET),
    notation.INVERSE: partial(_of_square, INV),
    notation.DIAG: _diag,
    notation.STACK: stack,
}
