"""The grammar of text with arrays. What depends on their shapes is left for `shapes` to decide."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

from symgd.graph import notation, ops
from symgd.graph.nodes import (
    ADD,
    DIV,
    LOG,
    MUL,
    NUMBER,
    ONE,
    SUB,
    SYMBOL,
    TWO,
    ZERO,
    Node,
    Op,
    symbol,
    walk,
)
from symgd.graph.notation import BESIDE, CARET, NUMPY_CARET, NUMPY_STAR, SLASH, STAR
from symgd.reading import array_names
from symgd.reading.array_names import (
    AXIS,
    FAMILY_FORM,
    FOR,
    OF_ARRAYS,
    ORDER,
    TRANSPOSED,
    ArrayNames,
)
from symgd.reading.constants import literal
from symgd.reading.errors import FormulaError
from symgd.reading.grammar import Parser, Rule
from symgd.reading.tokens import CLOSERS, SUBSCRIPT, Tokens

# For each node, the error that points at where it was written.
Places: TypeAlias = dict[Node, Callable[[str], FormulaError]]

_ORDERS = {"inf": notation.INFINITY(), "infty": notation.INFINITY(), "F": notation.FROBENIUS()}
_CONSTANTS = {array_names.INFINITY: _ORDERS["inf"], array_names.FROBENIUS: _ORDERS["F"]}
_STARS = {("·", "⋅", "∙", "•", "\\cdot"): notation.RAISED_DOT, ("×", "\\times"): notation.CROSS}
_SPACED = re.compile(r"\[\s*-?[\w.]+(?:\s+-?[\w.]+)+\s*\]")
_ENDS = {":", FOR}
_WITH_AXIS = {
    *(notation.SUM_OF, notation.MEAN, notation.MAX_OF, notation.MIN_OF),
    *(notation.LOGSUMEXP_OF, notation.SOFTMAX, notation.DIFF, notation.NORM),
}


class ArrayParser(Parser):
    def __init__(
        self, tokens: Tokens, names: ArrayNames, parts: Mapping[str, Node], places: Places
    ) -> None:
        super().__init__(tokens, "E" in names.declared, parts)
        self._places, self._indices, text = places, names.indices, tokens.plain.text
        self._star, self._caret = STAR, CARET
        if "@" in text:
            self._star, self._caret = NUMPY_STAR, NUMPY_CARET
        elif re.search(r"\b(np|numpy)\.", text):
            self._star, self._caret = notation.EITHER_STAR, notation.EITHER_CARET
        self._ends: dict[int, int] = {}  # of the latest operand that starts at each word

    def bindings(self) -> list[Node]:
        """The indices and limits of a family, if that is what follows."""
        found: list[Node] = []
        while self.words[self.k] == ("," if found else FOR):
            self.k += 1
            found.append(self.run(self._sum()))
        if len(found) % 3 or any(index.op is not SYMBOL for index in found[::3]):
            raise self._error(FAMILY_FORM)
        return found

    def placed(self, node: Node, k: int) -> Node:
        self._places.setdefault(node, partial(self._error, k=k))
        return node

    def _at_end(self) -> bool:
        return super()._at_end() or self.words[self.k] == FOR

    def _at_operand(self) -> bool:
        return super()._at_operand() and self.words[self.k] not in _ENDS

    def _sign_at(self, k: int) -> str:
        return self.tokens.plain.text[self.tokens.starts[k]]

    def _factor(self) -> Rule:
        """After a *, what stands side by side is one factor, as in y .* Xw."""
        first = self.k
        node = self.placed((yield from super()._factor()), first)
        self._ends[first] = self.k
        while (
            self.words[first - 1] == "*" and self._sign_at(first - 1) != "@" and self._at_operand()
        ):
            self._check_adjacent()
            node = self._apply(MUL, first, node, (yield from self._factor()))
        return node

    def _typed(self, k: int) -> str:
        return self.tokens.plain.typed_from(self.tokens.starts[k])

    def _is_ones(self, k: int) -> bool:
        return self.words[k] == "1" and self._typed(k).startswith("\\")

    def _check_adjacent(self) -> None:
        if not self._is_ones(self.k):
            super()._check_adjacent()

    def _apply(self, op: Op, first: int, *args: Node) -> Node:
        at = self._ends.get(first, first) if len(args) == 2 else first
        self._ends[first], sign = self.k, self._sign_at(at)
        if op is MUL and sign == "@":
            return self.placed(notation.MATMUL(*args), at)
        if op is MUL and args[1] is ONE and self._is_ones(self.k - 1):
            return self.placed(notation.TIMES_ONES(args[0]), at)
        node = super()._apply(op, first, *args)
        if op is MUL and sign != "." and not any(map(self.constants.knows, args)):
            typed = (star for signs, star in _STARS.items() if self._typed(at).startswith(signs))
            node = (next(typed, self._star) if self.words[at] == "*" else BESIDE)(*args)
        if op is DIV and sign != "." and self._star is STAR and not self.constants.knows(args[1]):
            node = SLASH(self.placed(node, at))
        return self.placed(node, at)

    def _power(self, base: Node, first: int) -> Rule:
        while self.words[caret := self.k] == "^":
            mark, self._ends[first] = self.words[caret + 1], caret
            self.k += 2 * (mark[0] == "#")
            if mark == TRANSPOSED:
                base = notation.TRANSPOSE(base)
            elif mark == SUBSCRIPT:
                array = base.args if self._is_row(base) else [base]
                base = ops.ELEMENT(*array, *(yield from self._subscripts()))
            elif mark.startswith(ORDER):
                base = self._norm(base, mark.removeprefix(ORDER), caret)
            else:
                power = self.placed((yield from super()._power(base, first)), caret)
                plain = self._sign_at(caret) == "." or self.constants.knows(base)
                base = power if plain or power is base else self._caret(power)
            self.placed(base, caret)
        return base

    def _is_row(self, node: Node) -> bool:
        """Whether this is the W[i] of W[i][j], which is W[i, j] even if W has no known shape."""
        parts = walk(node.args[1:])
        plain = (n.op in (NUMBER, ADD, SUB, MUL) or n.data in self._indices for n in parts)
        return node.op is ops.ELEMENT and all(plain)

    def _norm(self, bars: Node, order: str, k: int) -> Node:
        if bars.op is not ops.ABS or bars.args[0].op is not ops.ABS:
            raise self._error("a subscript must come straight after its name, or after ||x||", k)
        power = literal(order) if order.isdigit() and len(order) < 9 else symbol(order)
        return notation.NORM(bars.args[0].args[0], _ORDERS.get(order, power))

    def _subscript(self) -> Rule:
        ends = [(yield from self._slice_end())]
        while self.words[self.k] == ":" and len(ends) < 3:
            self.k += 1
            ends.append((yield from self._slice_end()))
        if len(ends) == 1 and ends[0].op is notation.OPEN:
            raise self._missing_operand()
        return notation.SLICE(*ends, *[notation.OPEN()] * (3 - len(ends))) if ends[1:] else ends[0]

    def _slice_end(self) -> Rule:
        return notation.OPEN() if self.words[self.k] in (":", ",", "]") else (yield self._sum())

    def _enclosed(self, opener: int) -> Rule:
        """In square brackets, a list is a vector or a matrix."""
        if self.words[opener] != "[":
            return (yield from super()._enclosed(opener))
        if _SPACED.match(self.tokens.plain.text, self.tokens.starts[opener]):
            raise self._error(
                "for a vector, put commas between the entries; else write (...)", opener
            )
        outside, self.in_bars = self.in_bars, False
        entries = [(yield self._sum())]
        while self.words[self.k] == ",":
            self.k += 1
            entries.append((yield self._sum()))
        is_row = self.words[opener + 1] == "[" and self.words[self.k - 1] == "]"
        self._close(opener)
        self.in_bars = outside
        if len(entries) == 1 and not (is_row and entries[0].op is notation.STACK):
            return entries[0]
        return self.placed(notation.STACK(*entries), opener)

    def _later_argument(self) -> Rule:
        word = self.words[self.k]
        self.k += word == AXIS or word in _CONSTANTS
        if word in _CONSTANTS:
            return _CONSTANTS[word]
        node = yield from self._sum()
        return notation.AXIS(node) if word == AXIS else node

    def _call(self, first: int) -> Rule:
        name = self.words[first][1:]
        if name not in OF_ARRAYS:
            return (yield from super()._call(first))
        if self.words[self.k] in CLOSERS:
            args, last = yield from self._arguments(name)
        else:
            args, last = [(yield self._factor())], self.k
            if self._at_operand():
                raise self._error(f"put the argument of {name} in brackets", first)
        return self.placed(self._of_arrays(name, args, first, last), first)

    def _of_arrays(self, name: str, args: list[Node], first: int, last: int) -> Node:
        op = OF_ARRAYS[name]
        axis = [args.pop()] if args and args[-1].op is notation.AXIS and op in _WITH_AXIS else []
        from_numpy = self.tokens.quote(first, first + 1).startswith(("np.", "numpy."))
        if name in ("max", "min") and len(args) > 1 and not (axis or from_numpy):
            return self._build(name, args, first, last)
        if name == "sum" and len(args) == 4 and not axis:
            return self._build(name, args, first, last)
        if op is notation.FILLED and args:
            return op(ONE if name == "ones" else ZERO, *args)
        if op is notation.NORM and len(args) == 1:
            args.append(
                ONE if name == "norm1" else _ORDERS["F"] if from_numpy and not axis else TWO
            )
        if len(args) != (wanted := 1 + (op in (notation.MATMUL, notation.NORM))):
            hint = f"; an axis is given as in {name}(Z, axis=1)" * (op in _WITH_AXIS)
            raise self._error(
                f"{name} takes {'one array' if wanted == 1 else 'two arguments'}{hint}", first
            )
        if name == "solve":
            args[0] = self.placed(notation.INVERSE(args[0]), first)
        if name == "outer":
            args[1] = self.placed(notation.TRANSPOSE(args[1]), first)
        if name == "dot" and self._sign_at(first) == "⟨":
            return notation.SUM_OF(self.placed(notation.INNER_PRODUCT(*args), first))
        node = self.placed(op(*args, *axis), first)
        return LOG(node) if name == "logdet" else node

    def _build(self, name: str, args: list[Node], first: int, last: int) -> Node:
        if any(arg.op is notation.AXIS or arg in _CONSTANTS.values() for arg in args):
            raise self._error(f"{name} takes no axis or order", first)
        by_name = self._typed(first)[0].isalpha()
        if name == "abs" and by_name and len(args) == 1 and args[0].op is ops.ABS:
            return args[0]  # only bars make a norm
        return super()._build(name, args, first, last)

    def _derivative(self, first: int) -> Rule:
        raise self._error("a formula with arrays cannot hold a derivative", first)
