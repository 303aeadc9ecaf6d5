"""Text in, graph out: formulas, models, constraints and numbers. The text is never executed."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from symgd.graph.nodes import SYMBOL, Node, symbol, walk
from symgd.reading.cursor import RELATIONS
from symgd.reading.errors import FormulaError
from symgd.reading.functions import FUNCTIONS
from symgd.reading.grammar import Parser
from symgd.reading.leibniz import PARTIAL, with_operators
from symgd.reading.names import Names, standing_alone
from symgd.reading.pasted import canonical_name
from symgd.reading.tokens import END, Tokens, is_name, tokenize

__all__ = [
    "FormulaError",
    "Reading",
    "canonical_name",
    "holds_derivative",
    "names_alone",
    "read_constraint",
    "read_formula",
    "read_model",
    "read_number",
]


class Reading(NamedTuple):
    """A formula as it was read, and the names in its heading `f(y, x) =` if it had one."""

    root: Node
    heading: tuple[str, ...] | None
    symbols: Mapping[str, Any] = {}  # by name, if it came from sympy


def read_formula(
    text: str,
    declared: Iterable[str] = (),
    *,
    constants: Iterable[str] = (),
    beside: Iterable[str] = (),
    doubts: list[str] | None = None,
) -> Reading:
    """Read a quantity. `declared` names variables, and `constants` names fixed values.

    `beside` holds the names that stand alone in other texts of the same problem. Given a list of
    `doubts`, text that may mislead is read literally, and the reasons are added to the list.

    >>> from symgd.graph.printing import to_text
    >>> reading = read_formula("f(y, x) = 2xy + √x")
    >>> to_text(reading.root), reading.heading
    ('2*x*y + sqrt(x)', ('y', 'x'))
    """
    tokens = tokenize(text)
    tokens.doubts = doubts
    name, heading, body = _heading(tokens)
    parser = _parser(tokens, body, [*declared, *(heading or ())], constants, beside=beside)
    root = parser.expression()
    if name is not None and heading is None and name in parser.words:
        raise tokens.error(f"{name[:40]} is on both sides of =, so this is an equation", body - 1)
    _expect_end(parser, "not a quantity")
    return Reading(root, heading)


def read_model(
    text: str,
    declared: Iterable[str] = (),
    *,
    constants: Iterable[str] = (),
    columns: Iterable[str] = (),
) -> tuple[Node | None, Node]:
    """Read `left = right`, or a right side alone. `y(t) = ...` is `y = ...`.

    >>> read_model("log(y) = a + b*t", columns=["t", "y"])
    (<log>, <add>)
    """
    tokens = tokenize(text)
    name, heading, body = _heading(tokens)
    if heading is None and name is not None:
        name, body = None, 0
    parser = _parser(tokens, body, [*declared, *(heading or ())], constants, columns)
    left, right = None if name is None else symbol(name), parser.expression()
    if body == 0 and RELATIONS.get(parser.words[parser.k]) == "=":
        parser.k += 1
        left, right = right, parser.expression()
    _expect_end(parser, "but a model is written left = right")
    return left, right


def read_constraint(
    text: str,
    declared: Iterable[str] = (),
    *,
    constants: Iterable[str] = (),
    beside: Iterable[str] = (),
) -> list[tuple[Node, str, Node]]:
    """Read a relation or a chain of them. `<` and `>` are read as `<=` and `>=`.

    >>> read_constraint("0 ≤ x < 1")
    [(<0>, '<=', <x>), (<x>, '<=', <1>)]
    """
    parser = _parser(tokenize(text), 0, declared, constants, beside=beside)
    left, relations = parser.expression(), []
    while (word := parser.words[parser.k]) != END:
        parser.k += 1
        right = parser.expression()
        relations.append((left, RELATIONS[word], right))
        left = right
    if not relations:
        raise parser.tokens.error("a constraint needs <=, >= or =", parser.k)
    return relations


def names_alone(text: str) -> set[str]:
    """The names that stand alone in a text, for reading the other texts of its problem.

    >>> sorted(names_alone("σ(z) + θ r^2 <= 1"))
    ['r', 'theta', 'z']
    """
    return standing_alone(tokenize(text).words)


def holds_derivative(text: str) -> bool:
    """Whether text has a `d/dx` before some formula."""
    try:
        return any(word[0] == PARTIAL for word in with_operators(tokenize(text), ()).words)
    except FormulaError:
        return False


def read_number(text: str) -> Node:
    """Read a formula that has no variables, such as `-2/9` or `pi/2`.

    >>> read_number("-0.25")
    <-1/4>
    """
    parser = _parser(tokenize(text), 0, (), ())
    root = parser.expression()
    _expect_end(parser, "not a number")
    if not root.constant:
        name = next(node.data for node in walk([root]) if node.op is SYMBOL)
        raise parser.tokens.error(f"{name[:40]} is not a number", parser.words.index(name))
    return root


def _parser(
    tokens: Tokens,
    body: int,
    declared: Iterable[str],
    constants: Iterable[str],
    columns: Iterable[str] = (),
    beside: Iterable[str] = (),
) -> Parser:
    if tokens.words[body] == END and body:
        raise tokens.error("this = has nothing after it", body - 1)
    if body:
        tokens = replace(tokens, words=tokens.words[body:], starts=tokens.starts[body:])
    spelled = [{*map(canonical_name, given)} for given in (declared, constants, columns)]
    names = Names(with_operators(tokens, set().union(*spelled)), *spelled, beside=beside)
    return Parser(names.resolve(), "E" in names.declared)


def _expect_end(parser: Parser, why: str) -> None:
    word = parser.words[parser.k]
    if word != END:
        kind = "an equation" if RELATIONS[word] == "=" else "a comparison"
        raise parser.tokens.error(f"{word} makes this {kind}, {why}", parser.k)


def _heading(tokens: Tokens) -> tuple[str | None, tuple[str, ...] | None, int]:
    """The name and arguments of a leading `f(x, y) =`, `f =` or `=`, and where the rest starts."""
    if "=" not in tokens.plain.text or "=" not in tokens.words:
        return None, None, 0
    if tokens.words[0] == "=":
        return None, None, 1
    name, heading, body = _label(tokens, 0)
    other, arguments, rest = _label(tokens, body)
    if name and other and (heading is None) != (arguments is None):  # z = f(x, y) =
        return (other, heading, rest) if heading else (name, arguments, rest)
    return name, heading, body


def _label(tokens: Tokens, start: int) -> tuple[str | None, tuple[str, ...] | None, int]:
    """The name and arguments of an `f =` or `f(x, y) =` at word `start`, and where it ends."""
    try:
        equals = tokens.words.index("=", start)
    except ValueError:
        return None, None, start
    words = tokens.words[start:equals]
    shape = "".join("n" if is_name(word) else word[0] for word in words)
    if shape == "n":
        return canonical_name(words[0]), None, equals + 1
    if not re.fullmatch(r"n\(n(,n)*\)", shape) or words[0].lower() in FUNCTIONS:
        return None, None, start
    name, heading = canonical_name(words[0]), tuple(map(canonical_name, words[2::2]))
    if name in heading:  # x(x) = ... is a product
        return None, None, start
    if len({*heading}) < len(heading):
        raise tokens.error("the heading names a variable twice", start + 1)
    return name, heading, equals + 1
