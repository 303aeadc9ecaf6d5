"""A formula's value, gradient and curvature in exact arithmetic."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.exact import Exact, alike, as_float, exact, is_finite, meant_by
from symgd.arithmetic.floats import Array
from symgd.arithmetic.precise import context, to_precise
from symgd.formula import Formula
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import Node
from symgd.graph.polynomials import expand
from symgd.graph.tape import Arithmetic, Tape, evaluator
from symgd.optimality.verdict import judge
from symgd.optimize import Options, pose
from symgd.problem import Outcome, Problem
from symgd.variables import Bounds, Point

MOST_VARIABLES = 50
Vector: TypeAlias = Sequence[Exact]


class Landscape:
    """A formula of a few variables, worked out exactly or in another `arithmetic`."""

    def __init__(self, formula: Formula, arithmetic: Arithmetic[Exact] | None = None) -> None:
        if not 0 < formula.layout.size <= MOST_VARIABLES:
            raise ValueError(
                f"an exercise has 1 to {MOST_VARIABLES} variables, "
                f"and {formula} has {formula.layout.size:,}"
            )
        formula.layout.require_real()
        self.formula, self.names = formula, formula.variables
        self.arithmetic = arithmetic or exact()
        self.partials = gradient(formula.written, formula.inputs)
        self.gradient = self._evaluator(self.partials)
        self._value = self._evaluator([formula.written])

    def __reduce__(self) -> tuple[Any, ...]:
        return Landscape, (self.formula,)

    def _evaluator(self, roots: Sequence[Node]) -> Callable[[Vector], list[Exact]]:
        return evaluator(Tape(self.formula.inputs, roots), self.arithmetic)

    def value(self, x: Vector) -> Exact:
        return self._value(x)[0]

    @cached_property
    def _curvature(self) -> Callable[[Vector], list[Exact]]:
        inputs = self.formula.inputs
        return self._evaluator([h for g in self.partials for h in gradient(g, inputs)])

    def hessian(self, x: Vector) -> list[list[Exact]]:
        entries, size = self._curvature(x), len(x)
        return [entries[k : k + size] for k in range(0, size * size, size)]

    @cached_property
    def quadratic(self) -> bool:
        return expand(self.formula.written, self.formula.inputs, 2) is not None

    def start(self, x0: Point) -> list[Exact]:
        """A start as the numbers that were meant. The formula must be defined there."""
        if x0 is None or (isinstance(x0, Mapping) and not x0):
            raise ValueError("give the start, x0")
        _, start, moves = pose(self.formula, x0, None, Options())
        if moves:
            raise ValueError("the start contradicts the sign that a variable is assumed to have")
        return [*map(meant_by, start.tolist())]

    def problem(self, x: Vector, bounds: Bounds | None = None) -> Problem:
        """The same formula as the float solvers see it, around x."""
        return pose(self.formula, floats(x), bounds, Options())[0]

    @np.errstate(all="ignore")
    def judge(self, x: Vector, bounds: Bounds | None = None) -> Outcome:
        return judge(self.problem(x, bounds), floats(x))

    def newton_step(self, x: Vector, free: Sequence[int]) -> list[Exact] | None:
        """H^-1 g in the free variables, and 0 in the rest. None if H is singular."""
        partials, hessian = self.gradient(x), self.hessian(x)
        step = solve([[hessian[i][j] for j in free] + [partials[i]] for i in free])
        moves = dict(zip(free, step or (), strict=False))
        return None if step is None else [moves.get(k, Fraction(0)) for k in range(len(x))]

    def stationary_near(self, start: Vector, free: Sequence[int] | None = None) -> Vector | None:
        """Where Newton's method settles, to 30 digits or exactly, with the `free` variables."""
        free = range(len(start)) if free is None else free
        mp, x, before = context(), start, None
        for _ in range(150):
            if (plain := self._plain_and_level(x, free)) is not None:
                return plain
            x = [to_precise(value, mp) for value in x]
            if (step := self.newton_step(x, free)) is None:
                return None if any(self.gradient(x)[k] for k in free) else x
            length = max((abs(to_precise(move, mp)) for move in step), default=0)
            if length <= 1e-40 * max(map(abs, x)) or length < 1e-60:
                return [value if abs(value) > 1e-55 else Fraction(0) for value in x]
            # At a flat bottom the steps shrink by a steady ratio, so they can be summed at once.
            ratio = length / before[0] if before else 0
            steady = before and 0.4 < ratio < 0.999 and abs(ratio - before[1]) < 1e-3 * (1 - ratio)
            x = moved(x, -round(1 / (1 - ratio)) if steady else -1, step)
            before = None if steady else (length, ratio)
        return None

    def _plain_and_level(self, x: Vector, free: Sequence[int]) -> Vector | None:
        """Any simple point within rounding of x at which the gradient is exactly zero."""
        near = floats(x).tolist()
        if not np.isfinite(near).all():
            return None
        plain = [Fraction(value).limit_denominator(10**5) for value in near]
        if any(abs(a - b) > 1e-13 * abs(a) + 1e-30 for a, b in zip(near, plain, strict=True)):
            return None
        partials = self.gradient(plain)
        return (
            plain if all(type(partials[k]) is Fraction and not partials[k] for k in free) else None
        )


def floats(x: Vector) -> Array:
    return np.array([as_float(value) for value in x])


def moved(x: Vector, length: Exact, direction: Vector) -> list[Exact]:
    """x + length * direction."""
    length = Fraction(length) if isinstance(length, int) else length
    triples = (alike([a, length, d]) if d else (a, 0, 0) for a, d in zip(x, direction, strict=True))
    return [a + share * d for a, share, d in triples]


def dot(a: Vector, b: Vector) -> Exact:
    values = alike([*a, *b])
    return sum(p * q for p, q in zip(values, values[len(a) :], strict=False))


def ratio(top: Exact, bottom: Exact) -> Exact:
    top, bottom = alike([top, bottom])
    return top / bottom


def solve(augmented: Sequence[Vector]) -> list[Exact] | None:
    """The solution of a linear system, by Gauss-Jordan elimination. None if it is singular."""
    size, entries = len(augmented), alike([value for row in augmented for value in row])
    if not all(map(is_finite, entries)):
        return None
    rows = [entries[k * (size + 1) : (k + 1) * (size + 1)] for k in range(size)]
    for k in range(size):
        rows[k:] = sorted(rows[k:], key=lambda row: -abs(row[k]))
        if not rows[k][k]:
            return None
        pivot = [value / rows[k][k] for value in rows[k]]
        rows = [[a - row[k] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[k] = pivot
    return [row[-1] for row in rows]
