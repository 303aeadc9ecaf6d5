"""Whether a function rises or falls with each of its parts."""

from collections.abc import Callable, Mapping, Sequence

from symgd.graph import ops
from symgd.graph.indices import LARGEST, LOAD, LOGSUMEXP, SCATTER, TOTAL
from symgd.graph.nodes import ADD, DIV, MUL, NEG, NUMBER, POW, SUB, ZERO, Node, walk
from symgd.graph.structure import dependents, never_negative

_TRENDS = {SUB: (1, -1), NEG: (-1,)}
_TRENDS |= dict.fromkeys([ADD, ops.MAX, ops.MIN, ops.LOGADDEXP], (1, 1))
_TRENDS |= dict.fromkeys([TOTAL, LOAD, SCATTER, LARGEST, LOGSUMEXP, ops.RELU], (1,))


def trends(
    roots: Mapping[Node, int], inputs: Sequence[Node], sign_of: Callable[[Node], int]
) -> dict[Node, int]:
    """For each part that varies: 1 if the roots, times their signs, all rise with it; -1 if they
    all fall; and 0 if that is not plain. `sign_of` gives that of a part that does not vary.

    >>> from symgd.graph.nodes import symbol
    >>> x, y = symbol("x"), symbol("y")
    >>> found = trends({ops.EXP(x) - y**3: 1}, [x, y], lambda constant: 0)
    >>> found[x], found[y]
    (1, -1)
    """
    order, found = walk(roots), dict(roots)
    moving = dependents(order, inputs)

    def sign(node: Node) -> int:
        if node.op is NUMBER:
            return 1 if node.data >= 0 else -1
        if node not in moving:
            return sign_of(node)
        return (
            never_negative(node) or node.op is ops.EXP or (node.op is ops.MAX and ZERO in node.args)
        )

    def own(node: Node, k: int) -> int:
        op, a, b = node.op, node.args[0], node.args[-1]
        if op is MUL or op is DIV:
            return sign(b) if k == 0 else sign(a) if op is MUL else -sign(a) * abs(sign(b))
        if op is POW and b.op is NUMBER:
            if b.data > 1 and a.op in (ops.ABS, ops.RELU, ops.MAX):
                return 0  # the power takes the edge off that kink
            return (
                sign(b) if sign(a) > 0 or b.data.denominator > 1 else int(b.data > 0 and b.data % 2)
            )
        return (*_TRENDS.get(op, (op.trend,)), *[0] * len(node.args))[k]

    for node in reversed(order):
        for k, arg in enumerate(node.args if node in moving else ()):
            if arg in moving:
                trend = found[node] and found[node] * own(node, k)
                found[arg] = trend if found.get(arg, trend) == trend else 0
    return {node: trend for node, trend in found.items() if node in moving}
