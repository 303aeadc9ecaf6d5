"""The ops that work across elements. The derivative of each is made of the others.

| Op | Is | Its adjoint |
|---|---|---|
| LOAD | an array at some positions | SCATTER |
| SCATTER | values added up at some positions | LOAD |
| TOTAL | a sum over some indices | the same for every term, which needs no op |

Every other op works on each element by itself, and arguments meet at equal indices.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from symgd.graph.nodes import (
    ADD,
    MUL,
    NEG,
    NO_INDICES,
    NUMBER,
    ONE,
    SUB,
    SYMBOL,
    WHERE,
    ZERO,
    Index,
    Indices,
    Node,
    Op,
    define,
    indexed_leaf,
    number,
    rebuild,
    rewrite,
    symbol,
    walk,
)
from symgd.graph.ops import EXP

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = Sequence[Index]
Positions: TypeAlias = Mapping[Index, Node]
Line: TypeAlias = tuple[int, dict[Index, int]]  # an offset, and the step in each index

# An array's axes have the labels ..., -2, -1, so that arrays broadcast as in NumPy.
# The indices of a written sum count up from 1, and those below are set apart.
INNER = 0  # of a matrix product
ENTRY = 10**6  # of a sparse matrix
BATCH = ENTRY + 1  # of several directions at once


def axes(shape: Shape) -> tuple[Index, ...]:
    return tuple(Index(size, k - len(shape)) for k, size in enumerate(shape))


def axes_of(node: Node) -> tuple[Index, ...]:
    """The free indices of a node, in the order of the axes of an input."""
    return tuple(sorted(node.free, key=lambda index: index.label))


def array(name: str, indices: Iterable[Index]) -> Node:
    """An input with any number of axes."""
    return indexed_leaf(SYMBOL, name, free) if (free := frozenset(indices)) else symbol(name)


def value_of(index: Index) -> Node:
    return indexed_leaf(INDEX, index, frozenset([index]))


def count(indices: Iterable[Index]) -> int:
    return math.prod(index.size for index in indices)


def sizes(indices: Iterable[Index]) -> Shape:
    return tuple(index.size for index in indices)


def arranged(values: Any, own: Axes, wanted: Axes) -> Any:
    """A view of a NumPy array with the `wanted` axes. Those that it lacks have one element."""
    turned = values.transpose([own.index(index) for index in wanted if index in own])
    return turned[(*(slice(None) if index in own else None for index in wanted), ...)]


def union(nodes: Iterable[Node]) -> Indices:
    return NO_INDICES.union(*(node.free for node in nodes))


def positions_of(node: Node) -> dict[Index, Node]:
    """For a LOAD or a SCATTER, the position along each index of the array."""
    return {i.data: position for i, position in zip(node.args[1::2], node.args[2::2], strict=True)}


def reduced(node: Node) -> Indices:
    """The indices that a reduction runs over."""
    return union(node.args[1:])


def space(node: Node) -> Indices:
    """The indices that the work of a node runs over."""
    if node.op is SCATTER:
        return union(node.args[::2])
    return union(node.args) if node.op.free and node.op is not LOAD else node.free


def _paired(op: Op, first: Node, positions: Positions) -> Node:
    return op(first, *(node for i in sorted(positions) for node in (value_of(i), positions[i])))


def load(source: Node, positions: Positions) -> Node:
    """`source` with some of its indices at other positions."""
    positions = {i: positions[i] if i in positions else value_of(i) for i in source.free}
    if all(position.data == i for i, position in positions.items()):
        return source
    if source.op is LOAD:
        inner = {i: moved(position, positions) for i, position in positions_of(source).items()}
        return load(source.args[0], inner)
    if source.op is SCATTER and (names := renaming(positions)):
        return _paired(
            SCATTER, source.args[0], {names[i]: p for i, p in positions_of(source).items()}
        )
    return _paired(LOAD, source, positions)


def moved(root: Node, positions: Positions) -> Node:
    """`load`, taken down through the ops that work on each element, so that they still fuse."""
    stop = {node for node in walk([root]) if node.op.free or node.free.isdisjoint(positions)}
    ends = {
        node: positions.get(node.data, node) if node.op is INDEX else load(node, positions)
        for node in walk([root], stop)
        if node in stop or not node.args
    }
    return rewrite([root], rebuild, ends)[0]


def renaming(positions: Positions) -> dict[Index, Index] | None:
    """The new name of each index, if the positions do no more than rename them."""
    names = {i: p.data for i, p in positions.items() if p.op is INDEX and p.data.size == i.size}
    return names if len(set(names.values())) == len(positions) else None


def scatter(value: Node, positions: Positions, over: Indices) -> Node:
    """The array to which `value` is added at `positions`, for each value of the indices `over`."""
    if value is ZERO:
        return ZERO
    positions = {index: position for index, position in positions.items() if index.size > 1}
    value = total(value, over - union(positions.values()))
    positions = {**{i: value_of(i) for i in value.free - over}, **positions}
    if (names := renaming(positions)) is not None:
        return load(value, {new: value_of(old) for old, new in names.items()})
    return _paired(SCATTER, value, positions)


def total(body: Node, over: Iterable[Index]) -> Node:
    """The sum of `body` over some indices."""
    over = frozenset(over)
    if missing := over - body.free:
        return count(missing) * total(body, over - missing)
    if not over:
        return body
    if body.op is TOTAL:
        body, over = body.args[0], over | reduced(body)
    if body.op is SCATTER:
        kept = {i: position for i, position in positions_of(body).items() if i not in over}
        return scatter(body.args[0], kept, space(body))
    return reduction(TOTAL, body, over)


def reduction(op: Op, body: Node, over: Iterable[Index]) -> Node:
    return op(body, *map(value_of, sorted(over)))


def contraction(left: Node, right: Node, over: Index) -> Node:
    """The sum of products. With a sparse factor, it runs over that factor's entries alone."""
    for sparse, other in (left, right), (right, left):
        is_matrix = over in sparse.free and len(sparse.free) > 1
        if sparse.op is SCATTER and is_matrix and space(sparse).isdisjoint(other.free):
            places = positions_of(sparse)
            products = MUL(sparse.args[0], load(other, places))
            return scatter(products, {i: p for i, p in places.items() if i != over}, space(sparse))
    return total(MUL(left, right), [over])


