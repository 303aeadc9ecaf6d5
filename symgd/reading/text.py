"""Text in, graph out: formulas, models, constraints and numbers. The text is never executed."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from symgd.graph.indices import Shape
from symgd.graph.nodes import SUB, SYMBOL, Node, symbol, walk
from symgd.graph.notation import FAMILY
from symgd.graph.structure import symbols
from symgd.reading.array_grammar import ArrayParser, Places
from symgd.reading.array_names import ArrayNames, with_array_signs
from symgd.reading.cursor import RELATIONS
from symgd.reading.errors import FormulaError
from symgd.reading.grammar import Parser
from symgd.reading.headings import check_line_breaks, read_heading, statements
from symgd.reading.latex_sums import origins_in, with_sums
from symgd.reading.leibniz import PARTIAL, with_operators
from symgd.reading.lowering import free_symbols
from symgd.reading.names import Names
from symgd.reading.pasted import SIGMA, canonical_name
from symgd.reading.scopes import words_inside
from symgd.reading.tokens import END, Tokens, is_name, tokenize
from symgd.reading.usage import MARK, standing_alone

__all__ = [
    "FormulaError",
    "Notation",
    "Reading",
    "canonical_name",
    "holds_derivative",
    "names_alone",
    "read_constraint",
    "read_formula",
    "read_model",
    "read_number",
]

Parts: TypeAlias = Mapping[str, Node]


@dataclass(frozen=True)
class Notation:
    """How the texts of one problem are read.

    With `arrays`, which gives the dimensions of each, they may use matrix notation; `places` then
    gathers where each part stands. `origins` gives the first subscript under a ∑, by name.
    """

    arrays: Mapping[str, int] | None = None
    origins: Mapping[str, int] | None = None
    places: Places = field(default_factory=dict)


class Reading(NamedTuple):
    """A formula as it was read, and the names in its heading `f(y, x) =` if it had one."""

    root: Node
    heading: tuple[str, ...] | None
    symbols: Mapping[str, Any] = {}  # by name, if it came from sympy
    parts: Mapping[str, Node] = {}  # those that it named, as in `z = w*x + b; z^2`
    places: Places | None = None  # if it has arrays, whose shapes are yet to be checked
    shapes: Mapping[str, Shape] = {}  # those that it declares itself


def read_formula(
    text: str,
    declared: Iterable[str] = (),
    *,
    constants: Iterable[str] = (),
    beside: Iterable[str] = (),
    parts: Parts | None = None,
    doubts: list[str] | None = None,
    notation: Notation | None = None,
) -> Reading:
    """Read a quantity. `declared` names variables, and `constants` names fixed values.

    `beside` holds the names that stand alone in other texts of the same problem, and `parts` those
    that its formula named. Given a list of `doubts`, text that may mislead is read literally, and
    the reasons are added to the list.

    >>> from symgd.graph.printing import to_text
    >>> reading = read_formula("f(y, x) = 2xy + √x")
    >>> to_text(reading.root), reading.heading
    ('2*x*y + sqrt(x)', ('y', 'x'))
    """
    declared, constants, notation = [*declared], [*constants], notation or Notation()
    tokens = _tokens(text, notation, {*declared, *constants})
    tokens.doubts, given = doubts, (declared, constants, [*beside], parts or {}, notation)
    try:
        return _reading(tokens, *given)
    except FormulaError as error:
        if doubts is None:
            raise
        with suppress(FormulaError):  # a stored sheet must open, as it did with √x_1y
            reading = _reading(replace(tokens, first_format=True), *given)
            doubts.append(error.reason)
            return reading
        raise


def _tokens(text: str, notation: Notation, declared: set[str]) -> Tokens:
    tokens = tokenize(text, notation.arrays is not None)
    if notation.origins is not None or SIGMA in tokens.plain.text:
        tokens = with_sums(tokens, declared, notation.origins or origins_in([tokens], declared))
    return tokens if notation.arrays is None else with_array_signs(tokens)


def _reading(
    tokens: Tokens,
    declared: list[str],
    constants: list[str],
    beside: list[str],
    parts: Parts,
    notation: Notation,
) -> Reading:
    *definitions, tokens = statements(tokens)
    name, heading, body = read_heading(tokens)
    scope = _Scope([*declared, *(heading or ())], constants, (), beside, parts, notation)
    parser = scope.last_parser(definitions, tokens, body)
    root = parser.expression()
    if name is not None and heading is None and name in parser.words and name not in scope.parts:
        raise tokens.error(f"{name[:40]} is on both sides of =, so this is an equation", body - 1)
    _expect_end(parser, "not a quantity")
    _require_bound(parser, [root])
    places = None if notation.arrays is None else notation.places
    if name is None or heading is not None or scope.declares(name):
        return Reading(root, heading, parts=scope.parts, places=places)
    check_line_breaks(tokens)
    return Reading(root, heading, parts={**scope.parts, name: root}, places=places)


def _require_bound(parser: Parser, roots: Sequence[Node], bound: Sequence[Node] = ()) -> None:
    """Refuse the index of a ∑ after the term that the ∑ takes."""
    for node in (n for root in roots if parser.tokens.indices for n in free_symbols(root)):
        if node.data in parser.tokens.indices and node not in bound:
            last = len(parser.words) - 1 - parser.words[::-1].index(node.data)
            reason = f"{node.data} is outside its sum, which ends at a + or -; add brackets"
            raise parser.tokens.error(reason, last)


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
    *definitions, tokens = statements(_tokens(text, Notation(), {*declared, *constants, *columns}))
    name, heading, body = read_heading(tokens)
    if heading is None and name is not None:
        name, body = None, 0
    scope = _Scope([*declared, *(heading or ())], constants, columns)
    parser = scope.last_parser(definitions, tokens, body)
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
    parts: Parts | None = None,
    notation: Notation | None = None,
) -> list[tuple[Node, str, Node]]:
    """Read a relation or a chain of them. `<` and `>` are read as `<=` and `>=`.

    In a family, the left side is a FAMILY, whose indices the right side shares.

    >>> read_constraint("0 ≤ x < 1")
    [(<0>, '<=', <x>), (<x>, '<=', <1>)]
    """
    notation = notation or Notation()
    scope = _Scope(declared, constants, (), beside, parts or {}, notation)
    parser = scope.parser(_tokens(text, notation, {*declared, *constants}))
    left, relations = parser.expression(), []
    while (word := parser.words[at := parser.k]) in RELATIONS:
        parser.k += 1
        right = parser.expression()
        relations.append((left, RELATIONS[word], right))
        if isinstance(parser, ArrayParser):
            parser.placed(SUB(left, right), at)
        left = right
    if not relations:
        raise parser.tokens.error("a constraint needs <=, >= or =", parser.k)
    bindings = parser.bindings() if isinstance(parser, ArrayParser) else []
    _expect_end(parser, "not a limit")
    _require_bound(parser, [SUB(a, b) for a, _, b in relations], bindings[::3])
    return [(FAMILY(a, *bindings) if bindings else a, sign, b) for a, sign, b in relations]


def names_alone(text: str, arrays: bool = False) -> set[str]:
    """The names that stand alone in a text, for reading the other texts of its problem.

    >>> sorted(names_alone("σ(z) + θ r^2 <= 1"))
    ['r', 'theta', 'z']
    """
    return standing_alone(tokenize(text, arrays).words)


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
    parser = _Scope().parser(tokenize(text))
    root = parser.expression()
    _expect_end(parser, "not a number")
    if not root.constant:
        name = next(node.data for node in walk([root]) if node.op is SYMBOL)
        raise parser.tokens.error(f"{name[:40]} is not a number", parser.words.index(name))
    return root


@dataclass
class _Scope:
    """The names that a text is read with. Its named parts are added as they are read."""

    declared: Iterable[str] = ()
    constants: Iterable[str] = ()
    columns: Iterable[str] = ()
    beside: Iterable[str] = ()
    parts: Parts = field(default_factory=dict)
    notation: Notation = field(default_factory=Notation)

    def __post_init__(self) -> None:
        given = self.declared, self.constants, self.columns
        self._spelled = [{*map(canonical_name, names)} for names in given]
        self.beside, self._unused = set(self.beside), dict[str, Tokens]()

    def declares(self, name: str) -> bool:
        return any(name in names for names in self._spelled)

    def parser(self, tokens: Tokens, body: int = 0) -> Parser:
        if tokens.words[body] == END and body:
            raise tokens.error("this = has nothing after it", body - 1)
        if ";" in tokens.plain.text and ";" in tokens.words:
            reason = "a ; only ends a named part; arguments are separated by commas"
            raise tokens.error(reason, tokens.words.index(";"))
        tokens = tokens.between(body, len(tokens.words) - 1) if body else tokens
        declared, constants, columns = self._spelled
        if self.parts:
            declared = declared.union(self.parts)
            constants = constants | {name for name, node in self.parts.items() if node.constant}
        if tokens.first_format:
            declared = declared | {word for word in tokens.words if "cosec" in word}
        else:
            tokens = with_operators(tokens, declared | constants | columns)
        if (arrays := self.notation.arrays) is None:
            names = Names(tokens, declared, constants, columns, beside=self.beside)
        else:
            names = ArrayNames(tokens, declared, constants, arrays, beside=self.beside)
        tokens = names.resolve()
        for k, word in enumerate(tokens.words if self.parts else ()):
            self._unused.pop(word, None)
            if word[0] == PARTIAL and word[1:] in self.parts:
                raise tokens.error(f"{word[1:41]} is a named part, and no variable", k)
            if word in self.parts and self._looks_called(tokens, k):
                advice = "write it alone, or put * before the bracket"
                raise tokens.error(f"the part {word[:40]} takes no arguments; {advice}", k)
        if not isinstance(names, ArrayNames):
            return Parser(tokens, "E" in names.declared, self.parts)
        return ArrayParser(tokens, names, self.parts, self.notation.places)

    def _looks_called(self, tokens: Tokens, k: int) -> bool:
        """Whether a part stands before what may be arguments: R(q) or h(2), but not a(1 - a)."""
        if tokens.words[k + 1] != "(" or not tokens.glued(k + 1):
            return False
        inside = list(words_inside(tokens.words, k + 1))
        own = {node.data for node in symbols([self.parts[tokens.words[k]]])}
        named = {word for word in inside if is_name(word) or word[0] == MARK}
        return len(inside) == 1 or named <= own

    def last_parser(self, definitions: Sequence[Tokens], last: Tokens, body: int) -> Parser:
        """Read the named parts, and give the parser of the formula that follows them."""
        elsewhere, variables = set(self.beside), set().union(*self._spelled)
        if definitions:
            self.beside = elsewhere.union(*(standing_alone(t.words) for t in [*definitions, last]))
        for tokens in definitions:
            name, arguments, start = read_heading(tokens)
            if name is None or arguments is not None:
                reason = "a ; ends a named part, which has no arguments, as in z = 2x; sin(z)"
                raise tokens.error(reason, 0)
            parser = self.parser(tokens, start)
            node = parser.expression()
            _expect_end(parser, "not a quantity")
            variables |= {*parser.words} - self.parts.keys()
            if name in variables:
                reason = "names a part, so it cannot also be a variable, a param or a column"
                raise tokens.error(f"{name[:40]} {reason}", 0)
            self.parts, self._unused[name] = {**self.parts, name: node}, tokens
        parser = self.parser(last, body)
        for name, tokens in self._unused.items():
            if name not in elsewhere:  # as a mistyped name would leave it
                raise tokens.error(f"the part {name[:40]} is never used", 0)
        return parser


def _expect_end(parser: Parser, why: str) -> None:
    word = parser.words[parser.k]
    if word != END and word not in RELATIONS:
        raise parser.tokens.error(
            "for makes a family of constraints; a formula needs sum", parser.k
        )
    if word != END:
        kind = "an equation" if RELATIONS[word] == "=" else "a comparison"
        raise parser.tokens.error(f"{word} makes this {kind}, {why}", parser.k)
