"""`analyze`: a formula's stationary points, and the learning rates that reach its minima."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from symgd.arithmetic.exact import Exact, as_float
from symgd.exercises import showing
from symgd.exercises.deriving import Derivation
from symgd.exercises.landscape import Landscape, Vector, floats
from symgd.exercises.rates import Rates, curvatures, kth_iterate, limit_from
from symgd.exercises.stationary import MOST_POINTS, kind_of, stationary_points
from symgd.formula import Params, Source, as_formula
from symgd.graph import ops
from symgd.graph.nodes import walk
from symgd.report import Block, Cell, Fields, Heading, Math, Reportable, Table, plain
from symgd.variables import Point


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
    found, complete = stationary_points(land)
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
