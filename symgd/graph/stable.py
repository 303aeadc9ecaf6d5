"""Rewrites that keep a formula's value and domain, and lose fewer digits in floats."""

from collections.abc import Mapping
from functools import reduce

from symgd.graph import ops
from symgd.graph.indices import DET, LOGDET, LOGSUMEXP, TOTAL
from symgd.graph.nodes import (
    ADD,
    DIV,
    HALF,
    LOG,
    MUL,
    NEG,
    NUMBER,
    ONE,
    POW,
    SUB,
    ZERO,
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
    if op is ops.LOG1P and a.op is ops.EXP:
        return ops.SOFTPLUS(*a.args)
    if op is SUB and b is ONE and a.op is ops.EXP:
        return ops.EXPM1(*a.args)
    if op is SUB and a is ONE and b.op in _COMPLEMENTS:
        return _COMPLEMENTS[b.op](*b.args)
    if op is DIV and (rest := _beside_one(b)) is not None and rest.op is ops.EXP:
        share = ops.SIGMOID(rest.args[0] if a is rest else -rest.args[0])
        return share if a is rest or a is ONE else MUL(a, share)
    if (op is MUL or op is DIV) and a.op is b.op is ops.EXP:  # one of them may underflow
        return ops.EXP((ADD if op is MUL else SUB)(*a.args, *b.args))
    if op is ops.ATAN2:  # adding 0 turns -0, which would mean -pi, into 0
        return op(*[ADD(arg, ZERO) if arg.args else arg for arg in args])
    if op is POW and b is HALF:
        return ops.SQRT(a)
    if op is POW and (b is ZERO or a is ONE):  # in C these are 1 even where the rest is undefined
        return ADD(MUL(ZERO, a if b is ZERO else b), ONE)
    return rebuild(node, args)


_COMPLEMENTS = {
    ops.EXP: lambda x: -ops.EXPM1(x),
    ops.ERF: lambda x: ops.ERFC(x),
    ops.SIGMOID: lambda x: ops.SIGMOID(-x),
    ops.TANH: lambda x: 2 * ops.SIGMOID(-2 * x),
    ops.COS: lambda x: 2 * ops.SIN(x / 2) ** 2,
}


def _stable_log(x: Node) -> Node:
    if x.op is ops.SIGMOID:
        return -ops.SOFTPLUS(-x.args[0])
    if x.op is DET:
        return LOGDET(*x.args)
    if (rest := _beside_one(x)) is not None:
        exponent = _exponent(rest) if rest.op in (ops.EXP, TOTAL) else None
        return ops.LOG1P(rest) if exponent is None else ops.SOFTPLUS(exponent)
    exponents, head = [], x
    while head.op is ADD and (exponent := _exponent(head.args[1])) is not None:
        exponents.append(exponent)
        head = head.args[0]
    if (first := _exponent(head)) is None:
        return LOG(x)
    return reduce(ops.LOGADDEXP, reversed(exponents), first)


def _exponent(term: Node) -> Node | None:
    """The logarithm of exp(u), of a positive number times it, or of a sum of those."""
    if term.op is TOTAL:
        inner = _exponent(term.args[0])
        return None if inner is None else LOGSUMEXP(inner, *term.args[1:])
    if term.op is MUL and term.args[1].op is ops.EXP:
        weight, power = term.args
        positive = weight.op is NUMBER and weight.data > 0
        return ADD(power.args[0], LOG(weight)) if positive else None
    return term.args[0] if term.op is ops.EXP else None


def _beside_one(node: Node) -> Node | None:
    """The u of 1 + u."""
    if node.op is ADD and ONE in node.args:
        return node.args[node.args[0] is ONE]
    return NEG(node.args[1]) if node.op is SUB and node.args[0] is ONE else None
