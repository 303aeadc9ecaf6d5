"""`analyze`: a formula's stationary points, and the learning rates that reach its minima."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from symgd.arithmetic.exact import Exact, as_float
from symgd.assumptions import Assume
from symgd.exercises import display
from symgd.exercises.derivation import Derivation
from symgd.exercises.landscape import Landscape, Vector, floats
from symgd.exercises.rates import Rates, kth_iterate, limit_from
from symgd.exercises.sites import Site, shortened
from symgd.exercises.stationary import classify, has_kinks, stationary_points
from symgd.formula import Params, Source, as_formula
from symgd.report import Block, Cell, Fields, Heading, Math, Reportable, Table, plain
from symgd.variables import Point


def analyze(
    formula: Source,
    x0: Point | None = None,
    *,
    params: Params | None = None,
    assume: Assume | None = None,
) -> "Analysis":
    """The stationary points, each classified, and the rates at which gradient descent converges.

    With `x0` it adds the rates that converge from there. For a quadratic it gives the k-th iterate.

    >>> (point,) = analyze("(9x+2)^2").points
    >>> point.kind, str(point.x[0]), str(point.rates.limit), str(point.rates.best)
    ('minimum', '-2/9', '1/81', '1/162')
    """
    land = Landscape(as_formula(formula, x0, params=params, assume=assume))
    start = None if x0 is None else land.start(x0)
    found, complete = stationary_points(land)
    points = [Stationary.at(site) for site in sorted(found, key=lambda site: site.precise)]
    limit = None if start is None else limit_from(land, start)
    return Analysis(land, points, complete, start, limit)


@dataclass(frozen=True)
class Stationary:
    """A point of zero gradient. `kind` is "minimum", "maximum", "saddle" or "inflection".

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
    def at(cls, site: Site) -> "Stationary":
        kind, bends, x = classify(site), site.curvatures, [*map(shortened, site.x)]
        forms = [site.forms.get(k) or display.number_math(value) for k, value in enumerate(x)]
        rates = Rates.of(bends) if kind == "minimum" else None
        return cls(x, forms, shortened(site.value), kind, bends or (), rates)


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
            [*point.forms, display.number_math(point.value), point.kind] for point in self.points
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
        if has_kinks(self.land):
            yield "A minimum may also lie at a kink, where there is no slope to be zero."

    def _advice(self) -> Iterator[tuple[str, str]]:
        for point in (point for point in self.points if point.kind == "minimum"):
            label = f"near {display.point(self.land.names, point.x)}"
            if not point.rates:
                flat = "the bottom is flat: steps slow down, and the start sets the limit on lr"
                yield label, flat if point.bends else "the curvature is undefined"
                continue
            text, best = f"lr < {display.both_ways(point.rates.limit)}", point.rates.best
            at_once = self.land.quadratic and point.bends[0] == point.bends[-1]
            how = "arrives in one step" if at_once else "is fastest"
            yield label, f"{text}; {display.number(best)} {how}" if best else text
        if self.start is not None:
            label = f"from {display.point(self.land.names, self.start)}"
            if self.limit is None:
                yield label, "no rate was found to reach a minimum"
            elif self.limit == float("inf"):
                yield label, "every rate tried converges"
            elif self.land.quadratic:
                yield label, f"lr < {display.both_ways(self.limit)}"
            else:
                yield label, f"lr < about {display.decimal(self.limit, 3)}, by trial"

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
