"""What each sign of matrix notation means between arrays of known shapes."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import NamedTuple

from symgd.graph import notation, ops, tensors
from symgd.graph.indices import Shape
from symgd.graph.nodes import (
    ADD,
    DIV,
    MINUS_ONE,
    MUL,
    NEG,
    NUMBER,
    ONE,
    POW,
    SUB,
    TWO,
    ZERO,
    Node,
    Op,
    substitute,
    symbol,
    walk,
)
from symgd.graph.notation import BESIDE, CARET, INNER_PRODUCT, NUMPY_CARET, NUMPY_STAR, SLASH, STAR
from symgd.graph.printing import as_math
from symgd.graph.structure import symbols
from symgd.graph.tensors import Misfit, Tensor, fits
from symgd.reading.lowering import Lowering

_HIGHEST_POWER = 16  # of a matrix
_I, _T = symbol("I"), symbol("T")
STARS = (STAR, notation.EITHER_STAR, notation.RAISED_DOT, notation.CROSS)
_PRODUCTS = (notation.MATMUL, notation.DOT, BESIDE, *STARS, INNER_PRODUCT)
_ONES_ROW = notation.TRANSPOSE(ONE)
_OF_ONE_ARRAY = {
    *(notation.SUM_OF, notation.MEAN, notation.MAX_OF, notation.MIN_OF),
    *(notation.LOGSUMEXP_OF, notation.SOFTMAX, notation.DIFF),
}


def _times(a: Tensor, b: Tensor) -> Tensor:
    return tensors.elementwise(MUL, [a, b])


class Typed(NamedTuple):
    """A node with one meaning, and the signs in it that are products only if more shows that."""

    node: Node
    tensor: Tensor
    doubts: frozenset[Node] = frozenset()
    chained: bool = False  # whether it ends a chain in which a * can only be a matrix product


class Meanings:
    """The meaning of each node, where the names in `unknown` count as numbers."""

    def __init__(
        self,
        shapes: Mapping[str, Shape],
        values: Mapping[Node, Node],
        unknown: Collection[str],
        as_numpy: bool,
    ) -> None:
        star, caret = (NUMPY_STAR, NUMPY_CARET) if as_numpy else (STAR, CARET)
        self._ops = dict.fromkeys(STARS, star) | {notation.EITHER_CARET: caret}
        self._lowering, self._values, self._unknown = Lowering(shapes, {}), values, unknown
        self.done: dict[Node, Typed] = {}
        self.inferred: dict[str, tuple[Shape, Node]] = {}  # with the product that shows it

    def lenient(self, roots: Sequence[Node]) -> None:
        """Pass over what does not fit, and note the vectors that products call for."""
        for node in walk(roots):
            if self._op(node) in _PRODUCTS and self._infer(node):
                continue
            if all(arg in self.done for arg in node.args):
                with suppress(Misfit):
                    self.typed(node)

    def _op(self, raw: Node) -> Op:
        return self._ops.get(raw.op, raw.op)

    def _infer(self, product: Node) -> bool:
        symmetric = self._op(product) not in (BESIDE, STAR)
        for k in (1, 0):
            name, other = product.args[k], self.done.get(product.args[1 - k])
            while (
                name.op in (NEG, MUL, BESIDE, *STARS, NUMPY_STAR)
                and not k
                and self._is_number(name.args[0])
            ):
                name = name.args[-1]
            transposed = name.op is notation.TRANSPOSE
            name = name.args[0] if transposed and not k else name
            if not (other and other.tensor.shape and name.data in self._unknown) or name is _I:
                continue
            shape = other.tensor.shape
            if symmetric or (len(shape) == 2 if k else transposed):
                wanted = shape if product.op is INNER_PRODUCT else (shape[-k],)
                if name.data not in self.inferred or self.inferred[name.data][1].op in STARS:
                    self.inferred[name.data] = wanted, product if k else name
                return True
        return False

    def _is_number(self, node: Node) -> bool:
        return node.op is notation.TRANSPOSE or (
            node in self.done and not self.done[node].tensor.shape
        )

    def typed(self, raw: Node) -> Typed:
        if raw not in self.done:
            args = [self.done[arg] for arg in raw.args]
            if raw.op in (ADD, SUB, MUL, NUMPY_STAR, *_PRODUCTS) and "I" in self._unknown:
                args = self._with_identity(raw, args)
            found = self._meaning(raw, args)
            if raw.op not in (notation.TRACE, notation.DETERMINANT) and not found.chained:
                found = found._replace(doubts=found.doubts.union(*(arg.doubts for arg in args)))
            self.done[raw] = found
        return self.done[raw]

    def _with_identity(self, raw: Node, args: list[Typed]) -> list[Typed]:
        """Beside a matrix, an I that was not declared is the identity."""
        for k, (own, other) in enumerate(zip(args, args[::-1], strict=True)):
            if other.tensor.is_matrix and not own.tensor.shape and _I in symbols([own.node]):
                size = other.tensor.shape[-k]
                (filled,) = substitute([raw.args[k]], {_I: notation.IDENTITY(size)})
                args[k] = [*map(self.typed, walk([filled]))][-1]
        return args

    def _make(self, op: Op, *args: Typed) -> Typed:
        if op is notation.MATMUL and len(args[0].tensor.shape) == 1 and not args[1].tensor.is_row:
            op = notation.DOT
        node = op(*(arg.node for arg in args))
        return Typed(node, self._lowering.step(node, [arg.tensor for arg in args]))

    def _number(self, value: Node) -> Typed:
        return Typed(value, Tensor(self._values.get(value, value)))

    def _meaning(self, raw: Node, args: list[Typed]) -> Typed:
        op, arrays = self._op(raw), [arg for arg in args if not arg.tensor.is_number]
        if raw in self._values:
            return self._number(raw)
        if not args:
            return Typed(raw, self._lowering.step(raw, []))
        if op in _PRODUCTS and raw.args[0] is _ONES_ROW and args[1].tensor.shape:
            sums = self._along(args[1], ZERO)
            return self._make(notation.TRANSPOSE, sums) if sums.tensor.shape else sums
        if _ONES_ROW in raw.args:
            raise Misfit("the length of this row of ones is not known; write ones(n)^T")
        if op is notation.TIMES_ONES:
            if len(args[0].tensor.shape) == 1:
                raise Misfit(f"{args[0].tensor} and a column of ones do not fit; transpose it")
            return self._along(args[0], MINUS_ONE) if args[0].tensor.shape else args[0]
        if op in (BESIDE, STAR, NUMPY_STAR):
            return self._product(raw, *args) if len(arrays) == 2 else self._scaled(*args)
        if op in (CARET, NUMPY_CARET, SLASH):
            return self._of_matrix(raw, args[0])
        if op is INNER_PRODUCT:
            a, b = (tensors.vector(arg.tensor) for arg in args)
            if a.shape != b.shape:
                raise Misfit(f"{a} and {b} have no inner product")
            rows = [
                arg.tensor.is_row and not args[k - 1].tensor.is_row for k, arg in enumerate(args)
            ]
            turned = (
                self._make(notation.TRANSPOSE, a) if r else a
                for a, r in zip(args, rows, strict=True)
            )
            return self._make(notation.TIMES, *turned)
        if op is ops.ABS and raw.args[0].op is ops.ABS and args[0].tensor.shape:
            return self._make(notation.NORM, self.done[raw.args[0].args[0]], self._number(TWO))
        if op is notation.TRANSPOSE and not args[0].tensor.shape and raw.args[0] is not ONE:
            return self._of_number(args[0])
        if op in _OF_ONE_ARRAY and not args[0].tensor.shape:
            if args[0].node.op is op and not args[1:]:  # as in sum(sum(A))
                return args[0]
            name = notation.SPELLINGS.get(op, op.name)
            raise Misfit(
                f"{name} takes an array, and this is a number; give shapes in shapes or x0"
            )
        if (op in (MUL, DIV) and len(arrays) == 2) or (op is DIV and args[1].tensor.is_matrix):
            op = notation.TIMES if op is MUL else notation.OVER
        return self._make(notation.TO_THE if op is POW and args[0].tensor.is_matrix else op, *args)

    def _along(self, array: Typed, axis: Node) -> Typed:
        """The product with a vector of ones."""
        given = [self._make(notation.AXIS, self._number(axis))] * array.tensor.is_matrix
        return self._make(notation.SUM_OF, array, *given)

    def _of_number(self, base: Typed) -> Typed:
        """^T after a number: a power if T is a param, and nothing if it is a product of arrays."""
        if _T in self._values:
            return self._make(POW, base, self._number(_T))
        if any(node.op in notation.OPS for node in walk([base.node])):
            return base
        shown = as_math(base.node).text[:40]
        raise Misfit(f"{shown} is a number, so it has no transpose; give its shape in shapes or x0")

    def _scaled(self, a: Typed, b: Typed) -> Typed:
        """A product in which one side has a single element, as the vector of one weight has."""
        if (
            len(a.tensor.shape) == 2
            and b.tensor.shape
            and fits(tensors.product, a.tensor, b.tensor)
        ):
            return self._make(notation.MATMUL, a, b)
        return self._make(MUL, a, b)

    def _product(self, raw: Node, a: Typed, b: Typed) -> Typed:
        op, left, right = self._op(raw), a.tensor, b.tensor
        vectors = not any(side.is_matrix or side.is_row for side in (left, right))
        if vectors and raw.op is notation.CROSS:
            raise Misfit("a cross product is not read; for the product of each pair, write .*")
        if vectors and raw.op is notation.RAISED_DOT:
            return self._make(notation.MATMUL, a, b)
        if op is NUMPY_STAR and left.is_row != right.is_row and not fits(_times, left, right):
            raise Misfit(
                f"beside @, a * is element by element, which {left} and {right} do not fit"
            )
        as_matrices, each = fits(tensors.product, left, right), fits(_times, left, right)
        square, other = (left, right) if left.is_square else (right, left)
        mixed = square.is_square and not other.is_matrix
        if mixed and (op is NUMPY_STAR or (op is STAR and each and not as_matrices)):
            raise Misfit(f"{left} * {right} has two meanings; write @ or .*")
        if op is NUMPY_STAR or (vectors and not (op is BESIDE and left.loose)):
            return self._make(notation.TIMES, a, b)
        if op is STAR and each and not as_matrices:
            return self._make(notation.TIMES, a, b)
        tensors.product(left, right)
        found, doubts = self._make(notation.MATMUL, a, b), a.doubts | b.doubts
        if op is STAR and each and left.is_matrix and right.is_matrix and not a.chained:
            return found._replace(doubts=frozenset([raw]))
        chain = [raw]
        for link in chain:
            chain += [arg for arg in link.args if self._op(arg) in (STAR, BESIDE, CARET)]
        return found._replace(doubts=doubts.difference(chain), chained=True)

    def _of_matrix(self, raw: Node, each: Typed) -> Typed:
        """A power or a quotient, which is `each` unless a square matrix gives it another sense."""
        plain = raw.args[0]
        base = self.done[plain.args[raw.op is SLASH]]
        if not base.tensor.is_square:
            return each
        if raw.op is SLASH:
            raise Misfit("dividing by a square matrix has two meanings; write ./ or inv(X)")
        power = self.done[plain.args[1]].tensor.node if plain.op is POW else plain
        if self._op(raw) is NUMPY_CARET:
            if power is MINUS_ONE:
                raise Misfit("beside @, X^-1 has two meanings; write inv(X) or 1/X")
            return each
        if power is MINUS_ONE:
            return self._make(notation.INVERSE, base)
        if power.op is not NUMBER or power.data not in range(1, _HIGHEST_POWER + 1):
            raise Misfit(
                f"a matrix has the powers -1 and 1 to {_HIGHEST_POWER}; .^ is for each element"
            )
        found = reduce(partial(self._make, notation.MATMUL), [base] * int(power.data))
        return found._replace(doubts=frozenset([raw]))
