"""The claim that one function is the derivative of another, and its test along one line."""

import math
from dataclasses import dataclass, replace

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.precise import context, precisely
from symgd.testing.differences import RATIO, SAFETY, Ladder, Slope, jump, precise_slope, roughness
from symgd.testing.samples import scales
from symgd.testing.subjects import Subject

DECISIVE = 0.01  # differences with a larger relative error confirm nothing
_DIGITS, _MORE_DIGITS = 60, 400
_CODE_ROUNDING = 1e-9  # relative; right code that is not written with care loses this much
_FARTHEST = 1000  # the widest step, in units of a coordinate or of 1


@dataclass(frozen=True)
class Comparison:
    """A claimed slope along a direction, beside the measured one."""

    point: Array
    direction: Array
    claimed: float
    measured: float
    error: float
    size: float  # what the error is to be small against
    step: float = 0.0

    @property
    def gap(self) -> float:
        return abs(self.claimed - self.measured)

    @property
    def wrong(self) -> bool:
        if not math.isfinite(self.claimed):
            return self.error <= DECISIVE * abs(self.measured)
        return self.gap > self.error

    @property
    def is_ramp(self) -> bool:
        """Whether floats measured a slope. mpmath, which reports no step, resolves any tread."""
        return bool(self.step and self.error < abs(self.measured))

    @property
    def accuracy(self) -> float:
        """The relative error to within which the claim is confirmed; inf if it is not."""
        return self.error / self.size if self.gap <= self.error and self.size else math.inf


@dataclass(frozen=True)
class Claim:
    """That `weights @ derivative` is the gradient of `weights @ function`, within the bounds."""

    function: Subject
    derivative: Subject
    low: Array
    high: Array
    weights: Array
    typical: Array  # the usual size of each entry of the derivative

    def value(self, x: Array) -> float:
        return float(self.weigh(self.function(x).ravel()))

    def gradient(self, x: Array) -> Array:
        return self.weigh(self.derivative(x).reshape(len(self.weights), -1))

    def weigh(self, rows: Array) -> Array:
        used = self.weights != 0  # a NaN in another row is no concern of this claim
        return np.asarray(self.weights[used] @ rows[used])

    def axis(self, x: Array, k: int) -> Array:
        """The direction of one variable, as long as its scale."""
        return np.where(np.arange(len(x)) == k, scales(x, self.low, self.high), 0)

    def jumps(self, x: Array, direction: Array, parts: int = 1) -> int:
        """How many `parts` of a line through `x` hold a jump. It moves what `direction` moves."""
        move = np.where(direction != 0, scales(x, self.low, self.high), 0)

        def has_jump(middle: float, reach: float) -> bool:
            def line(t: float) -> float:
                return self.value(np.clip(x + (middle + t) * move, self.low, self.high))

            size = abs(line(0.0)) + abs(line(reach) - line(-reach))
            return 1e-3 * size < jump(line, reach, 1e-3 * size) < 100 * size

        with np.errstate(all="ignore"):
            return sum(has_jump(0.9 * ((2 * k + 1) / parts - 1), 0.9 / parts) for k in range(parts))

    def compare(
        self, x: Array, direction: Array, gradient: Array | None = None
    ) -> Comparison | None:
        """Test the claim at `x`; None if no difference can be taken. `gradient` saves a call."""
        with np.errstate(all="ignore"):
            found = _Trial(
                self, x, direction, self.gradient(x) if gradient is None else gradient
            ).run()
        return found if found and math.isfinite(found.error + found.measured) else None


