"""Tables from files, mappings and data frames, and the columns that a model's names stand for.

To fit a model:

    table = read_table(data, wanted=[*names_in(model), *columns.values()])
    left, right = read_model(model, columns=table.aliases(columns))
    used = match_columns(table, [names on the left, names on the right], reserved, columns)
    arrays = {name: table.numbers(header) for name, header in used.items()}
"""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.reading.body import SAMPLE, Body, Sheet, number_columns
from symgd.reading.cells import cell_text, is_text, looks_numeric, without_mark, without_unit
from symgd.reading.decimals import is_numeric_array, parse_column
from symgd.reading.files import read_file
from symgd.reading.frames import read_frame
from symgd.reading.headers import Wanted, position, unnamed
from symgd.reading.pasted import canonical_name
from symgd.reading.summaries import DoubtfulRow, check_unlabelled, find_summaries
from symgd.report import printable, shorten, show_list, suggestion

Columns: TypeAlias = Mapping[str, str | int]  # a header or a position, for each name

ABOVE = "above the header"

_NAMING = 'to name a column, pass columns={"t": "Time (s)"}, or --column "t=Time (s)"'


class Table:
    """Named columns of equal length. Blank rows are left out.

    `names` are the headers, in order; `source` names the file and sheet for messages.

    >>> table = read_table({"t": [1, 2], "y": ["0,5", ""]})
    >>> table.names, table.text("y"), table.numbers("y")
    (('t', 'y'), ['0,5', ''], array([0.5, nan]))
    """

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self.source, self.names = sheet, sheet.source, tuple(sheet.header.names)
        self._parsed: dict[int, tuple[Array, dict[int, str]]] = {}

    @cached_property
    def _body(self) -> Body:
        return self._sheet.body()

    def __len__(self) -> int:
        return len(self.rows if self._sheet.matrix is None else self._sheet.matrix)

    @property
    def rows(self) -> Sequence[int]:
        """The number of each row in its file, counting from 1."""
        return self._body.rows

    @property
    def faults(self) -> Mapping[int, str]:
        """What is wrong with each row that a `lenient` reading could not divide into cells."""
        return self._body.faults

    @property
    def skipped(self) -> dict[str, int]:
        """How many rows of the file are not rows of the table, by cause."""
        below = self._body.skipped if self._sheet.matrix is None else {}
        return dict(+Counter({ABOVE: self._sheet.header.above, **below}))

    @cached_property
    def summaries(self) -> list[int]:
        """The places of the rows that sum up others. `numbers` gives NaN for them."""
        try:
            return self._find_summaries()
        except DoubtfulRow as doubt:
            raise ValueError(
                f"{self.source}, row {self.rows[doubt.place]} may sum up other rows, or be data; "
                f"remove that row, or if it is data, {doubt.remedy}"
            ) from None

    def _find_summaries(self) -> list[int]:
        if self._sheet.matrix is not None:
            check_unlabelled(list(range(len(self.names))), self._values)
            return []
        columns = self._body.columns
        if all(map(is_numeric_array, columns)):  # no person has added a row to these
            return []
        sample = zip(*(map(cell_text, column[:SAMPLE]) for column in columns), strict=True)
        places = number_columns(sample)
        if not (found := find_summaries(columns, places, self._values, self._body.set_off)):
            check_unlabelled(places, self._values)
        return found

    def text(self, column: str | int) -> list[str]:
        """A column, by name or place, as it was typed. An empty cell is ""."""
        return [cell_text(cell) for cell in self._body.columns[self.place(column)]]

    def numbers(self, column: str | int) -> Array:
        """A column in float64, with NaN for a missing value. It may be the caller's own array."""
        values = self._values(place := self.place(column))
        problems = self._parsed[place][1]
        if self._sheet.matrix is None:
            infinite = np.flatnonzero(np.isinf(values)).tolist()
            problems = problems | dict.fromkeys(infinite, "is not finite")
        for k in sorted(problems):
            if k not in self.summaries or not np.isnan(values[k]):
                text = shorten(cell_text(self._body.columns[place][k]), 40)
                name = shorten(self.names[place], 40).removeprefix("column ") or place
                where = f"row {self.rows[k]}, column {name}"
                raise ValueError(printable(f"{self.source}, {where}: {text!r} {problems[k]}"))
        if self.summaries:
            values = values.copy()
            values[self.summaries] = np.nan
        return values

    def matrix(self) -> Array:
        """All the numbers, of which none may be missing or left out, without any row labels."""
        if self.names[0] and any(map(looks_numeric, self.names)):
            where = f"{self.source}, row {self._sheet.header.number}"
            raise ValueError(f"{where} holds both numbers and text, so it is no header and no data")
        if (matrix := self._sheet.matrix) is not None and np.isfinite(matrix).all():
            return matrix[:, (not self.names[0]) :]
        labels = self.text(0)
        is_labelled = len(self.names) > 1 and (not self.names[0] or all(map(is_text, labels)))
        last = len(self.names) - 1
        is_blank = self.names[last] in ("", unnamed(last)) and not any(self.text(last))
        places = range(is_labelled, last + (not is_blank))  # each row may end with a separator
        is_bare = self.names[0] == unnamed(0)
        if not labels or (is_bare and self._sheet.header.passed_numbers):
            raise ValueError(f"{self.source} has no rows of numbers, or its first row lacks one")
        columns = [self._values(place) for place in places]
        for place, values in zip(places, columns, strict=True):
            problems = dict.fromkeys(np.flatnonzero(~np.isfinite(values)).tolist(), "is no number")
            for k, problem in sorted((problems | self._parsed[place][1]).items())[:1]:
                cell = shorten(cell_text(self._body.columns[place][k]), 40)
                where = f"{self.source}, row {self.rows[k]}, column {place + 1}"
                raise ValueError(printable(f"{where}: {cell!r} {problem}"))
        with suppress(DoubtfulRow):  # in a matrix, one row may well be the sum of others
            for k in find_summaries(self._body.columns, list(places), self._values, 0)[:1]:
                raise ValueError(f"{self.source}, row {self.rows[k]} sums up others; remove it")
        return np.column_stack(columns)

    def _values(self, place: int) -> Array:
        """A column with NaN for each cell that is no number."""
        if place not in self._parsed:
            if (matrix := self._sheet.matrix) is not None:
                self._parsed[place] = np.ascontiguousarray(matrix[:, place]), {}
            else:
                self._parsed[place] = parse_column(self._body.columns, place, self._sheet.separator)
        return self._parsed[place][0]

    def aliases(self, columns: Columns | None = None) -> dict[str, str]:
        """Headers by the name that a formula has for them. `columns` gives some other names."""
        given = {canonical_name(k): self.header(v) for k, v in (columns or {}).items()}
        free = [header for header in self.names if header and header not in given.values()]
        stems = Counter(map(without_unit, self.names))
        short = [header for header in free if stems[without_unit(header)] == 1]
        return (
            {canonical_name(without_unit(header)): header for header in short}
            | {canonical_name(header): header for header in free}
            | given
        )

    def header(self, column: str | int) -> str:
        """What a column that the user chose is called: its header, if that tells it apart."""
        if not isinstance(column, str) and (header := cell_text(column)) in self.names:
            if column in range(len(self.names)) and self.names[int(column)] != header:
                raise ValueError(
                    f"{column} may be a position or a header of {self.source}; "
                    f"write {unnamed(column)!r} or {header!r}"
                )
            column = header
        name = self.names[place := self.place(column)]
        return name if name and self.names.count(name) == 1 else unnamed(place)

    def place(self, column: str | int) -> int:
        """Where a column is. A header may be given without its unit or in another letter case."""
        name = cell_text(column)
        folded = name.casefold()
        for alike in (
            {header for header in self.names if header == name},
            {header for header in self.names if without_unit(header) == name},
            {header for header in self.names if header.casefold() == without_mark(folded)},
            {header for header in self.names if without_unit(header).casefold() == folded},
        ):
            if len(alike) == 1 and not isinstance(column, int):
                if self.names.count(header := alike.pop()) > 1:
                    raise ValueError(f"{self.source} has more than one column called {header!r}")
                return self.names.index(header)
        if (place := position(name)) is None:
            raise self.lacks(f"there is no column {shorten(name, 40)}", [name])
        if not -len(self.names) <= place < len(self.names):
            raise self.lacks(f"there is no column {place}, counting from 0", [])
        return place % len(self.names)

    def lacks(self, problem: str, names: Iterable[str]) -> ValueError:
        """An error that lists the columns, and suggests the nearest to one of `names`."""
        headers = [shorten(name, 40) for name in self.names if name]
        hints = (suggestion(name, headers) for name in sorted(names, key=len, reverse=True))
        listing = f"the columns of {self.source} are {show_list(headers, 30)}"
        return ValueError(printable(f"{problem}; {listing}{next(filter(None, hints), '')}"))


