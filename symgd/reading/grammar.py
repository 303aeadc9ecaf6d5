"""The grammar: words in, graph out.

It is recursive descent without Python's stack. A rule is a generator, and `yield rule` asks
`Parser.expression` for a nested part, so a formula's depth does not depend on the caller's.
"""

import re
from collections.abc import Generator, Mapping
from fractions import Fraction
from typing import Any, TypeAlias

from symgd.graph import ops
from symgd.graph.nodes import (
    ADD,
    AND,
    DIV,
    EQUAL,
    LESS,
    LESS_EQUAL,
    LOG,
    MINUS_ONE,
    MUL,
    NEG,
    NOT,
    NUMBER,
    ONE,
    OR,
    POW,
    SUB,
    SYMBOL,
    WHERE,
    Node,
    symbol,
    walk,
)
from symgd.reading.constants import literal
from symgd.reading.cursor import NOT_OPERANDS, RELATIONS, Cursor, two_readings
from symgd.reading.functions import FUNCTIONS, TRIGONOMETRIC, argument_counts
from symgd.reading.leibniz import PARTIAL
from symgd.reading.lowering import MOST_DIFFERENTIATED, derivative
from symgd.reading.pasted import FRACTION, NO_ARRAYS, ROOT, SIGMA, SQUARE_ROOT
from symgd.reading.tokens import CLOSERS, DEEPEST, DIGITS, END, SUBSCRIPT, TOO_DEEP, Tokens, is_name
from symgd.reading.usage import LOG_BASE, MARK, PI, E

Rule: TypeAlias = Generator[Any, Node, Node]

_CONNECTIVES = {MARK + op.name: op for op in (AND, OR, NOT)}
_EULER, _PI = ops.EXP(1), ops.PI()
_RAISED_NUMBER = re.compile(r"(?:(?<![\w^])[0-9.]+|\([0-9./]+\))[³⁴-⁹]$")
_LOGARITHMS = (LOG, ops.LOG2, ops.LOG10)


