"""`explain`: a worked solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import Any

from symgd.arithmetic.exact import Exact, alike, as_float, is_finite, meant_by
from symgd.assumptions import Assume
from symgd.engine.trace import Rule, trace
from symgd.exercises import display
from symgd.exercises.derivation import Derivation
from symgd.exercises.exact_methods import Position, Stuck, stepper, textbook_method
from symgd.exercises.landscape import Landscape, Vector, floats
from symgd.exercises.rates import limit_from, round_rate
from symgd.formula import Params, Source, as_formula
from symgd.methods.equations import equation, equations
from symgd.methods.method import Method, choose, whole_number
from symgd.report import Block, Cell, Fields, Heading, Math, Reportable, Table, plain
from symgd.rules import GD
from symgd.variables import Point

MOST_STEPS = 1000

_SEARCH = r"\alpha = \arg\min_{\alpha > 0} f(x %s)"
_BY_HAND = {
    "steepest": {
        "alpha = the a > 0 that minimizes f(x - a*g)": _SEARCH % r"- \alpha g",
        "x_next = x - alpha*g": r"x_{\mathrm{next}} = x - \alpha g",
    },
    "cg": {
        "beta = |g|^2/|g_prev|^2, and 0 at first": (
            r"\beta = \|g\|^2 / \|g_{\mathrm{prev}}\|^2 \text{, and 0 at first}"
        ),
        "d = beta*d_prev - g": r"d = \beta d_{\mathrm{prev}} - g",
        "alpha = the a > 0 that minimizes f(x + a*d)": _SEARCH % r"+ \alpha d",
        "x_next = x + alpha*d": r"x_{\mathrm{next}} = x + \alpha d",
    },
    "newton": {
        "d = -H^-1*g, where H is the Hessian": r"d = -H^{-1} g \text{, where } H = \nabla^2 f",
        "x_next = x + lr*d": r"x_{\mathrm{next}} = x + \mathrm{lr} \, d",
    },
}


def explain(
    formula: Source,
    x0: Point,
    method: str | Rule = "gd",
    *,
    steps: int = 3,
    params: Params | None = None,
    assume: Assume | None = None,
    **settings: Any,
) -> "Explanation":
    """The derivative, the method's equations and a table of steps, exact while that is short.

    It prints as text, shows in a notebook, and has `to_markdown()` and `to_latex()`.

    >>> [str(x) for (x,) in explain("(x-3)^4", 5, lr=0.05, steps=2).points]
    ['5', '17/5', '2117/625']
    """
    if (steps := whole_number("steps", steps)) > MOST_STEPS:
        raise ValueError(f"a worked solution has {MOST_STEPS:,} steps at most; use minimize")
    land = Landscape(as_formula(formula, x0, params=params, assume=assume))
    start, chosen, notes = land.start(x0), textbook_method(method, settings), list[str]()
    given = settings.get("lr") is not None or (isinstance(method, Rule) and chosen.rule)
    if not given and (chosen.rule or chosen.name == "gd"):
        chosen, notes = _with_stable_rate(land, start, chosen)
    positions, step = [Position(start)], stepper(land, chosen)
    try:
        while len(positions) <= steps:
            positions.append(step(positions[-1]))
    except Stuck as error:
        notes.append(str(error))
    notes += _warnings(land, chosen, positions)
    return Explanation(land, chosen, positions, notes)


def _with_stable_rate(land: Landscape, start: Vector, method: Method) -> tuple[Method, list[str]]:
    rule = method.rule or GD()
    default, reach = rule.settings.get("lr"), rule.stable_rate(2.0)  # as a multiple of gd's limit
    limit = limit_from(land, start) if reach else None
    ceiling = min(as_float(limit), 4.0 if limit == float("inf") else 1e300) if limit else None
    if default is not None and not (reach and ceiling and default >= min(reach, 1) * ceiling):
        return method, [f"no lr was given, so this uses the default for {method.name}, {default:g}"]
    if not (reach and ceiling):
        note = "no lr was given, and no rate was found to converge from here, so this uses 0.1"
        return (choose(rule, {"lr": 0.1}), [note]) if "lr" in rule.settings else (method, [])
    lr = round_rate(min(reach, 1) * ceiling / 2)
    note = f"no lr was given, so this uses {lr:g}, a round rate that is stable from this start"
    return choose(rule, {"lr": lr}), [note]


def _warnings(land: Landscape, method: Method, positions: Sequence[Position]) -> list[str]:
    first, last = alike([land.value(p.x) for p in (positions[0], positions[-1])])
    if len(positions) == 1 or last < first or positions[1].x == positions[0].x:
        return []
    if type(method.rule) is GD and isinstance(lr := method.settings["lr"], float):
        limit = limit_from(land, positions[0].x)
        if limit and lr >= as_float(limit):
            needed = f"from this start it needs lr < {display.both_ways(limit)}"
            return [f"f has not gone down, because the rate is too large: {needed}"]
    return ["f has not gone down in these steps"] if is_finite(last) else []


@dataclass(frozen=True, repr=False)
class Explanation(Reportable):
    """A worked solution. `points` holds the start and each iterate, as fractions where exact.

    >>> explain("x^2", 1, "momentum", lr=0.25, steps=2).to_dict()["steps"][2]["exact"]
    {'x': '-1/5'}
    """

    land: Landscape
    method: Method
    positions: Sequence[Position]
    notes: Sequence[str]

    @property
    def points(self) -> list[tuple[Exact, ...]]:
        """The start, and each iterate."""
        return [tuple(position.x) for position in self.positions]

    @property
    def equations(self) -> list[Math]:
        """The equations of one step.

        >>> explain("x^2", 1, lr=0.25).equations[0].text
        'x_next = x - lr*g'
        """
        if self.method.rule:
            return equations(self.method.rule)
        return [Math(text, latex.__str__) for text, latex in _BY_HAND[self.method.name].items()]

    def report(self) -> Sequence[Block]:
        formula, rule = self.land.formula, self.method.rule
        settings = [f"{name} = {_setting(value)}" for name, value in self.method.settings.items()]
        heading = [
            *formula.fields(),
            ("method", ", ".join([self.method.name, *settings])),
            ("start", display.point(formula.variables, self.positions[0].x)),
        ]
        first = [equation(f"{k}_prev", v) for k, v in trace(rule).start.items()] if rule else []
        scope = "each variable x, with its derivative g" if rule else "the point x, with gradient g"
        return [
            Fields(heading),
            Heading("Derivative" if len(formula.variables) == 1 else "Gradient"),
            *Derivation(formula, formula.variables).results,
            Heading(f"Step t, for {scope}"),
            *self.equations,
            *[Heading("Before step 1")] * bool(first),
            *first,
            Heading("Steps"),
            self._table(),
            *(["Fractions are exact, and decimals are rounded."] if self._rounded() else []),
            *(f"Note: {note}." for note in self.notes),
        ]

    def _rounded(self) -> bool:
        columns = ([*p.x, self.land.value(p.x), *chain(*p.work.values())] for p in self.positions)
        return not all(display.is_short(value) for values in columns for value in values)

    def _table(self) -> Table:
        names, work = self.land.names, list(self.positions[-1].work)
        reached = [value for position in self.positions[1:] for value in position.x]
        fractional = len(names) <= 3 and any(display.is_short(v) and v % 1 for v in reached)
        rows: list[list[Cell]] = [
            [
                str(position.t),
                *(_cell(position.work[name], len(names)) if position.work else "" for name in work),
                *map(display.number_math, position.x),
                *([", ".join(map(display.decimal, position.x))] * fractional),
                display.number_math(self.land.value(position.x)),
            ]
            for position in self.positions
        ]
        return Table(["t", *work, *names, *(["decimal"] * fractional), "f"], rows)

    def to_dict(self) -> dict[str, Any]:
        """The solution, as values that strict JSON can hold."""
        names = self.land.names
        steps = [
            {
                "step": position.t,
                "point": dict(zip(names, floats(position.x).tolist(), strict=True)),
                "exact": {
                    name: str(value) if isinstance(value, Fraction) else None
                    for name, value in zip(names, position.x, strict=True)
                },
                "fun": as_float(self.land.value(position.x)),
                "work": {name: floats(values) for name, values in position.work.items()},
            }
            for position in self.positions
        ]
        fields = Derivation(self.land.formula, names).to_dict() | {
            "method": self.method.name,
            "settings": self.method.settings,
            "equations": [line.text for line in self.equations],
            "steps": steps,
            "notes": self.notes,
        }
        return dict(plain(fields))


def _setting(value: Any) -> str:
    return display.plainest(meant_by(value)) if isinstance(value, float) else str(value)


def _cell(values: Vector, size: int) -> Math:
    """A number, a vector, or a matrix by rows."""
    if len(values) == 1:
        return display.number_math(values[0])
    parts = [*map(display.number_math, values)]
    rows = [parts[k : k + size] for k in range(0, len(parts), size)]
    text = "; ".join(", ".join(part.text for part in row) for row in rows)
    latex = r";\ ".join(r",\ ".join(part.latex() or r"\ldots" for part in row) for row in rows)
    return Math(f"({text})", lambda: rf"\left({latex}\right)")