def read_table(
    source: Any,
    *,
    wanted: Collection[str | int] = (),
    sheet: str | None = None,
    lenient: bool = False,
) -> Table:
    """Read a path ("-" is standard input), a mapping of columns, a data frame or an array.

    `wanted` names columns that may be there. It helps to find the header and the worksheet, and if
    it holds positions, the file needs no header. A `lenient` table is one of text: a row that
    cannot be divided keeps only its first cell, and is listed in `faults`.

    >>> len(read_table({"t": [0, 1, 2], "y": [5.0, 3.1, 1.8]}))
    3
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return Table(read_file(source, Wanted.of(wanted, by_place=not lenient), sheet, lenient))
    return Table(read_frame(source))


def names_in(text: str) -> list[str]:
    """The words of a model, for `wanted`.

    >>> names_in("y = a*exp(-k*t1)")
    ['y', 'a', 'exp', 'k', 't1']
    """
    return re.findall(r"[^\W\d]\w*", text)


def match_columns(
    table: Table,
    sides: Sequence[Collection[str]],
    reserved: Collection[str] = (),
    columns: Columns | None = None,
) -> dict[str, str]:
    """The header for each name of a model that is a column. The other names are parameters.

    `sides` holds the names on each side of the model, and each side must use a column.
    `reserved` names (those in `x0` or `params`) are never columns.

    >>> table = read_table({"Time (s)": [1], "SIGNAL": [2], "C": [3]})
    >>> match_columns(table, [["signal"], ["c", "t"]], columns={"t": "Time (s)"})
    {'t': 'Time (s)', 'signal': 'SIGNAL'}
    """
    aliases, names = table.aliases(columns), dict.fromkeys(chain(*sides))
    reserved = {*map(canonical_name, reserved)}
    # A name that is given a value is a parameter, even beside a header such as "k (1/s)".
    given = {*map(canonical_name, [*table.names, *(columns or ())])}
    aliases = {name: h for name, h in aliases.items() if name in given or name not in reserved}
    used = {name: aliases[name] for name in names if name in aliases}
    for name in names.keys() - used.keys() - reserved:
        _only([(name, h) for h in aliases.values() if canonical_name(without_unit(h)) == name])
    if both := reserved & used.keys():
        raise ValueError(f"{min(both)} is a column of {table.source} and is also given a value")
    folded: dict[str, list[str]] = {}
    for alias, header in aliases.items():
        if alias not in used:
            folded.setdefault(alias.casefold(), []).append(header)

    def fold(candidates: Iterable[str]) -> list[tuple[str, str]]:
        free = [name for name in candidates if name not in used and name not in reserved]
        return [(name, header) for name in free for header in folded.get(name.casefold(), ())]

    for group in {name.casefold(): None for name in names if len(name) > 1}:
        used |= _only(fold(name for name in names if name.casefold() == group))
    for side in sides:
        if used.keys().isdisjoint(side):
            used |= _only(fold(side))
        if used.keys().isdisjoint(side):
            which = "the model" if len(sides) == 1 else "each side of the model"
            listed = show_list(sorted(side)) or "a constant"
            problem = f"{which} must use a column, and there is none in: {listed}"
            raise ValueError(f"{table.lacks(problem, side)}\n{_NAMING}")
    return used


def _only(pairs: list[tuple[str, str]]) -> dict[str, str]:
    if len(pairs) > 1:
        guesses = show_list([f"{name} may be the column {header}" for name, header in pairs])
        raise ValueError(f"{printable(guesses)}; write the names as the header has them\n{_NAMING}")
    return dict(pairs)
