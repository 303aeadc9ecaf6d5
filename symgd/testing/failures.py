"""From one failed comparison to a verdict: the component, the simplest point, and any pattern."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.report import Fields, show_number
from symgd.testing.claims import DECISIVE, Claim, Comparison
from symgd.variables import Layout
from symgd.verdict import Verdict

_FEW = 6  # variables; more are simplified all at once, not one by one
_PLAIN = (1.0, 2.0, -1.0, -2.0, 3.0, 0.5, -0.5, 5.0, -5.0, 10.0, -10.0)


@dataclass(frozen=True)
class Failure:
    """One entry of a derivative that is wrong at a point."""

    claim: Claim  # about one row
    column: int
    comparison: Comparison

    @property
    def row(self) -> int:
        return int(np.flatnonzero(self.claim.weights)[0])

    def at(self, x: Array) -> Comparison | None:
        """The comparison for the same entry at another point."""
        return self.claim.compare(x, self.claim.axis(x, self.column))

    def moved(self, x: Array) -> "Failure | None":
        """The same kind of failure at `x`, if it shows there."""
        found = self.at(x) if ((self.claim.low <= x) & (x <= self.claim.high)).all() else None
        if not found or not found.wrong:
            return None
        alike = math.isfinite(found.claimed) == math.isfinite(self.comparison.claimed)
        return replace(self, comparison=found) if alike else None


def isolate(claim: Claim, found: Comparison) -> Failure | None:
    """Narrow a failure along a direction, or in a blend of rows, to one entry, by halving."""
    while True:
        rows, columns = np.flatnonzero(claim.weights), np.flatnonzero(found.direction)
        if len(columns) > 1:
            trials = [(claim, half) for half in _halves(found.direction)]
        elif len(rows) > 1:
            trials = [(replace(claim, weights=w), found.direction) for w in _halves(claim.weights)]
        else:
            return Failure(claim, int(columns[0]), found)
        for claim, direction in trials:
            if (narrower := claim.compare(found.point, direction)) and narrower.wrong:
                found = narrower
                break
        else:
            return None


def _halves(vector: Array) -> list[Array]:
    used = np.flatnonzero(vector)
    first = np.arange(len(vector)) < used[len(used) // 2]
    return [vector * first, vector * ~first]


def simplify(failure: Failure, nearby: bool) -> Failure:
    """The same failure at rounder numbers; at plain ones such as 1 and 2 unless `nearby`."""
    n = len(failure.comparison.point)
    groups = np.eye(n, dtype=bool) if n <= _FEW else np.ones((1, n), bool)
    for group in groups:
        x = failure.comparison.point
        for values in _simpler(x, (0 if nearby else len(_PLAIN) if n <= _FEW else 2)):
            if moved := failure.moved(np.where(group, values, x)):
                failure = moved
                break
    return failure


def _simpler(x: Array, plain: int) -> Iterator[Array | float]:
    yield from _PLAIN[:plain]
    for digits in (1, 2, 3, 5) if plain else (2, 3, 5):
        yield np.array([float(f"{value:.{digits}g}") for value in x.tolist()])


def explain(failure: Failure, points: Sequence[Array], layout: Layout) -> Verdict:
    """The verdict on a failure. `points` are where to look for a pattern."""
    found, role = failure.comparison, failure.claim.derivative.role
    claimed, measured, error = _per_unit(found)
    name = layout.name(failure.column)
    if role == "gradient":
        entry = f"the gradient's component for {name}"
    else:
        entry = f"the Hessian's entry for ({layout.name(failure.row)}, {name})"
    kind, remark = _pattern(failure, points, layout)
    digits = 8 if not math.isfinite(claimed) else _digits_apart(claimed, measured)
    yours, true = show_number(claimed, digits), _show_measured(measured, error, digits)
    return Verdict(
        False,
        f"{entry} is {yours} at {layout.show(found.point, 12)}, but differences give {true}"
        + (f": {remark}" if remark else ""),
        expected=measured,
        counterexample=dict(zip(layout.names, found.point.tolist(), strict=True)),
        mistakes=(kind,) if kind else (),
        details=[Fields([("claimed", yours), ("measured", f"{true} +- {error:.1g}")])],
    )


def _digits_apart(a: float, b: float) -> int:
    return max(8, 3 - math.floor(math.log10(abs(a - b) / max(abs(a), abs(b)))))


def _show_measured(value: float, error: float, digits: int) -> str:
    """Without the digits that the error leaves unknown."""
    if abs(value) <= error:
        return "0"
    known = math.ceil(math.log10(abs(value)) - math.log10(error)) if error else digits
    return show_number(float(f"{value:.{max(2, min(digits, known))}g}"), digits)


def _per_unit(found: Comparison) -> tuple[float, float, float]:
    length = float(found.direction.sum())
    return found.claimed / length, found.measured / length, found.error / abs(length)


def _pattern(failure: Failure, points: Sequence[Array], layout: Layout) -> tuple[str, str]:
    """What the wrong entry and the true one have in common at several points."""
    if not math.isfinite(failure.comparison.claimed):
        raised = failure.claim.derivative.raised
        return "not_finite", f"yours raised {raised}" if raised else "f is smooth there"
    others = [found for x in points[:5] if (found := failure.at(x))]
    seen = [failure.comparison]
    seen += [c for c in others if c.error < DECISIVE * max(c.size, abs(c.measured))]
    claimed, true, error = np.array([_per_unit(found) for found in seen]).T
    if len(seen) < 3 or not np.isfinite(claimed).all():
        return "", ""
    error = error + 1e-12 * (abs(claimed) + abs(true))
    if not claimed.any():
        return "missing", "yours is 0 everywhere"
    if (abs(claimed + true) <= error).all():
        return "sign", "yours is -1 times the true one"
    rows = np.array([failure.claim.gradient(found.point) for found in seen])
    matching = (abs(rows - true[:, None]) <= error[:, None]).all(axis=0) & (abs(true) > error).any()
    for k in np.flatnonzero(matching)[:1]:
        return "swapped", f"components swapped, as the true one is yours for {layout.name(int(k))}"
    if (abs(true) > error).any():
        best = int(np.argmax(abs(true) / error))
        ratio, blur = claimed[best] / true[best], error[best] / abs(true[best])
        if (abs(claimed - ratio * true) <= abs(ratio) * (error + blur * abs(true))).all():
            shown = _show_measured(ratio, abs(ratio) * blur, _digits_apart(ratio, 1))
            return "factor", f"yours is {shown} times the true one"
    best = int(error.argmin())
    offset = claimed[best] - true[best]
    if (abs(claimed - true - offset) <= error + error[best]).all():
        way = "more" if offset > 0 else "less"
        return "offset", f"yours is {_show_measured(abs(offset), error[best], 8)} {way} everywhere"
    return "", ""
