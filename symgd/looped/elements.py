"""What one term of a sum reads, and where in its arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array, on_arrays
from symgd.graph import ops
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import ADD, MUL, NEG, NUMBER, ONE, SUB, SYMBOL, Node, walk
from symgd.graph.sums import check_index, indices
from symgd.graph.tape import Tape


def leaves(body: Node) -> list[Node]:
    """What one term of a sum reads: symbols, elements and the values of other sums."""
    stop = {node for node in walk([body]) if node.op is ops.SUM or node.op is ops.ELEMENT}
    return [node for node in walk([body], stop) if node in stop or node.op is SYMBOL]


def element_indices(total: Node, element: Node, arrays: Mapping[str, Array]) -> Any:
    """The indices that one ELEMENT of a SUM reads, checked: a slice, or else an array."""
    index, terms, (array, position) = total.args[1], indices(total), element.args
    if not terms:
        return slice(0, 0)
    if position is index:
        lowest, highest, where = terms[0], terms[-1], None
    elif _is_shift(position, index):
        lowest = int(_positions(total, element, arrays, terms[:1])[0])
        highest, where = lowest + len(terms) - 1, None
    else:
        where = _positions(total, element, arrays, terms)
        lowest, highest = int(where.min()), int(where.max())
    check_index(array.data, lowest, arrays)
    check_index(array.data, highest, arrays)
    return slice(lowest, highest + 1) if where is None else where.astype(np.intp)


def _is_shift(position: Node, index: Node) -> bool:
    plain = all(node.op in (ADD, SUB, MUL, NEG, NUMBER, SYMBOL) for node in walk([position]))
    return plain and gradient(position, [index])[0] is ONE


def _positions(total: Node, element: Node, arrays: Mapping[str, Array], terms: range) -> Array:
    index, (array, position) = total.args[1], element.args
    inner = [node for node in leaves(position) if node is not index]
    for node in inner:
        if node.op is ops.SUM:
            raise ValueError(f"an index of {array.data} may not hold a sum")
        name = (node if node.op is SYMBOL else node.args[0]).data
        if node.op is SYMBOL or name not in arrays:
            raise ValueError(f"an index of {array.data} uses {name}; give it a value in params")
    at = np.arange(terms.start, terms.stop, dtype=float)
    read = [arrays[node.args[0].data][element_indices(total, node, arrays)] for node in inner]
    values = np.broadcast_to(on_arrays(Tape([index, *inner], [position]))([at, *read])[0], at.shape)
    if not np.all((np.abs(values) < 2**53) & (values == np.round(values))):
        raise ValueError(f"an index of {array.data} must be a whole number")
    return values
