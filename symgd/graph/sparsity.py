"""Sparse derivatives: a body is differentiated by what it reads, whose places are the pattern."""

from collections.abc import Sequence
from typing import NamedTuple

from symgd.graph.derivatives import partials
from symgd.graph.indices import (
    COFACTORS,
    INV,
    LOAD,
    SCATTER,
    Axes,
    Positions,
    axes_of,
    positions_of,
    space,
    value_of,
)
from symgd.graph.nodes import ONE, WHERE, ZERO, Indices, Node, as_node, walk
from symgd.graph.structure import dependents


class Entries(NamedTuple):
    """Some of the derivatives of an array by a `source`: one for each value of the indices.

    The row and the column count the elements of those two arrays. Equal places add up.
    """

    source: Node
    within: Indices
    row: Node
    column: Node
    value: Node


def sparse_derivatives(
    outputs: Sequence[tuple[Node, Axes]], inputs: Sequence[Node]
) -> tuple[list[list[Entries]], dict[Node, list[Entries]]] | None:
    """The entries of each output, and of each inner array that the chain rule must pass through.

    Those are in order, sources first. A matrix inverse has no sparse derivative.
    """
    order = walk([node for node, _ in outputs])
    active, given = dependents(order, inputs), set(inputs)
    if any(node.op in (INV, COFACTORS) for node in active):
        return None
    ends = given.union(node for node in order if node.op.free)

    def entries(body: Node, row: Node, within: Indices, weight: Node = ONE) -> list[Entries]:
        leaves = [node for node in walk([body], ends) if node in ends and node in active]
        found = []
        for leaf, value in zip(leaves, partials(body, leaves, weight), strict=True):
            source = leaf.args[0] if leaf.op is LOAD else leaf
            column = _place(axes_of(source), positions_of(leaf) if leaf.op is LOAD else {})
            found += [Entries(source, within, row, column, value)] * (value is not ZERO)
        return found

    def of_inner(node: Node) -> list[Entries]:
        op, own = node.op, axes_of(node)
        if op is SCATTER:
            return entries(node.args[0], _place(own, positions_of(node)), space(node))
        if not op.free or op is LOAD:
            return entries(node, _place(own, {}), node.free)
        assert op.partials[0]
        weight = as_node(op.partials[0](node, *node.args))
        if op.branches and (taken := op.branches(*node.args)[0]) is not None:
            weight = WHERE(taken, weight, ZERO)
        return entries(node.args[0], _place(own, {}), space(node), weight)

    outer = [entries(node, _place(own, {}), frozenset(own)) for node, own in outputs]
    inner: dict[Node, list[Entries]] = {}
    wanted = {some.source for found in outer for some in found}
    for node in reversed(order):
        if node in wanted and node not in given:
            inner[node] = of_inner(node)
            wanted.update(some.source for some in inner[node])
    return outer, dict(reversed(inner.items()))


def _place(axes: Axes, positions: Positions) -> Node:
    """An element's number, counted row by row."""
    place = ZERO
    for index in axes:
        place = index.size * place + (positions[index] if index in positions else value_of(index))
    return place
