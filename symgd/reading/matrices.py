"""sympy's matrices: their parts, the notation that each stands for, and their sizes."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from symgd.graph import notation
from symgd.graph.indices import Shape
from symgd.graph.nodes import ADD, MUL, NUMBER, ONE, POW, SUB, ZERO, Node, substitute
from symgd.graph.ops import ELEMENT
from symgd.graph.structure import has_minus_sign
from symgd.report import shorten

ELEMENT_NAME = "#element"  # of the argument of a function that is applied to each element
_HIGHEST_POWER = 16
_EXPLICIT = 10**6  # entries
_FORMS: dict[str, Callable[..., Node]] = {
    "Transpose": notation.TRANSPOSE,
    "Adjoint": notation.TRANSPOSE,
    "Inverse": lambda matrix, *_: notation.INVERSE(matrix),
    "Trace": notation.TRACE,
    "Determinant": notation.DETERMINANT,
    "Identity": notation.IDENTITY,
    "DiagMatrix": notation.DIAG,
    "DiagonalOf": notation.DIAG,
    "DiagonalMatrix": lambda matrix: notation.DIAG(notation.DIAG(matrix)),
    "HadamardProduct": lambda *factors: reduce(MUL, factors),
    "HadamardPower": POW,
    "DotProduct": lambda a, b: notation.SUM_OF(notation.INNER_PRODUCT(a, b)),
    "MatrixElement": ELEMENT,
    "MatrixSlice": lambda m, *ends: ELEMENT(m, _slice(*ends[:3]), _slice(*ends[3:])),
    "ElementwiseApplyFunction": lambda body, blank, matrix: substitute([body], {blank: matrix})[0],
    "OneMatrix": lambda rows, columns: notation.FILLED(ONE, rows, columns),
    "ZeroMatrix": lambda rows, columns: notation.FILLED(ZERO, rows, columns),
}


def is_matrix_form(expr: Any) -> bool:
    return bool(expr.is_Matrix) or type(expr).__name__ in _FORMS


def matrix_parts(expr: Any) -> list[Any]:
    import sympy

    name = type(expr).__name__
    if name == "ElementwiseApplyFunction":
        return [expr.function(blank := sympy.Dummy(ELEMENT_NAME)), blank, expr.expr]
    if name == "MatrixSymbol":
        return []
    if name in _FORMS or name in ("MatAdd", "MatMul", "MatPow"):
        return [
            leaf for arg in expr.args for leaf in (arg if isinstance(arg, sympy.Tuple) else [arg])
        ]
    if (
        not all(size.is_Integer for size in map(sympy.S, expr.shape))
        or expr.rows * expr.cols > _EXPLICIT
    ):
        raise ValueError(f"{shorten(str(expr), 60)} is a kind of matrix that is not read")
    return [expr[row, column] for row in range(expr.rows) for column in range(expr.cols)]


def matrix_node(expr: Any, args: Sequence[Node]) -> Node:
    name = type(expr).__name__
    if name in _FORMS:
        return _FORMS[name](*args)
    if name == "MatAdd":
        first, *rest = sorted(args, key=has_minus_sign)
        return reduce(lambda a, b: SUB(a, -b) if has_minus_sign(b) else ADD(a, b), rest, first)
    if name == "MatMul":
        pairs = list(zip(expr.args, args, strict=True))
        product = reduce(notation.MATMUL, [node for own, node in pairs if own.is_Matrix])
        return reduce(lambda a, b: b * a, [n for own, n in pairs if not own.is_Matrix], product)
    if name == "MatPow":
        return _power(*args)
    rows = (args[start : start + expr.cols] for start in range(0, len(args), expr.cols))
    return notation.STACK(*(notation.STACK(*row) for row in rows))


def _slice(start: Node, stop: Node, step: Node) -> Node:
    if step is not ONE:  # sympy's shape for it is not that of Python's slice
        raise ValueError("a slice of a matrix takes no step; write its entries in a Matrix")
    return notation.SLICE(start, stop, notation.OPEN())


def _power(matrix: Node, exponent: Node) -> Node:
    if exponent.op is not NUMBER or abs(exponent.data) not in range(1, _HIGHEST_POWER + 1):
        raise ValueError(f"the power of a matrix is a whole number, up to {_HIGHEST_POWER} in size")
    base = matrix if exponent.data > 0 else notation.INVERSE(matrix)
    return reduce(notation.MATMUL, [base] * int(abs(exponent.data)))


def sizes_of(
    own: Mapping[str, Any], shapes: Mapping[str, Shape], params: Mapping[str, Any]
) -> tuple[dict[str, Shape], dict[str, int]]:
    """The shape of each MatrixSymbol, and the value of each size that is a letter.

    A letter is given in `params`, or else is read off the `shapes` of the arrays that were given.
    """
    matrices = {name: matrix for name, matrix in own.items() if matrix.is_Matrix}
    letters: dict[Any, Any] = {}
    for name, matrix in matrices.items():
        given = [*shapes.get(name, ()), *[1] * 2] if name in shapes else []
        given = given[1::-1] if len(shapes.get(name, ())) == 1 and matrix.rows == 1 else given
        letters |= {size: k for size, k in zip(matrix.shape, given, strict=False) if size.is_Symbol}
        letters |= {
            s: params[s.name]
            for size in matrix.shape
            for s in size.free_symbols
            if s.name in params
        }
    found = {name: [size.subs(letters) for size in m.shape] for name, m in matrices.items()}
    for name, size in ((n, size) for n in found for size in found[n] if not size.is_Integer):
        raise ValueError(f"{name} has the size {size}, which is not known; give it in params")
    whole = {name: tuple(map(int, sizes)) for name, sizes in found.items()}
    return whole, {letter.name: int(size) for letter, size in letters.items()}
