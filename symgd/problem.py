"""What every method is given, and what it finds."""

import re
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from symgd.arithmetic.floats import Array
from symgd.function import Function
from symgd.result import Status
from symgd.variables import Layout

Mask: TypeAlias = NDArray[np.bool_]

TOLERANCE = 1e-6
HORIZON = 1e150  # no variable is followed past this, where squares are about to overflow
DENSE = 200  # variables; past this, no Hessian is formed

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
    """Minimize `objective` in a box. It is the user's formula up to its sign and a constant."""

    objective: Function
    layout: Layout
    low: Array
    high: Array
    unit: Array  # for each variable, the size to reckon with where it is near zero
    tol: float = TOLERANCE
    maximizing: bool = False

    @cached_property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.low).any() or np.isfinite(self.high).any())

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

    def say(self, template: str, **values: Any) -> str:
        """A message that is written for minimizing, turned round if need be."""
        if self.maximizing:
            template = re.sub(r"\w+", lambda word: _OPPOSITES.get(word[0], word[0]), template)
        return template.format(**values)


def allowance(x: Array, unit: Array, tol: float) -> Array:
    # A large variable may hold fine detail, as in (x - 1e9)^2, so it gets three more digits.
    return tol * (unit + 1e-3 * np.abs(x))


def unit_for(start: Array) -> Array:
    """A small start says that a variable is small. A large one may just be far off."""
    return np.where(start == 0, 1.0, np.clip(np.abs(start), 1e-280, 1.0))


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


# A search yields each iterate, so that one driver can count, record and stop them all.
Search: TypeAlias = Generator[Array, None, Outcome]


def finish(search: Search) -> Outcome:
    try:
        while True:
            next(search)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


def last(iterates: Iterable[Array], start: Array) -> Array:
    for start in iterates:  # noqa: B007
        pass
    return start
