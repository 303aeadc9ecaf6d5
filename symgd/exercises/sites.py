"""A point known to so many digits, and what a formula is there, with no rounding noise for 0.

Every number is worked out twice, the second time from a shaken point and with shaken arithmetic.
A true value, however small, stays as it is. Noise grows with the shaking, and so stands for 0.
"""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from operator import sub
from typing import Any

import numpy as np

from symgd.arithmetic.exact import Exact, exact, is_finite, meant_by, shaken
from symgd.arithmetic.precise import DIGITS, context, to_precise
from symgd.exercises.landscape import Landscape, Vector, floats, solve
from symgd.graph.nodes import Op
from symgd.graph.tape import Arithmetic
from symgd.report import Math

FINE = 400  # digits of the arithmetic: enough to see the least float beside 1
SHARP = FINE - 20  # digits trusted after rounding
ROUGH = 20  # digits trusted where Newton's method was slow to settle
NOISY = 1000  # a value that shaking multiplies by this is noise
MOST_IN_FULL = 6  # variables; with more, fine eigenvalues are slow, and floats are tried first
WORST_CONDITION = 1e6  # of a Hessian whose eigenvalues floats give to every digit shown


class Gauge:
    """A formula in fine arithmetic: steady, shaken, and both in step with noise taken out."""

    def __init__(self, land: Landscape) -> None:
        steady = exact(FINE)
        unsteady = shaken(steady, context(FINE).mpf(10) ** -SHARP, seed=0)
        self.land = land
        self.steady, self.unsteady, self.paired = (
            Landscape(land.formula, arithmetic)
            for arithmetic in (steady, unsteady, _paired(steady, unsteady))
        )


def _paired(steady: Arithmetic[Exact], unsteady: Arithmetic[Exact]) -> Arithmetic[Any]:
    """Noise is 0 at each step, so that 1/(x^2 - 2) is undefined at sqrt(2), not merely large."""

    def function(op: Op) -> Callable[..., tuple[Exact, Exact]] | None:
        first, second = steady.function(op), unsteady.function(op)
        if first is None or second is None:
            return None

        def apply(*pairs: tuple[Exact, Exact]) -> tuple[Exact, Exact]:
            value = first(*(pair[0] for pair in pairs))
            if isinstance(value, bool | np.bool_ | Fraction):
                return value, value
            twin = to_precise(second(*(pair[1] for pair in pairs)), context(FINE))
            if not is_finite(value) or abs(value) > NOISY * abs(twin):  # a pole
                return context(FINE).nan, context(FINE).nan
            return (value, twin) if _denoised(value, twin) else (Fraction(0), Fraction(0))

        return apply

    return Arithmetic(lambda value: (value, value), function)


def _denoised(value: Exact, twin: Exact) -> Exact:
    value, twin = (to_precise(number, context(FINE)) for number in (value, twin))
    return 0 * value if abs(twin) > NOISY * abs(value) else value


def shortened(value: Exact) -> Exact:
    """At the precision that the exercises work in."""
    return value if isinstance(value, Fraction) else to_precise(value, context())


