"""From a method's name and settings to the run itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from symgd.arithmetic.floats import Array
from symgd.engine.trace import Rule, check_names, checked_number
from symgd.formula import Formula
from symgd.problem import Problem
from symgd.report import show_list, suggestion
from symgd.rules import RULES
from symgd.solvers import line_search, quasi_newton

DESCENTS: dict[str, Callable[[Problem, Array], Iterator[Array]]] = {
    "steepest": line_search.steepest,
    "cg": line_search.conjugate_gradients,
    "bfgs": quasi_newton.bfgs,
    "lbfgs": quasi_newton.lbfgs,
}
SOLVERS: dict[str, dict[str, Any]] = {
    "auto": {},
    "trust-region": {},
    "lm": {},
    "global": {"max_boxes": None},
    "newton": {"lr": 1.0},
    **{name: {} for name in DESCENTS},
}
_ALSO_KNOWN_AS = {
    "sgd": "gd",
    "gradient-descent": "gd",
    "l-bfgs-b": "lbfgs",
    "levenberg-marquardt": "lm",
}


@dataclass(frozen=True)
class Method:
    """A method with its settings checked. It is an update rule if `rule` is set."""

    name: str
    settings: dict[str, Any]
    rule: Rule | None = None

    @property
    def descent(self) -> Callable[[Problem, Array], Iterator[Array]] | None:
        """The iterates, for a method that has neither a rule nor a verdict of its own."""
        if self.name == "newton":
            lr = self.settings["lr"]
            return partial(
                line_search.newton, rate=lr.fun if isinstance(lr, Formula) else lambda t: lr
            )
        if self.name == "gd" and not self.rule:
            return partial(line_search.steepest, slack=0.3)
        return DESCENTS.get(self.name)


def choose(method: str | Rule | type[Rule], settings: dict[str, Any]) -> Method:
    if isinstance(method, type) and issubclass(method, Rule):
        method = method(**settings)
    elif isinstance(method, Rule) and settings:
        method = type(method)(**method.settings | settings)
    elif isinstance(method, str) and method.lower() in RULES:
        method = RULES[method.lower()](**settings)
    if isinstance(method, Rule):
        chosen = Method(method.name(), method.settings, method)
        untuned = type(method) is RULES["gd"] and method.settings["lr"] is None
        return replace(chosen, settings={}, rule=None) if untuned else chosen

    name = str(method).lower()
    if name not in SOLVERS:
        names = [*SOLVERS, *RULES]
        hint = suggestion(_ALSO_KNOWN_AS.get(name, name), names)
        raise ValueError(
            f"unknown method {method!r} (the methods are {show_list(names, 30)}){hint}"
        )
    if name == "auto" and "lr" in settings:
        raise ValueError("auto picks its own steps, so it takes no lr; did you mean method gd?")
    check_names(name, settings, SOLVERS[name])
    checked = {
        key: whole_number(key, value, 1) if key == "max_boxes" else checked_number(key, value)
        for key, value in settings.items()
        if value is not None
    }
    return Method(name, SOLVERS[name] | checked)


def whole_number(name: str, value: Any, least: int = 0) -> int:
    try:
        if value == int(value) and least <= value < 2**53 and not isinstance(value, bool):
            return int(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")
