"""Answers as students write them: lists, labels, and numbers whose digits count."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any

from symgd.arithmetic.exact import Exact, alike, as_float, exact, is_finite
from symgd.exercises import showing
from symgd.graph.nodes import Node
from symgd.graph.tape import Tape, evaluator
from symgd.reading.lists import split
from symgd.reading.text import read_number
from symgd.report import shorten, show_list
from symgd.variables import name_of

LONGEST_NUMBER = 400  # characters
MORE_DIGITS = "give two significant digits or three decimal places"

_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?")
_TIMES_TEN = re.compile(
    r"(?:[x*×·]|\\times|\\cdot)10(?:(?:\^|\*\*)[({]?([-+−]?\d+)[)}]?|([⁻⁺]?[⁰¹²³⁴-⁹]+))$"
)
_RAISED = str.maketrans("⁻⁺⁰¹²³⁴⁵⁶⁷⁸⁹", "-+0123456789")
_FULL_STOP = re.compile(r"(?<=[^.])\.$")
_SPACED = re.compile(r"(-?\d*\.\d+\s+)+-?\d*\.\d+")
_NEXT_NAME = re.compile(r"(?<=[\d)]) (?=[^\W\d]\w{0,20} ?=)|,? and ")  # x = 1 y = 2; 1 and 2
_CALL = re.compile(r"(?:min\w* *:? +)?[^\W\d]\((?P<point>.+)\) *[=≈] *(?P<value>[^=]+)")
_VALUE_AT = re.compile(r"(?P<value>.*?),? *\b(?:at|when|for)\b *(?P<point>.+)")
_WORDS = re.compile(r"(?i)\b(the|a|local|global|absolute|min\w*|value|of|is|occurs|point)\b|:")
_FUNCTION_LABEL = re.compile(r"(?P<letter>[^\W\d])(_?\{?min\}?|\*)?(\(.*\))?|(?i:(min\w* )?value)")
_LABEL = re.compile(r"([^=≈:<>]{1,40})(?:=(?!=)|≈|:)(.*)", re.DOTALL)


def without_frame(text: str) -> str:
    """An answer without its dollar signs and full stop, and with plain brackets around vectors."""
    text = _FULL_STOP.sub("", _FULL_STOP.sub("", text.strip()).strip("$").strip())
    text = re.sub(r"\\(?:left|right|[bB]igg?[lr]?)\s*(?=[(<\[)>\]]|\\[lr]angle)", "", text)
    text = re.sub(r"(?<==)\s*<([^<>]*)>$", r" ⟨\1⟩", text)
    return text.replace("\\langle", "⟨").replace("\\rangle", "⟩")


def components(text: str) -> list[str]:
    """The entries of a vector: "(a, b)", "[a, b]", "<a, b>" or "a, b"."""
    text = text.strip()
    if text[:1] + text[-1:] in ("()", "[]", "{}", "<>", "⟨⟩"):
        inner = split(text[1:-1], ",;")
        if len(inner) > 1 and (text[0] == "<" or len(split(text, ",;=")) == 1):
            return inner
    return text.split() if _SPACED.fullmatch(text) else split(text, ",;\n")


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


def _as_decimal(text: str) -> str:
    """Text such as "− 1.5 × 10⁻⁷" in the form -1.5e-7. What is no decimal does not become one."""
    text = re.sub(r"(?<![\d.])\s|\s(?![\d.])", "", " ".join(text.split()))
    text = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text
    text = _TIMES_TEN.sub(lambda found: "e" + found[found.lastindex or 0].translate(_RAISED), text)
    return re.sub("[−–—‐‑]", "-", text).lower()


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
        text = str(given).strip().strip("$").lstrip("≈~ ")
        if len(text) > LONGEST_NUMBER:
            raise ValueError(f"a number may have {LONGEST_NUMBER} characters at most")
        plain = _as_decimal(text)
        if _DECIMAL.fullmatch(plain):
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
        value, true, unit = alike([self.value, true, self.unit])
        return bool(value * true >= 0 and 0 < abs(true) - abs(value) < unit)

    def like(self, true: Exact) -> str:
        """`true`, to the digits of this number where that says enough."""
        size = abs(as_float(true))
        if not (self.unit and 10 * self.unit <= size < 1e15 * self.unit and 1e-4 < size < 1e15):
            return self.apart(true)
        text = f"{as_float(true):.{len(str(self.unit.denominator)) - 1}f}"
        return self.apart(true) if Fraction(text) == self.value else text

    def apart(self, true: Exact) -> str:
        """`true`, to as many digits as it takes to tell it from this number."""
        for digits in (8, 12, 17, 30, 60):
            if (text := showing.decimal(true, digits)) != showing.decimal(self.value, digits):
                return text if digits > 8 else showing.plainest(true)
        return showing.plainest(true)


def read_point(given: Any, names: Sequence[str]) -> list[Written]:
    """A point as text, numbers or a mapping. In text, "y = 2, x = 1" goes by its names."""
    if isinstance(given, str):
        given = _NEXT_NAME.sub(", ", given)
        pieces = components(given)
        if len(pieces) == 1:  # as in "(x, y) = (1, 2)"
            pieces = components(labelled(given)[1])
        pairs = [labelled(piece) for piece in pieces]
        labels = [name_of(label.rstrip("*")) if label else None for label, _ in pairs]
        given = [text for _, text in pairs]
        if len(names) > 1 and len(given) == len(names) and any(labels):
            if not all(labels):
                raise ValueError(f"give only {show_list(names)}, and name all of them or none")
            given = dict(zip(labels, given, strict=True))
    return [Written.read(entry) for entry in by_name(given, names, "a point")]


def point_and_value(answer: Any, names: Sequence[str]) -> tuple[list[Written], Written | None]:
    """The point in "f(2) = 3", "3 at x = 2" or "x = 2, y = 3", and the value there if it is given.

    >>> point, value = point_and_value("f(1, 2) = 3", ["x", "y"])
    >>> [number.text for number in point], value.text
    (['1', '2'], '3')
    """
    if not isinstance(answer, str):
        return read_point(answer, names), None
    answer, value = without_frame(answer), None
    if found := _VALUE_AT.fullmatch(answer):
        answer, value = found["point"], _WORDS.sub("", found["value"].rpartition("=")[2])
    elif (found := _CALL.fullmatch(answer)) and not {*split(found["point"])} & {*names}:
        answer, value = found["point"], found["value"]
    else:
        pieces = components(_NEXT_NAME.sub(", ", answer))
        values = [piece for piece in pieces if _is_value(labelled(piece)[0], names)]
        if len(values) == len(pieces):
            raise ValueError(
                f"{shorten(answer, 40)} is a value; give the point, as {names[0]} = ..."
            )
        if len(values) == 1:
            answer, value = ", ".join(p for p in pieces if p not in values), labelled(values[0])[1]
    return read_point(answer, names), Written.read(value) if value and value.strip() else None


def _is_value(label: str | None, names: Sequence[str]) -> bool:
    """Whether a label such as f, f(x*) or y_min is that of the function, and not of a variable."""
    found = _FUNCTION_LABEL.fullmatch(label or "")
    if not found or name_of(found[0].rstrip("*")) in names:
        return False
    letter = name_of(found["letter"] or "f")
    return letter != "x" and not any(name.startswith(letter) for name in names)


def steps_in(text: str, size: int) -> dict[Any, str]:
    """The points in "3.4, 3.39", "(1, 2), (3, 4)", "1, 2; 3, 4" or "1: 3.4; 10: 3.31"."""
    if size == 1 and re.fullmatch(r"\s*-?\d+,\d+\s*", text):
        raise ValueError("write a decimal with a point, or put a space after the comma of a list")
    text = re.sub(r"->|→|,? (?:and )?then ", ";", text).strip()
    pieces = [piece for piece in split(text, ";\n") if piece]
    if len(pieces) == 1:
        parts = components(text)
        points = size == 1 or all(len(components(labelled(part)[1])) > 1 for part in parts)
        pieces = parts if points else pieces
    steps: dict[Any, str] = {}
    for t, piece in enumerate(pieces, 1):
        label, rest = labelled(piece)
        # In x_2 = 3.39 the index is the step, unless it could be that of a variable.
        form = (
            r"(?i)(?:step)?\s*(\d{1,9})"
            if size > 1
            else r"(?i)(?:step\s*|[^\W\d]+[({\[]?)?(\d{1,9})[)}\]]?"
        )
        numbered = re.fullmatch(form, label or "")
        t = int(numbered[1]) if numbered else t
        if t in steps:
            raise ValueError(f"step {t} is given twice")
        steps[t] = rest if numbered else piece
    return steps
