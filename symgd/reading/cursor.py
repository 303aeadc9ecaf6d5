"""A place among the words of a formula: what is built there, and what can be wrong there."""

from symgd.graph.nodes import DIV, Node, Op, make
from symgd.reading.constants import Constants, literal
from symgd.reading.errors import FormulaError
from symgd.reading.tokens import CLOSERS, DIGITS, END, Tokens

RELATIONS = {"<": "<=", "<=": "<=", ">": ">=", ">=": ">=", "=": "=", "==": "="}
NOT_OPERANDS = frozenset([*"+-*/^)]},", "!=", END, *RELATIONS])


def two_readings(one: str, other: str) -> str:
    return f"this may be {one} or {other}; write the one you mean"


class Cursor:
    """`k` is the place of the next word."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.words, self.k = tokens, tokens.words, 0
        self.constants = Constants()
        self.in_bars = False  # whether the innermost open bracket is a |

    def _number(self, word: str) -> Node:
        try:
            node = literal(word)
        except ArithmeticError as error:
            raise self._error(str(error)) from None
        self.k += 1
        return node

    def _close(self, opener: int) -> None:
        bracket, word = self.words[opener][-1], self.words[self.k]
        if word == END:
            raise self._error(f"this {bracket} is never closed", opener)
        if word != CLOSERS.get(bracket, "|"):
            if word in CLOSERS.values():
                raise self._error(f"this {word} cannot close the {bracket} before it")
            raise self._unexpected()
        self.k += 1

    def _apply(self, op: Op, first: int, *args: Node) -> Node:
        """Build a node, which stands for the words from `first` to here."""
        if op is DIV and args[1].constant and self.constants.is_zero(args[1]):
            raise self._error(f"{self._since(first)} is a division by zero", first)
        node = make(op, args)
        return self._checked(node, first) if node.constant else node

    def _checked(self, node: Node, first: int) -> Node:
        if node.constant and (fault := self.constants.fault(node)):
            raise self._error(f"the constant {self._since(first)} {fault}", first)
        return node

    def _at_operand(self) -> bool:
        word = self.words[self.k]
        return word not in NOT_OPERANDS and not (word == "|" and self.in_bars)

    def _check_adjacent(self) -> None:
        """A number may follow a bracket, but not a number or a name."""
        if self.words[self.k][0] in DIGITS and self.words[self.k - 1] not in ")]}|":
            raise self._error("an operator is missing before this number")

    def _glued(self) -> bool:
        return self.tokens.glued(self.k)

    def _since(self, first: int) -> str:
        return self.tokens.quote(first, self.k)

    def _error(self, reason: str, k: int | None = None) -> FormulaError:
        return self.tokens.error(reason, self.k if k is None else k)

    def _two(self, one: str, other: str, k: int) -> FormulaError:
        return self._error(two_readings(one, other), k)

    def _missing_operand(self) -> FormulaError:
        word, before = self.words[self.k], self.words[self.k - 1] if self.k else ""
        if before == "|":
            return self._error(
                "this | opens nothing; inside other bars, write abs(...)", self.k - 1
            )
        if word != END:
            return self._error(f"a number or a name is missing before this {word}")
        if not before:
            return self._error("the formula is empty")
        return self._error(f"this {self._since(self.k - 1)} has nothing after it", self.k - 1)

    def _unexpected(self) -> FormulaError:
        before, word, after = self.words[self.k - 1 : self.k + 2]
        if word == "," and before[0] in DIGITS and after[0] in DIGITS:
            whole, part = before[:40], after[:40]
            thousands = f" or {whole}{part}" * (len(part) == 3)
            return self._error(f"a number cannot hold a comma; write {whole}.{part}{thousands}")
        if word == ",":
            return self._error("a comma belongs only between the arguments of a function")
        if word in CLOSERS.values():
            return self._error(f"this {word} closes nothing")
        return self._error(f"{word} makes a comparison, which is not a quantity")
