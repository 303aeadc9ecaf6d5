"""Derivatives of a graph, as more graph."""

from collections.abc import Container, Sequence

from symgd.graph.kinks import rare_branch
from symgd.graph.node_table import without_collection
from symgd.graph.nodes import (
    MINUS_ONE,
    NEG,
    NUMBER,
    ONE,
    WHERE,
    ZERO,
    Node,
    as_node,
    walk,
)
from symgd.graph.ops import ABS, PI
from symgd.graph.structure import dependents
from symgd.graph.sums import write_out

MOST_DIFFERENTIATED = 100_000  # nodes, under the derivative signs of one formula

# The shares of an adjoint, by the condition under which each counts. None is "always".
Shares = dict[Node | None, Node]


@without_collection
def gradient(root: Node, inputs: Sequence[Node], seed: Node = ONE) -> list[Node]:
    """The partial derivatives of `root`, times `seed`, by one reverse sweep."""
    leaves = set(inputs)
    order = walk([root], leaves)
    active = dependents(order, leaves)

    shares: dict[Node, Shares] = {root: {None: seed}}
    for node in reversed(order):
        if node not in shares or node in leaves:
            continue
        own = shares.pop(node)
        guard, adjoint = own.popitem() if len(own) == 1 else _merge(own)
        branches = node.op.branches(*node.args) if node.op.branches else None
        skipped = _lone_case(node, inputs) if node.op is WHERE and node.args[0] in active else None
        if skipped:
            branches = None
        for k, arg in enumerate(node.args):
            partial = node.op.partials[k]
            if partial is None or arg not in active or k == skipped:
                continue
            factor = partial(node, *node.args)
            share = adjoint if factor is ONE else adjoint * factor
            when = _both(guard, branches[k]) if branches else guard
            if (known := shares.get(arg)) is None:
                shares[arg] = {when: share}
            else:
                known[when] = known[when] + share if when in known else share
    return [_masked_sum(shares.get(node, {})) for node in inputs]


def _lone_case(cases: Node, inputs: Sequence[Node]) -> int | None:
    """The place of a case that holds at lone points, where the derivative is that of the other."""
    if all(case.constant for case in cases.args[1:]):
        return None
    rare = rare_branch(cases.args[0], lambda gap: any(p is not ZERO for p in gradient(gap, inputs)))
    return None if rare is None else 1 if rare else 2


def derivative(root: Node, variable: Node, oriented: Container[str] = ()) -> Node:
    """One partial derivative of a graph as it was read, which may hold short sums."""
    return gradient(write_out(root, {}, MOST_DIFFERENTIATED, oriented), [variable])[0]


def _both(a: Node | None, b: Node | None) -> Node | None:
    return b if a is None else a if b is None else a & b


def _merge(shares: Shares) -> tuple[Node | None, Node]:
    """The condition under which a node counts at all, and its adjoint."""
    guard, *others = shares
    for other in others:
        guard = None if guard is None or other is None or other is ~guard else guard | other
    return guard, _masked_sum(shares)


def _masked_sum(shares: Shares) -> Node:
    # Selecting, where multiplying by zero would let an untaken branch leak its NaN.
    total = ZERO
    for when, share in shares.items():
        total += share if when is None or share is ZERO else WHERE(when, share, ZERO)
    return total


def dot(left: Sequence[Node], right: Sequence[Node]) -> Node:
    return sum((a * b for a, b in zip(left, right, strict=True)), ZERO)


def rounding_error(root: Node, inputs: Sequence[Node]) -> Node:
    """A first-order bound on the error of `root` in floats, in units of the machine epsilon."""
    errors = dict.fromkeys(inputs, ZERO)
    for node in walk([root], errors):
        if node in errors:
            continue
        branches = node.op.branches(*node.args) if node.op.branches else [None] * len(node.args)
        shares: Shares = {}
        for arg, partial, when in zip(node.args, node.op.partials, branches, strict=True):
            if partial is not None and errors[arg] is not ZERO:
                factor = as_node(partial(node, *node.args))
                size = ONE if factor is ONE or factor is MINUS_ONE else ABS(factor)
                shares[when] = shares.get(when, ZERO) + size * errors[arg]
        exact = node.op is NEG or not (any(node.op.partials) or node.op is PI)
        if node.op is NUMBER:
            exact = abs(node.data) < 2**1023 and float(node.data) == node.data
        errors[node] = _masked_sum(shares) + (ZERO if exact else ABS(node))
    return errors[root]