class Parser(Cursor):
    """Reads expressions from tokens whose names are resolved."""

    def __init__(
        self, tokens: Tokens, capital_e_is_declared: bool, parts: Mapping[str, Node]
    ) -> None:
        super().__init__(tokens)
        self.capital_e_is_declared, self.parts = capital_e_is_declared, parts
        self.bar_may_have_opened = False
        self.read_ahead: dict[int, tuple[Node, int]] = {}  # a factor and its end, by its start
        self.differentiated = 0  # nodes

    def expression(self) -> Node:
        """Read up to the end, or up to a relation."""
        node = self.run(self._sum())
        if not self._at_end():
            raise self._unexpected()
        return node

    def _at_end(self) -> bool:
        return self.words[self.k] == END or self.words[self.k] in RELATIONS

    def run(self, rule: Rule) -> Node:
        stack = [rule]
        value: Any = None  # what the last rule gave, or None to start a new one
        while stack:
            try:
                stack.append(stack[-1].send(value))
                value = None
            except StopIteration as finished:
                stack.pop()
                value = finished.value
            if len(stack) > DEEPEST + 1:
                raise self._error(TOO_DEEP)
        assert isinstance(value, Node)
        return value

    def _sum(self) -> Rule:
        first = self.k
        total = yield from self._product()
        while (word := self.words[self.k]) == "+" or word == "-":
            self.k += 1
            term = yield from self._product()
            total = self._apply(ADD if word == "+" else SUB, first, total, term)
        return total

    def _product(self) -> Rule:
        first = last = self.k
        product = yield from self._factor()
        while True:
            word, before, last = self.words[self.k], last, self.k
            if word == "*" or word == "/":
                self.k = last = last + 1
            elif self._at_operand():
                self._check_adjacent()
            else:
                return product
            factor = yield from self._factor()
            if word == "/" and self._at_operand() and not self._is_coefficient(before, last):
                top, bottom = self.tokens.quote(first, last - 1), self._since(last)
                rest = yield from self._next_factor()
                raise self._two(f"({top}/{bottom})*{rest}", f"{top}/({bottom}*{rest})", last - 1)
            product = self._apply(DIV if word == "/" else MUL, first, product, factor)

    def _is_coefficient(self, top: int, bottom: int) -> bool:
        """Whether this is a ratio of two numbers and then a space: `1/2 x`."""
        top += self.words[top] in "+-"
        numbers = self.words[top][0] in DIGITS and self.words[bottom][0] in DIGITS
        return numbers and (top + 2, bottom + 1) == (bottom, self.k) and not self._glued()

    def _factor(self) -> Rule:
        """Signs, an operand and its exponent."""
        start, negative = self.k, False
        if start in self.read_ahead:
            node, self.k = self.read_ahead.pop(start)
            return node
        while (word := self.words[self.k]) == "-" or word == "+":
            negative ^= word == "-"
            if self._is_plus_or_minus(start):
                self.tokens.doubt("+- may mean either sign; write the one you mean", self.k - 1)
            self.k += 1
        first = self.k
        if word[0] in DIGITS:
            node = self._number(word)
        elif is_name(word) and self.words[first + 1] != SUBSCRIPT:
            node = self._named(word)
            self.k += 1
        else:
            node = yield from self._operand(word)
        if self.words[self.k] == "^":
            node = yield from self._power(node, first)
        if negative:
            return -node if node.op is NUMBER else self._apply(NEG, start, node)
        return node

    def _is_plus_or_minus(self, start: int) -> bool:
        """Whether this sign ends a `+-` that stands for ±. In `x+-2` it is the number's own."""
        if not self.k or self.words[self.k - 1] + self.words[self.k] != "+-" or not self._glued():
            return False
        return self.k > start or not self.tokens.glued(self.k + 1)

    def _named(self, name: str) -> Node:
        return self.parts[name] if name in self.parts else symbol(name)

    def _operand(self, word: str) -> Rule:
        first = self.k
        if word in NOT_OPERANDS:
            raise self._missing_operand()
        self.k += 1
        if word in CLOSERS or word == "|":
            inner = yield from self._enclosed(first)
            return self._apply(ops.ABS, first, inner) if word == "|" else inner
        if word in (E, PI):
            return self._checked(_EULER if word == E else _PI, first)
        if word == FRACTION:
            return (yield from self._fraction(first))
        if word in (ROOT, SQUARE_ROOT):
            return (yield from self._root(first))
        if word[0] == PARTIAL and word != PARTIAL:
            return (yield from self._derivative(first))
        if word == SIGMA:
            (index, *limits), _ = yield from self._arguments("sum")
            return ops.SUM((yield self._product()), index, *limits)
        if word[0] == MARK:
            return (yield from self._call(first))
        if not is_name(word):
            raise self._error(f"{word[0]} has no meaning in a formula", first)
        self.k += 1
        return ops.ELEMENT(symbol(word), *(yield from self._subscripts()))

    def _subscripts(self) -> Generator[Any, Node, list[Node]]:
        """What follows the bracket of `W[i, j]` or of `W[i][j]`."""
        opener, outside, self.in_bars = self.k - 1, self.in_bars, False
        found = [(yield self._subscript())]
        while self.words[self.k] == ",":
            self.k += 1
            found.append((yield self._subscript()))
        self._close(opener)
        self.in_bars = outside
        if self.words[self.k] == "[" and self._glued() and self.words[opener - 1] != "^":
            self.k += 1
            found += yield from self._subscripts()
        return found

    def _subscript(self) -> Rule:
        return self._sum()

    def _enclosed(self, opener: int) -> Rule:
        outside, self.in_bars = self.in_bars, self.words[opener] == "|"
        could_close = self.words[self.k] in "+-" and self.words[opener - 1] not in "+-*/^([{,"
        if self.in_bars and self.bar_may_have_opened and could_close:  # |2|x| - 1|
            raise self._error("these bars pair up in two ways; write abs(...)", opener)
        inner = yield self._sum()
        self._close(opener)
        closed_bars, self.in_bars = self.in_bars, outside
        self.bar_may_have_opened |= closed_bars and self._at_operand()
        return inner

    def _power(self, base: Node, first: int) -> Rule:
        caret = self.k
        self.k += 1
        exponent = yield self._factor()
        lone = self.words[first] if caret == first + 1 else ""
        if self._exponent_runs_on(lone, exponent):
            power, shown = self.tokens.quote(first, caret), self._since(caret + 1)
            rest = yield from self._next_factor()
            raise self._two(f"{power}^({shown}*{rest})", f"({power}^{shown})*{rest}", caret)
        if lone == "E" and not exponent.constant and not self.capital_e_is_declared:
            raise self._error("E is a variable; write e^x or exp(x), or declare E", first)
        if base is _EULER:
            return self._apply(ops.EXP, first, exponent)
        return self._raise_to(base, exponent, first, caret + 1)

    def _exponent_runs_on(self, base: str, exponent: Node) -> bool:
        """Whether what comes next may have been meant as part of the exponent: `e^2x`, `2^xy`."""
        last, following = self.words[self.k - 1], self.words[self.k]
        if not (self._at_operand() and self._glued()) or following[0] in DIGITS:
            return False
        if last[0] in DIGITS:
            exponential = base == E or base[:1] in DIGITS
            return exponential and (exponent.constant or is_name(following))
        return (is_name(last) or last == PI) and (is_name(following) or following == PI)

    def _raise_to(self, base: Node, exponent: Node, first: int, written: int) -> Node:
        """A power. It takes the real root if the words from `written` are a ratio of integers."""
        ratio = _ratio(exponent)
        if ratio is None or any(
            word[0] in DIGITS and not word.isdigit() for word in self.words[written : self.k]
        ):
            return self._apply(POW, first, base, exponent)
        return self._checked(ops.real_power(base, ratio), first)

    def _fraction(self, first: int) -> Rule:
        word = self.words[self.k]
        if word.isdigit() and len(word) == 2:  # \frac12
            top, bottom = literal(word[0]), literal(word[1])
            self.k += 1
        else:
            top = yield self._latex_argument()
            bottom = yield self._latex_argument()
        fraction = self._apply(DIV, first, top, bottom)
        if first and self.words[first - 1].isdigit() and _ratio(fraction) is not None:
            whole, part = self.words[first - 1][:40], f"{top.data}/{bottom.data}"[:40]
            if self.words[first - 2] != "^":
                raise self._two(f"{whole} + {part}", f"{whole}*{part}", first)
        return fraction

    def _latex_argument(self) -> Rule:
        word = self.words[self.k]
        if word[0] in DIGITS:
            return self._number(word)
        if is_name(word) and self.words[self.k + 1] != SUBSCRIPT:
            self.k += 1
            return self._named(word)
        return (yield from self._operand(word))

    def _root(self, first: int) -> Rule:
        if _RAISED_NUMBER.search(self.tokens.plain.typed_before(self.tokens.starts[first])):
            self.tokens.doubt("this may be a root, as ³√ is, or a power and then √; write *", first)
        degree = (yield self._latex_argument()) if self.words[first] == ROOT else None
        start = self.k
        if self.words[start] in CLOSERS:
            radicand = yield from self._latex_argument()
        else:
            radicand = yield self._factor()
            runs_on = is_name(self.words[self.k]) or self.words[self.k] == PI
            if runs_on and (self._glued() or not radicand.constant):
                sign, inner = self.tokens.quote(first, start), self._since(start)
                rest = yield from self._next_factor()
                raise self._two(f"{sign}({inner}*{rest})", f"{sign}({inner})*{rest}", first)
        if degree is None:
            return self._apply(ops.SQRT, first, radicand)
        exponent = self._apply(DIV, first, ONE, degree)
        ratio = _ratio(exponent)
        if ratio is None:
            return self._apply(POW, first, radicand, exponent)
        return self._checked(ops.real_power(radicand, ratio), first)

    def _call(self, first: int) -> Rule:
        word = self.words[first]
        if word in _CONNECTIVES:
            raise self._error(f"{word[1:]}(...) belongs in the condition of where(...)", first)
        name = "log" if word == LOG_BASE else word[1:].lower()
        base = [(yield self._latex_argument())] if word == LOG_BASE else []
        exponent = None
        if self.words[self.k] == "^":
            name, exponent = yield from self._function_power(name)
        if self.words[self.k] in CLOSERS:
            args, last = yield from self._arguments(name)
        else:
            args, last = [(yield self._bare_argument(name, first))], self.k
        if word == MARK + "LOG" and len(args) == 1:
            raise self._error("LOG has base 10 in spreadsheets; write log10(...) or ln(...)", first)
        node = self._build(name, args + base, first, last)
        return node if exponent is None else self._apply(POW, first, node, exponent)

    def _function_power(self, name: str) -> Generator[Any, Node, tuple[str, Node | None]]:
        """The 2 of `sin^2(x)`, or the inverse that `sin^-1(x)` stands for."""
        caret = self.k
        negative = self.words[caret + 1] == "-"
        self.k += 1 + negative
        exponent = yield self._latex_argument()
        if not negative and not (exponent.op is NUMBER and exponent.data < 0):
            return name, exponent
        if FUNCTIONS[name].name in TRIGONOMETRIC and exponent is (ONE if negative else MINUS_ONE):
            return "a" + name, None
        raise self._error(f"this may be an inverse or a reciprocal; write {name}(x)^-n", caret)

    def _arguments(self, name: str) -> Generator[Any, Node, tuple[list[Node], int]]:
        """The arguments in a bracket, and where the last one starts."""
        opener, outside, self.in_bars = self.k, self.in_bars, False
        self.k = last = opener + 1
        args = []
        if self.words[self.k] != ")":
            args.append((yield self._condition() if name == "where" else self._sum()))
        while self.words[self.k] == ",":
            self.k = last = self.k + 1
            args.append((yield self._later_argument()))
        self._close(opener)
        self.in_bars = outside
        return args, last

    def _later_argument(self) -> Rule:
        return self._sum()

    def _bare_argument(self, name: str, first: int) -> Rule:
        """An argument with no brackets: the adjacent product, up to the next function."""
        start = self.k
        if self.words[start] in NOT_OPERANDS and self.words[start] != "-":
            raise self._error(f"{name} needs an argument; to use it as a name, declare it", first)
        argument = yield from self._factor()
        if self.words[start] == "|" or self.words[start] == MARK + "abs":
            return argument
        while self._at_operand() and not _is_function(self.words[self.k]):
            if self.words[self.k] == E and self.words[self.k + 1] == "^" and not argument.constant:
                break
            self._check_adjacent()
            place, factor = self.k, (yield from self._factor())
            runs_on = self._runs_on(name, start, place)
            if runs_on is False and not self.tokens.first_format:
                self.read_ahead[place], self.k = (factor, self.k), place
                return argument
            if runs_on is None:
                call, rest = f"{name}({self.tokens.quote(start, place)}", self._since(place)
                self.tokens.doubt(two_readings(f"{call}*{rest})", f"{call})*{rest}"), first)
            argument = self._apply(MUL, start, argument, factor)
        word = self.words[self.k]
        number_runs_on = argument.constant and FUNCTIONS[name] not in _LOGARITHMS
        if word == "/" or word == E or (word == "*" and number_runs_on):
            inner, sign = self._since(start), "/" if word == "/" else "*"
            if not _is_function(self.words[self.k + 1]):
                self.k += word != E
                rest = yield from self._next_factor()
                call = f"{name}({inner}"
                raise self._two(f"{call}{sign}{rest})", f"{call}){sign}{rest}", first)
        return argument

    def _runs_on(self, name: str, start: int, place: int) -> bool | None:
        """Whether the factor from `place` to here is in a bracketless argument. None if unclear.

        Nobody writes the same variable twice in such an argument, or the sine of a plain π.
        """
        before, factor = self.words[start:place], self.words[place : self.k]
        own, spaced = set(filter(is_name, before)), not self.tokens.glued(place)
        lone = is_name(factor[0]) or factor[0] in (PI, E)
        bracket, constant = factor[0] in CLOSERS, not any(map(is_name, factor))
        if not own:
            if FUNCTIONS[name] in _LOGARITHMS:
                return True if lone and not spaced else None
            return True if lone or PI in before or not bracket else None
        if lone:
            return None if factor[0] in own else True
        if own.isdisjoint(factor) and not constant:
            return None if spaced else True
        angle = constant and PI in factor and PI not in before  # as in sin n\frac{π}{2}
        return None if angle or (bracket and not spaced) else False

    def _derivative(self, first: int) -> Rule:
        """`d/dx` and what it applies to: a bracket, or else the product that follows."""
        start = self.k
        bracketed = self.words[start] in CLOSERS
        inner = yield self._factor() if bracketed else self._product()
        word = self.words[self.k]
        goes_on = (word in "*/" or self._at_operand()) if bracketed else word in "+-"
        if goes_on and self.words[self.k + (word in "+-*/")][0] != PARTIAL:
            whole = f"d/d{self.words[first][1:]} [{self._since(start)} ...]"
            raise self._two(whole, f"[{self._since(first)}] ...", first)
        self.differentiated += len(walk([inner]))
        if self.differentiated > MOST_DIFFERENTIATED:
            raise self._error("the derivatives here are too long to work out", first)
        return derivative(inner, symbol(self.words[first][1:]))

    def _build(self, name: str, args: list[Node], first: int, last: int) -> Node:
        op, counts = FUNCTIONS[name], argument_counts(name)
        if op is ops.SUM and (len(args) != 4 or args[1].op is not SYMBOL):
            hint = f"; sum(x) is for arrays, and {NO_ARRAYS}" * (len(args) == 1)
            raise self._error(f"a sum is written sum(body, index, first, last){hint}", first)
        if len(args) not in counts:
            wanted = f"{counts[0]}{' or more' if len(counts) > 2 else ' or 2' * (len(counts) - 1)}"
            plural = "s" * (wanted != "1")
            raise self._error(f"{name} takes {wanted} argument{plural}, not {len(args)}", first)
        if op is ops.POLYGAMMA and not (args[0].op is NUMBER and args[0].data in range(171)):
            raise self._error("the order of polygamma is a whole number from 0 to 170", first)
        if op is POW:
            return self._raise_to(args[0], args[1], first, last)
        if op is LOG and len(args) == 2:
            if args[1] is ONE:
                raise self._error("a logarithm to base 1 is a division by zero", first)
            return self._apply(DIV, first, *[self._apply(LOG, first, arg) for arg in args])
        if op in (WHERE, ops.SUM, ops.UNDEFINED):
            return op(*args)
        node = self._apply(op, first, *args[:2])
        for arg in args[2:]:
            node = self._apply(op, first, node, arg)
        return node

    def _condition(self) -> Rule:
        """A comparison, or `and(...)`, `or(...)` or `not(...)` of conditions."""
        if op := _CONNECTIVES.get(self.words[self.k]):
            opener = self.k + 1
            self.k += 2
            node = yield self._condition()
            while op is not NOT and self.words[self.k] == ",":
                self.k += 1
                node = op(node, (yield self._condition()))
            self._close(opener)
            return NOT(node) if op is NOT else node
        left = yield from self._sum()
        relation = self.words[self.k]
        if relation not in RELATIONS and relation != "!=":
            raise self._error("where(...) starts with a comparison, as in where(x < 0, a, b)")
        self.k += 1
        right = yield from self._sum()
        if relation[0] in "=!":
            return NOT(EQUAL(left, right)) if relation == "!=" else EQUAL(left, right)
        compare = LESS_EQUAL if "=" in relation else LESS
        return compare(left, right) if "<" in relation else compare(right, left)

    def _next_factor(self) -> Generator[Any, Node, str]:
        start = self.k
        yield self._factor()
        return self._since(start)


def _is_function(word: str) -> bool:
    return word[0] in (MARK, PARTIAL, SIGMA) and word not in (E, PI)


def _ratio(node: Node) -> Fraction | None:
    """The value of an integer over an integer, unless that is whole."""
    sign, node = (-1, node.args[0]) if node.op is NEG else (1, node)
    if node.op is DIV and all(a.op is NUMBER and a.data.denominator == 1 for a in node.args):
        value: Fraction = sign * node.args[0].data / node.args[1].data
        return value if value.denominator > 1 else None
    return None
