"""What a graph's shape says about its function: its terms, its squares, its domain."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

from symgd.graph import ops
from symgd.graph.indices import INDEX, LARGEST, LOAD, OF_SQUARES, SCATTER, TOTAL, count, space
from symgd.graph.nodes import (
    ADD,
    AND,
    DIV,
    EQUAL,
    MUL,
    NEG,
    NUMBER,
    ONE,
    OR,
    POW,
    SUB,
    SYMBOL,
    TWO,
    ZERO,
    Node,
    walk,
)

_LAPACK = 1000  # a call's own cost. It also keeps floats from an expansion that loses digits.
_QUOTIENTS = {ops.TAN: ops.COS, ops.SEC: ops.COS, ops.COT: ops.SIN, ops.CSC: ops.SIN}
_QUOTIENTS |= {ops.COTH: ops.SINH, ops.CSCH: ops.SINH}
_FACTORED = (MUL, DIV, POW, NEG, ops.ABS, ops.SQRT, ops.EVEN_POWER, ops.ODD_POWER)


def terms(root: Node, most_steps: int = 1_000_000) -> list[tuple[Node, Node]]:
    """Pairs of a constant weight and a term, whose products add up to `root`.

    A shared graph can hold vastly many terms, so past `most_steps` the rest stay whole.
    """
    found, stack = [], [(ONE, root)]
    while stack:
        weight, node = stack.pop()
        op, args, most_steps = node.op, node.args, most_steps - 1
        if node.constant or most_steps < 0 or (op in (MUL, DIV) and ZERO in args):
            found.append((weight, node))
        elif op is ADD or op is SUB:
            stack += (weight if op is ADD else -weight, args[1]), (weight, args[0])
        elif op is NEG:
            stack.append((-weight, args[0]))
        elif op is MUL and (args[0].constant or args[1].constant):
            factor, rest = args if args[0].constant else args[::-1]
            stack.append((weight * factor, rest))
        elif op is DIV and args[1].constant:
            stack.append((weight / args[1], args[0]))
        else:
            found.append((weight, node))
    return found


def without_constant(root: Node) -> Node:
    """`root` less any added constant, which would only use up digits."""
    parts = terms(root)
    if not any(term.constant for _, term in parts):
        return root
    return sum((weight * term for weight, term in parts if not term.constant), ZERO)


def squares(root: Node) -> list[tuple[Node, Node]] | None:
    """`root` as a sum of (positive weight, residual) for weight * residual^2, if it is one.

    A residual with free indices stands for all of its elements.
    """
    found = []
    for weight, term in terms(root):
        if not _positive(weight) or term.free != root.free:
            return None
        if term.op is POW and term.args[1] is TWO:
            found.append((weight, term.args[0]))
        elif term.op is TOTAL and (inner := squares(term.args[0])):
            found += [(weight * own, residual) for own, residual in inner]
        else:
            return None
    return found


def _positive(node: Node) -> bool:
    return node.op is NUMBER and node.data > 0


def has_minus_sign(node: Node) -> bool:
    return node.op is NEG or (node.op is NUMBER and node.data < 0)


def never_negative(node: Node, depth: int = 4) -> bool:
    """Whether `node` is plainly made of even powers, sizes and roots."""
    if node.op is POW:
        return node.args[1].op is NUMBER and node.args[1].data.numerator % 2 == 0
    if node.op is NUMBER:
        return bool(node.data >= 0)
    if node.op is MUL and node.args[0] is node.args[1]:
        return True
    if depth and node.op in (MUL, DIV):
        return all(never_negative(arg, depth - 1) for arg in node.args)
    if depth and node.op is ADD and not node.constant:
        return all(_positive(c) and never_negative(term, depth - 1) for c, term in terms(node))
    if node.op in (TOTAL, LARGEST, LOAD, SCATTER):
        return never_negative(node.args[0], depth)
    return node.op in (ops.ABS, ops.RELU, ops.SQRT, ops.LENGTH, ops.HYPOT, ops.EVEN_POWER)


def operations(roots: Iterable[Node]) -> int:
    """About how many steps on single numbers the indices of a graph stand for."""
    nodes = [node for node in walk(roots) if node.args or node.op is INDEX]
    sizes = [node.args[1].data.size for node in nodes if node.op in OF_SQUARES]
    in_lapack = sum(size**3 + _LAPACK for size in sizes if size > 2)
    return in_lapack + sum(count(within) for node in nodes if (within := space(node)))


def degree(root: Node, inputs: Sequence[Node]) -> float:
    """That of `root` as a polynomial in the inputs, as it is written; infinite if it is none."""
    found: dict[Node, float] = dict.fromkeys(inputs, 1)
    for node in walk([root]):
        op, own = node.op, [found.get(arg, 0) for arg in node.args]
        if not any(own):
            continue
        if op is MUL:
            found[node] = sum(own)
        elif op in (ADD, SUB, NEG, LOAD, SCATTER, TOTAL) or (op is DIV and not own[1]):
            found[node] = max(own)
        elif op is POW and _positive(power := node.args[1]) and power.data.denominator == 1:
            found[node] = own[0] * min(int(power.data), 100)
        else:
            return math.inf
    return found.get(root, 0)


def symbols(roots: Iterable[Node]) -> list[Node]:
    return [node for node in walk(roots) if node.op is SYMBOL]


def dependents(order: Sequence[Node], sources: Iterable[Node]) -> set[Node]:
    """The sources, and the nodes of a `walk` that use one of them."""
    found = set(sources)
    for node in order:
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def margins(node: Node) -> list[Node]:
    """What must not be negative for this node's op to be defined."""
    if node.constant or not node.args:
        return []
    if node.op is POW:
        base, exponent = node.args
        whole = exponent.op is NUMBER and exponent.data.denominator == 1
        return [] if whole or base.constant else [base]
    (low, high), x = node.op.domain, node.args[0]
    return [way * (x - end) for way, end in ((1, low), (-1, high)) if math.isfinite(end)]


