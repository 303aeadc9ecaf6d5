"""The way back from indices to sympy's matrix expressions, such as 2*A.T*(A*x - b)."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import sympy
from sympy.matrices.expressions.matexpr import MatrixElement

from symgd.arithmetic.arrays import Data
from symgd.arithmetic.symbolic import to_sympy
from symgd.graph import ops
from symgd.graph.contractions import CONTRACT, with_products
from symgd.graph.elements import element_name, write_out
from symgd.graph.indices import (
    COFACTORS,
    DET,
    INDEX,
    INV,
    LOAD,
    LOGDET,
    LOGSUMEXP,
    SCATTER,
    TOTAL,
    Axes,
    axes_of,
    line,
    positions_of,
    reduced,
    sizes,
    total,
    transposed_inverse,
    value_of,
)
from symgd.graph.nodes import (
    ADD,
    CONDITIONS,
    DIV,
    EQUAL,
    LESS,
    LESS_EQUAL,
    LOG,
    MUL,
    NEG,
    ONE,
    POW,
    SUB,
    SYMBOL,
    TWO,
    WHERE,
    ZERO,
    Index,
    Node,
    rebuild,
    rewrite,
    substitute,
    symbol,
    walk,
)

Side: TypeAlias = Index | None  # what the rows or the columns run over; None if there is one
_LONGEST_EXPLICIT = 20_000  # nodes
_LONGEST_OPEN = 12  # nodes in a number that sympy may look into
_ELEMENT = symbol("#element")


class MatrixForms:
    """`symbols` gives the MatrixSymbol of each array. A part with no matrix form is explicit."""

    def __init__(self, symbols: Mapping[str, Any], data: Data) -> None:
        self._symbols, self._data = dict(symbols), data
        self._known: dict[tuple[Node, Side, Side], Any] = {}
        self._held: dict[Any, Any] = {}

    def of(self, root: Node, axes: Axes = ()) -> Any:
        """A number, or a matrix with some axes. A vector is a column."""
        rows, columns, *_ = *(index if index.size > 1 else None for index in axes), None, None
        if len(axes) > 2:
            entries = to_sympy(write_out(root, self, _LONGEST_EXPLICIT, axes), self._symbols)
            return sympy.ImmutableDenseNDimArray(entries, [index.size for index in axes])
        (root,) = rewrite(rewrite([root], _plain), with_products)
        return self._released(self._matrix(root, rows, columns) if axes else self._number(root))

    def element(self, name: str, place: Sequence[int]) -> Node:
        if name not in self._symbols:
            return self._data.element(name, place)
        whole, node = self._symbols[name], symbol(element_name(name, place))
        self._symbols[node.data] = whole[(*place, 0)[:2] if whole.is_Matrix else tuple(place)]
        return node

    def value(self, node: Node, wanted: Axes) -> Any:
        return self._data.value(node, wanted)

    def _number(self, root: Node, element: Any = None) -> Any:
        stop = {node for node in walk([root]) if node.op.free}
        inner = {n: symbol(f"#part{k}") for k, n in enumerate(walk([root], stop)) if n in stop}
        parts = {name.data: _entry(self._matrix(node, None, None)) for node, name in inner.items()}
        (found,) = to_sympy(
            substitute([root], inner), self._symbols | parts | {"#element": element}
        )
        return found if element else self._hold(found, root)

    def _hold(self, number: Any, node: Node) -> Any:
        """A name for a long number, which each product of matrices would else simplify anew."""
        if len(walk([node])) <= _LONGEST_OPEN:
            return number
        self._held[name := sympy.Dummy()] = self._released(number)
        return name

    def _released(self, expr: Any) -> Any:
        with sympy.evaluate(False):
            return expr.xreplace(self._held)

    def _matrix(self, node: Node, rows: Side, columns: Side) -> Any:
        if (key := (node, rows, columns)) not in self._known:
            own = [side if side in node.free else None for side in (rows, columns)]
            if own != [rows, columns] and node.free:
                left, right = (
                    [] if mine == side else [_ones(*pair)]
                    for mine, side, pair in zip(
                        own, (rows, columns), [(rows, None), (None, columns)], strict=True
                    )
                )
                found = sympy.MatMul(*left, self._matrix(node, *own), *right)
            elif not node.free and (rows or columns or not node.op.free):
                found = self._number(node) * _ones(rows, columns)
            elif (found := self._by_form(node, rows, columns)) is None:
                found = self._explicit(node, rows, columns)
            self._known[key] = found
        return self._known[key]

    def _explicit(self, node: Node, rows: Side, columns: Side) -> Any:
        (node,) = rewrite([node], _as_sum)
        nodes = write_out(node, self, _LONGEST_EXPLICIT, [*filter(None, (rows, columns))])
        entries = [*map(self._hold, to_sympy(nodes, self._symbols), nodes)]
        return sympy.ImmutableMatrix(_size(rows), _size(columns), entries)

    def _by_form(self, node: Node, rows: Side, columns: Side) -> Any:
        op, args = node.op, node.args
        if op is SYMBOL and node.data in self._symbols:
            whole = self._symbols[node.data]
            return whole if rows == axes_of(node)[0] else whole.T
        if op is LOAD:
            return self._loaded(args[0], positions_of(node), rows, columns)
        if op is SCATTER and len(node.free) == 2 and len({*positions_of(node).values()}) == 1:
            along = args[2].data
            if args[2].op is not INDEX or {_size(rows), _size(columns)} != {along.size}:
                return None
            if not args[0].free:
                return self._number(args[0]) * sympy.Identity(along.size)
            return sympy.DiagMatrix(self._matrix(args[0], along, None))
        if op is TOTAL or op is CONTRACT:
            body = args[0] if op is TOTAL else MUL(*args[:2])
            return self._summed(body, sorted(body.free - node.free), rows, columns)
        if op in (INV, DET, LOGDET) and len(args[0].free) == 2:
            square = self._matrix(
                args[0], *((rows, columns) if op is INV else (a.data for a in args[1:]))
            )
            if op is INV:
                return sympy.Inverse(square)
            size = sympy.Determinant(square)
            return sympy.ImmutableMatrix([size if op is DET else sympy.log(size)])
        return None if op.free or not args else self._elementwise(node, rows, columns)

    def _loaded(
        self, source: Node, positions: Mapping[Index, Node], rows: Side, columns: Side
    ) -> Any:
        own, lines = axes_of(source), [line(positions[index]) for index in axes_of(source)]
        if len(own) > 2 or not all(found and [*found[1].values()] in ([], [1]) for found in lines):
            return None
        whole = self._matrix(source, *(*own, None)[:2])
        full = (*sizes(own), 1)[:2]
        starts = [*(found[0] for found in lines if found), 0][:2]
        new = [*(next(iter(found[1]), None) for found in lines if found), None][:2]
        if new[0] and new[0] == new[1]:
            if full != (new[0].size,) * 2:
                return None
            diagonal = sympy.HadamardProduct(whole, sympy.Identity(full[0])) * _ones(new[0], None)
            return diagonal if rows else diagonal.T
        if full != (shape := tuple(map(_size, new))):
            if shape == (1, 1):
                return sympy.ImmutableMatrix([MatrixElement(whole, *starts)])
            whole = sympy.MatrixSlice(
                whole, *((k, k + n) for k, n in zip(starts, shape, strict=True))
            )
        return whole if new == [rows, columns] else whole.T

    def _summed(self, body: Node, over: Axes, rows: Side, columns: Side) -> Any:
        scale, body = _scaled(body)
        halves = (
            body.args if body.op is MUL else body.args[:1] * 2 if _is_square(body) else (ONE, body)
        )
        (first, a), (second, b) = map(_scaled, halves)
        scale, body = scale * first * second, MUL(a, b) if body.op is MUL else body
        if len(over) == 2 and not (rows or columns):
            found = sympy.ImmutableMatrix(
                [sympy.Trace(self._matrix(a, *over).T * self._matrix(b, *over))]
            )
            return self._number(scale) * found
        if len(over) != 1:
            return None
        (inner,) = over
        if body.op is LOAD and len(square := axes_of(body.args[0])) == 2 and not (rows or columns):
            is_diagonal = {*positions_of(body).values()} == {value_of(inner)}
            if is_diagonal and sizes(square) == (inner.size,) * 2:
                trace = sympy.Trace(self._matrix(body.args[0], *square))
                return sympy.ImmutableMatrix([self._number(scale) * trace])
        for left, right in (a, b), (b, a):
            if left.free <= {rows, inner} and right.free <= {inner, columns}:
                product = self._matrix(left, rows, inner) * self._matrix(right, inner, columns)
                return self._number(scale) * product
        if rows and columns:
            return None
        if columns:
            return self._number(scale) * _ones(None, inner) * self._matrix(body, inner, columns)
        return self._number(scale) * self._matrix(body, rows, inner) * _ones(inner, None)

    def _elementwise(self, node: Node, rows: Side, columns: Side) -> Any:
        op, args = node.op, node.args

        def whole(part: Node) -> Any:
            return self._matrix(part, rows, columns)

        if op in (ADD, SUB, NEG):
            return (
                -whole(*args)
                if op is NEG
                else whole(args[0]) + (1 if op is ADD else -1) * whole(args[1])
            )
        if op is DIV and (args[0].free or not args[1].free):
            return whole(MUL(DIV(ONE, args[1]), args[0]))
        if op is MUL:
            a, b = sorted(args, key=lambda arg: len(arg.free))
            if not a.free or a.free == b.free:
                return (
                    sympy.HadamardProduct(whole(a), whole(b))
                    if a.free
                    else self._number(a) * whole(b)
                )
            if len(b.free) == 1:
                a, b = (a, b) if rows in a.free else (b, a)
                return self._matrix(a, rows, None) * self._matrix(b, None, columns)
            scaling = sympy.DiagMatrix(self._matrix(a, *a.free, None))  # type: ignore[call-arg]
            return scaling * whole(b) if rows in a.free else whole(b) * scaling
        if (only := _only_array(node)) is not None:
            numbers = {part: part for part in walk([node]) if not part.free}
            function = substitute([node], numbers | {only: _ELEMENT})[0]
            return self._applied(function, whole(only))
        if op is WHERE and args[0].op in (LESS, LESS_EQUAL, EQUAL):
            gap, holds = args[0].args[1] - args[0].args[0], args[0].op(ZERO, _ELEMENT)
            cases = [(WHERE(holds, ONE, ZERO), args[1]), (WHERE(holds, ZERO, ONE), args[2])]
            masks = [
                (self._applied(mask, whole(gap)), case) for mask, case in cases if case is not ZERO
            ]
            return sympy.MatAdd(*(sympy.HadamardProduct(mask, whole(case)) for mask, case in masks))
        return None

    def _applied(self, function: Node, matrix: Any) -> Any:
        element = sympy.Dummy("d")
        return matrix.applyfunc(sympy.Lambda(element, self._number(function, element)))


def _plain(node: Node, args: tuple[Node, ...]) -> Node:
    if node.op is LOGSUMEXP:
        return LOG(total(ops.EXP(args[0]), reduced(node)))
    if node.op is COFACTORS:
        return DET(*args) * transposed_inverse(DET(*args))
    return rebuild(node, args)


def _as_sum(node: Node, args: tuple[Node, ...]) -> Node:
    return TOTAL(MUL(*args[:2]), *args[2:]) if node.op is CONTRACT else rebuild(node, args)


def _only_array(root: Node) -> Node | None:
    """The nearest array, if any, of which `root` is a function element by element."""
    reached = {root}
    for node in reversed(walk([root])):
        if node not in reached:
            continue
        if reached == {node} and node is not root and node.op not in CONDITIONS:
            return node
        if node.op.free or not node.args:
            return None
        reached = (reached - {node}).union(arg for arg in node.args if arg.free)
    return None


def _scaled(node: Node) -> tuple[Node, Node]:
    """A node as a number times the rest."""
    if node.op is NEG or (node.op in (MUL, DIV) and node.free and not node.args[1].free):
        scale, rest = _scaled(node.args[0])
        return -scale if node.op is NEG else node.op(scale, node.args[1]), rest
    if node.op is MUL and node.free and not node.args[0].free:
        scale, rest = _scaled(node.args[1])
        return node.args[0] * scale, rest
    return ONE, node


def _is_square(node: Node) -> bool:
    return node.op is POW and node.args[1] is TWO


def _size(side: Side) -> int:
    return side.size if side else 1


def _ones(rows: Side, columns: Side) -> Any:
    return sympy.OneMatrix(_size(rows), _size(columns))


def _entry(matrix: Any) -> Any:
    """That of a 1 by 1 matrix. Indexing a product would multiply it out."""
    return matrix[0, 0] if isinstance(matrix, sympy.MatrixBase) else sympy.Trace(matrix)