@dataclass
class Site:
    """Each coordinate is a fraction, or is right to well over `digits` digits.

    >>> from symgd import Formula
    >>> gauge = Gauge(Landscape(Formula("1e-70 + x^2 - 2 + sin(y)")))
    >>> float(Site(gauge, [context(FINE).sqrt(2), +context(FINE).pi]).value)
    1e-70
    """

    gauge: Gauge
    x: Vector
    digits: int = SHARP
    forms: Mapping[int, Math] = field(default_factory=dict)  # closed forms, by coordinate

    @classmethod
    def polished(cls, gauge: Gauge, rough: Vector) -> "Site":
        """At a point from `Landscape.stationary_near`, with what digits more steps add."""
        mp, x = context(FINE), rough
        size = max(abs(to_precise(value, mp)) for value in rough)
        doubt, noise = (max(size, mp.one) / 10**digits for digits in (ROUGH, SHARP))
        for _ in range(2 * FINE // DIGITS):  # a step is solved for, and so gains, DIGITS digits
            step = gauge.steady.newton_step(x, range(len(x)))
            if step is None or all(isinstance(move, Fraction) and not move for move in step):
                break
            length = max(abs(to_precise(move, mp)) for move in step)
            if length > doubt:
                break
            x = [to_precise(a, mp) - to_precise(b, mp) for a, b in zip(x, step, strict=True)]
            if length * NOISY**2 <= noise:
                return cls(gauge, _rounded(x, noise))
        if all(isinstance(value, Fraction) for value in rough):
            return cls(gauge, rough)
        return cls(gauge, _rounded(rough, size / 10**ROUGH), ROUGH)

    @cached_property
    def precise(self) -> list[Any]:
        return [to_precise(value, context(FINE)) for value in self.x]

    @cached_property
    def _shaken(self) -> list[Exact]:
        rng, size = random.Random(1), context(FINE).mpf(10) ** -self.digits
        return [
            value if isinstance(value, Fraction) else near * (1 + size * rng.uniform(0.5, 1))
            for value, near in zip(self.x, self.precise, strict=True)
        ]

    @property
    def _pairs(self) -> list[tuple[Exact, Exact]]:
        return list(zip(self.x, self._shaken, strict=True))

    def is_at(self, other: "Site") -> bool:
        scale, pairs = (
            10 ** min(self.digits, other.digits),
            zip(self.precise, other.precise, strict=True),
        )
        return all(abs(a - b) * scale <= abs(a) for a, b in pairs)

    @cached_property
    def value(self) -> Exact:
        return self.gauge.paired.value(self._pairs)[0]

    @property
    def gradient(self) -> list[Exact]:
        return [value for value, _ in self.gauge.paired.gradient(self._pairs)]

    @cached_property
    def curvatures(self) -> list[Exact] | None:
        """The Hessian's eigenvalues from the least up, exact where they are short fractions."""
        mp, pairs = context(FINE), self.gauge.paired.hessian(self._pairs)
        hessian = [[value for value, _ in row] for row in pairs]
        if not all(is_finite(value) for row in hessian for value in row):
            return None
        if not any(value for i, row in enumerate(hessian) for value in row[:i]):
            bends = sorted(
                (row[i] for i, row in enumerate(hessian)), key=lambda h: to_precise(h, mp)
            )
            return [*map(shortened, bends)]
        matrix = np.array([floats(row) for row in hessian])
        if len(matrix) > MOST_IN_FULL and np.isfinite(matrix).all():
            rough = np.linalg.eigvalsh(matrix)
            if abs(rough).min() > abs(rough).max() / WORST_CONDITION:
                return [_sharpened(meant_by(bend), hessian) for bend in rough.tolist()]
        steady, unsteady = (
            mp.matrix([[to_precise(pair[k], mp) for pair in row] for row in pairs]) for k in (0, 1)
        )
        # No eigenvalue moves by more than the matrix does (Weyl's inequality).
        noise = mp.mnorm(steady - unsteady) + mp.mnorm(steady) / 10**SHARP
        bends = _rounded(mp.eigsy(steady, eigvals_only=True), noise)
        return [_sharpened(shortened(bend), hessian) for bend in bends]

    def beside(self, offset: Vector) -> list[Any]:
        """The point moved by `offset`, in units of `scales`."""
        return self._moved(self.precise, offset)

    @cached_property
    def scales(self) -> list[Any]:
        return [abs(value) or context(FINE).one for value in self.precise]

    def _moved(self, x: Vector, offset: Vector) -> list[Any]:
        triples = zip(x, self.scales, offset, strict=True)
        return [to_precise(a, context(FINE)) + scale * move for a, scale, move in triples]

    def rise(self, offset: Vector) -> Any:
        """How much higher the formula is `beside` the point."""
        return _denoised(*map(sub, self._heights(offset), self._level))

    @cached_property
    def _level(self) -> list[Any]:
        return self._heights([0] * len(self.x))

    def _heights(self, offset: Vector) -> list[Any]:
        twin = self.gauge.unsteady.value(self._moved(self._shaken, offset))
        value = self.gauge.steady.value(self.beside(offset))
        return [to_precise(height, context(FINE)) for height in (value, twin)]

    def gradient_beside(self, offset: Vector) -> list[Any]:
        twins = self.gauge.unsteady.gradient(self._moved(self._shaken, offset))
        return [*map(_denoised, self.gauge.steady.gradient(self.beside(offset)), twins)]


def _rounded(values: Vector, noise: Exact) -> list[Exact]:
    return [v if isinstance(v, Fraction) or abs(v) > noise else Fraction(0) for v in values]


def _sharpened(bend: Exact, hessian: list[list[Exact]]) -> Exact:
    """A nearby short fraction, if that is exactly an eigenvalue."""
    near = float(bend)
    if not (np.isfinite(near) and all(isinstance(h, Fraction) for row in hessian for h in row)):
        return bend
    plain = Fraction(near).limit_denominator(1000)
    if not plain or abs(plain - near) > np.finfo(float).resolution * WORST_CONDITION * abs(near):
        return bend
    shifted = ([h - plain * (i == j) for j, h in enumerate(row)] for i, row in enumerate(hessian))
    return plain if solve([[*row, plain] for row in shifted]) is None else bend
