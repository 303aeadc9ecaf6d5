"""`derive`: a derivative, with the name of each rule that it takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from symgd.assumptions import Assume
from symgd.exercises.labels import Partial, powers, show_partial
from symgd.exercises.partials import Partials, before_last, worked_out
from symgd.formula import Formula, Params, Source
from symgd.graph.nodes import ADD, DIV, MUL, NEG, SUB, Node, symbol, walk
from symgd.graph.ops import POWERS
from symgd.graph.printing import as_math, to_text
from symgd.graph.structure import dependents
from symgd.graph.tidy import tidy_gradient
from symgd.report import Block, Fields, Heading, Math, Reportable, Table

MOST_LINES = 60  # of working, for one variable


def derive(
    formula: Source,
    wrt: Any = None,
    *,
    order: int | None = None,
    steps: bool = False,
    params: Params | None = None,
    assume: Assume | None = None,
) -> "Derivation":
    """The derivative with respect to `wrt`, or to each variable. `steps` shows the working.

    `wrt="xy"` is a mixed partial, and `order` repeats one variable.

    >>> derive("sin(3x)", steps=True)
      formula  sin(3*x)
      df/dx = 3*cos(3*x)
    <BLANKLINE>
    Working for x, from the inside out
      rule                           result
      constant multiple rule         d/dx [3*x] = 3
      derivative of sin, chain rule  d/dx [sin(3*x)] = 3*cos(3*x)
    """
    partials = Partials.read(formula, wrt, order, params, assume)
    return Derivation(partials.formula, partials.asked, steps)


@dataclass(frozen=True, repr=False)
class Derivation(Reportable):
    """Derivatives of a formula, as a report.

    >>> derive("x^2 y").to_dict()["gradient"]
    {'x': '2*x*y', 'y': 'x^2'}
    """

    formula: Formula
    names: Sequence[str | Partial]
    steps: bool = False

    @property
    def _asked(self) -> list[Partial]:
        return [(name,) if isinstance(name, str) else name for name in self.names]

    @property
    def _partials(self) -> dict[Partial, Node]:
        return worked_out(self.formula.written, self._asked)

    @property
    def results(self) -> list[Math]:
        """A line for each derivative.

        >>> [line.text for line in derive("x^2 y").results]
        ['df/dx = 2*x*y', 'df/dy = x^2']
        """
        return [self._line(symbol("f"), by, node) for by, node in self._partials.items()]

    def working(self, name: str | Partial) -> Iterator[tuple[str, Math]]:
        """Each part of the formula, inner ones first: the rule for it, and its derivative.

        >>> [rule for rule, _ in derive("(x+1)^2").working("x")]
        ['a constant term drops out', 'power rule, chain rule']
        """
        by = (name,) if isinstance(name, str) else name
        for k in range(len(by)):
            yield from self._working(before_last(self.formula.written, by[: k + 1]), by[k])

    def _working(self, root: Node, name: str) -> Iterator[tuple[str, Math]]:
        variable, order = symbol(name), walk([root])
        active = dependents(order, [variable])
        parts = [node for node in order if node in active and node.args and any(node.op.partials)]
        if len(parts) > MOST_LINES:
            raise ValueError(
                f"the working would take {len(parts):,} lines; the most is {MOST_LINES}"
            )
        for node in parts:
            (derivative,) = tidy_gradient(node, [name])
            yield _rule(node, active, variable), self._line(node, (name,), derivative)

    def _line(self, node: Node, by: Partial, derivative: Node) -> Math:
        part, result = as_math(node), as_math(derivative)
        d = r"\partial" if len(self.formula.variables) > 1 else "d"

        def latex() -> str | None:
            of, value = part.latex(), result.latex()
            names = [(as_math(symbol(name)).latex(), power) for name, power in powers(by)]
            if not (of and value and all(name for name, _ in names)):
                return None
            top = d + f"^{len(by)}" * (len(by) > 1)
            bottom = " ".join(f"{d} {name}{power}" for name, power in names)
            if not node.args:
                return rf"\frac{{{top} {of}}}{{{bottom}}} = {value}"
            return rf"\frac{{{top}}}{{{bottom}}} \left[{of}\right] = {value}"

        left = f"{show_partial(by)} [{part.text}]" if node.args else show_partial(by, part.text)
        return Math(f"{left} = {result.text}", latex)

    def report(self) -> Sequence[Block]:
        blocks: list[Block] = [Fields(self.formula.fields()), *self.results]
        for by in self._asked if self.steps else ():
            if rows := list(self.working(by)):
                blocks.append(Heading(f"Working for {', then '.join(by)}, from the inside out"))
                blocks.append(Table(["rule", "result"], rows))
        return blocks

    def to_dict(self) -> dict[str, Any]:
        """The formula and its derivatives as text, with any working."""
        fields: dict[str, Any] = {
            "formula": to_text(self.formula.read),
            "gradient": {"".join(by): to_text(node) for by, node in self._partials.items()},
        }
        if self.steps:
            fields["working"] = {
                "".join(by): [{"rule": r, "result": line.text} for r, line in self.working(by)]
                for by in self._asked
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
    if op.branches and len(node.args) > 1:
        return "case by case"
    if op in POWERS and all(moving):
        return "logarithmic differentiation"
    if op in POWERS:
        rule = "power rule" if moving[0] else "exponential rule"
    else:
        rule = "reciprocal rule" if op is DIV else f"derivative of {op.name}"
    nested = any(arg in active and arg is not variable for arg in node.args)
    return rule + ", chain rule" * nested
