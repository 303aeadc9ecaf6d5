"""Where a function has kinks, and smooth ones that are only spelled with them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

from symgd.graph import ops
from symgd.graph.indices import LARGEST
from symgd.graph.nodes import (
    ADD,
    AND,
    DIV,
    EQUAL,
    LESS,
    LESS_EQUAL,
    LOG,
    MUL,
    NOT,
    NUMBER,
    ONE,
    OR,
    POW,
    SUB,
    WHERE,
    ZERO,
    Node,
    rebuild,
    rewrite,
    walk,
)
from symgd.graph.printing import to_text
from symgd.graph.stable import stabilize
from symgd.graph.structure import dependents, never_negative, terms

MAY_CANCEL = (ops.ABS, WHERE)  # a graph with neither has no false kink

_JUMPS = {WHERE, ops.SIGN, ops.FLOOR, ops.CEIL}
_PIECEWISE = _JUMPS | {ops.ABS, ops.RELU, ops.MAX, ops.MIN, LARGEST}
_EVEN = {ops.COS, ops.SEC, ops.COSH, ops.SECH}
_LOGARITHMS = {LOG, ops.LOG1P, ops.SOFTPLUS}


def is_smooth(*roots: Node) -> bool:
    """Whether the formula is one piece. Then it cannot be level on one stretch and not on all."""
    nodes = [node for node in walk(roots) if not node.constant]
    return not any(node.op in _JUMPS or kink_of(node) is not None for node in nodes)


def kink_of(node: Node) -> Node | None:
    """What is zero at this node's kink."""
    op, args = node.op, node.args
    if node.constant:
        return None
    if op in (ops.MAX, ops.MIN, LESS, LESS_EQUAL):
        return args[0] - args[1]
    if op in (ops.ABS, ops.RELU, ops.SIGN) or (op is ops.EVEN_POWER and 0 < args[1].data < 2):
        return args[0]
    if op is ops.HYPOT or op is ops.LENGTH:
        return node
    if op is LARGEST:
        return args[0] - node
    fractional = op is POW and args[1].op is NUMBER and 0 < args[1].data < 1
    if not ((op is ops.SQRT or fractional) and never_negative(args[0])):
        return None
    return None if any(term.constant for _, term in terms(args[0])) else ops.SQRT(args[0])


def without_false_kinks(roots: Sequence[Node]) -> list[Node]:
    """The same functions, with |u|^2 as u^2, and max(u, 0) + log(1 + exp(-|u|)) as softplus(u).

    >>> from symgd.graph.printing import to_text
    >>> from symgd.reading.text import read_formula
    >>> loss = read_formula("relu(z) - z*y + log(1 + exp(-|z|)) + |y|^2").root
    >>> to_text(*without_false_kinks([loss]))
    'softplus(z) - z*y + y^2'
    """
    roots = rewrite(roots, _plain)
    order = walk(roots)
    tails = {node: tail for node in order if (tail := _tail(node)) is not None}
    if not tails:
        return roots
    holders = dependents(order, tails)
    # Only a whole sum is searched for partners, and not each of its partial sums.
    whole = {arg for node in order if node.op not in (ADD, SUB) for arg in node.args}.union(roots)

    def build(node: Node, args: tuple[Node, ...]) -> Node:
        new = rebuild(node, args)
        return _paired(new) if node.op in (ADD, SUB) and node in holders and node in whole else new

    return rewrite(roots, build)


def _plain(node: Node, args: tuple[Node, ...]) -> Node:
    op, a, b = node.op, args[0], args[-1]
    if op is POW and a.op is ops.ABS and b.constant:
        exponent = stabilize(b)
        if exponent.op is NUMBER and exponent.data % 2 == 0:
            return POW(a.args[0], b)
    if op in _EVEN and a.op is ops.ABS:
        return op(*a.args)
    if op is MUL and a is b and a.op is ops.ABS:
        return POW(a.args[0], 2)
    if op is WHERE and a.op is LESS and b.op is WHERE and b.args[0] is LESS(*a.args[::-1]):
        return WHERE(EQUAL(*a.args), b.args[2], WHERE(a, args[1], b.args[1]))  # below, above, else
    return rebuild(node, args)


def _tail(node: Node) -> Node | None:
    """The c*u of log(1 + exp(-c*|u|))."""
    if node.op not in _LOGARITHMS or node.constant:
        return None
    inner = node.args[0]
    if node.op is LOG:
        inner = inner.args[inner.args[0] is ONE] if inner.op is ADD and ONE in inner.args else ZERO
    if node.op is not ops.SOFTPLUS:
        inner = inner.args[0] if inner.op is ops.EXP else ZERO
    (weight, size), *others = terms(inner, most_steps=8)
    falls = weight.op is NUMBER and weight.data < 0
    return -weight * size.args[0] if falls and size.op is ops.ABS and not others else None