def divisors(roots: Sequence[Node], inputs: Sequence[Node]) -> list[Node]:
    """The factors of what the roots divide by, other than those that plainly keep their sign."""
    order, pending, found = walk(roots), [], {}
    for node in order:
        if node.op is DIV or (node.op is POW and has_minus_sign(node.args[1])):
            pending.append(node.args[node.op is DIV])
        elif node.op in _QUOTIENTS:
            pending.append(_QUOTIENTS[node.op](*node.args))
    moving = dependents(walk(pending), inputs)
    while pending:
        node = pending.pop()
        if node in found or node not in moving:
            continue
        factors = node.args[: 1 + (node.op is MUL)] if node.op in _FACTORED else ()
        found[node] = not (factors or never_negative(node) or node.op in (ops.EXP, ops.COSH))
        pending += factors
    return [node for node, changes in found.items() if changes]


def outside_domain(roots: Sequence[Node], leaves: Sequence[Node]) -> Node:
    """A condition that holds where some op gets an argument that no precision would help with."""
    conditions = [ONE < ZERO]
    for node in walk(roots, set(leaves)):
        for margin in margins(node):
            conditions.append(margin < ZERO)
            if node.op is POW:
                conditions[-1] = AND(conditions[-1], ~EQUAL(ops.FLOOR(node.args[1]), node.args[1]))
    return reduce(OR, conditions)


def overflow_witness(steps: Iterable[Node]) -> Node:
    """A value that is infinite where a divisor is too large for a quotient's derivatives."""
    divisors = dict.fromkeys(node.args[1] for node in steps if node.op is DIV)
    squares = [node * node for node in divisors if node.args and not node.constant]
    total = sum(squares, ZERO)
    return total * total  # a second derivative divides by the cube