class _Trial:
    """A claim is called wrong only after each innocent cause of the gap has been allowed for."""

    def __init__(self, claim: Claim, x: Array, direction: Array, gradient: Array) -> None:
        self.claim, self.x, self.direction = claim, x, direction
        self.moving = moving = direction != 0
        lengths, terms = abs(direction[moving]), gradient[moving] * direction[moving]
        self.claimed, self.size = float(terms.sum()), math.hypot(*terms.tolist())
        self.epsilon = max(claim.function.epsilon, claim.derivative.epsilon)
        self.slack = 64 * self.epsilon * float(abs(terms).sum()) if np.isfinite(terms).all() else 0
        # Rounding x itself moves the value by about this many epsilons.
        self.sensitivity = float(np.nansum(abs(gradient * x)[np.isfinite(gradient)]))
        self.typical = float((abs(claim.weights) @ claim.typical)[moving] @ lengths)
        room = np.minimum(x - claim.low, claim.high - x)[moving]
        farthest = np.minimum(0.99 * room, _FARTHEST * np.maximum(abs(x[moving]), 1))
        self.reach = float(np.min(farthest / lengths, initial=1e16))
        if not self.size:  # a claim of zero is set against the other partials, or a plain 0.001
            self.size = max(1e-4 * self.sensitivity, 1e-7 * float(lengths.sum()))

    def value(self, t: float) -> float:
        return self.claim.value(self.x + t * self.direction)

    def slope(self, t: float) -> float:
        gradient = self.claim.gradient(self.x + t * self.direction)
        return float(gradient[self.moving] @ self.direction[self.moving])

    def beside(self, slope: Slope) -> Comparison:
        error = float(slope.error + self.slack + 1e-300)
        return Comparison(
            self.x, self.direction, self.claimed, float(slope.value), error, self.size, slope.step
        )

    def run(self) -> Comparison | None:
        if not self.moving.any() or self.reach < 1e-13:
            return None
        found = self.in_mpmath() if self.claim.function.tape else self.in_floats()
        if found is None or not found.wrong:
            return found
        if not math.isfinite(self.claimed):
            moderate = 1e-100 < abs(found.measured) < 1e100
            return found if moderate and not self.claim.derivative.overflows(self.x) else None
        return replace(found, error=found.error + self.excuse(found))

    def in_mpmath(self) -> Comparison:
        found = self.beside(self.precise(_DIGITS))
        return found if found.accuracy < 1e-9 else self.beside(self.precise(_MORE_DIGITS))

    def precise(self, digits: int) -> Slope:
        claim, mp = self.claim, context(digits)
        assert claim.function.tape
        evaluate, rows = precisely(claim.function.tape, digits), np.flatnonzero(claim.weights)
        pairs = list(zip(self.x.tolist(), self.direction.tolist(), strict=True))

        def line(t: object) -> object:
            values = evaluate([x + mp.mpf(d) * t if d else x for x, d in pairs])
            return mp.fsum(values[k] * float(claim.weights[k]) for k in rows)

        return precise_slope(line, mp)

    def in_floats(self) -> Comparison | None:
        epsilon = self.claim.function.epsilon
        ladder = Ladder(self.value, self.reach, epsilon * self.sensitivity, epsilon)
        slope = ladder.glance() if self.claimed else None
        if slope and (found := self.beside(slope)).accuracy < min(100 * math.sqrt(epsilon), 3e-3):
            return found
        # A tall jump is part of the function, not of its rounding.
        span = self.typical * max(1, self.reach / _FARTHEST)
        share = max(1e-3, 100 * math.sqrt(epsilon))
        tallest = max(share * max(abs(ladder.line(0.0)), span), 1000 * epsilon)
        for _ in range(4):
            if (slope := ladder.climb(tallest)) is None:
                return None
            found = self.beside(slope)
            if not found.wrong or not math.isfinite(self.claimed):
                return found
            height = jump(ladder.line, slope.widest, 1e-3 * found.gap * slope.step)
            if height <= ladder.noise:
                return found
            if height > tallest:  # though away from plain numbers, rounding makes tall ones too
                return found if (abs(np.log10(abs(self.x[self.moving]))) <= 0.5).all() else None
            ladder.noise = height
        return None

    def excuse(self, found: Comparison) -> float:
        """How much of the gap may be rounding in the claim, or detail too fine for the steps."""
        excuse = 64 * self.epsilon * self.typical
        near = min(self.reach / RATIO**3, 16 * self.epsilon)
        beside = np.array([self.slope(-near), self.slope(near)])
        # A claim that is off at this one point, and right on both sides, is no fine detail.
        is_lone = (abs(beside - found.measured) < 1e-6 * min(found.gap, abs(found.measured))).all()
        if found.step and not is_lone:
            excuse += sum(roughness(self.slope, share * found.step) for share in (1, 0.71))
        if tape := self.claim.derivative.tape:
            values = np.array([float(v) for v in precisely(tape, _MORE_DIGITS)(self.x.tolist())])
            gradient = self.claim.weigh(values.reshape(len(self.claim.weights), -1))
            lost = abs(gradient[self.moving] @ self.direction[self.moving] - self.claimed)
            return float(excuse + (2 * lost if math.isfinite(lost) else 0))
        shifted = float(np.ptp(beside))
        steps = jump(self.slope, min(self.reach, 0.01), 0.01 * found.gap)
        if not found.step:  # mpmath sees slopes that are lost in the rounding of f, and of its code
            excuse += 64 * self.epsilon * abs(self.value(0.0))
        return excuse + _CODE_ROUNDING * self.size + SAFETY * (shifted + steps)
