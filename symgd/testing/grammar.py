"""Random formula text, from any source of choices."""

from collections.abc import Callable, Sequence
from typing import Any

from symgd.graph.nodes import OPS
from symgd.reading.functions import FUNCTIONS as READABLE
from symgd.report import shorten, suggestion

Choose = Callable[[Sequence[Any]], Any]  # picks one; the first is the simplest

# {0} and {1} are parts with a variable in them, so that no formula has an undefined constant.
_ARITHMETIC = [
    *("{0} + {1}", "({0})*({1})", "{0} - ({1})", "({0})/({1})", "-({0})", "({0})^{whole}"),
    *("{0} + {c}", "{c}*({0})", "{c} - ({0})", "{c}/({0})"),
]
_SPECIAL = {
    "pow": ["({0})^({1})", "({0})^{ratio}", "{c}^({0})"],
    "where": ["where({0} < {c}, {1}, {0})", "where({1} <= {0}, {0}, {c})"],
    "polygamma": ["polygamma(0, {0})", "polygamma(1, {0})"],
    "max": ["max({0}, {1})", "max({0}, 0)"],
    "log": ["log({0})", "log(1 + {0})"],
}
_BLANKS = {
    "c": ["1", "2", "3", "0.5", "0.1", "10", "(1/3)", "pi", "1e-3", "250"],
    "whole": ["2", "3", "4", "7", "(-1)", "(-2)", "1", "0"],
    "ratio": ["0.5", "(1/3)", "(2/3)", "(3/2)", "(5/3)", "(-1/3)", "(-2/5)", "2.5", "0.4"],
}
# Shapes that overflow or cancel unless they are computed with care, and what each one calls.
_IDIOMS = {
    "exp({0}) - 1": {"exp"},
    "1 - exp({0})": {"exp"},
    "({1})/(1 + exp({0}))": {"exp"},
    "log(1 + exp({0}))": {"log", "exp"},
    "log(exp({0}) + exp({1}))": {"log", "exp"},
    "sqrt(({0})^2 + ({1})^2)": {"sqrt"},
    **{f"1 - {name}({{0}})": {name} for name in ("cos", "tanh", "erf", "sigmoid")},
}
FUNCTIONS = [name for name in READABLE if name in OPS and name not in ("sum", "undefined")]


def patterns(functions: Sequence[str]) -> list[str]:
    """The patterns that call only `functions`."""
    for name in functions:
        if name not in FUNCTIONS:
            raise ValueError(f"no function is named {shorten(name)}{suggestion(name, FUNCTIONS)}")
    plain = {1: "({0})", 2: "({0}, {1})"}
    calls = [
        shape
        for name in functions
        for shape in _SPECIAL.get(name) or [name + plain[len(OPS[name].partials)]]
    ]
    return calls + [shape for shape, needs in _IDIOMS.items() if needs <= set(functions)]


def random_text(choose: Choose, variables: Sequence[str], calls: Sequence[str], size: int) -> str:
    """A formula of `size` steps, each of them arithmetic or one of `calls`."""
    if not size:
        return str(choose(variables))
    form, sizes = random_step(choose, calls, size)
    return form.format(*[random_text(choose, variables, calls, part) for part in sizes])


def random_step(choose: Choose, calls: Sequence[str], size: int) -> tuple[str, list[int]]:
    """The last of `size` steps, with blanks for its parts, and the size of each of those."""
    form: str = choose(choose([_ARITHMETIC, calls or _ARITHMETIC]))
    sizes = [size - 1]
    if "{1}" in form:
        sizes = [first := choose(range(size)), size - 1 - first]
    blanks = {name: choose(values) for name, values in _BLANKS.items() if f"{{{name}}}" in form}
    return form.format("{0}", "{1}", **blanks), sizes
