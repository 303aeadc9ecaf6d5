"""Rewrites that keep a formula's value and make it easier to bound."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symgd.arithmetic.intervals import MAY_BE_UNDEFINED, X_LOG_X, constant_interval
from symgd.graph.nodes import (
    DIV,
    LOG,
    MUL,
    NEG,
    POW,
    WHERE,
    ZERO,
    Node,
    rebuild,
    rewrite,
    walk,
)
from symgd.graph.ops import EXP, LOG1P, LOG2, MAX, MIN, SIN
from symgd.graph.structure import terms

_MOST_STEPS = 10_000


def tighten(roots: Sequence[Node]) -> list[Node]:
    """Join the two uses of x in x*x, x*log(x), x^x and sin(x)/x, which intervals keep apart."""
    return rewrite(roots, _tight)


def _tight(node: Node, args: tuple[Node, ...]) -> Node:
    a, b = args[0], args[-1]
    if node.op is POW and a is b:
        # Below zero it is defined at whole numbers only, and is left as it is.
        return WHERE(a >= 0, EXP(X_LOG_X(a)), POW(a, a))
    if node.op is MUL or node.op is DIV:
        join = _product if node.op is MUL else _quotient
        for left, right in [(a, b), (b, a)] if node.op is MUL else [(a, b)]:
            if (joined := join(left, right)) is not None:
                return joined
            if left.op in (NEG, MUL) and (joined := join(left.args[-1], right)) is not None:
                return left.op(*left.args[:-1], joined)
    return rebuild(node, args)


def _product(a: Node, b: Node) -> Node | None:
    if a is b:
        return POW(a, 2)
    if b.op in (LOG, LOG2) and b.args[0] is a:
        return X_LOG_X(a) if b.op is LOG else X_LOG_X(a) / LOG(2)
    return X_LOG_X(a) if b.op is LOG1P and a in (1 + b.args[0], b.args[0] + 1) else None


def _quotient(a: Node, b: Node) -> Node | None:
    # sin(x)/x never passes these limits, and they meet at 0.
    return MIN(MAX(DIV(a, b), 1 - b**2), 1) if a.op is SIN and a.args[0] is b else None


@dataclass
class Part:
    """A problem in the variables at `places`, which no other part uses."""

    places: list[int]
    root: Node
    constraints: list[Node]


def separate(
    root: Node, constraints: Sequence[Node], inputs: Sequence[Node], most: int
) -> tuple[list[Part], Node]:
    """At most `most` independent parts, and the added constant, which would drown their digits."""
    weights: dict[Node, Node] = {}
    for weight, term in terms(root, _MOST_STEPS):
        weights[term] = weights.get(term, ZERO) + weight
    # A weight of zero is kept, and with it the term's domain.
    weighted = [
        MUL(ZERO, term) if weight is ZERO else weight * term for term, weight in weights.items()
    ]
    offset = sum([term for term in weighted if term.constant], ZERO)
    value = constant_interval(offset)
    if np.all(value.state < MAY_BE_UNDEFINED) and np.isfinite(value.reach).all():
        weighted = [term for term in weighted if not term.constant]
    else:
        offset = ZERO

    uses = {node: frozenset([k]) for k, node in enumerate(inputs)}
    for node in walk([*weighted, *constraints]):
        uses.setdefault(node, frozenset().union(*[uses[arg] for arg in node.args]))
    labels = np.arange(len(inputs))
    for linked in {uses[node] for node in (*weighted, *constraints)} - {frozenset()}:
        labels[np.isin(labels, labels[list(linked)])] = labels[min(linked)]
    labels = np.unique(labels, return_inverse=True)[1] % most

    parts = [Part(np.flatnonzero(labels == k).tolist(), ZERO, []) for k in range(labels.max() + 1)]
    for term in weighted:
        parts[labels[min(uses[term], default=0)]].root += term
    for constraint in constraints:
        parts[labels[min(uses[constraint], default=0)]].constraints.append(constraint)
    return parts, offset
