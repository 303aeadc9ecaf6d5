"""Text in, graph out: formulas, models, constraints and numbers. The text is never executed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from symgd.graph.nodes import SYMBOL, Node, symbol, walk
from symgd.reading.cursor import RELATIONS
from symgd.reading.errors import FormulaError
from symgd.reading.functions import FUNCTIONS
from symgd.reading.grammar import Parser
from symgd.reading.names import Names
from symgd.reading.pasted import canonical_name
from symgd.reading.tokens import END, Tokens, is_name, tokenize

__all__ = [
    "FormulaError",
    "Reading",
    "canonical_name",
    "read_constraint",
    "read_formula",
    "read_model",
    "read_number",
]


@dataclass(frozen=True)
class Reading:
    """A formula as it was read, and the names in its heading `f(y, x) =` if it had one."""

    root: Node
    heading: tuple[str, ...] | None


def read_formula(
    text: str, declared: Iterable[str] = (), *, constants: Iterable[str] = ()
) -> Reading:
    """Read a quantity. `declared` names variables, and `constants` names fixed values.

    >>> from symgd.graph.printing import to_text
    >>> reading = read_formula("f(y, x) = 2xy + √x")
    >>> to_text(reading.root), reading.heading
    ('2*x*y + sqrt(x)', ('y', 'x'))
    """
    tokens = tokenize(text)
    name, heading, body = _heading(tokens)
    parser = _parser(tokens, body, [*declared, *(heading or ())], constants)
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
    text: str, declared: Iterable[str] = (), *, constants: Iterable[str] = ()
) -> list[tuple[Node, str, Node]]:
    """Read a relation or a chain of them. `<` and `>` are read as `<=` and `>=`.

    >>> read_constraint("0 ≤ x < 1")
    [(<0>, '<=', <x>), (<x>, '<=', <1>)]
    """
    parser = _parser(tokenize(text), 0, declared, constants)
    left, relations = parser.expression(), []
    while (word := parser.words[parser.k]) != END:
        parser.k += 1
        right = parser.expression()
        relations.append((left, RELATIONS[word], right))
        left = right
    if not relations:
        raise parser.tokens.error("a constraint needs <=, >= or =", parser.k)
    return relations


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
) -> Parser:
    if tokens.words[body] == END and body:
        raise tokens.error("this = has nothing after it", body - 1)
    if body:
        tokens = Tokens(tokens.plain, tokens.words[body:], tokens.starts[body:])
    spelled = [{*map(canonical_name, given)} for given in (declared, constants, columns)]
    names = Names(tokens, *spelled)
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
    equals = tokens.words.index("=")
    words = tokens.words[:equals]
    shape = "".join("n" if is_name(word) else word[0] for word in words)
    if not words:
        return None, None, 1
    name = canonical_name(words[0])
    if shape == "n":
        return name, None, 2
    if not re.fullmatch(r"n\(n(,n)*\)", shape) or words[0].lower() in FUNCTIONS:
        return None, None, 0
    heading = tuple(map(canonical_name, words[2::2]))
    if name in heading:  # x(x) = ... is a product
        return None, None, 0
    if len({*heading}) < len(heading):
        raise tokens.error("the heading names a variable twice", 1)
    return name, heading, equals + 1
