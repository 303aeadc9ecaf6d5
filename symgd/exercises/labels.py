"""Labels that say which derivative follows: `f''(x)`, `f_xy`, `dy/dx`, `∇f`."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

from symgd.exercises.answers import components
from symgd.reading.errors import FormulaError
from symgd.reading.leibniz import leading_derivative
from symgd.reading.lists import split
from symgd.reading.pasted import BREAK, SPELL_GREEK, respell
from symgd.reading.usage import ways_to_split
from symgd.variables import name_of

Partial: TypeAlias = tuple[str, ...]  # the variables to differentiate by, in turn

LONGEST_LABEL = 200  # characters

_MARKS = str.maketrans({"′": "'", "’": "'", "´": "'", "`": "'", '"': "''", "”": "''"})
_NUMBERS = re.compile(r"(?<!\^)[(,](-?[0-9.]|pi\b)")  # as the arguments of a label
_FUNCTION = re.compile(
    r"(?P<name>[^\W\d_][^\W_]*)(?:\^?(?P<primes>'+)|\^\((?P<order>[0-9]{1,3})\))?"
    r"(?:_(?P<by>[\w\[\],]+))?(?P<later>'*)(?:\((?P<at>.*)\))?"
)


@dataclass(frozen=True)
class Label:
    """What a label says. It may leave the variable open, as `y'` does."""

    order: int
    by: Partial = ()
    at_one_point: bool = False
    of: str = ""  # the name of the function


def read_label(text: str, variables: Collection[str]) -> Label | None:
    """What a label says about the derivative, or None if it says nothing, as `slope` does.

    >>> [read_label(text, ["t", "x"]) for text in ("f_{xt}", "g''(t)", "slope")]
    [Label(order=2, by=('x', 't'), ...), Label(order=2, by=('t', 't'), ...), None]
    """
    plain = ""
    with suppress(FormulaError):
        plain = respell(text[:LONGEST_LABEL]).text.translate(_MARKS)
    if leibniz := leading_derivative(plain):
        of, names = leibniz
        return Label(len(names), tuple(names), of=of)
    if dots := re.match(r"\s*\\(d+)ot\b", text):
        return Label(len(dots[1]))
    plain = re.sub(rf"[\s{{}}{BREAK}]", "", plain).translate(SPELL_GREEK)
    if found := re.match(r"[∂∇D]_(\w+)", plain):  # the function's name may follow at once
        by = split_names(found[1], variables) or split_names(found[1][:-1], variables)
        return Label(len(by), by) if by else Label(1)
    if found := re.match(r"∇(\^2)?|(?i:grad(ient)?(?!_))", plain):
        return Label(2 if found[1] else 1, at_one_point=bool(_NUMBERS.search(plain)))
    found = _FUNCTION.fullmatch(plain)
    return None if found is None else _function_label(found, variables)


def _function_label(found: re.Match[str], variables: Collection[str]) -> Label | None:
    name, at = found["name"], found["at"]
    order = int(found["order"] or 0) + len(found["primes"] or "") + len(found["later"])
    subscript = (found["by"] or "").replace(",", "")
    spellings = [subscript, subscript.removeprefix("d")]
    if not subscript and name not in variables:  # as in code: fx, dx, dfdx
        spellings = [name[1:], name.rpartition("d")[2] * name.startswith("d")]
    by = next(filter(None, (split_names(word, variables) for word in spellings)), ())
    if not by and name == "f":  # a variable that the formula lacks
        by = split_names(subscript, {*variables, *filter(str.isalpha, subscript[:2])})
    if not by and at in variables:
        by = (at,) * order
    if not (by or order):
        return None
    by *= order if len(by) == 1 and order > 1 else 1
    return Label(len(by) or order, by, bool(_NUMBERS.search(found[0])), name)


def entry_labels(text: str, variables: Collection[str]) -> list[str]:
    """A label for each entry of a gradient, from one for the whole that gives their order.

    >>> [entry_labels(text, "wb") for text in ("(f_w, f_b)", "∇L(w, b)", "∇_{w,b} L", "∇L")]
    [['f_w', 'f_b'], ['w', 'b'], ['w', 'b'], []]
    """
    if len(parts := components(text)) > len(split(text)):
        return parts
    for inside in re.findall(r"[({]([^(){}]*)[)}]", text):
        if len(names := [*map(name_of, split(inside))]) > 1 and {*names} <= {*variables}:
            return names
    return []


def split_names(word: str, variables: Collection[str]) -> Partial:
    """The variables that a word such as "xy" is made of, or none."""
    ways = ways_to_split(word, variables) if len(word) <= LONGEST_LABEL else []
    return tuple(ways[0]) if ways else ()


def show_partial(by: Partial, of: str = "") -> str:
    """Leibniz's sign for a derivative.

    >>> show_partial(("x",)), show_partial(("x", "x", "y"), "f")
    ('d/dx', 'd^3f/dy dx^2')
    """
    return "d{}{}/{}".format(_power(len(by)), of, " ".join(f"d{n}{p}" for n, p in powers(by)))


def powers(by: Partial) -> list[tuple[str, str]]:
    """Each variable under Leibniz's line, where the last one taken comes first, and its power."""
    return [(name, _power(len([*run]))) for name, run in groupby(reversed(by))]


def _power(order: int) -> str:
    return f"^{order}" * (order > 1)
