"""Answers as students write them: lists, labels, and numbers whose digits count."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from typing import Any

from symgd.arithmetic.exact import Exact, alike, as_float, exact, is_finite
from symgd.graph.nodes import Node
from symgd.graph.tape import Tape, evaluator
from symgd.reading.text import read_number
from symgd.report import shorten, show_list
from symgd.variables import name_of

LONGEST_NUMBER = 400  # characters

_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?")
_TIMES_TEN = re.compile(r"(?:[x*×·]|\\times|\\cdot)10(?:\^|\*\*)?[({]?([-+]?\d+)[)}]?$")
_POWER_OF_TEN = re.compile(r"10([⁻⁺]?[⁰¹²³⁴-⁹]+)")
_ASCII = str.maketrans("−–—‐‑⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹E", "------+0123456789e")
_LABEL = re.compile(r"([^=≈:<>]{1,40})(?:=(?!=)|≈|:)(.*)", re.DOTALL)


def split(text: str, marks: str) -> list[str]:
    """The pieces between any of `marks`, outside brackets."""
    pieces, depth, start = [], 0, 0
    for found in re.finditer(f"[{re.escape('()[]{}⟨⟩' + marks)}]", text):
        depth += (found[0] in "([{⟨") - (found[0] in ")]}⟩")
        if found[0] in marks and depth == 0:
            pieces.append(text[start : found.start()].strip())
            start = found.end()
    last = text[start:].strip()
    return [*pieces, last] if last or not pieces else pieces


def components(text: str) -> list[str]:
    """The entries of a vector: "(a, b)", "[a, b]", "<a, b>" or "a, b"."""
    text = text.strip()
    if text[:1] + text[-1:] in ("()", "[]", "{}", "<>", "⟨⟩"):
        inner = split(text[1:-1], ",;")
        if len(inner) > 1 and len(split(text, ",;")) == 1:
            return inner
    return split(text, ",;\n")


def labelled(text: str) -> tuple[str | None, str]:
    """The two sides of "x = 3" or "2: 0.5". There may be no label."""
    found = _LABEL.fullmatch(text)
    if not found or any(found[1].count(a) != found[1].count(b) for a, b in ("()", "[]", "{}")):
        return None, text
    return found[1].strip(), found[2].strip()


def by_name(entries: Any, names: Sequence[str], what: str) -> list[Any]:
    """The entries of a mapping, a sequence or a single value, in the order of `names`."""
    if isinstance(entries, Mapping):
        named = {name_of(key): entry for key, entry in entries.items()}
        if named.keys() != {*names}:
            given = show_list([shorten(name, 40) for name in named]) or "nothing"
            raise ValueError(f"{what} names {given}, but the variables are {show_list(names)}")
        return [named[name] for name in names]
    if hasattr(entries, "flat"):  # a NumPy array or a sympy matrix
        entries = entries.flat() if callable(entries.flat) else entries.flat
    several = hasattr(entries, "__iter__") and not isinstance(entries, str)
    entries = list(entries) if several else [entries]
    if len(entries) != len(names):
        raise ValueError(
            f"{what} needs one entry for each of {show_list(names)}, not {len(entries)}"
        )
    return list(entries)


def value_of(constant: Node) -> Exact:
    return evaluator(Tape([], [constant]), exact())([])[0]


@dataclass(frozen=True)
class Written:
    """A number as it was written. `unit` is the place of its last digit, or 0 if it is exact."""

    text: str
    value: Exact
    unit: Fraction = Fraction(0)

    @classmethod
    def read(cls, given: Any) -> "Written":
        """Fractions, formulas and integers under 100 are exact. Any other number is rounded.

        >>> [str(Written.read(text).unit) for text in ("0.80", "17/5", "3", "250", "1.5e-7")]
        ['1/100', '0', '0', '1', '1/100000000']
        """
        numeric = isinstance(given, str | Real | Decimal) or getattr(given, "is_number", False)
        if not numeric or isinstance(given, bool):
            raise ValueError(f"{shorten(repr(given), 40)} is not a number")
        if isinstance(given, Rational) and abs(int(given.numerator)) > 10**LONGEST_NUMBER:
            given = "9" * (LONGEST_NUMBER + 1)
        text = str(given).strip().strip("$").lstrip("≈~ ")
        if len(text) > LONGEST_NUMBER:
            raise ValueError(f"a number may have {LONGEST_NUMBER} characters at most")
        plain = re.sub(r"\s+(?!\d)|(?<![\d.\s])\s+", "", text)
        plain = _POWER_OF_TEN.sub(r"10^\1", plain)
        plain = _TIMES_TEN.sub(r"e\1", plain) if "^" in plain or "**" in plain else plain
        plain = (
            plain.translate(_ASCII) if "." in plain or "^" in plain else re.sub("[−–]", "-", plain)
        )
        plain = plain[1:-1] if plain[:1] + plain[-1:] in ("()", "[]") else plain
        if _DECIMAL.fullmatch(plain.lower()):
            number = Decimal(plain)
            whole = plain.lstrip("+-").isdigit() and abs(number) < 100
            place = int(number.as_tuple().exponent)
            return cls(text, Fraction(number), Fraction(0) if whole else Fraction(10) ** place)
        value = value_of(read_number(text))
        if not is_finite(value):
            raise ValueError(f"{shorten(text, 40)} is not a real number")
        return cls(text, value)

    @property
    def coarse(self) -> bool:
        """Whether it has neither two significant digits nor three decimal places."""
        return self.unit > Fraction(1, 1000) and abs(self.value) < 10 * self.unit

    def within(self, true: Exact, distance: Exact) -> bool:
        value, true, distance = alike([self.value, true, distance])
        return bool(abs(value - true) <= distance)

    def rounds(self, true: Exact, slack: Exact = Fraction(0)) -> bool:
        """Whether it is `true` to the digits written. A tie may go either way."""
        return self.within(true, sum(alike([self.unit / 2, slack])))

    def truncates(self, true: Exact) -> bool:
        return abs(as_float(self.value)) <= abs(as_float(true)) and self.within(true, self.unit)

    def like(self, true: Exact) -> str:
        """`true`, to the digits of this number where that says enough."""
        size = abs(as_float(true))
        if not (self.unit and 10 * self.unit <= size < 1e15 * self.unit and 1e-4 < size < 1e15):
            return ""
        return f"{as_float(true):.{len(str(self.unit.denominator)) - 1}f}"


def read_point(given: Any, names: Sequence[str]) -> list[Written]:
    """A point as text, numbers or a mapping. In text, "y = 2, x = 1" goes by its names."""
    if isinstance(given, str):
        pieces = components(given)
        if len(pieces) == 1:  # as in "(x, y) = (1, 2)"
            pieces = components(labelled(given)[1])
        pairs = [labelled(piece) for piece in pieces]
        labels = [name_of(label.rstrip("*")) if label else None for label, _ in pairs]
        given = [text for _, text in pairs]
        if len(names) > 1 and len(given) == len(names) and any(labels):
            given = dict(zip([label or "nothing" for label in labels], given, strict=True))
    return [Written.read(entry) for entry in by_name(given, names, "a point")]
