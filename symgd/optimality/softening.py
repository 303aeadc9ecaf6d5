"""Other kinks, and jumps: rounded off by a width that then shrinks to nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.graph import ops
from symgd.graph.indices import LARGEST, LOGSUMEXP
from symgd.graph.kinks import kink_of
from symgd.graph.nodes import (
    AND,
    LESS,
    LESS_EQUAL,
    NOT,
    ONE,
    OR,
    POW,
    WHERE,
    ZERO,
    Node,
    rebuild,
    rewrite,
    symbol,
    walk,
)
from symgd.lagrangian import Constraints
from symgd.optimality.kkt import Conditions
from symgd.problem import Problem, last, unseen
from symgd.solvers.constrained import attempts
from symgd.solvers.descent import Descent
from symgd.solvers.linalg import SMALL

_WIDTH = symbol("#width")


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
        self._kinks = {n: kink for n in walk(problem.roots) if (kink := kink_of(n)) is not None}
        self.resolved = True  # whether the latest path found the minimum of each version
        if self._kinks:
            gaps = problem.objective.values([*self._kinks.values()])
            here, beside = np.asarray(gaps(x)), np.array([*map(gaps, problem.around(x, 1e-3))])
            if (np.abs(here) > 2 * np.abs(beside - here)).all():
                self._kinks = {}  # none is near
        if self._kinks:
            measure = problem.objective.measure([*self._kinks.values()])
            sizes = _largest([measure(y) for y in problem.around(x, 0.1)])
            self._widths = {n: size * _WIDTH for n, size in zip(self._kinks, sizes, strict=True)}

    def __bool__(self) -> bool:
        return bool(self._kinks)

    def _rounded(self) -> list[Node]:
        weights: dict[Node, Node] = {}  # each condition, as a number between 0 and 1

        def weight(condition: Node) -> Node:
            return weights[condition] if condition in weights else WHERE(condition, 1, 0)

        def build(node: Node, args: tuple[Node, ...]) -> Node:
            op, same = node.op, rebuild(node, args)
            if op in (LESS, LESS_EQUAL) and node in self._kinks:
                weights[same] = _soft_step(args[1] - args[0], self._widths[node])
            elif op in (AND, OR, NOT):
                a, b = weight(args[0]), weight(args[-1])
                weights[same] = a * b if op is AND else a + b - a * b if op is OR else 1 - a
            elif op is WHERE:
                share, a, b = weight(args[0]), *args[1:]
                return WHERE(share >= 1, a, WHERE(share <= 0, b, share * a + (1 - share) * b))
            elif node in self._kinks:
                return _softened(node, args, self._widths[node])
            return same

        return rewrite(self._problem.roots, build)

    def path(self, x: Array, width: float) -> Iterator[Array]:
        """The minima of ever sharper versions, each followed by a guess at their limit."""
        (root, *excesses), ahead, previous = self._rounded(), x, None
        objective = self._problem.objective.like(root, {_WIDTH: width})
        rows = [g._replace(excess=e) for g, e in zip(self._problem.rows, excesses, strict=True)]
        constraints = Constraints(objective, rows) if rows else None
        problem = replace(self._problem, objective=objective, constraints=constraints)
        while width > 1e-14:
            objective.parameters[_WIDTH] = width
            x = ahead if objective.value(ahead) < objective.value(x) else x
            if constraints:
                x = next(attempts(problem, x, None, unseen)).x
            else:
                x = last(islice(Descent(problem, x), 100 if len(x) <= SMALL else 2000), x)
                if len(x) > SMALL and width > problem.tol / 20:
                    self.resolved = problem.negligible(x, Conditions(problem, x).step)
            yield x
            if previous is not None:
                # Close to a kink, the minimum moves in a straight line as the width shrinks.
                yield problem.clip(x + (x - previous) / 9)
                ahead = problem.clip(x + (x - previous) / 10)
            previous, width = x, width / 10


def _largest(rows: Sequence[Sequence[float]]) -> list[float]:
    sizes = np.nan_to_num(np.abs(np.array(rows)), posinf=0).max(axis=0)
    return [size or 1.0 for size in sizes.tolist()]
