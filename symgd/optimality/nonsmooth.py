"""Kinks and the edges of the domain, turned into bounds and constraints of a smooth problem."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.function import Function
from symgd.graph import ops
from symgd.graph.indices import LARGEST, LOAD, array, axes_of, count
from symgd.graph.nodes import POW, WHERE, ZERO, Node, rebuild, rewrite, substitute, walk
from symgd.graph.structure import dependents, margins
from symgd.graph.trends import trends
from symgd.lagrangian import Rows
from symgd.optimality.reformulation import Reformulation, bounds_from, is_bound, with_rows
from symgd.problem import Problem

_CONVEX = {ops.ABS: 1, ops.RELU: 1, ops.MAX: 1, LARGEST: 1, ops.MIN: -1}
# Past so many kinks, and so many more for each variable, rounding them off is quicker.
_MOST_KINKS, _MOST_FOR_EACH = 2000, 200


def without_kinks(problem: Problem) -> Reformulation | None:
    """Each max(a, b) that the problem wants low becomes a variable t with a <= t and b <= t.

    |x| of a variable becomes p + q, with x = p - q, which needs only bounds.
    """
    objective, groups = problem.objective, problem.rows
    roots = [*problem.roots]
    if not any(node.op in _CONVEX for node in walk(roots)):
        return None
    wanted = [1, *(0 if group.equality else 1 for group in groups)]
    signs = trends(dict(zip(roots, wanted, strict=True)), objective.inputs, _sign_of(objective))
    kinks = {node for node, sign in signs.items() if sign == _CONVEX.get(node.op)}
    pieces, pending = dict[Node, list[Node]](), roots
    while pending := [n for n in walk(pending, kinks) if n in kinks and n not in pieces]:
        pieces |= {node: _pieces(node, _CONVEX[node.op], kinks) for node in pending}
        pending = [piece for node in pending for piece in pieces[node]]
    elements = sum(count(node.free) for node in pieces)
    if not 0 < elements <= _MOST_KINKS + _MOST_FOR_EACH * objective.size:
        return None

    sizes = [n for n in pieces if n.op is ops.ABS and _source(*n.args) in objective.inputs]
    split = {p: array(f"#minus {p.data}", p.free) for p in (_source(*n.args) for n in sizes)}
    tops = {n: array(f"#top{k}", n.free) for k, n in enumerate(pieces) if n not in sizes}
    replaced = {p: p - q for p, q in split.items()} | tops
    replaced |= {n: substitute(n.args, {p: p + q for p, q in split.items()})[0] for n in sizes}
    rows = [*groups]
    for node, top in tops.items():
        gaps = [_CONVEX[node.op] * (piece - top) for piece in pieces[node]]
        rows += [Rows(gap, axes_of(gap)) for gap in gaps]
    root, *excesses = substitute([objective.root, *(row.excess for row in rows)], replaced)
    rows = [row._replace(excess=excess) for row, excess in zip(rows, excesses, strict=True)]

    places, n = np.arange(objective.size, dtype=float), objective.size
    parted = np.array(objective.values([*split])(places) if split else [], int)
    under = np.isin(parted, objective.values([n.args[0] for n in sizes])(places) if split else [])
    low, high, heights = (
        problem.low.copy(),
        problem.high.copy(),
        objective.values([*tops] or [ZERO]),
    )
    minus_low, minus_high = (np.maximum(-end[parted], 0) * under for end in (high, low))
    for end in low, high:
        end[parted[under]] = np.maximum(end[parted[under]], 0)
    endless = np.full(sum(count(node.free) for node in tops), np.inf)
    low = np.concatenate([low, np.nan_to_num(minus_low), -endless])
    high = np.concatenate([high, np.where(under, minus_high, 0), endless])

    def lift(x: Array) -> Array:
        z = np.concatenate([x, np.maximum(-x[parted], 0) * under, heights(x) if tops else []])
        z[parted] += z[n : n + len(parted)]
        return z

    def drop(z: Array) -> Array:
        x = z[:n].copy()
        x[parted] -= z[n : n + len(parted)]
        return x

    smooth = objective.like(root, more=[*split.values(), *tops.values()])
    return Reformulation(problem, with_rows(problem, smooth, rows, low, high), lift, drop)


def _source(node: Node) -> Node:
    return node.args[0] if node.op is LOAD else node


def _sign_of(objective: Function) -> Callable[[Node], int]:
    def sign(constant: Node) -> int:
        values = np.asarray(objective.values([constant])(np.ones(objective.size)))
        return 1 if (values >= 0).all() else -1 if (values <= 0).all() else 0

    return sign


def _pieces(kink: Node, way: int, kinks: set[Node]) -> list[Node]:
    """What a kink is the largest or the least of, through any others of its kind."""
    found, pending = [], [kink]
    while pending:
        node = pending.pop()
        if (
            node not in kinks
            or _CONVEX[node.op] != way
            or (node.op is LARGEST and node is not kink)
        ):
            found.append(node)
        elif node.op is ops.ABS:
            found += node.args[0], -node.args[0]
        else:
            pending += (
                [node.args[0], ZERO]
                if node.op is ops.RELU
                else node.args[: 2 - (node.op is LARGEST)]
            )
    return [*dict.fromkeys(found)]


def _restricted(problem: Problem) -> list[Node]:
    """The steps that are undefined for some arguments, and that no condition shields."""
    roots = problem.roots
    order = walk(roots, {node for node in walk(roots) if node.op is WHERE})
    moving = dependents(order, problem.objective.inputs)
    return [node for node in order if margins(node) and node.args[0] in moving]


def within_domain(problem: Problem) -> Problem:
    """The problem with the bounds that its logarithms and roots imply, such as x >= 0."""
    rows = [Rows(-m, axes_of(m)) for node in _restricted(problem) for m in margins(node)]
    rows = [row for row in rows if is_bound(row, problem.objective)]
    if not rows:
        return problem
    low, high = bounds_from(problem, rows)[:2]
    return replace(problem, low=low, high=high) if (low <= high).all() else problem


def without_edges(problem: Problem, x: Array) -> Reformulation | None:
    """Each argument that is at the edge of its domain near x becomes a bounded variable."""
    objective, n = problem.objective, len(x)
    if not (nodes := _restricted(problem)):
        return None
    around = problem.around(x, 1e-5)
    outside = objective.measure([ops.RELU(-m) for node in nodes for m in margins(node)])
    crossed = iter(np.any([np.greater(outside(y), 0) for y in around], axis=0).tolist())
    nodes = [node for node in nodes if sum(islice(crossed, len(margins(node))))]
    if not nodes:
        return None
    problem = within_domain(problem)
    nodes = [k for k in nodes if not is_bound(Rows(k.args[0], axes_of(k.args[0])), objective)]
    inner = {node: array(f"#inner{k}", node.args[0].free) for k, node in enumerate(nodes)}

    def build(node: Node, args: tuple[Node, ...]) -> Node:
        return rebuild(node, (inner[node], *args[1:]) if node in inner else args)

    rows = [*problem.rows, *(Rows(k.args[0] - s, axes_of(s), True) for k, s in inner.items())]
    root, *excesses = rewrite([objective.root, *(row.excess for row in rows)], build)
    rows = [row._replace(excess=excess) for row, excess in zip(rows, excesses, strict=True)]
    domains = [(0, np.inf) if node.op is POW else node.op.domain for node in inner]
    ends = np.repeat(np.reshape(domains, (-1, 2)), [count(s.free) for s in inner.values()], axis=0)
    low, high = np.append(problem.low, ends[:, 0]), np.append(problem.high, ends[:, 1])
    smooth = with_rows(problem, objective.like(root, more=[*inner.values()]), rows, low, high)
    arguments = objective.values([node.args[0] for node in inner]) if inner else lambda y: []

    def drop(z: Array) -> Array:
        """Rounding may leave the point just outside, so it is drawn back towards x, or aside."""
        y = z[:n]
        ways = [x - y, *(other - x for other in around)]
        nearby = (y + share * way for share in np.logspace(-16, 0, 17) for way in ways)
        defined = (p for p in nearby if not np.isnan(objective.value(p)))
        return next(defined, y) if np.isnan(objective.value(y)) else y

    return Reformulation(
        problem, smooth, lambda y: np.append(y, arguments(y)).clip(low, high), drop
    )
