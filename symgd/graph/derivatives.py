"""Derivatives of a graph, as more graph."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter

from symgd.graph import indices, ops
from symgd.graph.indices import (
    DET,
    INV,
    LOAD,
    LOGDET,
    OF_SQUARES,
    SCATTER,
    TOTAL,
    count,
    space,
    total,
)
from symgd.graph.kinks import rare_branch
from symgd.graph.node_table import without_collection
from symgd.graph.nodes import (
    ADD,
    MINUS_ONE,
    MUL,
    NEG,
    NUMBER,
    ONE,
    SUB,
    WHERE,
    ZERO,
    Indices,
    Node,
    as_node,
    walk,
)
from symgd.graph.ops import ABS, PI
from symgd.graph.structure import dependents

# The shares of an adjoint, by the condition under which each counts. None is "always".
Shares = dict[Node | None, Node]

# Their partials are finite wherever their arguments are, so a zero adjoint stays zero.
_TAME = {ADD, SUB, MUL, NEG, LOAD, SCATTER, TOTAL, ops.RELU, ops.MAX, ops.TANH, ops.SIGMOID}


def gradient(root: Node, inputs: Sequence[Node], seed: Node = ONE) -> list[Node]:
    """The partial derivatives of `root`, times `seed`. That by an array has the array's indices."""
    return pullback([(root, seed)], inputs)


def partials(body: Node, leaves: Sequence[Node], seed: Node = ONE) -> list[Node]:
    """The derivatives of each element of `body` by the same element of each leaf."""
    return pullback([(body, seed)], leaves, summed=False)


@without_collection
def pullback(
    seeds: Sequence[tuple[Node, Node]], inputs: Sequence[Node], summed: bool = True
) -> list[Node]:
    """The gradient of the sum of some roots, each times its seed, by one reverse sweep."""
    leaves = set(inputs)
    order = walk([root for root, _ in seeds], leaves)
    active = dependents(order, leaves)
    indexed = any(map(attrgetter("free"), order))
    risky = dependents(order, [n for n in order if n.args and n.op not in _TAME]) if indexed else ()

    shares: dict[Node, Shares] = {}
    for root, seed in seeds:
        _add(shares.setdefault(root, {}), None, seed)
    wider: dict[Node, dict[Indices, Shares]] = {}  # by the indices that they are to be summed over
    for node in reversed(order):
        if wider and node in wider:
            for over, some in wider.pop(node).items():
                carry = partial(total, over=over)
                _add(shares.setdefault(node, {}), *_carried(some, carry, node in risky))
        if node not in shares or node in leaves or node not in active:
            continue
        own, op = shares.pop(node), node.op
        if op.adjoint:
            first, carry = node.args[0], partial(op.adjoint, node)
            guarded = first in risky and op not in OF_SQUARES and first.op not in OF_SQUARES
            carried = _carried(own, carry, guarded, op is LOAD)
            _add(shares.setdefault(first, {}), *carried)
            continue
        guard, adjoint = own.popitem() if len(own) == 1 else _merge(own)
        branches = op.branches(*node.args) if op.branches else None
        skipped = _lone_case(node, inputs) if op is WHERE and node.args[0] in active else None
        if skipped:
            branches = None
        within = space(node) if op.free else node.free
        for k, arg in enumerate(node.args):
            if arg not in active or (derivative := op.partials[k]) is None or k == skipped:
                continue
            factor = derivative(node, *node.args)
            share = adjoint if factor is ONE else adjoint * factor
            when = _both(guard, branches[k]) if branches else guard
            if within and summed and within != arg.free:
                _add(wider.setdefault(arg, {}).setdefault(within - arg.free, {}), when, share)
            elif (known := shares.get(arg)) is None:
                shares[arg] = {when: share}
            else:
                known[when] = known[when] + share if when in known else share
    return [_masked_sum(shares.get(node, {})) for node in inputs]


def _add(shares: Shares, when: Node | None, share: Node) -> None:
    shares[when] = shares[when] + share if when in shares else share


def _carried(
    shares: Shares, carry: Callable[[Node], Node], guarded: bool, with_gaps: bool = False
) -> tuple[Node | None, Node]:
    """Shares masked, then taken through a linear map; and which elements any of them reached."""
    guard, adjoint = _merge(shares)
    if not guarded or (guard is None and not with_gaps):
        return None, carry(adjoint)
    reached = carry(ONE if guard is None else WHERE(guard, ONE, ZERO))
    return None if reached.constant else reached > ZERO, carry(adjoint)


def _lone_case(cases: Node, inputs: Sequence[Node]) -> int | None:
    """The place of a case that holds at lone points, where the derivative is that of the other."""

    def varies(gap: Node) -> bool:
        sources = [node.args[0] for node in walk([gap]) if node.op is LOAD]
        if len(gap.free) > 1 and len(set(sources)) < len(sources):
            return False  # as x[i] - x[j] does not, where i is j
        return any(part is not ZERO for part in gradient(gap, inputs))

    if all(case.constant for case in cases.args[1:]):
        return None
    rare = rare_branch(cases.args[0], varies)
    return None if rare is None else 1 if rare else 2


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
    added = ZERO
    for when, share in shares.items():
        added += share if when is None or share is ZERO else WHERE(when, share, ZERO)
    return added


def dot(left: Sequence[Node], right: Sequence[Node]) -> Node:
    return sum((a * b for a, b in zip(left, right, strict=True)), ZERO)


def rounding_error(root: Node, inputs: Iterable[Node]) -> Node:
    """A first-order bound on the error of `root` in floats, in units of the machine epsilon."""
    errors = dict.fromkeys(inputs, ZERO)
    for node in walk([root], errors):
        if node in errors:
            continue
        if node.op.free:
            errors[node] = _error_across_elements(node, errors[node.args[0]])
            continue
        branches = node.op.branches(*node.args) if node.op.branches else [None] * len(node.args)
        shares: Shares = {}
        for arg, derivative, when in zip(node.args, node.op.partials, branches, strict=True):
            if derivative is not None and errors[arg] is not ZERO:
                _add(shares, when, _size(as_node(derivative(node, *node.args))) * errors[arg])
        exact = node.op is NEG or not (any(node.op.partials) or node.op is PI)
        if node.op is NUMBER:
            exact = abs(node.data) < 2**1023 and float(node.data) == node.data
        errors[node] = _masked_sum(shares) + (ZERO if exact else _size(node))
    return errors[root]


def _size(node: Node) -> Node:
    if node.op is MUL and len(node.free) > 1:  # so that a matrix product stays one
        return ABS(node.args[0]) * ABS(node.args[1])
    return ONE if node is ONE or node is MINUS_ONE else ABS(node)


def _error_across_elements(node: Node, error: Node) -> Node:
    op, (first, *rest) = node.op, node.args
    if op is LOAD:
        return indices.load(error, indices.positions_of(node))
    error = _size(first) if error is ZERO else error
    over = space(node) - node.free
    if op is TOTAL:  # adding up the terms loses a little more than working them out
        return total(error, over) * round(1 + float(count(over) ** 0.25), 1)
    if op is INV or op is indices.COFACTORS:  # the condition number, times its size
        inverse = total(ABS(INV(*node.args)), indices.reduced(node))
        return ABS(node) * inverse * indices.LARGEST(error, *rest)
    if op is DET or op is LOGDET:
        assert op.partials[0]
        return ABS(node) + total(ABS(op.partials[0](node, *node.args)) * error, over)
    return op(error, *rest) if op is SCATTER else indices.LARGEST(error, *rest) + ABS(node)
