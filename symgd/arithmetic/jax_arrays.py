"""Graphs with indices in JAX's own operations, which it can trace and compile."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from symgd.arithmetic.arrays import Data
from symgd.graph.contractions import CONTRACT, contracted
from symgd.graph.indices import (
    DET,
    INDEX,
    INV,
    LARGEST,
    LOAD,
    SCATTER,
    TOTAL,
    Axes,
    arranged,
    axes_of,
    positions_of,
    sizes,
    space,
)
from symgd.graph.nodes import NUMBER, SYMBOL, Node, walk
from symgd.graph.tape import Arithmetic, implementation


def in_jax(
    outputs: Sequence[tuple[Node, Axes]], inputs: Sequence[Node], data: Data, each: Arithmetic[Any]
) -> Callable[..., list[Any]]:
    """The function from an array for each input to one for each output. `each` does the rest."""
    roots = contracted([node for node, _ in outputs])

    def evaluate(*given: Any) -> list[Any]:
        values: dict[Node, Any] = {}

        def along(node: Node, wanted: Axes) -> Any:
            return arranged(jnp.asarray(values[node]), sorted(node.free), wanted)

        for node, value in zip(inputs, given, strict=True):
            value = jnp.reshape(jnp.asarray(value) * 1.0, sizes(axes_of(node)))
            values[node] = arranged(value, axes_of(node), sorted(node.free))
        for node in (node for node in walk(roots) if node not in values):
            if node.op in (NUMBER, SYMBOL, INDEX):
                values[node] = data.value(node)
            elif node.op.free:
                values[node] = _across(node, along, data)
            else:
                args = (along(arg, sorted(node.free)) for arg in node.args)
                values[node] = implementation(node.op, each)(*args)
        pairs = zip(roots, outputs, strict=True)
        return [jnp.broadcast_to(along(root, own), sizes(own)) for root, (_, own) in pairs]

    return evaluate


def _across(node: Node, along: Callable[[Node, Axes], Any], data: Data) -> Any:
    op, first, own, order = node.op, node.args[0], sorted(node.free), sorted(space(node))
    if op is LOAD or op is SCATTER:
        indices = sorted(first.free) if op is LOAD else own
        places = tuple(data.value(positions_of(node)[i], order).astype(int) for i in indices)
        places = tuple(np.broadcast_to(place, sizes(order)) for place in places)
        if op is LOAD:
            return along(first, indices)[places]
        return jnp.zeros(sizes(own)).at[places].add(along(first, order))
    if op is CONTRACT:
        sides = [
            (along(n, sorted(n.free)), [*map(order.index, sorted(n.free))]) for n in node.args[:2]
        ]
        return jnp.einsum(*sides[0], *sides[1], [*map(order.index, own)])
    over = [index.data for index in node.args[1:]]
    order = [*sorted(node.free - {*over}), *over]
    terms = jnp.broadcast_to(along(first, order), sizes(order))
    if op is TOTAL or op is LARGEST:
        return (jnp.sum if op is TOTAL else jnp.max)(terms, tuple(range(-len(over), 0)))
    if op.adjoint:
        inverse = jnp.linalg.inv(terms)
        found = inverse if op is INV else jnp.linalg.det(terms)[..., None, None] * inverse.mT
        return arranged(found, order, own)
    sign, size = jnp.linalg.slogdet(terms)
    return sign * jnp.exp(size) if op is DET else size + jnp.log(sign)
