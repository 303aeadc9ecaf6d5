"""`analyze`: a formula's stationary points, and the learning rates that reach its minima."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from symgd.arithmetic.exact import Exact, as_float, is_finite, meant_by
from symgd.arithmetic.floats import Array
from symgd.arithmetic.precise import context
from symgd.exercises import showing
from symgd.exercises.closed_forms import solve_apart
from symgd.exercises.deriving import Derivation
from symgd.exercises.features import survey, values_at, zeros
from symgd.exercises.landscape import Landscape, Vector, floats, moved
from symgd.exercises.minima import kind_of
from symgd.exercises.rates import Rates, curvatures, kth_iterate, limit_from
from symgd.formula import Params, Source, as_formula
from symgd.graph import ops
from symgd.graph.nodes import walk
from symgd.report import Block, Cell, Fields, Heading, Math, Reportable, Table, plain
from symgd.variables import Point

MOST_POINTS = 20
STARTS = 80  # of the numerical search in several variables


def analyze(
    formula: Source, x0: Point | None = None, *, params: Params | None = None
) -> "Analysis":
    """The stationary points, each classified, and the rates at which gradient descent converges.

    With `x0` it adds the rates that converge from there. For a quadratic it gives the k-th iterate.

    >>> (point,) = analyze("(9x+2)^2").points
    >>> point.kind, str(point.x[0]), str(point.rates.limit), str(point.rates.best)
    ('minimum', '-2/9', '1/81', '1/162')
    """
    land = Landscape(as_formula(formula, x0, params=params))
    start = None if x0 is None else land.start(x0)
    found, complete = _stationary_points(land)
    found.sort(key=lambda point: float(abs(floats(point[0])).max()))
    points = [Stationary.at(land, x, forms) for x, forms in found[:MOST_POINTS]]
    points.sort(key=lambda point: floats(point.x).tolist())
    limit = None if start is None else limit_from(land, start)
    return Analysis(land, points, complete and len(found) <= MOST_POINTS, start, limit)


@dataclass(frozen=True)
class Stationary:
    """A point of zero slope. `kind` is "minimum", "maximum", "saddle" or "inflection".

    >>> [point.kind for point in analyze("x^2 - y^2").points]
    ['saddle']
    """

    x: Vector
    forms: Sequence[Math]  # closed where there is one
    value: Exact
    kind: str
    bends: Sequence[Exact]  # the eigenvalues of the Hessian
    rates: Rates | None

    @classmethod
    def at(cls, land: Landscape, x: Vector, forms: Sequence[Math | None]) -> "Stationary":
        kind, bends = kind_of(land, x), curvatures(land, x)
        if bends and not all(isinstance(value, Fraction) for value in x):
            bends = [bend if abs(bend) > 1e-25 else Fraction(0) for bend in bends]
        shown = [form or showing.number_math(v) for form, v in zip(forms, x, strict=True)]
        rates = Rates.of(bends) if kind == "minimum" else None
        value = land.value(x)
        value = value if isinstance(value, Fraction) or abs(value) > 1e-55 else Fraction(0)
        return cls(x, shown, value, kind, bends or (), rates)


def _stationary_points(land: Landscape) -> tuple[list[tuple[Vector, list[Any]]], bool]:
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
        yield from np.array(sorted([*places[0], *places[1][here < 1e-3 * beside]], key=abs))[
            :, None
        ]
        return
    modest = cloud[:, abs(cloud).max(axis=0) < 1e3]
    starts = np.random.default_rng(0).permutation(modest.T)[:STARTS]
    with np.errstate(all="ignore"):
        ends = [root(formula.jac, x, jac=formula.hess) for x in [0 * starts[0], *starts]]
    level = {tuple(end.x.round(6)): end.x for end in ends if abs(end.fun).max() < 1e-7}
    yield from sorted(level.values(), key=lambda x: abs(x).max())[: 2 * MOST_POINTS]


@dataclass(frozen=True, repr=False)
class Analysis(Reportable):
    """Stationary `points`, whether they are all (`complete`), and the rate `limit` from the start.

    >>> analysis = analyze("(x+2)^2", 3)
    >>> analysis.complete, str(analysis.limit), analysis.iterates[0].text
    (True, '1', 'x_k = -2 + 5*(1 - 2*lr)^k')
    """

    land: Landscape
    points: Sequence[Stationary]
    complete: bool
    start: Vector | None
    limit: Exact | None

    @property
    def iterates(self) -> list[Math]:
        """For a quadratic with one stationary point, gradient descent's k-th iterate."""
        if not (self.land.quadratic and self.complete and len(self.points) == 1):
            return []
        return kth_iterate(self.land, self.points[0].x, self.points[0].bends, self.start)

    def report(self) -> Sequence[Block]:
        formula, names = self.land.formula, self.land.names
        blocks: list[Block] = [Fields(formula.fields()), *Derivation(formula, names).results]
        blocks.append(Heading("Stationary points"))
        rows: list[list[Cell]] = [
            [*point.forms, showing.number_math(point.value), point.kind] for point in self.points
        ]
        if rows:
            blocks.append(Table([*names, "f", "kind"], rows))
        blocks += self._caveats()
        if advice := list(self._advice()):
            blocks += [Heading("Learning rates for gradient descent"), Fields(advice)]
        if iterates := self.iterates:
            blocks += [Heading("After k steps"), *iterates]
        return blocks

    def _caveats(self) -> Iterator[str]:
        if self.land.quadratic and self.points and not self.complete:
            yield "The Hessian is singular, so a whole line of points through this one is alike."
        elif not self.complete:
            found = "There may be more" if self.points else "None was found, but there may be some"
            yield f"{found}: this list may be incomplete."
        elif not self.points:
            yield "There are none."
        nodes = walk([self.land.formula.written])
        if any(node.op.branches or node.op is ops.ABS for node in nodes):
            yield "A minimum may also lie at a kink, where there is no slope to be zero."

    def _advice(self) -> Iterator[tuple[str, str]]:
        for point in (point for point in self.points if point.kind == "minimum"):
            label = f"near {showing.point(self.land.names, point.x)}"
            if not point.rates:
                flat = "the bottom is flat: steps slow down, and the start sets the limit on lr"
                yield label, flat if point.bends else "the curvature is undefined"
                continue
            text, best = f"lr < {showing.both_ways(point.rates.limit)}", point.rates.best
            at_once = self.land.quadratic and point.bends[0] == point.bends[-1]
            how = "arrives in one step" if at_once else "is fastest"
            yield label, f"{text}; {showing.number(best)} {how}" if best else text
        if self.start is not None:
            label = f"from {showing.point(self.land.names, self.start)}"
            if self.limit is None:
                yield label, "no rate was found to reach a minimum"
            elif self.limit == float("inf"):
                yield label, "every rate tried converges"
            elif self.land.quadratic:
                yield label, f"lr < {showing.both_ways(self.limit)}"
            else:
                yield label, f"lr < about {showing.decimal(self.limit, 3)}, by trial"

    def to_dict(self) -> dict[str, Any]:
        """The analysis, as values that strict JSON can hold."""
        names = self.land.names
        points = [
            {
                "point": dict(zip(names, floats(point.x).tolist(), strict=True)),
                "form": {name: form.text for name, form in zip(names, point.forms, strict=True)},
                "fun": as_float(point.value),
                "kind": point.kind,
                "lr_limit": point.rates and as_float(point.rates.limit),
                "lr_best": point.rates and point.rates.best and as_float(point.rates.best),
            }
            for point in self.points
        ]
        fields = Derivation(self.land.formula, names).to_dict() | {
            "points": points,
            "complete": self.complete,
            "lr_limit_from_start": self.limit and as_float(self.limit),
            "iterates": [line.text for line in self.iterates],
        }
        return dict(plain(fields))
