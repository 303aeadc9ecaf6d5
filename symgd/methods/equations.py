"""A rule's update equations, printed from the code that runs."""

from symgd.engine.trace import Rule, X, trace
from symgd.graph.nodes import Node, symbol
from symgd.graph.printing import as_math
from symgd.report import Math


def equations(rule: Rule) -> list[Math]:
    """One step for a variable x with partial derivative g, in order. Settings appear by name.

    >>> from symgd.rules import Momentum
    >>> [line.text for line in equations(Momentum())]
    ['v = momentum*v_prev + g', 'x_next = x - lr*v']
    """
    if rule.settings.get("lr", 0) is None:  # only the name of the rate is printed
        rule = type(rule)(**rule.settings | {"lr": 1})
    traced = trace(rule)
    lines = [equation("x_next" if name == "x" else name, node) for name, node in traced.equations]
    if traced.probe is X:
        return lines
    return [
        _joined(symbol("g"), " = gradient({})", r" = \nabla f\left({}\right)", traced.probe),
        *lines,
    ]


def equation(name: str, node: Node) -> Math:
    return _joined(symbol(name), " = {}", " = {}", node)


def _joined(name: Node, text: str, latex: str, node: Node) -> Math:
    left, right = as_math(name), as_math(node)

    def typeset() -> str | None:
        head, body = left.latex(), right.latex()
        return head and body and head + latex.format(body)

    return Math(left.text + text.format(right.text), typeset)