def line(position: Node) -> Line | None:
    """A position as a linear function of the indices, if it is one with whole coefficients."""
    lines: dict[Node, Line] = {}
    for node in walk([position]):
        if node.op is INDEX:
            lines[node] = 0, {node.data: 1}
        elif node.op is NUMBER and node.data.denominator == 1:
            lines[node] = int(node.data), {}
        elif node.op in (ADD, SUB, NEG):
            a, steps = lines[node.args[0]] if node.op is not NEG else (0, {})
            (b, more), sign = lines[node.args[-1]], 1 if node.op is ADD else -1
            lines[node] = (
                a + sign * b,
                {i: steps.get(i, 0) + sign * more.get(i, 0) for i in node.free},
            )
        elif node.op is MUL and not all(arg.free for arg in node.args):
            (a, steps), (b, more) = map(lines.__getitem__, node.args)
            lines[node] = a * b, {i: b * steps.get(i, 0) + a * more.get(i, 0) for i in node.free}
        else:
            return None
    return lines[position]


def _spared(body: Node, *over: Node) -> Indices:
    return body.free - union(over)


def _transposed(matrix: Node, like: Node) -> Node:
    """`like` is a function of a square matrix, and gives the row and the column."""
    row, column = like.args[1:]
    return load(matrix, {row.data: column, column.data: row})


def _product(like: Node, first: Node, *others: Node) -> Node:
    row, column = (index.data for index in like.args[1:])
    inner = value_of(Index(row.size, INNER))
    for other in others:
        first = total(load(first, {column: inner}) * load(other, {row: inner}), inner.free)
    return first


def transposed_inverse(like: Node) -> Node:
    return _transposed(INV(*like.args), like)


def _adjoint_of_inverse(y: Node, adjoint: Node) -> Node:
    return -_product(y, transposed_inverse(y), adjoint, transposed_inverse(y))


def _adjoint_of_cofactors(y: Node, adjoint: Node) -> Node:
    turned = _product(y, y, _transposed(adjoint, y), transposed_inverse(y))
    return total(adjoint * y, reduced(y)) * transposed_inverse(y) - turned


INDEX = define("index")
# (array, index, position, index, position, ...), with a position for each index of the array
LOAD: Op = define(
    "load",
    free=lambda source, *pairs: union(pairs[1::2]),
    adjoint=lambda y, adjoint: scatter(adjoint, positions_of(y), y.free),
)
SCATTER: Op = define(
    "scatter",
    free=lambda value, *pairs: union(pairs[::2]),
    adjoint=lambda y, adjoint: total(load(adjoint, positions_of(y)), space(y) - y.args[0].free),
)

# (body, index, ...)
TOTAL = define("total", lambda *_: ONE, free=_spared)
LOGSUMEXP = define("log_total_exp", lambda y, body, *_: EXP(body - y), free=_spared)
LARGEST: Op = define(
    "largest",
    lambda y, body, *_: 1 / total(WHERE(body >= y, number(1), ZERO), reduced(y)),  # a tie is split
    branches=lambda body, *over: (body >= LARGEST(body, *over),),
    free=_spared,
)

# (matrix, row, column). These are left to LAPACK.
INV: Op = define("matrix_inverse", free=lambda *args: union(args), adjoint=_adjoint_of_inverse)
COFACTORS = define("cofactors", free=INV.free, adjoint=_adjoint_of_cofactors)
DET = define("determinant", lambda y, *args: COFACTORS(*args), free=_spared)
LOGDET = define("log_determinant", lambda y, *_: transposed_inverse(y), free=_spared)
OF_SQUARES = (INV, COFACTORS, DET, LOGDET)
