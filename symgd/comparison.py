"""`compare`: several methods on one problem, from one start."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from symgd import optimize
from symgd.assumptions import Assume
from symgd.formula import Params, Source, as_formula
from symgd.methods.method import SOLVERS, choose
from symgd.report import Block, Fields, Reportable, Table, shorten, show_list, show_number
from symgd.result import Result, as_start
from symgd.rules import RULES, Rule
from symgd.variables import Bounds, Point

USUAL = ("gd", "momentum", "rmsprop", "adadelta", "adam", "lbfgs", "newton", "auto")


@dataclass(eq=False, repr=False)
class Comparison(Reportable, Mapping[str, Result]):
    """The Result of each method, by its label.

    >>> compare("x^2", 8, ["gd", "momentum"], lr=0.25, steps=2)["gd(lr=0.25)"].x
    array([2.])
    """

    results: dict[str, Result]

    def __getitem__(self, label: str) -> Result:
        """By its label, or by the name of a method that ran only once."""
        named = [key for key in self.results if key.partition("(")[0] == label]
        return self.results[named[0] if len(named) == 1 else label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def to_dict(self) -> dict[str, Any]:
        """Each Result's `to_dict()`, by its label.

        >>> compare("x^2", 8, ["newton"]).to_dict()["newton"]["fun"]
        0.0
        """
        return {label: result.to_dict() for label, result in self.items()}

    def report(self) -> Sequence[Block]:
        first = next(iter(self.values()))
        start = first.formula.layout.show(first.history.x[0])
        rows = [
            [
                label,
                f"{result.nit:,}",
                show_number(result.fun),
                show_number(float(np.hypot.reduce(result.jac, initial=0)), 3),
                str(result.status),
            ]
            for label, result in self.items()
        ]
        return [
            Fields([*first.formula.fields(), ("start", start)]),
            Table(["method", "steps", "f", "|gradient|", "status"], rows),
        ]


@np.errstate(all="ignore")
def compare(
    formula: Source,
    x0: Point | Result | None = None,
    methods: Iterable[Any] | Mapping[str, Mapping[str, Any]] = USUAL,
    *,
    bounds: Bounds | None = None,
    params: Params | None = None,
    shapes: Params | None = None,
    assume: Assume | None = None,
    maximize: bool = False,
    **keywords: Any,
) -> Comparison:
    """Run several methods from the same start. `plot` and `animate` take the outcome.

    A method is a name, a pair `(name, settings)` or a rule; a mapping gives settings by name. The
    options of `minimize` apply to all. A setting such as `lr` goes to each update rule that is
    given by name, has that setting, and was not given its own.

    >>> compare("x^2", 8, ["gd", ("gd", {"lr": 1.5}), "newton"], lr=0.25, steps=3)
      formula  x^2
      start    x = 8
    <BLANKLINE>
      method       steps  f     |gradient|  status
      gd(lr=0.25)  3      1     2           step_limit
      gd(lr=1.5)   3      4096  128         diverged
      newton       3      0     0           converged
    """
    if keywords.pop("constraints", None):
        raise ValueError("compare takes bounds but no constraints, which only auto handles")
    names = [field.name for field in fields(optimize.Options)]
    options = {name: keywords.pop(name) for name in names if name in keywords}
    entries = _entries(methods, keywords)
    chosen = [choose(*entry) for entry in entries]
    x0 = as_start(x0)
    formula = as_formula(formula, bounds, start=x0, params=params, shapes=shapes, assume=assume)
    if x0 is None:
        x0 = optimize.pose(formula, None, bounds, optimize.Options(**options))[1]
    run = optimize.maximize if maximize else optimize.minimize
    results = [run(formula, x0, way, bounds=bounds, **options, **own) for way, own in entries]
    return Comparison(dict(zip(labels(results, [c.name for c in chosen]), results, strict=True)))


def _entries(methods: Any, shared: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
    """Each method with all of its settings."""
    if isinstance(methods, str | Rule) or not isinstance(methods, Iterable):
        methods = [methods]
    entries, unused = [], set(shared)
    for entry in methods.items() if isinstance(methods, Mapping) else methods:
        method, own = entry if isinstance(entry, tuple | list) and len(entry) == 2 else (entry, {})
        if not isinstance(own, Mapping):
            raise ValueError(f"the settings of {method} must be a mapping, as in {{'lr': 0.1}}")
        rule = RULES.get(choose(method, {}).name) if isinstance(method, str) else None
        taken = shared.keys() & (rule.defaults() if rule else ())
        entries.append((method, {name: shared[name] for name in taken} | dict(own)))
        unused -= taken
    if not entries:
        raise ValueError("compare needs at least one method")
    if unused:
        raise ValueError(
            f"no update rule named here has a setting {show_list(sorted(unused))}; "
            "give it with the method that takes it"
        )
    return entries


def labels(results: Sequence[Result], names: Sequence[str] | None = None) -> list[str]:
    """Distinct names for runs: the method, its unusual settings and, if need be, its start."""
    texts = []
    for name, result in zip(names or [r.method for r in results], results, strict=True):
        usual = RULES[name].defaults() if name in RULES else SOLVERS.get(name, {})
        settings = ", ".join(
            f"{key}={show_number(value) if isinstance(value, float) else shorten(str(value), 30)}"
            for key, value in result.settings.items()
            if key not in usual or value != usual[key]
        )
        texts.append(f"{name}({settings})" if settings else name)
    starts = [show_list([show_number(v, 3) for v in r.history.x[0, :4]], 3) for r in results]
    if len(set(texts)) < len(texts) and len(set(starts)) > 1:
        texts = [f"{text} from ({start})" for text, start in zip(texts, starts, strict=True)]
    return [
        f"{text} #{texts[: k + 1].count(text)}" if texts.count(text) > 1 else text
        for k, text in enumerate(texts)
    ]
