"""Sums of products, put in the order that needs the least work, as products of two arrays."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations

from symgd.graph.indices import LARGEST, LOGSUMEXP, TOTAL, count, reduced, total, union, value_of
from symgd.graph.nodes import (
    ADD,
    DIV,
    LOG,
    MINUS_ONE,
    MUL,
    NEG,
    ONE,
    POW,
    SUB,
    TWO,
    WHERE,
    ZERO,
    Indices,
    Node,
    Op,
    define,
    rebuild,
    rewrite,
)
from symgd.graph.ops import ABS, EXP, EXPM1, SECH, TANH

# (left, right, index, ...): the sum of their products, which is left to BLAS
CONTRACT = define("contract", free=lambda a, b, *over: (a.free | b.free) - union(over))
# Capped where tanh and its derivative are constant to within 1e-300.
GROWTH = Op("growth", (None,), lambda x: EXPM1(WHERE(x > 700, 700, x)))
_MOST_SPLITS = 6  # levels of a sum of terms


def contracted(roots: Sequence[Node]) -> list[Node]:
    """The same values, in the form to compute them in. It has no derivatives."""
    return rewrite(roots, _for_floats)


def with_products(node: Node, args: tuple[Node, ...]) -> Node:
    """For `rewrite`: a sum as matrix products, where that saves work."""
    found = _as_products(args[0], reduced(node), _MOST_SPLITS) if node.op is TOTAL else None
    return rebuild(node, args) if found is None else found


def _for_floats(node: Node, args: tuple[Node, ...]) -> Node:
    if len(node.free) > 1 and node.op is TANH:
        growth, share = _growth(args[0])
        return MUL(WHERE(args[0] < 0, -growth, growth), share)
    if len(node.free) > 1 and node.op is POW and args[0].op is SECH and args[1] is TWO:
        growth, share = _growth(*args[0].args)
        return MUL(MUL(4 * (growth + 1), share), share)
    if node.op is LOGSUMEXP:
        top = LARGEST(*args)
        return top + LOG(total(EXP(args[0] - top), reduced(node)))
    return with_products(node, args)


def _growth(x: Node) -> tuple[Node, Node]:
    """One exponential that gives both tanh and its derivative, with no cancellation in either."""
    growth = GROWTH(2 * ABS(x))
    return growth, POW(growth + 2, MINUS_ONE)


def _as_products(body: Node, over: Indices, splits: int) -> Node | None:
    """None where one pass over the terms is as good."""
    if len(body.free) < 2:
        return None
    if body.op is ADD or body.op is SUB:
        parts = [_as_products(arg, over, splits - 1) if splits else None for arg in body.args]
        if parts == [None, None]:
            return None
        pairs = zip(body.args, parts, strict=True)
        return body.op(*(total(arg, over) if part is None else part for arg, part in pairs))
    factors = _factors(body)
    whole = [factor for factor in factors if factor.free == body.free]
    worked_out = any(factor.args and not factor.op.free for factor in whole)
    if worked_out or len(whole) > 1 or sum(bool(factor.free) for factor in factors) < 2:
        return None
    missing, over = over - body.free, over & body.free
    while over:
        factors, over = _eliminate(factors, over)
    return count(missing) * reduce(MUL, sorted(factors, key=lambda factor: count(factor.free)))


def _factors(body: Node) -> list[Node]:
    """Those of a product, split until they have fewer indices. A mask joins one that it fits."""
    found: list[Node] = []
    masks, pending = [], [body]
    while pending:
        node = pending.pop()
        op, args = node.op, node.args
        if node.free != body.free or len(found) + len(pending) > 32:
            found.append(node)
        elif op is MUL or op is NEG:
            pending += args[::-1] if op is MUL else (*args, MINUS_ONE)
        elif op is DIV and args[1].free != body.free:
            pending += DIV(ONE, args[1]), args[0]
        elif op is WHERE and args[2] is ZERO and args[0].free != body.free:
            masks.append(args[0])
            pending.append(args[1])
        else:
            found.append(node)
    for mask in masks:
        fitting = [k for k, factor in enumerate(found) if mask.free <= factor.free < body.free]
        if not fitting:
            found.append(WHERE(mask, ONE, ZERO))
        for k in fitting[:1]:
            found[k] = WHERE(mask, found[k], ZERO)
    return found


def _eliminate(factors: list[Node], over: Indices) -> tuple[list[Node], Indices]:
    """Sum over the index that is cheapest, and any others that only the same factors have."""
    index = min(sorted(over), key=lambda i: count(union(f for f in factors if i in f.free)))
    inside = [factor for factor in factors if index in factor.free]
    outside = [factor for factor in factors if index not in factor.free]
    now = over - union(outside)
    while len(inside) > 2:
        j, k = min(
            combinations(range(len(inside)), 2),
            key=lambda pair: count(inside[pair[0]].free | inside[pair[1]].free),
        )
        inside[j] = MUL(inside[j], inside.pop(k))
    if len(inside) == 1 or inside[0].free == inside[1].free:
        return [*outside, total(reduce(MUL, inside), now)], over - now
    a, b = inside
    a, b = total(a, now - b.free), total(b, now - a.free)
    return [*outside, CONTRACT(a, b, *map(value_of, sorted(now & a.free & b.free)))], over - now
