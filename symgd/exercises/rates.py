"""The learning rates at which gradient descent converges."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from symgd.arithmetic.exact import Exact, alike, meant_by
from symgd.arithmetic.floats import Array
from symgd.arithmetic.precise import DIGITS
from symgd.exercises.features import values_at
from symgd.exercises.landscape import Landscape, Vector, dot, floats, moved, ratio
from symgd.exercises.sites import MOST_IN_FULL, Gauge, Site
from symgd.graph.derivatives import gradient
from symgd.graph.nodes import ONE, Node, number, symbol
from symgd.methods.equations import equation
from symgd.optimize import minimize
from symgd.report import Math

TRIAL_STEPS = 1000
CANCELLED = Fraction(1, 10 ** (DIGITS - 20))  # a sum this far below its terms is rounding noise


@dataclass(frozen=True)
class Rates:
    """Near a minimum, every rate below `limit` converges, and `best` does so soonest.

    >>> Rates.of([Fraction(2), Fraction(8)])
    Rates(limit=Fraction(1, 4), best=Fraction(1, 5))
    """

    limit: Exact
    best: Exact | None

    @classmethod
    def of(cls, bends: list[Exact] | None) -> "Rates | None":
        if not bends or bends[0] < 0 or not bends[-1] > 0:
            return None
        least, most = alike([bends[0], bends[-1]])
        return cls(2 / most, 2 / (least + most) if least else None)


def limit_from(land: Landscape, start: Vector) -> Exact | None:
    """The rate below which descent from `start` converges; None if it reaches no minimum.

    For a quadratic it is exact. Otherwise rates are tried, and it is inf if none fails.
    """
    result = minimize(land.formula, floats(start), history=False, progress=False)
    if not result.success:
        return None
    if land.quadratic:
        rates = Rates.of(Site(Gauge(land), start).curvatures)
        return rates.limit if rates else math.inf
    steepest = abs(floats(land.gradient(start))).max()
    beside = [land.formula.jac(result.x + way * 1e-9 * (abs(result.x) + 1e-9)) for way in (1, -1)]
    if not np.abs(beside).max() < 1e-3 * steepest < math.inf:  # no fixed rate settles on a kink
        return None
    natural = max(abs(result.x - floats(start)).max(), 1e-12) / steepest
    tried = natural * np.geomspace(1e-6, 1e4, 200)
    for _ in range(2):
        failed = np.flatnonzero(np.logical_not(_converges(land, floats(start), tried)))
        if not len(failed) or not failed[0]:
            return None if len(failed) else math.inf
        tried = np.linspace(tried[failed[0] - 1], tried[failed[0]], 200)
    limit = meant_by(float(f"{tried[0]:.3g}"))
    # Just past the limit at the minimum, the swings grow too slowly for a trial to show it.
    bottom = land.stationary_near(result.x.tolist()) or [*map(meant_by, result.x.tolist())]
    near = Rates.of(Site.polished(Gauge(land), bottom).curvatures)
    return near.limit if near and 0.99 < float(limit) / float(near.limit) < 1.02 else limit


@np.errstate(all="ignore")
def _converges(land: Landscape, start: Array, rates: Array) -> Array:
    """For each rate, whether the run has come to rest, or is still going steadily downhill."""
    formula = land.formula
    gradients = values_at(gradient(formula.stable, formula.inputs), formula.inputs)
    x = np.repeat(start[:, None], len(rates), axis=1)
    first = before = now = gradients(x)
    for _ in range(TRIAL_STEPS):
        x = x - rates * now
        before, now = now, gradients(x)
    size = abs(now).max(axis=0)
    at_rest, onward = size <= 1e-9 * abs(first).max(), (before * now).sum(axis=0) > 0
    swing = abs(gradients(x - rates * now)).max(axis=0) / abs(before).max(axis=0)
    values = values_at([formula.stable], formula.inputs)
    lower = values(x)[0] <= values(start[:, None])[0]
    return np.asarray(lower & np.isfinite(size) & (at_rest | onward | (swing < 1 - 1e-4)))


def round_rate(ceiling: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is below `ceiling`."""
    power = math.floor(math.log10(ceiling))
    choices = (float(f"{digit}e{p}") for p in (power, power - 1) for digit in (5, 2, 1))
    return next(rate for rate in choices if rate < ceiling * (1 - 1e-9))


def kth_iterate(land: Landscape, centre: Vector, bends: Vector, start: Vector | None) -> list[Math]:
    """Gradient descent on a quadratic, after k steps: each eigenvalue's share decays on its own."""
    if len(centre) > MOST_IN_FULL:
        return []
    hessian, bends = land.hessian(centre), list(dict.fromkeys(bends))

    def share(vector: Vector, bend: Exact) -> Vector:  # by Sylvester's formula
        for other in (other for other in bends if other is not bend):
            pairs = zip(hessian, vector, strict=True)
            image = [_clean_dot([*row, -other], [*vector, own]) for row, own in pairs]
            vector = [ratio(value, moved([bend], -1, [other])[0]) for value in image]
        return vector

    if start is None:
        pairs = enumerate(zip(land.names, centre, strict=True))
        gaps = [
            (
                [Fraction(j == k) for j in range(len(centre))],
                _plus(symbol(f"{name}_0"), -_short(value).data, ONE),
            )
            for k, (name, value) in pairs
        ]
    else:
        gaps = [(moved(start, -1, centre), ONE)]
    totals = [*map(_short, centre)]
    for bend in bends:
        decay = _plus(ONE, -_short(bend).data, symbol("lr")) ** symbol("k")
        for vector, gap in gaps:
            parts = zip(totals, share(vector, bend), strict=True)
            totals = [_plus(total, _short(part).data, gap * decay) for total, part in parts]
    return [equation(f"{n}_k", total) for n, total in zip(land.names, totals, strict=True)]


def _clean_dot(a: Vector, b: Vector) -> Exact:
    total, size = dot(a, b), dot([*map(abs, a)], [*map(abs, b)])
    noise = not isinstance(total, Fraction) and abs(total) < dot([size], [CANCELLED])
    return Fraction(0) if noise else total


def _plus(total: Node, weight: Fraction, term: Node) -> Node:
    return total - number(-weight) * term if weight < 0 else total + number(weight) * term


def _short(value: Exact) -> Node:
    return number(value if isinstance(value, Fraction) else float(f"{float(value):.8g}"))
