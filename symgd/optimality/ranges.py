"""The range of a formula over a box, by interval arithmetic, at any size."""

import math
from itertools import accumulate

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.intervals import enclosure
from symgd.function import Function
from symgd.graph.indices import INDEX, LARGEST, LOAD, LOGSUMEXP, TOTAL, count, reduced
from symgd.graph.nodes import LOG, SYMBOL, Node, rebuild, rewrite, walk


def range_of(root: Node, of: Function, low: Array, high: Array) -> tuple[float, float]:
    """`root` is a graph in the variables of a function. The elements of an array share a range."""
    starts = accumulate((count(node.free) for node in of.inputs), initial=0)
    places = {n: slice(k, k + count(n.free)) for n, k in zip(of.inputs, starts, strict=False)}

    def ends(leaf: Node) -> tuple[float, float]:
        source = leaf.args[0] if leaf.op is LOAD else leaf
        if source in places:
            return low[places[source]].min(), high[places[source]].max()
        if of.data and source.op is SYMBOL and source.data in of.data.arrays:
            return of.data.arrays[source.data].min(), of.data.arrays[source.data].max()
        return (0, source.data.size - 1) if source.op is INDEX else (-math.inf, math.inf)

    (root,) = rewrite([root], _sum_as_product)
    opaque = {node for node in walk([root]) if node.op.free}
    leaves = [n for n in walk([root], opaque) if n in opaque or n.op in (SYMBOL, INDEX)]
    box = np.array([*map(ends, leaves)]).reshape(-1, 2, 1)
    (found,) = enclosure([root], leaves)(box[:, 0], box[:, 1])
    return found.low.item(), found.high.item()


def _sum_as_product(node: Node, args: tuple[Node, ...]) -> Node:
    """Each term of a sum is anywhere in the range of all of them."""
    if node.op not in (TOTAL, LARGEST, LOGSUMEXP):
        return rebuild(node, args)
    body, terms = args[0], count(reduced(node))
    return terms * body if node.op is TOTAL else body if node.op is LARGEST else body + LOG(terms)
