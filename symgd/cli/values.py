"""Points, bounds and counts as they are typed. Numbers stay text, for the library to read."""

import re
from collections.abc import Sequence
from typing import Any

from symgd.reading.lists import is_enclosed, split
from symgd.reading.sources import read_stdin

_ARRAY_FILES = (".npy", ".csv", ".tsv", ".txt", ".dat", ".gz", ".xlsx", ".xls", ".ods")
_DEEPEST = 7  # names, brackets and commas within one another that are taken for lists


def read_values(text: str, nesting: int = 0) -> Any:
    """One value, a list or a mapping.

    >>> read_values("pi/2"), read_values("(1, 2)"), read_values("a=1, w=2,3")
    ('pi/2', ['1', '2'], {'a': '1', 'w': ['2', '3']})
    """
    parts = split(text)
    if nesting > _DEEPEST:
        return text
    if len(parts) == 1 and is_enclosed(parts[0]):
        return read_values(parts[0][1:-1], nesting + 1)
    if not any(map(_is_named, parts)):
        return parts[0] if len(parts) == 1 else [read_values(part, nesting + 1) for part in parts]
    if not _is_named(parts[0]):
        raise ValueError("name every value, as in x=1,y=2, or none, as in 1,2")
    named: dict[str, list[str]] = {}
    for part in parts:
        if _is_named(part):
            name, _, part = map(str.strip, part.partition("="))
            if name in named:
                raise ValueError(f"{name} is given twice")
        named.setdefault(name, []).append(part)
    return {name: read_values(",".join(values), nesting + 1) for name, values in named.items()}


def _is_named(part: str) -> bool:
    return split(part, "=") != [part]


def read_named(text: str) -> dict[str, Any]:
    values = read_values(text)
    if not isinstance(values, dict):
        raise ValueError("name every value, as in a=1,b=2")
    return values


def read_shapes(text: str) -> dict[str, list[int]]:
    """Lengths, of which several are joined by x or by commas.

    >>> read_shapes("x=3, W=4x3, V=(2, 5)")
    {'x': [3], 'W': [4, 3], 'V': [2, 5]}
    """
    shapes = {name: [v] if isinstance(v, str) else v for name, v in read_named(text).items()}
    return {
        name: [read_count(size) for part in parts for size in re.split("[x×]", str(part))]
        for name, parts in shapes.items()
    }


def is_file(value: Any) -> bool:
    """Whether a value names a file that holds an array."""
    return isinstance(value, str) and value.lower().endswith(_ARRAY_FILES)


def with_arrays(values: Any) -> Any:
    """A value, or named values, with each file read."""
    if isinstance(values, dict):
        return {name: with_arrays(value) for name, value in values.items()}
    if is_file(values):
        from symgd.reading.array_files import read_array

        return read_array(values)
    return values


def read_bounds(text: str) -> Any:
    """Ranges in which an empty end is open.

    >>> read_bounds("-1:1"), read_bounds("x=0:, y=(2, 3)")
    (('-1', '1'), {'x': ('0', None), 'y': ('2', '3')})
    """

    def ranges(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: ranges(item) for name, item in value.items()}
        ends = value.split(":") if isinstance(value, str) else value
        if not all(isinstance(end, str) and ":" not in end for end in ends):
            return [ranges(item) for item in ends]
        if len(ends) != 2:
            raise ValueError("a range is LOW:HIGH, as in -1:1 or x=0:,y=2:3")
        return tuple(None if end.strip().lower() in ("", "none") else end for end in ends)

    return ranges(read_values(text))


def read_methods(text: str) -> list[tuple[str, dict[str, Any]]]:
    """Names, each with any settings of its own in brackets.

    >>> read_methods("gd, adam(lr=0.1, amsgrad=True)")
    [('gd', {}), ('adam', {'lr': '0.1', 'amsgrad': True})]
    """
    methods = []
    for part in split(text):
        name, bracket, rest = part.partition("(")
        given = read_named(bracket + rest) if bracket else {}
        switches = {"true": True, "false": False}
        settings = {k.replace("-", "_"): switches.get(str(v).lower(), v) for k, v in given.items()}
        methods.append((name.strip(), settings))
    return methods


def read_count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    try:
        if (number := float(text)).is_integer():
            return int(number)
    except ValueError:
        pass
    raise ValueError(f"{text!r} is not a whole number")


def read_columns(texts: Sequence[str]) -> dict[str, str]:
    """Names for headers or positions. Only positions may be joined, since a header may hold commas.

    >>> read_columns(["w=Weight, kg", "x=0, y=1"])
    {'w': 'Weight, kg', 'x': '0', 'y': '1'}
    """
    columns = {}
    for text in texts:
        joined = all(re.fullmatch(r"[^=]+= *-?\d+ *", part) for part in text.split(","))
        for part in text.split(",") if joined else [text]:
            name, equals, column = map(str.strip, part.partition("="))
            if not equals:
                raise ValueError('give a name and a column, as in "t=Time (s)" or t=0')
            if name in columns:
                raise ValueError(f"{name} is given twice")
            columns[name] = column
    return columns


def read_formula(text: str) -> str:
    if text != "-":
        return text
    try:
        return read_stdin().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("standard input must be UTF-8") from None
