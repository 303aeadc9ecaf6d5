"""Points of zero gradient: where they are, and of which kind."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, product

import numpy as np

from symgd.arithmetic.exact import alike, exact, is_finite, meant_by
from symgd.arithmetic.floats import Array
from symgd.arithmetic.precise import context
from symgd.assumptions import assumption_for
from symgd.exercises import display
from symgd.exercises.closed_forms import Coordinate, solve_apart
from symgd.exercises.degenerate import MOST_VARIABLES, is_extremum
from symgd.exercises.features import survey, values_at, zeros
from symgd.exercises.landscape import Landscape, Vector, floats
from symgd.exercises.sites import FINE, Gauge, Site
from symgd.formula import Formula
from symgd.graph import ops
from symgd.graph.nodes import walk
from symgd.report import Math
from symgd.result import Status
from symgd.variables import Bounds

MOST_POINTS = 20
JUMPS = (ops.SIGN, ops.FLOOR, ops.CEIL, ops.ATAN2, ops.ACOT)
STARTS = 80  # of the numerical search in several variables
PLACES = 6  # decimals; ends of that search that agree to these are one


def stationary_points(land: Landscape) -> tuple[list[Site], bool]:
    """Up to `MOST_POINTS` points, and whether there are no others."""
    gauge = Gauge(land)
    if land.quadratic:
        sites, complete = _of_quadratic(gauge)
        return [site for site in sites if _in_range(site)], complete
    try:
        solved, complete = _solved(gauge)
    except ValueError:  # too deep for sympy
        solved, complete = [], False
    found: list[Site] = []
    # What was solved for comes first: the search may fill the list from a line of points.
    for site in chain(sorted(solved, key=_distance), [] if complete else _searched(gauge, found)):
        if _in_range(site) and not any(map(site.is_at, found)) and _is_level(site):
            if len(found) == MOST_POINTS:
                return found, False
            found.append(site)
    return found, complete


def _distance(site: Site) -> float:
    return float(abs(floats(site.x)).max())


def _in_range(site: Site) -> bool:
    formula = site.gauge.land.formula
    pairs = zip(formula.variables, site.precise, strict=True)
    return all(assumption_for(name, formula.assumptions).nearby(x) == x for name, x in pairs)


def _of_quadratic(gauge: Gauge) -> tuple[list[Site], bool]:
    land, origin = gauge.land, [Fraction(0)] * len(gauge.land.names)
    if (step := land.newton_step(origin, range(len(origin)))) is not None:
        return [Site(gauge, [-move for move in step])], True
    from sympy import Matrix

    # Singular: there is none, or a whole line or plane, of which the nearest point is shown.
    hessian, gradient = Matrix(land.hessian(origin)), Matrix(land.gradient(origin))
    nearest = -hessian.pinv() * gradient
    if any(hessian * nearest + gradient):
        return [], True
    return [Site(gauge, [Fraction(value.p, value.q) for value in nearest])], False


def _solved(gauge: Gauge) -> tuple[list[Site], bool]:
    from symgd.arithmetic.symbolic import to_sympy

    def site(point: list[Coordinate]) -> Site:
        x, forms = [], {}
        for k, coordinate in enumerate(point):
            digits, text = coordinate["digits"], coordinate["text"]
            x.append(context(FINE).mpf(digits) if "." in digits else Fraction(digits))
            if text and x[k] != Fraction(display.decimal(x[k])):  # 1e-40 needs no fraction
                forms[k] = Math(text, coordinate["latex"].__str__)
        return Site(gauge, x, forms=forms)

    land = gauge.land
    points, complete = solve_apart(to_sympy(land.partials), to_sympy(land.formula.inputs), FINE)
    return [*map(site, points)], complete


def _searched(gauge: Gauge, known: list[Site]) -> Iterator[Site]:
    land = gauge.land
    for rough in _rough_points(land):
        if not any(np.allclose(rough, floats(site.x), 1e-7, 0) for site in known):
            x = land.stationary_near([*map(meant_by, rough.tolist())])
            if x and np.isfinite([*floats(x), land.formula.fun(floats(x))]).all():
                yield Site.polished(gauge, x)


def _is_level(site: Site) -> bool:
    if not is_finite(site.value):
        return False
    gradient = site.gradient
    if _is_smooth(site.gauge.land) and all(map(is_finite, gradient)):
        return not any(gradient)
    return _levels_out(site)


def _levels_out(site: Site) -> bool:
    """Whether the formula is continuous there, and its gradient tends to zero from every side.

    The gradient at the point itself would not tell: it is 0 at the kink of |x|, and undefined at
    the smooth bottom of sqrt(x^4 + y^4).
    """
    mp, tends = context(FINE), []
    near = mp.mpf(10) ** -(site.digits // 2)
    for way, turn in product((1, -1), repeat=2):
        direction = [way * turn**k / mp.sqrt(k + 1) for k in range(len(site.x))]
        inner, outer = ([reach * d for d in direction] for reach in (near, mp.sqrt(near)))
        rises = [abs(site.rise(offset)) for offset in (inner, outer)]
        if all(map(is_finite, rises)):  # else this side is beyond the edge of the domain
            norms = [mp.norm(site.gradient_beside(offset)) for offset in (inner, outer)]
            tends.append(2 * rises[0] <= rises[1] and 2 * norms[0] <= norms[1])
    return bool(tends) and all(tends)


def _rough_points(land: Landscape) -> Iterator[Array]:
    """Where floats find the gradient to be about zero, nearest the origin first."""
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
        gradients = values_at(land.partials, formula.inputs)
        with np.errstate(all="ignore"):  # a zero of the curvature counts only where it is level
            here, beside = (abs(gradients(places[1][None] + gap)[0]) for gap in (0, 1e-3))
        found = sorted([*places[0], *places[1][here < 1e-3 * beside]], key=abs)
        yield from np.array(found)[:, None]
        return
    modest = cloud[:, abs(cloud).max(axis=0) < 1e3]
    starts = np.random.default_rng(0).permutation(modest.T)[:STARTS]
    with np.errstate(all="ignore"):
        ends = [root(formula.jac, x, jac=formula.hess) for x in [0 * starts[0], *starts]]
        plain = [_plainest(formula, end.x) for end in ends if abs(end.fun).max() < 1e-7]
    level = {tuple(x.round(PLACES)): x for x in plain}
    yield from sorted(level.values(), key=lambda x: abs(x).max())[: 2 * MOST_POINTS]


def _plainest(formula: Formula, x: Array) -> Array:
    """x with as few decimals as a level path leads to: along a line, any place is as good."""
    for plain in map(x.round, range(PLACES + 1)):
        norms = abs(formula.jac(np.linspace(x, plain, 8))).max(axis=1)
        if norms.max() <= norms[0] > norms[-1] or not norms.any():
            return np.asarray(plain)
    return x


def has_kinks(land: Landscape) -> bool:
    return any(node.op.branches or node.op is ops.ABS for node in walk([land.formula.written]))


def _is_smooth(land: Landscape) -> bool:
    return not has_kinks(land) and all(n.op not in JUMPS for n in walk([land.formula.written]))


def kind_of(land: Landscape, x: Vector, bounds: Bounds | None = None) -> str:
    """Of a level point: "minimum", "maximum", "saddle" or "inflection"."""
    return classify(Site.polished(Gauge(land), x), bounds)


def classify(site: Site, bounds: Bounds | None = None) -> str:
    land, x = site.gauge.land, site.x
    low, high = land.formula.layout.bounds(bounds)
    inside = not np.any((floats(x) == low) | (floats(x) == high))
    bends = site.curvatures if inside and _is_smooth(land) else None
    if bends and (all(bends) or bends[0] < 0 < bends[-1]):
        return "minimum" if bends[0] > 0 else "maximum" if bends[-1] < 0 else "saddle"
    for sense, kind in (1, "minimum"), (-1, "maximum"):
        if inside and len(x) <= MOST_VARIABLES:
            holds = is_extremum(site, sense)
        else:
            turned = Landscape(Formula(sense * land.formula.written, land.names))
            holds = is_local_minimum(turned, x, np.column_stack([low, high]))
        if holds:
            return kind
    return "inflection" if len(x) == 1 else "saddle"


def is_local_minimum(land: Landscape, x: Vector, bounds: Bounds | None) -> bool:
    rational = all(isinstance(value, Fraction) for value in x)
    if _falls_beside(land, x, bounds, Fraction(1, 10**25 if rational else 10**12)):
        return False
    return len(x) == 1 or land.judge(x, bounds).status is Status.CONVERGED


def _falls_beside(land: Landscape, x: Vector, bounds: Bounds | None, reach: Fraction) -> bool:
    """Whether a tiny move along some axis goes down. This holds at kinks and bounds too."""
    fine, (low, high) = Landscape(land.formula, exact(FINE)), land.formula.layout.bounds(bounds)
    here, near = fine.value(x), floats(x)
    for k, way in product(range(len(x)), (1, -1)):
        if near[k] == (high if way > 0 else low)[k]:
            continue
        shifted = sum(alike([x[k], way * reach * Fraction(abs(near[k]) or 1)], FINE))
        y = [*x[:k], shifted, *x[k + 1 :]]
        there, level = alike([fine.value(y), here], FINE)
        if abs(level - there) * 10 ** (FINE - 20) > abs(level):
            falls = there < level
        else:  # too flat for values to tell, so ask the gradient, if it is more than rounding
            partial, rougher = alike([fine.gradient(y)[k], land.gradient(y)[k]])
            steady = abs(partial - rougher) * 1000 < abs(partial)
            falls = there == there and way * partial < 0 and steady
        if falls:
            return True
    return False
