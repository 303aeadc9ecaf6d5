"""Answers as students write them: lists, labels, and numbers whose digits count."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

from symgd.arithmetic.exact import Exact, alike, as_float, exact, is_finite
from symgd.exercises import display
from symgd.graph.nodes import Node
from symgd.graph.tape import Tape, evaluator
from symgd.reading.lists import split
from symgd.reading.pasted import without_full_stop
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
_SPACED = re.compile(r"(-?\d*\.\d+\s+)+-?\d*\.\d+")
_NEXT_NAME = re.compile(r"(?<=[\d)]) (?=[^\W\d]\w{0,20} ?=)|,? (?:and|or|with) ")  # x = 1 y = 2
_CALL = re.compile(r"(?:min\w* *:? +)?[^\W\d]\((?P<point>.+)\) *[=≈] *(?P<value>[^=]+)")
_VALUE_AT = re.compile(r"(?P<value>.*?),? *\b(?:at|when|for)\b *(?P<point>.+)")
_WORDS = re.compile(r"(?i)\b(the|a|local|global|absolute|min\w*|value|of|is|occurs|point)\b|:")
_FUNCTION_LABEL = re.compile(
    r"(?i:min\w* +)?(?:(?P<letter>[^\W\d])(_?\{?min\}?|\*)?(\(.*\))?|(?i:value|min\w*))"
)
_BEST = re.compile(r"(?:\^?\{?\*\}?|_min|_new)$")
_INDEXED = re.compile(r"(\w+?)[_^({\[]*(\d{1,9})[)}\]]*")
_STEP = re.compile(  # 2, step 2, 2nd step, after 2 iterations x
    r"(?i)(?:after )?(?:step|iter\w*)?\s*(\d{1,9})(?:st|nd|rd|th)?"
    r"(?: (?:steps?|iter\w*)(?:,? \w+)?)?"
)
_NO_NAME = re.compile(r"[-+/!'′’](?!value|coord)|^\d|\^\{?\d")  # as 2x, x^2 and f'(x) are none
_LABEL = re.compile(r"([^=≈:<>]{1,40})(?:=(?!=)|≈|:)(.*)", re.DOTALL)


def without_frame(text: str) -> str:
    """An answer without its dollar signs and full stop, and with plain brackets around vectors."""
    text = without_full_stop(without_full_stop(text.strip()).strip("$").strip())
    text = re.sub(r"\\(?:left|right|[bB]igg?[lr]?)\s*(?=[(<\[)>\]]|\\[lr]angle)", "", text)
    text = re.sub(r"(?:^|(?<==))\s*<([^<>]*)>(?=\s*=|$)", r"⟨\1⟩", text)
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


def variable_meant(name: str, names: Collection[str]) -> str:
    """The variable x1 for x_1, or the other way round. Any other name stays."""
    twins = (known for known in names if known.replace("_", "") == name.replace("_", ""))
    return name if name in names or not name[-1:].isdigit() else next(twins, name)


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
            if (text := display.decimal(true, digits)) != display.decimal(self.value, digits):
                return text if digits > 8 else display.plainest(true)
        return display.plainest(true)


def read_point(given: Any, names: Sequence[str]) -> list[Written]:
    """A point as text, numbers or a mapping. In text, "y = 2, x = 1" goes by its names."""
    if isinstance(given, str):
        entries = _entries(given)
        labels = [label and _name_and_step(label, names)[0] for label, _ in entries]
        given = [text for _, text in entries]
        if len(names) > 1 and len(given) == len(names) and any(labels):
            if not all(labels):
                raise ValueError(f"give only {show_list(names)}, and name all of them or none")
            given = dict(zip(labels, given, strict=True))
    return [Written.read(entry) for entry in by_name(given, names, "a point")]


def _entries(text: str) -> list[tuple[str | None, str]]:
    """Each entry of a point, and its label. Working, as in "x = 5 - 2 = 3", is passed over."""
    pieces = components(_NEXT_NAME.sub(", ", text))
    if len(pieces) == 1 and len(inner := components(split(pieces[0], "=≈:")[-1])) > 1:
        if len(labels := components(labelled(pieces[0])[0] or "")) == len(inner):
            return list(zip(labels, inner, strict=True))  # (y, x) = (1, 2)
        pieces = inner
    return [(label, labelled(rest)[1]) for label, rest in map(labelled, pieces)]


def _name_and_step(label: str, names: Sequence[str]) -> tuple[str, int | None]:
    """The variable that a label names, and the step in its index.

    >>> [_name_and_step(label, ["x", "y_1"]) for label in ("x*", "x₂", "x^{(3)}", "y_1")]
    [('x', None), ('x', 2), ('x', 3), ('y_1', None)]
    """
    name = variable_meant(_BEST.sub("", name_of(label).replace(" ", "")), names)
    found = None if name in names else _INDEXED.fullmatch(name)
    return (found[1], int(found[2])) if found else (name, None)


class Claim(NamedTuple):
    """A point, and any other number that an answer gives, with its label."""

    point: list[Written]
    value: Written | None = None
    label: str = "f"


def point_and_value(answer: Any, names: Sequence[str]) -> Claim:
    """The point in "f(2) = 3", "3 at x = 2" or "x = 2, y = 3", and the value there if it is given.

    >>> point, value, _ = point_and_value("f(1, 2) = 3", ["x", "y"])
    >>> [number.text for number in point], value.text
    (['1', '2'], '3')
    """
    if not isinstance(answer, str):
        return Claim(read_point(answer, names))
    answer, value, said = without_frame(answer), None, None
    _refuse_decimal_comma(labelled(answer)[1], len(names))
    if found := _VALUE_AT.fullmatch(answer):
        answer, value = found["point"], _WORDS.sub("", found["value"].rpartition("=")[2])
    elif (found := _CALL.fullmatch(answer)) and not {*split(found["point"])} & {*names}:
        answer, value = found["point"], found["value"]
    else:
        pieces = components(_NEXT_NAME.sub(", ", answer))
        values = [piece for piece in pieces if _is_value(*labelled(piece), names)]
        if len(values) == len(pieces):
            raise ValueError(
                f"{shorten(answer, 40)} is a value; give the point, as {names[0]} = ..."
            )
        if len(values) == 1:
            answer = ", ".join(piece for piece in pieces if piece not in values)
            said, value = labelled(values[0])
        elif len(names) == 1 and len(pieces) == 2 and answer[0] == "(" and "=" not in answer:
            answer, value = pieces  # a vertex
    for label, _ in _entries(answer):
        if label and _NO_NAME.search(name_of(label)) and re.search(r"[^\W\d]", label):
            raise ValueError(f"{shorten(label, 40)} is no variable; write {names[0]} = ...")
    number = Written.read(value) if value and value.strip() else None
    return Claim(read_point(answer, names), number, said or "f")


def _is_value(label: str | None, text: str, names: Sequence[str]) -> bool:
    """Whether a label such as f, f(x*) or y_min is that of the function, and not of a variable."""
    found = _FUNCTION_LABEL.fullmatch(label or "")
    if not found or name_of(found[0].rstrip("*")) in names or len(components(text)) > 1:
        return False
    if not found["letter"] and labelled(text)[0]:  # "minimum: x = 2"
        return False
    letter = name_of(found["letter"] or "f")
    return letter != "x" and not any(name.startswith(letter) for name in names)


def steps_in(text: str, names: Sequence[str]) -> dict[Any, str]:
    """The points in "3.4, 3.39", "(1, 2), (3, 4)", "1, 2; 3, 4" or "1: 3.4; 10: 3.31"."""
    size = len(names)
    _refuse_decimal_comma(text, size)
    text = re.sub(r"->|→|,? (?:and )?then ", ";", text).strip()
    pieces = [piece for piece in split(text, ";\n") if piece]
    if len(pieces) == 1:
        parts = components(text)
        points = size == 1 or all(len(components(labelled(part)[1])) > 1 for part in parts)
        pieces = parts if points else pieces
    steps: dict[Any, str] = {}
    _refuse_other_quantities(pieces, names)
    t = 0
    for piece in pieces:
        number, point = _numbered(piece, names)
        t = t + 1 if number is None else number
        if t in steps:
            raise ValueError(f"step {t} is given twice")
        steps[t] = point
    return steps


def _refuse_decimal_comma(text: str, size: int) -> None:
    if size == 1 and re.fullmatch(r"\s*-?\d+,\d+\s*", text):
        raise ValueError("write a decimal with a point, or put a space after the comma of a list")


def _refuse_other_quantities(pieces: Sequence[str], names: Sequence[str]) -> None:
    """Points may go by any one letter, but "x = 2.4, f(x) = 5.76" is not two of them."""
    labels = [label for piece in pieces if (label := labelled(_numbered(piece, names)[1])[0])]
    stems = [_name_and_step(label, names)[0] for label in labels]
    named = {stem for stem in stems if stem.isidentifier()}
    others = [stem for stem in stems if re.fullmatch(r"[^\W\d]'?\([^\W\d].*\)", stem)]
    if len(names) == 1 and len(named) > 1:
        others += sorted(named - {*names})
    if others:
        raise ValueError(f"{shorten(others[0], 40)} is no step; give only {show_list(names)}")


def _numbered(piece: str, names: Sequence[str]) -> tuple[int | None, str]:
    """The step that "2: 0.5", "x_2 = (1, 3)" or "x_2 = 1, y_2 = 3" names, and its point."""
    label, rest = labelled(piece)
    if found := _STEP.fullmatch(label or ""):
        return int(found[1]), rest
    steps = {_name_and_step(own, names)[1] for own, _ in _entries(piece) if own}
    if label and not steps:  # it labels a whole point, so its index is that of no variable
        steps = {_name_and_step(label, ())[1]}
    return steps.pop() if len(steps) == 1 else None, piece
