"""`derive`: a derivative, with the name of each rule that it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from symgd.exercises.derivatives import DerivativeQuestion
from symgd.exercises.tidying import tidy_gradient
from symgd.formula import Formula, Params, Source
from symgd.graph.nodes import ADD, DIV, MUL, NEG, SUB, Node, symbol, walk
from symgd.graph.ops import POWERS
from symgd.graph.printing import as_math, to_text
from symgd.graph.structure import dependents
from symgd.report import Block, Fields, Heading, Math, Reportable, Table

MOST_LINES = 60  # of working, for one variable


def derive(
    formula: Source, wrt: Any = None, *, steps: bool = False, params: Params | None = None
) -> "Derivation":
    """The derivative with respect to `wrt`, or to each variable. `steps` shows the working.

    >>> derive("sin(3x)", steps=True)
      formula  sin(3*x)
      df/dx = 3*cos(3*x)
    <BLANKLINE>
    Working for x, from the inside out
      rule                           result
      constant multiple rule         d/dx [3*x] = 3
      derivative of sin, chain rule  d/dx [sin(3*x)] = 3*cos(3*x)
    """
    question = DerivativeQuestion(formula, wrt, params)
    return Derivation(question.formula, question.names, steps)


@dataclass(frozen=True, repr=False)
class Derivation(Reportable):
    """Derivatives of a formula, as a report.

    >>> derive("x^2 y").to_dict()["gradient"]
    {'x': '2*x*y', 'y': 'x^2'}
    """

    formula: Formula
    names: Sequence[str]
    steps: bool = False

    @property
    def _partials(self) -> dict[str, Node]:
        return dict(zip(self.names, tidy_gradient(self.formula.written, self.names), strict=True))

    @property
    def results(self) -> list[Math]:
        """A line for each derivative.

        >>> [line.text for line in derive("x^2 y").results]
        ['df/dx = 2*x*y', 'df/dy = x^2']
        """
        return [self._line(symbol("f"), name, slope) for name, slope in self._partials.items()]

    def working(self, name: str) -> Iterator[tuple[str, Math]]:
        """Each part of the formula, inner ones first: the rule for it, and its derivative.

        >>> [rule for rule, _ in derive("(x+1)^2").working("x")]
        ['a constant term drops out', 'power rule, chain rule']
        """
        variable, order = symbol(name), walk([self.formula.written])
        active = dependents(order, [variable])
        parts = [node for node in order if node in active and node.args and any(node.op.partials)]
        if len(parts) > MOST_LINES:
            raise ValueError(
                f"the working would take {len(parts):,} lines; the most is {MOST_LINES}"
            )
        for node in parts:
            (slope,) = tidy_gradient(node, [name])
            yield _rule(node, active, variable), self._line(node, name, slope)

    def _line(self, node: Node, name: str, slope: Node) -> Math:
        part, variable, result = map(as_math, (node, symbol(name), slope))
        d = r"\partial" if len(self.formula.variables) > 1 else "d"

        def latex() -> str | None:
            of, by, value = part.latex(), variable.latex(), result.latex()
            if not (of and by and value):
                return None
            if not node.args:
                return rf"\frac{{{d} {of}}}{{{d} {by}}} = {value}"
            return rf"\frac{{{d}}}{{{d} {by}}} \left[{of}\right] = {value}"

        left = f"d/d{name} [{part.text}]" if node.args else f"d{part.text}/d{name}"
        return Math(f"{left} = {result.text}", latex)

    def report(self) -> Sequence[Block]:
        blocks: list[Block] = [Fields(self.formula.fields()), *self.results]
        for name in self.names if self.steps else ():
            if rows := list(self.working(name)):
                blocks.append(Heading(f"Working for {name}, from the inside out"))
                blocks.append(Table(["rule", "result"], rows))
        return blocks

    def to_dict(self) -> dict[str, Any]:
        """The formula and its derivatives as text, with any working."""
        fields: dict[str, Any] = {
            "formula": to_text(self.formula.read),
            "gradient": {name: to_text(slope) for name, slope in self._partials.items()},
        }
        if self.steps:
            fields["working"] = {
                name: [{"rule": rule, "result": line.text} for rule, line in self.working(name)]
                for name in self.names
            }
        return fields


def _rule(node: Node, active: set[Node], variable: Node) -> str:
    op, moving = node.op, [arg in active for arg in node.args]
    if op is ADD or op is SUB:
        return "sum rule" if all(moving) else "a constant term drops out"
    if op is MUL and all(moving):
        return "product rule"
    if op is MUL or op is NEG or (op is DIV and not moving[1]):
        return "constant multiple rule"
    if op is DIV and all(moving):
        return "quotient rule"
    if op.branches:
        return "case by case"
    if op in POWERS and all(moving):
        return "logarithmic differentiation"
    if op in POWERS:
        rule = "power rule" if moving[0] else "exponential rule"
    else:
        rule = "reciprocal rule" if op is DIV else f"derivative of {op.name}"
    nested = any(arg in active and arg is not variable for arg in node.args)
    return rule + ", chain rule" * nested
