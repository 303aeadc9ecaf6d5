"""Matrix notation as it is written. `tensors` says what each op means, in terms of indices."""

from collections.abc import Sequence

from symgd.graph.nodes import Node, Op, define, walk
from symgd.graph.ops import LENGTH

OPS: set[Op] = set()


def _define(name: str) -> Op:
    OPS.add(op := define(name))
    return op


def has_notation(roots: Sequence[Node]) -> bool:
    return any(node.op in OPS for node in walk(roots))


MATMUL = _define("matmul")  # as NumPy's @
DOT = _define("dot")  # the same with a vector on the left, which prints otherwise
INNER_PRODUCT = _define("inner_product")  # the terms of <a, b>, which needs equal shapes
TRANSPOSE, INVERSE = _define("transpose"), _define("inv")
# Element by element, between arrays
TIMES, OVER, TO_THE = _define("times"), _define("over"), _define("to_the")

# Each may end with AXIS(k).
SUM_OF, MEAN = _define("sum_of"), _define("mean")
MAX_OF, MIN_OF = _define("max_of"), _define("min_of")
LOGSUMEXP_OF, SOFTMAX, DIFF = _define("logsumexp"), _define("softmax"), _define("diff")
NORM = _define("norm")  # (array, order), where the order is a number, INFINITY() or FROBENIUS()
AXIS, INFINITY, FROBENIUS = _define("axis"), _define("inf"), _define("fro")

TRACE, DETERMINANT, DIAG = _define("tr"), _define("det"), _define("diag")
IDENTITY = _define("eye")  # (size)
FILLED = _define("full")  # (0 or 1, size, ...)
STACK = _define("stack")  # (entry, ...), as in [1, 2]
SLICE, OPEN = _define("slice"), _define("open")  # (start, stop, step), any of which may be OPEN()
FAMILY = _define("family")  # (body, index symbol, first, last, index symbol, ...)

# Signs with two meanings, until the shapes are known. Those of NumPy stand in a text that uses @.
BESIDE, STAR, NUMPY_STAR = map(_define, ["beside", "star", "numpy_star"])  # (left, right)
SLASH, CARET, NUMPY_CARET = map(_define, ["slash", "caret", "numpy_caret"])  # (as for numbers)
EITHER_STAR, EITHER_CARET = map(_define, ["either_star", "either_caret"])  # beside np., with no @
RAISED_DOT, CROSS = _define("raised_dot"), _define("cross")  # these are * but between vectors
TIMES_ONES = _define("times_ones")  # (left), before a bold 1

SPELLINGS: dict[Op, str] = {SUM_OF: "sum", MAX_OF: "max", MIN_OF: "min", LENGTH: "sqrt"}
