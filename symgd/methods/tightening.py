"""Rewrites that keep a formula's value and make its intervals narrower."""

from collections.abc import Sequence

import numpy as np

from symgd.arithmetic.intervals import MAY_BE_UNDEFINED, X_LOG_X, Interval, constant_interval
from symgd.graph.nodes import (
    ADD,
    DIV,
    LOG,
    MUL,
    NEG,
    POW,
    SUB,
    WHERE,
    ZERO,
    Node,
    rebuild,
    rewrite,
    walk,
)
from symgd.graph.ops import EXP, LOG1P, LOG2


def tighten(roots: Sequence[Node]) -> list[Node]:
    """Join the uses of one value in x*x, x*log(x) and x^x, which intervals take as independent."""
    return rewrite(roots, _tight)


def _tight(node: Node, args: tuple[Node, ...]) -> Node:
    a, b = args[0], args[-1]
    if node.op is POW and a is b:
        # Below zero it is defined at whole numbers only, and is left as it is.
        return WHERE(a >= 0, EXP(X_LOG_X(a)), POW(a, a))
    if node.op is MUL:
        for left, right in (a, b), (b, a):
            if (product := _product(left, right)) is not None:
                return product
            if left.op is NEG and (product := _product(left.args[0], right)) is not None:
                return NEG(product)
            if left.op is MUL and (product := _product(left.args[1], right)) is not None:
                return MUL(left.args[0], product)
    return rebuild(node, args)


def _product(a: Node, b: Node) -> Node | None:
    if a is b:
        return POW(a, 2)
    if b.op in (LOG, LOG2) and b.args[0] is a:
        return X_LOG_X(a) if b.op is LOG else X_LOG_X(a) / LOG(2)
    if b.op is LOG1P and a in (1 + b.args[0], b.args[0] + 1, SUB(1, -b.args[0])):
        return X_LOG_X(a)
    return None


def split_constant(root: Node) -> tuple[Node, Interval]:
    """A formula as the sum of a part that varies and of its added constant."""
    parts: dict[Node, tuple[Node, Node]] = {}
    for node in walk([root]):
        parts[node] = _parts(node, [parts[arg] for arg in node.args])
    varying, constant = parts[root]
    offset = constant_interval(constant)
    if np.all(offset.state < MAY_BE_UNDEFINED) and np.isfinite(offset.reach).all():
        return varying, offset
    return root, constant_interval(ZERO)


def _parts(node: Node, args: list[tuple[Node, Node]]) -> tuple[Node, Node]:
    if node.constant:
        return ZERO, node
    if all(constant is ZERO for _, constant in args):
        return node, ZERO
    (a, c), (b, d) = args[0], args[-1]
    if node.op is NEG:
        return -a, -c
    if node.op is ADD or node.op is SUB:
        return (a + b, c + d) if node.op is ADD else (a - b, c - d)
    if node.op in (MUL, DIV) and b is ZERO and c is not ZERO:
        return node.op(a, d), node.op(c, d)
    if node.op is MUL and a is ZERO and d is not ZERO:
        return MUL(c, b), MUL(c, d)
    return node, ZERO
