"""Rewrites that keep a formula's value and domain, and lose fewer digits in floats."""

from collections.abc import Mapping

from symgd.graph import ops
from symgd.graph.nodes import (
    ADD,
    DIV,
    HALF,
    LOG,
    NEG,
    ONE,
    POW,
    SUB,
    Node,
    fold,
    rebuild,
    rewrite,
)


def stabilize(root: Node, replace: Mapping[Node, Node] | None = None) -> Node:
    """The form of `root` to compute with, after putting in the values of `replace`."""
    return rewrite([root], _stable, replace)[0]


def _stable(node: Node, args: tuple[Node, ...]) -> Node:
    op, a, b = node.op, args[0], args[-1]
    if a.constant and b.constant and (exact := fold(op, args)) is not None:
        return exact
    if op is LOG:
        return _stable_log(a)
    if op is SUB and b is ONE and a.op is ops.EXP:
        return ops.EXPM1(*a.args)
    if op is SUB and a is ONE and b.op in _COMPLEMENTS:
        return _COMPLEMENTS[b.op](*b.args)
    if op is DIV and (rest := _beside_one(b)) is not None and rest.op is ops.EXP:
        return ops.SIGMOID(*rest.args) if a is rest else a * ops.SIGMOID(-rest.args[0])
    if op is POW and b is HALF:
        return ops.SQRT(a)
    return rebuild(node, args)


_COMPLEMENTS = {
    ops.EXP: lambda x: -ops.EXPM1(x),
    ops.ERF: lambda x: ops.ERFC(x),
    ops.SIGMOID: lambda x: ops.SIGMOID(-x),
    ops.TANH: lambda x: 2 * ops.SIGMOID(-2 * x),
    ops.COS: lambda x: 2 * ops.SIN(x / 2) ** 2,
}


def _stable_log(x: Node) -> Node:
    if x.op is ops.EXP:
        return x.args[0]
    if x.op is ops.SIGMOID:
        return -ops.SOFTPLUS(-x.args[0])
    if (rest := _beside_one(x)) is not None:
        return ops.SOFTPLUS(*rest.args) if rest.op is ops.EXP else ops.LOG1P(rest)
    exponents, head = [], x
    while head.op is ADD and head.args[1].op is ops.EXP:
        exponents.append(head.args[1].args[0])
        head = head.args[0]
    if head.op is not ops.EXP:
        return LOG(x)
    total = head.args[0]
    for exponent in reversed(exponents):
        total = ops.LOGADDEXP(total, exponent)
    return total


def _beside_one(node: Node) -> Node | None:
    """The u of 1 + u."""
    if node.op is ADD and ONE in node.args:
        return node.args[node.args[0] is ONE]
    return NEG(node.args[1]) if node.op is SUB and node.args[0] is ONE else None
