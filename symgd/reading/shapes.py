"""The shapes in a formula: those of undeclared names, what each * and ^ means, and any misfit."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import NamedTuple

from symgd.graph import notation, ops, tensors
from symgd.graph.elements import split_name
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
    SYMBOL,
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
from symgd.graph.tensors import Misfit, Tensor, describe, fits
from symgd.reading.array_grammar import Places
from symgd.reading.errors import FormulaError
from symgd.reading.lowering import Lowering, free_symbols

_HIGHEST_POWER = 16  # of a matrix
_I, _T = symbol("I"), symbol("T")
_PRODUCTS = (notation.MATMUL, notation.DOT, BESIDE, STAR, INNER_PRODUCT)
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


def used_whole(roots: Sequence[Node], shapes: Mapping[str, Shape]) -> set[str]:
    """Those of some arrays that are used other than one element at a time."""
    whole = set(roots)
    for node in walk(roots):
        subscripts = node.args[1:] if node.op is ops.ELEMENT else None
        plain = subscripts and len(subscripts) == len(shapes.get(node.args[0].data, ()))
        for some in subscripts or ():
            listed = some.op in (notation.SLICE, notation.STACK) or (
                some.op is NUMBER and some.data < 0
            )
            plain = (
                plain
                and not listed
                and shapes.keys().isdisjoint(n.data for n in free_symbols(some))
            )
        whole.update(node.args[bool(plain) :])
    return {node.data for node in whole if node.op is SYMBOL} & shapes.keys()


class Shapes:
    """Gives each of some graphs its one meaning. The first must come to a number.

    `known` holds the declared shapes, and `values` the params that are numbers.
    """

    def __init__(
        self,
        roots: Sequence[Node],
        places: Places,
        known: Mapping[str, Shape],
        values: Mapping[Node, Node],
    ) -> None:
        self._roots, self._places, self._known, self._values = roots, places, known, values
        bare = {node.data for root in roots for node in free_symbols(root) if node not in values}
        self._unknown = {name for name in bare if not split_name(name)} - known.keys()

    def resolve(self, start: Shape = ()) -> tuple[list[Node], dict[str, Shape]]:
        """The graphs, and the shapes that were worked out. A `start` may be that of a lone name."""
        found: dict[str, Shape] = {}
        likely: dict[str, Node] = {}  # vectors by a *, which a number would fit too
        while True:
            (one := self._pass(found)).lenient(self._roots)
            sure = {n: shape for n, (shape, by) in one.inferred.items() if by.op is not STAR}
            if not sure:
                likely |= {name: by for name, (_, by) in one.inferred.items()}
            if not one.inferred:
                break
            found |= sure or {name: shape for name, (shape, _) in one.inferred.items()}
        if start and len(self._unknown) == 1 and not found:
            found = dict.fromkeys(self._unknown, start)
        for name, by in likely.items():
            without = {other: shape for other, shape in found.items() if other != name}
            if self._fits(without) and self._fits(found):
                advice = f"write @ for the matrix product, or give the shape of {name} in shapes"
                raise self._error(
                    f"{name} may be a number or {describe(found[name])}; {advice}", by
                )
            found = without if self._fits(without) else found
        return self._strict(found), found

    def _pass(self, found: Mapping[str, Shape]) -> "_Pass":
        return _Pass({**self._known, **found}, self._values, self._unknown - found.keys())

    def _fits(self, found: Mapping[str, Shape]) -> bool:
        with suppress(FormulaError):
            return bool(self._strict(found))
        return False

    def _strict(self, found: Mapping[str, Shape]) -> list[Node]:
        one = self._pass(found)
        for node in walk(self._roots):
            try:
                one.typed(node)
            except Misfit as misfit:
                raise self._error(str(misfit), node) from None
        results = [one.done[root] for root in self._roots]
        for node in (n for n in walk(self._roots) if any(n in some.doubts for some in results)):
            sign, other = ("*", "@") if node.op is STAR else ("^", "X@X")
            reason = f"on square matrices this {sign} has two meanings; write .{sign} or {other}"
            raise self._error(reason, node)
        if not results[0].tensor.is_number:
            advice = "take a sum or a norm of it, or give each array an index"
            reason = f"a formula must come to one number, and this is {results[0].tensor}; {advice}"
            raise self._error(reason, self._roots[0])
        return [some.node for some in results]

    def _error(self, reason: str, node: Node) -> FormulaError:
        return self._places.get(node, FormulaError)(reason)


class _Pass:
    """The meaning of each node, where the names in `unknown` count as numbers."""

    def __init__(
        self, shapes: Mapping[str, Shape], values: Mapping[Node, Node], unknown: Collection[str]
    ) -> None:
        self._lowering, self._values, self._unknown = Lowering(shapes, {}), values, unknown
        self.done: dict[Node, Typed] = {}
        self.inferred: dict[str, tuple[Shape, Node]] = {}  # with the product that shows it

    def lenient(self, roots: Sequence[Node]) -> None:
        """Pass over what does not fit, and note the vectors that products call for."""
        for node in walk(roots):
            if node.op in _PRODUCTS and self._infer(node):
                continue
            if all(arg in self.done for arg in node.args):
                with suppress(Misfit):
                    self.typed(node)

    def _infer(self, product: Node) -> bool:
        symmetric = product.op not in (BESIDE, STAR)
        for k in (1, 0):
            name, other = product.args[k], self.done.get(product.args[1 - k])
            while name.op in (NEG, MUL, BESIDE, STAR) and not k and self._is_number(name.args[0]):
                name = name.args[-1]
            transposed = name.op is notation.TRANSPOSE
            name = name.args[0] if transposed and not k else name
            if not (other and other.tensor.shape and name.data in self._unknown) or name is _I:
                continue
            shape = other.tensor.shape
            if symmetric or (len(shape) == 2 if k else transposed):
                wanted = shape if product.op is INNER_PRODUCT else (shape[-k],)
                if name.data not in self.inferred or self.inferred[name.data][1].op is STAR:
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
            if raw.op in (ADD, SUB, notation.MATMUL, BESIDE, STAR) and "I" in self._unknown:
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
        op, arrays = raw.op, [arg for arg in args if not arg.tensor.is_number]
        if raw in self._values:
            return self._number(raw)
        if not args:
            return Typed(raw, self._lowering.step(raw, []))
        if op in _PRODUCTS and raw.args[0] is notation.TRANSPOSE(ONE) and args[1].tensor.shape:
            return self._make(notation.SUM_OF, args[1], *self._first_axis(args[1]))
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
        if op is ops.ABS and raw.args[0].op is ops.ABS and arrays:
            return self._make(notation.NORM, self.done[raw.args[0].args[0]], self._number(TWO))
        if op is notation.TRANSPOSE and not args[0].tensor.shape and raw.args[0] is not ONE:
            return self._of_number(args[0])
        if op in _OF_ONE_ARRAY and not args[0].tensor.shape:
            name = notation.SPELLINGS.get(op, op.name)
            raise Misfit(
                f"{name} takes an array, and this is a number; give shapes in shapes or x0"
            )
        if (op in (MUL, DIV) and len(arrays) == 2) or (op is DIV and args[1].tensor.is_matrix):
            op = notation.TIMES if op is MUL else notation.OVER
        return self._make(notation.TO_THE if op is POW and args[0].tensor.is_matrix else op, *args)

    def _first_axis(self, array: Typed) -> list[Typed]:
        return [self._make(notation.AXIS, self._number(ZERO))] * array.tensor.is_matrix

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
        left, right = a.tensor, b.tensor
        vectors = not any(side.is_matrix or side.is_row for side in (left, right))
        as_matrices, each = fits(tensors.product, left, right), fits(_times, left, right)
        square, other = (left, right) if left.is_square else (right, left)
        mixed = square.is_square and not other.is_matrix
        if mixed and (raw.op is NUMPY_STAR or (raw.op is STAR and each and not as_matrices)):
            raise Misfit(f"{left} * {right} has two meanings; write @ or .*")
        if raw.op is NUMPY_STAR or (vectors and not (raw.op is BESIDE and left.loose)):
            return self._make(notation.TIMES, a, b)
        if raw.op is STAR and each and not as_matrices:
            return self._make(notation.TIMES, a, b)
        tensors.product(left, right)
        found, doubts = self._make(notation.MATMUL, a, b), a.doubts | b.doubts
        if raw.op is STAR and each and left.is_matrix and right.is_matrix and not a.chained:
            return found._replace(doubts=frozenset([raw]))
        chain = [raw]
        for link in chain:
            chain += [arg for arg in link.args if arg.op in (STAR, BESIDE, CARET)]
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
        if raw.op is NUMPY_CARET:
            if power is MINUS_ONE:
                raise Misfit("beside @, X^-1 has two meanings; write inv(X) or 1/X")
            return each
        if power is MINUS_ONE:
            return self._make(notation.INVERSE, base)
        if power.op is not NUMBER or power.data not in range(1, _HIGHEST_POWER + 1):
            raise Misfit("a matrix has no such power; for that of each element, write .^")
        found = reduce(partial(self._make, notation.MATMUL), [base] * int(power.data))
        return found._replace(doubts=frozenset([raw]))
