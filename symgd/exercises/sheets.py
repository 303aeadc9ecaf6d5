"""Exercise sheets: TOML with a table for each question."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symgd.exercises.derivatives import DerivativeQuestion
from symgd.exercises.minima import MinimumQuestion
from symgd.exercises.partials import Partials
from symgd.exercises.steps import StepsQuestion
from symgd.formula import as_formula, declared_names, read_source
from symgd.report import printable, shorten, show_list, suggestion
from symgd.rules import RULES

LARGEST_SHEET = 1_000_000  # bytes
MOST_QUESTIONS = 1000
DEEPEST_VALUE = 3  # lists and tables within one another

_COMMON = ("ask", "formula", "params", "assume", "text")
_SETTINGS = {name: None for rule in RULES.values() for name in rule.defaults()}
_OWN = {"derivative": ("wrt", "order"), "steps": ("x0", "method", "steps"), "minimum": ("bounds",)}


@dataclass(frozen=True)
class Question:
    name: str
    ask: str
    marker: DerivativeQuestion | StepsQuestion | MinimumQuestion
    formula: str
    key: str
    doubts: Sequence[str]  # why the question may not say what its author meant


def read_sheet(path: str | os.PathLike[str]) -> list[Question]:
    """The questions in a file, each with its answer worked out."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(LARGEST_SHEET + 1)
        if len(data) > LARGEST_SHEET:
            raise ValueError(f"a sheet may have {LARGEST_SHEET:,} bytes at most")
        return parse_sheet(data.decode("utf-8-sig"))
    except OSError as error:
        raise ValueError(f"cannot read {printable(str(path))}: {error.strerror}") from error
    except ValueError as error:
        raise ValueError(f"{printable(Path(path).name)}: {error}") from error


def parse_sheet(text: str) -> list[Question]:
    """The questions in the text of a sheet.

    >>> parse_sheet('q1 = {ask = "derivative", formula = "cos(3x)"}')[0].key
    '-3*sin(3*x)'
    """
    try:
        tables = tomllib.loads(text)
    except RecursionError:
        raise ValueError("its values are nested too deeply") from None
    if not 0 < len(tables) <= MOST_QUESTIONS:
        raise ValueError(
            f"a sheet has 1 to {MOST_QUESTIONS:,} questions, each a table such as [q1]"
        )
    if len({name.strip().casefold() for name in tables}) < len(tables):
        raise ValueError("two questions have names that differ only in case or spacing")
    questions = []
    for name, table in tables.items():
        try:
            questions.append(_question(name, table))
        except ValueError as error:
            raise ValueError(f"question {printable(shorten(name, 40))}: {error}") from error
    return questions


def _question(name: str, table: Any) -> Question:
    if not isinstance(table, dict) or not name.strip():
        raise ValueError("a question is a table with a name, such as [q1], then ask and formula")
    ask = table.get("ask")
    if not isinstance(ask, str) or ask not in _OWN:
        hint = suggestion(ask, _OWN) if isinstance(ask, str) else ""
        raise ValueError(f'ask must be "derivative", "steps" or "minimum"{hint}')
    known = [*_COMMON, *_OWN[ask]]
    tunable = [*_SETTINGS] * (ask == "steps")
    settings = {key: value for key, value in table.items() if key in tunable}
    for key in (key for key in table if key not in known + tunable):
        listed = f"(it has {show_list(known + tunable, 40)}){suggestion(key, known + tunable)}"
        raise ValueError(f"a {ask} question has no key {shorten(key, 40)!r} {listed}")
    for key, value in table.items():
        _check_value(key, value)
    if "formula" not in table:
        raise ValueError("it has no formula")

    x0, bounds = table.get("x0", {}), table.get("bounds")
    params, assume = table.get("params"), table.get("assume")
    marker: DerivativeQuestion | StepsQuestion | MinimumQuestion
    doubts: list[str] = []  # a stored sheet must open, so these are reported and not refused
    if ask == "derivative":
        wrt, order = table.get("wrt"), table.get("order")
        partials = Partials.read(table["formula"], wrt, order, params, assume, doubts=doubts)
        formula, marker = partials.formula, DerivativeQuestion(partials)
    else:
        declared, constants = declared_names(x0, bounds, assume), declared_names(params)
        reading = read_source(table["formula"], declared, constants, doubts=doubts)
        formula = as_formula(reading, params=params, assume=assume)
        if ask == "steps":
            method = table.get("method", "gd")
            marker = StepsQuestion(formula, x0, method, settings, table.get("steps"))
        else:
            marker = MinimumQuestion(formula, bounds)
    return Question(name, ask, marker, str(formula), marker.key, list(dict.fromkeys(doubts)))


def _check_value(key: str, value: Any) -> None:
    shown = printable(shorten(key, 40))
    names = value if key == "wrt" and isinstance(value, list) else [value]
    if key in ("formula", "method", "text", "wrt") and not all(isinstance(v, str) for v in names):
        raise ValueError(f"{shown} must be text in quotes")
    if key == "params" and not isinstance(value, dict):
        raise ValueError("params must be a table, such as {a = 2}")
    if key == "assume" and not isinstance(value, dict):
        raise ValueError('assume must be a table, such as {n = "positive"}')
    layer = [value]
    for _ in range(DEEPEST_VALUE + 1):
        if not all(isinstance(item, str | int | float | list | dict) for item in layer):
            raise ValueError(f"{shown} holds a date or a time")
        groups = [
            item.values() if isinstance(item, Mapping) else item
            for item in layer
            if isinstance(item, list | dict)
        ]
        layer = [item for group in groups for item in group]
    if layer:
        raise ValueError(f"{shown} is nested too deeply")
