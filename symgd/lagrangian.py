"""Constraints as numbers, a row for each element, and the derivatives of their Lagrangian."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symgd.arithmetic.floats import Array
from symgd.arithmetic.jacobians import Jacobian
from symgd.arithmetic.patterns import sums
from symgd.function import Function
from symgd.graph.indices import TOTAL, Axes, count, reduced, total
from symgd.graph.nodes import ZERO, Node, walk
from symgd.graph.structure import degree, dependents, terms

Mask: TypeAlias = NDArray[np.bool_]


class Rows(NamedTuple):
    """For each element over the `axes`, `excess` is at most 0, or exactly 0 for an equality."""

    excess: Node
    axes: Axes = ()
    equality: bool = False


class Constraints:
    """The Lagrangian is the objective plus each excess times its multiplier."""

    def __init__(self, objective: Function, groups: Sequence[Rows]) -> None:
        self.objective, self.groups = objective, groups
        self._nodes, self._axes = [g.excess for g in groups], [g.axes for g in groups]
        self.lengths = [*map(count, self._axes)]
        self.equal: Mask = np.repeat([group.equality for group in groups], self.lengths)
        self.jacobian = objective.jacobian(self._nodes, self._axes)
        self.values = _remembering(lambda x: np.asarray(self.jacobian.values(x), float))
        self.entries = _remembering(lambda x: self.jacobian.pattern.values(x))

    def __len__(self) -> int:
        return len(self.equal)

    @cached_property
    def hessian(self) -> Jacobian:
        """It takes x, then the objective's weight, then the multipliers, as one vector."""
        nodes, axes = [self.objective.root, *self._nodes], [(), *self._axes]
        return self.objective.jacobian(nodes, axes).weighted_hessian

    @cached_property
    def are_linear(self) -> bool:
        return all(degree(node, self.objective.inputs) <= 1 for node in self._nodes)

    @cached_property
    def sizes(self) -> Callable[[Array], Array]:
        """The function that gives, for each row, the sum of the sizes of its terms."""
        run = self.objective.values([*map(_size_of_terms, self._nodes)], self._axes)
        return _remembering(lambda x: np.nan_to_num(run(x), posinf=0))

    @cached_property
    def homogeneous(self) -> Mask:
        """Which rows have no constant term."""
        objective, moving = self.objective, dependents(walk(self._nodes), self.objective.inputs)
        parts = ([abs(t) for _, t in terms(node) if t not in moving] for node in self._nodes)
        sizes = objective.values([sum(some, ZERO) for some in parts], self._axes)
        return np.equal(sizes(np.ones(objective.size)), 0)  # type: ignore[no-any-return]

    def misses(self, x: Array) -> Array:
        values = self.values(x)
        return np.fmin(np.where(self.equal, np.abs(values), np.maximum(values, 0)), np.inf)

    def pull(self, entries: Array, multipliers: Array) -> Array:
        """The multipliers times the Jacobian. A row without one counts for nothing, even if NaN."""
        rows, columns, _ = self.jacobian.pattern
        weights = multipliers[rows]
        return sums(columns, np.where(weights, entries * weights, 0), self.objective.size)

    def change(self, entries: Array, step: Array) -> Array:
        """The Jacobian times a step."""
        rows, columns, _ = self.jacobian.pattern
        moves = step[columns]
        return sums(rows, np.where(moves, entries * moves, 0), len(self))

    def each(self, values: Any) -> list[Any]:
        """Values for the rows, by group."""
        return np.split(values, np.cumsum(self.lengths[:-1]))


def _remembering(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Most questions are about the same point as the one before."""
    latest: tuple[bytes, Any] = b"", None

    def remembered(x: Array) -> Array:
        nonlocal latest
        if latest[0] != (key := x.tobytes()):
            latest = key, function(x)
        return latest[1]  # type: ignore[no-any-return]

    return remembered


def _size_of_terms(root: Node) -> Node:
    def size(term: Node) -> Node:
        return total(_size_of_terms(term.args[0]), reduced(term)) if term.op is TOTAL else abs(term)

    return sum((abs(weight) * size(term) for weight, term in terms(root)), ZERO)
