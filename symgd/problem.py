"""What every method is given, and what it finds."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.floats import EPSILON, Array
from symgd.function import Function
from symgd.graph.kinks import is_smooth
from symgd.graph.nodes import Node
from symgd.lagrangian import Constraints, Mask, Rows
from symgd.result import Status
from symgd.variables import Layout

TOLERANCE = 1e-6
HORIZON = 1e150  # no variable is followed past this, where squares are about to overflow

_OPPOSITES = {
    "minimum": "maximum",
    "lower": "higher",
    "lowest": "highest",
    "falls": "rises",
    "falling": "rising",
    "fell": "rose",
    "down": "up",
    "convex": "concave",
}
_OPPOSITES |= {b: a for a, b in _OPPOSITES.items()}


@dataclass(frozen=True)
class Problem:
    """Minimize `objective`, which is the user's formula up to its sign and a constant."""

    objective: Function
    layout: Layout
    low: Array
    high: Array
    unit: Array  # for each variable, the size to reckon with where it is near zero
    tol: float = TOLERANCE
    maximizing: bool = False
    constraints: Constraints | None = None
    original: Callable[[Array], Array] = np.asarray  # the user's variables, where these are others

    @cached_property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

    @property
    def rows(self) -> Sequence[Rows]:
        return self.constraints.groups if self.constraints else ()

    @property
    def roots(self) -> tuple[Node, ...]:
        """The objective, and then the excess of each constraint."""
        return self.objective.root, *(group.excess for group in self.rows)

    @cached_property
    def smooth(self) -> bool:
        return is_smooth(*self.roots)

    def clip(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, self.low), self.high) if self.bounded else x

    def size(self, x: Array) -> Array:
        return np.maximum(np.abs(x), self.unit)

    def distance(self, x: Array, step: Array) -> float:
        """The length of a step from x, relative to the size of each variable."""
        return float((np.abs(step) / self.size(x)).max())

    def allowance(self, x: Array) -> Array:
        """How far each variable may be from a minimum, and count as there."""
        return allowance(x, self.unit, self.tol)

    def negligible(self, x: Array, step: Array) -> bool:
        return bool((np.abs(step) <= self.allowance(x)).all())

    def held(self, x: Array, gradient: Array) -> Mask:
        """Which variables sit on a bound that the gradient presses them against."""
        pressed = ((x <= self.low) & (gradient > 0)) | ((x >= self.high) & (gradient < 0))
        return np.asarray(pressed | (self.low == self.high))

    def room(self, x: Array, way: Array) -> Array:
        """How far each variable can go that way."""
        return np.where(way > 0, self.high - x, x - self.low)

    def inside(self, x: Array) -> Array:
        """x moved off its bounds by next to nothing, for where a derivative is infinite on one."""
        speck = np.maximum(1e-60 * self.unit, EPSILON * np.abs(x))
        return self.clip(x + speck * (1.0 * (x <= self.low) - (x >= self.high)))

    def around(self, x: Array, distance: float) -> list[Array]:
        """Some points every which way from x. The golden angle needs no generator to seed."""
        turns = np.outer(np.arange(1, 5), np.arange(1, len(x) + 1) * 2.399963)
        ways = distance * self.size(x) * np.sin(turns + 1)
        return [self.clip(x + sign * way) for way in ways for sign in (1, -1)]

    def say(self, template: str, **values: Any) -> str:
        """A message that is written for minimizing, turned round if need be."""
        if self.maximizing:
            template = re.sub(r"\w+", lambda word: _OPPOSITES.get(word[0], word[0]), template)
        return template.format(**values)


def allowance(x: Array, unit: Array, tol: float) -> Array:
    # A large variable may hold fine detail, as in (x - 1e9)^2, so it gets three more digits.
    return tol * (unit + 1e-3 * np.abs(x))


def unit_for(start: Array, layout: Layout) -> Array:
    """A small start says that a variable is small. A large one may just be far off.

    The elements of an array share a unit, since a smooth start passes through zero by chance.
    """
    sizes = np.abs(start)
    for name in layout.arrays:
        place = layout.place(name)
        sizes[..., place] = sizes[..., place].max(axis=-1, keepdims=True)
    return np.where(sizes == 0, 1.0, np.clip(sizes, 1e-280, 1.0))


@dataclass(frozen=True)
class Outcome:
    x: Array
    status: Status
    message: str
    method: str = ""
    multipliers: Array | None = None  # of each constraint's excess, in the Lagrangian
    proved: bool = False
    bound: float | None = None  # no point is lower
    minimizers: Sequence[Array] = ()
    notes: Sequence[str] = ()


# A solver shows each iterate to one of these, so that one driver can count, record and stop them.
Visit: TypeAlias = Callable[[Array], object]


class Stop(Exception):
    """Raised by a `Visit` to end the search."""


def unseen(x: Array) -> None:
    """The `Visit` of a search that is off the record."""


def last(iterates: Iterable[Array], start: Array) -> Array:
    for start in iterates:  # noqa: B007
        pass
    return start