def _paired(total: Node) -> Node:
    """A sum in which each tail is joined with a ramp that cancels its kink.

    max(a, b) + log(1 + exp(-s*|a - b|))/s is logaddexp(s*a, s*b)/s.
    """
    parts = terms(total)
    tails: dict[object, list[int]] = {}
    for k, (weight, term) in enumerate(parts):
        for inner, rest in _factors_where(term, _tail):
            tails.setdefault((_key(weight * inner), rest), []).append(k)
    joined = dict(enumerate(weight * term for weight, term in parts))
    for k, (weight, term) in enumerate(parts):
        for ramp, rest in _factors_where(term, lambda node: node if _sides(node) else None):
            sign, a, b = _sides(ramp) or (1, ZERO, ZERO)
            if ramp.op is ops.ABS and terms(a)[0][1] in (other for _, other in parts):
                continue  # as in u + |u|, which is exactly 0 on one side, and must stay so
            # The two kinks cancel if their jumps in slope do.
            for j in tails.get((_key(weight * (a - b)), rest), []):
                scale = sign * weight / parts[j][0]
                if j in joined and scale.op is NUMBER and scale.data > 0:
                    smooth = _log_add_exp(scale * a, scale * b)
                    joined[k] = parts[j][0] * _product(smooth, rest)
                    del joined[j]
                    break
    return total if len(joined) == len(parts) else sum(joined.values(), ZERO)


def _sides(node: Node) -> tuple[int, Node, Node] | None:
    """A ramp as sign*max(a, b)."""
    if node.op is ops.MIN:
        return -1, -node.args[0], -node.args[1]
    if node.op is ops.ABS or node.op is ops.RELU:
        return 1, node.args[0], -node.args[0] if node.op is ops.ABS else ZERO
    return (1, node.args[0], node.args[1]) if node.op is ops.MAX else None


def _log_add_exp(a: Node, b: Node) -> Node:
    return ops.SOFTPLUS(a + b) if ZERO in (a, b) else ops.LOGADDEXP(a, b)


def _factors_where(
    term: Node, find: Callable[[Node], Node | None]
) -> Iterator[tuple[Node, frozenset[tuple[Node, int]]]]:
    """What is found in one factor of a product, and the other factors with their powers."""
    powers, pending = Counter[Node](), [(term, 1)]
    while pending and len(powers) + len(pending) < 16:
        node, power = pending.pop()
        if node.op is MUL or node.op is DIV:
            pending += [(node.args[0], power), (node.args[1], power if node.op is MUL else -power)]
        else:
            powers[node] += power
    for node, power in () if pending else powers.items():
        if power == 1 and (found := find(node)) is not None:
            yield found, frozenset(powers.items()) - {(node, 1)}
            return


def _product(first: Node, others: frozenset[tuple[Node, int]]) -> Node:
    for factor, power in sorted(others, key=lambda pair: to_text(pair[0])):
        first = MUL(factor**power, first) if power >= 0 else DIV(first, factor**-power)
    return first


def _key(linear: Node) -> frozenset[frozenset[tuple[Node, Fraction]]]:
    """The same for sums that differ only in their order or their sign."""
    weights: dict[Node, Fraction] = {}
    for weight, term in terms(linear):
        weight, term = (weight * term, ONE) if term.op is NUMBER else (weight, term)
        weight, term = (weight, term) if weight.op is NUMBER else (ONE, weight * term)
        weights[term] = weights.get(term, 0) + weight.data
    return frozenset(frozenset((t, way * w) for t, w in weights.items() if w) for way in (1, -1))


def rare_branch(condition: Node, varies: Callable[[Node], bool]) -> bool | None:
    """The truth value that a condition takes only on a thin set, as x == 0 does. Often neither.

    `varies` says whether a difference changes with the variables.
    """
    op, args = condition.op, condition.args
    if op is NOT:
        inner = rare_branch(args[0], varies)
        return None if inner is None else not inner
    if op is AND or op is OR:
        rare, decisive = [rare_branch(arg, varies) for arg in args], op is AND
        return decisive if decisive in rare else rare[0] if rare[0] is rare[1] else None
    a, b = args
    if op is EQUAL:
        gap = a - b
    elif (op is LESS and a is ZERO) or (op is LESS_EQUAL and b is ZERO):
        gap = b if op is LESS else a
        if not never_negative(gap):
            return None
    else:
        return None
    gap = gap.args[0] if gap.op is ops.ABS else gap
    analytic = all(node.constant or node.op not in _PIECEWISE for node in walk([gap]))
    return op is not LESS if analytic and varies(gap) else None
