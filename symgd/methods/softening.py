"""Kinks, jumps and the edges of the domain, rounded off by a width that then shrinks to nothing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.graph import ops
from symgd.graph.indices import LARGEST, LOGSUMEXP
from symgd.graph.nodes import (
    AND,
    LESS,
    LESS_EQUAL,
    NOT,
    NUMBER,
    ONE,
    OR,
    POW,
    WHERE,
    ZERO,
    Node,
    Op,
    rebuild,
    rewrite,
    symbol,
    walk,
)
from symgd.graph.structure import margins, never_negative, terms
from symgd.methods.curvature import survey
from symgd.methods.descent import descend
from symgd.problem import DENSE, Problem, last

_WIDTH, _WALL = symbol("#width"), symbol("#wall")
# An op of its own because it has no kink to round off, though it is made of two pieces.
EXCESS_SQUARED = Op("excess_squared", (lambda y, x: 2 * ops.RELU(x),), lambda x: ops.RELU(x) ** 2)
_PIECEWISE = {EXCESS_SQUARED, ops.SIGN, ops.FLOOR, ops.CEIL, WHERE}


def is_smooth(root: Node) -> bool:
    """Whether the formula is one piece. Then it cannot be level on one stretch and not on all."""
    nodes = [node for node in walk([root]) if not node.constant]
    return not any(node.op in _PIECEWISE or _kink(node) is not None for node in nodes)


def _kink(node: Node) -> Node | None:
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


def _soft_root(square: Node, width: Node) -> Node:
    """sqrt(square), with a parabola in place of the tip."""
    return WHERE(square < width**2, (square / width + width) / 2, ops.SQRT(square))


def _soft_size(u: Node, width: Node) -> Node:
    return WHERE(ops.ABS(u) < width, (u**2 / width + width) / 2, ops.ABS(u))


def _soft_step(u: Node, width: Node) -> Node:
    """From 0 to 1 as u passes zero."""
    t = ops.MAX(ops.MIN(u / width, 1), -1)
    return (2 + t * (3 - t**2)) / 4


def _softened(node: Node, args: tuple[Node, ...], width: Node) -> Node:
    op, a, b = node.op, args[0], args[-1]
    if op is ops.RELU:
        op, b = ops.MAX, ZERO
    if op is ops.MAX or op is ops.MIN:
        rounded = (a + b + (1 if op is ops.MAX else -1) * ((a - b) ** 2 / width + width) / 2) / 2
        return WHERE(ops.ABS(a - b) < width, rounded, op(a, b))
    if op is ops.ABS or op is ops.EVEN_POWER:
        return _soft_size(a, width) ** (ONE if op is ops.ABS else b)
    if op is LARGEST:
        return width * LOGSUMEXP(a / width, *args[1:])
    if op is ops.SIGN:
        return 2 * _soft_step(a, width) - 1
    if op is ops.HYPOT:
        return _soft_root(a**2 + b**2, width)
    return _soft_root(a, width) ** (2 * b if op is POW else ONE)


class Softening:
    """The problem with its sharp parts rounded. It is unchanged at more than a width from them."""

    def __init__(self, problem: Problem, x: Array) -> None:
        self._problem = problem
        self.resolved = True  # whether the latest path found the minimum of each version
        objective, size = problem.objective, problem.size(x)
        nodes = walk([objective.root])
        self._kinks = {node: kink for node in nodes if (kink := _kink(node)) is not None}
        self._edges = {n: found for n in nodes if n not in self._kinks and (found := margins(n))}
        if not (self._kinks or self._edges):
            return
        # Signs from the golden ratio point every which way, with no generator to seed.
        ways = size * np.sin(np.outer(np.arange(1, 5), np.arange(1, len(x) + 1) * 2.399963) + 1)
        around = [problem.clip(x + 0.1 * sign * way) for way in ways for sign in (1, -1)]
        close = (objective.value(problem.clip(x + 1e-5 * (y - x))) for y in around)
        if not any(map(math.isnan, close)):
            self._edges = {}
        parts = [*self._kinks.values(), *(m for found in self._edges.values() for m in found)]
        measure = objective.measure(parts)
        self._sizes = dict(zip(parts, _largest([measure(y) for y in around]), strict=True))
        self._height = _largest([[objective.value(y) - objective.value(x)] for y in around])[0]

    def __bool__(self) -> bool:
        return bool(self._kinks or self._edges)

    def _width(self, part: Node) -> Node:
        return self._sizes[part] * _WIDTH

    def _root(self) -> Node:
        weights: dict[Node, Node] = {}  # each condition, as a number between 0 and 1

        def weight(condition: Node) -> Node:
            return weights[condition] if condition in weights else WHERE(condition, 1, 0)

        def build(node: Node, args: tuple[Node, ...]) -> Node:
            op, same = node.op, rebuild(node, args)
            if node in self._edges:
                return self._walled(node, args)
            if op in (LESS, LESS_EQUAL) and node in self._kinks:
                weights[same] = _soft_step(args[1] - args[0], self._width(self._kinks[node]))
            elif op in (AND, OR, NOT):
                a, b = weight(args[0]), weight(args[-1])
                weights[same] = a * b if op is AND else a + b - a * b if op is OR else 1 - a
            elif op is WHERE:
                share, a, b = weight(args[0]), *args[1:]
                return WHERE(share >= 1, a, WHERE(share <= 0, b, share * a + (1 - share) * b))
            elif node in self._kinks:
                return _softened(node, args, self._width(self._kinks[node]))
            return same

        self._walls: list[Node] = []
        (root,) = rewrite([self._problem.objective.root], build)
        return root + _WALL * sum(self._walls, ZERO)

    def _walled(self, node: Node, args: tuple[Node, ...]) -> Node:
        """The op with its argument kept a width inside the domain, by a wall that starts at two."""
        inner = args[0]
        for old, margin in zip(self._edges[node], margins(rebuild(node, args)), strict=True):
            width = self._width(old)
            if not margin.free:
                self._walls.append(ops.MAX(2 - margin / width, 0) ** 2)
            upper = len(self._edges[node]) == 2 and old is self._edges[node][1]
            inner = inner + (-1 if upper else 1) * ops.MAX(width - margin, 0)
        return rebuild(node, (inner, *args[1:]))

    def path(self, x: Array, width: float) -> Iterator[Array]:
        """The minima of ever sharper versions, each followed by a guess at their limit."""
        objective = self._problem.objective.like(self._root(), {_WIDTH: width, _WALL: 0.0})
        problem, ahead, previous = replace(self._problem, objective=objective), x, None
        while width > 1e-14:
            objective.parameters.update(
                {_WIDTH: width, _WALL: 10 * self._height * math.sqrt(width)}
            )
            x = ahead if objective.value(ahead) < objective.value(x) else x
            x = last(islice(descend(problem, x), 100 if len(x) <= DENSE else 2000), x)
            if len(x) > DENSE and width > problem.tol / 20:
                self.resolved = problem.negligible(x, survey(problem, x).step)
            yield x
            if previous is not None:
                # Close to a kink, the minimum moves in a straight line as the width shrinks.
                yield problem.clip(x + (x - previous) / 9)
                ahead = problem.clip(x + (x - previous) / 10)
            previous, width = x, width / 10


def _largest(rows: Sequence[Sequence[float]]) -> list[float]:
    sizes = np.nan_to_num(np.abs(np.array(rows)), posinf=0).max(axis=0)
    return [size or 1.0 for size in sizes.tolist()]
