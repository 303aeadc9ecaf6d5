"""Points of zero slope: where they are, and of which kind."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from symgd.arithmetic.exact import alike, exact, is_finite, meant_by
from symgd.arithmetic.floats import Array
from symgd.arithmetic.precise import context
from symgd.exercises.closed_forms import solve_apart
from symgd.exercises.features import survey, values_at, zeros
from symgd.exercises.landscape import Landscape, Vector, floats, moved
from symgd.exercises.rates import curvatures
from symgd.formula import Formula
from symgd.report import Math
from symgd.result import Status
from symgd.variables import Bounds

MOST_POINTS = 20
STARTS = 80  # of the numerical search in several variables
FINE = 400  # digits


def stationary_points(land: Landscape) -> tuple[list[tuple[Vector, list[Any]]], bool]:
    """Each point with any closed forms of its coordinates, and whether there are no others."""
    origin = [Fraction(0)] * len(land.names)
    if land.quadratic and (step := land.newton_step(origin, range(len(origin)))) is not None:
        return [(moved(origin, -1, step), [None] * len(origin))], True
    if land.quadratic:  # singular: none, or a whole line or plane, of which the nearest is shown
        hessian = np.array([floats(row) for row in land.hessian(origin)])
        rough = np.linalg.lstsq(hessian, -floats(land.slope(origin)))[0]
        x = [Fraction(value).limit_denominator(10**6) for value in rough.tolist()]
        level = not any(land.slope(x))
        return [(x, [None] * len(x))] * level, not level and not hessian.any()
    try:
        solved, complete = solve_apart(land.formula.gradient, land.formula.symbols)
    except ValueError:  # too deep for sympy
        solved, complete = [], False
    found: list[tuple[Vector, list[Any]]] = []
    for point in solved:
        x = [
            context().mpf(c["digits"]) if "." in c["digits"] else Fraction(c["digits"])
            for c in point
        ]
        forms = [c["text"] and Math(c["text"], c["latex"].__str__) for c in point]
        if _is_level(land, x) and _is_new(floats(x), found, 0):
            found.append((x, forms))
    for rough in [] if complete else _rough_points(land):
        if len(found) <= MOST_POINTS and _is_new(rough, found, 1e-7):
            sharp = land.stationary_near([*map(meant_by, rough.tolist())])
            if sharp and _is_level(land, sharp) and _is_new(floats(sharp), found, 1e-12):
                found.append((sharp, [None] * len(sharp)))
    return found, complete


def _is_new(x: Array, found: Sequence[tuple[Vector, Any]], closeness: float) -> bool:
    return not any(
        np.allclose(x, floats(other), closeness, 1e-30 * closeness) for other, _ in found
    )


def _is_level(land: Landscape, x: Vector) -> bool:
    """Whether the slope is zero at x, and is so on both sides of any kink there."""
    formula, near = land.formula, floats(x)
    if not (
        np.isfinite(near).all() and is_finite(land.value(x)) and np.isfinite(formula.fun(near))
    ):
        return False
    scale = Fraction(max(abs(near).max(), 1))

    def steepness(distance: Fraction) -> float:
        ways = [Fraction(7, 7 + 2 * k) for k in range(len(x))]
        slopes = [land.slope(moved(x, sign * distance * scale, ways)) for sign in (1, -1)]
        return float(abs(floats(slopes[0] + slopes[1])).max())

    far = steepness(Fraction(1, 10**8))
    return steepness(Fraction(1, 10**28)) <= 1e-3 * (far if far == far else 1e-12)


def _rough_points(land: Landscape) -> Iterator[Array]:
    """Where floats find the slope to be about zero, nearest the origin first."""
    from scipy.optimize import root

    formula = land.formula
    cloud = survey([formula.written], formula.inputs).cloud
    if len(land.names) == 1:
        grid = np.unique([*cloud[0][abs(cloud[0]) < 1e15], *np.linspace(-40.01, 40, 4000)])
        bend = formula.objective.hessian_nodes[0][0]
        places = [
            zeros([node], formula.inputs, np.atleast_2d, grid, 3 * MOST_POINTS)
            for node in (land.partials[0], bend)
        ]
        slopes = values_at(land.partials, formula.inputs)
        with np.errstate(all="ignore"):  # a zero of the curvature counts only where it is level
            here, beside = (abs(slopes(places[1][None] + gap)[0]) for gap in (0, 1e-3))
        found = sorted([*places[0], *places[1][here < 1e-3 * beside]], key=abs)
        yield from np.array(found)[:, None]
        return
    modest = cloud[:, abs(cloud).max(axis=0) < 1e3]
    starts = np.random.default_rng(0).permutation(modest.T)[:STARTS]
    with np.errstate(all="ignore"):
        ends = [root(formula.jac, x, jac=formula.hess) for x in [0 * starts[0], *starts]]
    level = {tuple(end.x.round(6)): end.x for end in ends if abs(end.fun).max() < 1e-7}
    yield from sorted(level.values(), key=lambda x: abs(x).max())[: 2 * MOST_POINTS]


def kind_of(land: Landscape, x: Vector, bounds: Bounds | None = None) -> str:
    """Of a level point: "minimum", "maximum", "saddle" or "inflection"."""
    bends = curvatures(land, x) if bounds is None else None
    if bends and all(abs(bend) > 1e-25 for bend in bends):
        return "minimum" if bends[0] > 0 else "maximum" if bends[-1] < 0 else "saddle"
    if is_local_minimum(land, x, bounds):
        return "minimum"
    if is_local_minimum(Landscape(Formula(-land.formula.written, land.names)), x, bounds):
        return "maximum"
    return "inflection" if len(x) == 1 else "saddle"


def is_local_minimum(land: Landscape, x: Vector, bounds: Bounds | None) -> bool:
    rational = all(isinstance(value, Fraction) for value in x)
    if _falls_beside(land, x, bounds, Fraction(1, 10**25 if rational else 10**12)):
        return False
    return len(x) == 1 or land.judge(x, bounds).status is Status.CONVERGED


def _falls_beside(land: Landscape, x: Vector, bounds: Bounds | None, reach: Fraction) -> bool:
    """Whether a tiny move along some axis goes down. This holds at kinks and bounds too."""
    fine, (low, high) = Landscape(land.formula, exact(FINE)), land.formula.box(bounds)
    here, near = fine.value(x), floats(x)
    for k, way in product(range(len(x)), (1, -1)):
        if near[k] == (high if way > 0 else low)[k]:
            continue
        shifted = sum(alike([x[k], way * reach * Fraction(abs(near[k]) or 1)], FINE))
        y = [*x[:k], shifted, *x[k + 1 :]]
        there, level = alike([fine.value(y), here], FINE)
        if abs(level - there) * 10 ** (FINE - 20) > abs(level):
            falls = there < level
        else:  # too flat for values to tell, so ask the slope, if it is more than rounding
            slope, rougher = alike([fine.slope(y)[k], land.slope(y)[k]])
            falls = there == there and way * slope < 0 and abs(slope - rougher) * 1000 < abs(slope)
        if falls:
            return True
    return False
