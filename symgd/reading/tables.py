"""Tables from files, mappings and data frames, and the columns that a model's names stand for.

To fit a model:

    table = read_table(data, wanted=[*names_in(model), *columns.values()])
    left, right = read_model(model, columns=table.aliases(columns))
    used = match_columns(table, [names on the left, names on the right], reserved, columns)
    arrays = {name: table.numbers(header) for name, header in used.items()}
"""

import math
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.reading.cells import cell_number, cell_text, certain_marks, decimal_marks, without_unit
from symgd.reading.files import read_file
from symgd.reading.pasted import canonical_name
from symgd.reading.sheets import Body, Sheet
from symgd.report import printable, shorten, show_list, suggestion

SAMPLE = 1000  # cells of each other column that are asked for the decimal mark
SUMMARY_ROWS = 5  # a row of totals is among the last few

_NAMING = 'to name a column, pass columns={"t": "Time (s)"}, or --column "t=Time (s)"'
_SUMMARY = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|mean|average|avg)\s*:?")


class Table:
    """Named columns of equal length. Blank rows are left out.

    `names` are the headers, in order; `source` names the file and sheet for messages.

    >>> table = read_table({"t": [1, 2], "y": ["0,5", ""]})
    >>> table.names, table.text("y"), table.numbers("y")
    (('t', 'y'), ['0,5', ''], array([0.5, nan]))
    """

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self.source, self.names = sheet, sheet.source, tuple(sheet.header)

    @cached_property
    def _body(self) -> Body:
        return self._sheet.body()

    def __len__(self) -> int:
        return len(self.rows if self._sheet.matrix is None else self._sheet.matrix)

    @property
    def rows(self) -> Sequence[int]:
        """The number of each row in its file, counting from 1."""
        return self._body[0]

    @property
    def faults(self) -> Mapping[int, str]:
        """What is wrong with each row that a `lenient` reading could not divide into cells."""
        return self._body[2]

    def text(self, column: str | int) -> list[str]:
        """A column, by name or place, as it was typed. An empty cell is ""."""
        return [cell_text(cell) for cell in self._body[1][self._place(column)]]

    def numbers(self, column: str | int) -> Array:
        """A column in float64, with NaN for an empty cell. It may be the caller's own array."""
        place = self._place(column)
        if self._sheet.matrix is not None:
            return np.ascontiguousarray(self._sheet.matrix[:, place])
        cells: Any = self._body[1][place]
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiub":
            values = cells.astype(np.float64, copy=False)
        else:
            values = self._parse(cells, place)
        if np.isinf(values).any():
            raise self._bad_cell(int(np.isinf(values).argmax()), place, "is not finite")
        return self._without_totals(values, place)

    def aliases(self, columns: Mapping[str, str] | None = None) -> dict[str, str]:
        """Headers by the name that a formula has for them. `columns` gives some other names."""
        given = {canonical_name(k): self._header(v) for k, v in (columns or {}).items()}
        free = [header for header in self.names if header and header not in given.values()]
        stems = Counter(map(without_unit, self.names))
        short = [header for header in free if stems[without_unit(header)] == 1]
        return (
            {canonical_name(without_unit(header)): header for header in short}
            | {canonical_name(header): header for header in free}
            | given
        )

    def _header(self, name: str) -> str:
        """The header that is `name`, if need be without its unit or in another letter case."""
        name = cell_text(name)
        folded = name.casefold()
        for alike in (
            {header for header in self.names if header == name},
            {header for header in self.names if without_unit(header) == name},
            {header for header in self.names if header.casefold() == folded},
            {header for header in self.names if without_unit(header).casefold() == folded},
        ):
            if len(alike) == 1:
                return alike.pop()
        raise self.lacks(f"there is no column {shorten(name, 40)}", [name])

    def lacks(self, problem: str, names: Iterable[str]) -> ValueError:
        """An error that lists the columns, and suggests the nearest to one of `names`."""
        headers = [shorten(name, 40) for name in self.names if name]
        hints = (suggestion(name, headers) for name in sorted(names, key=len, reverse=True))
        listing = f"the columns of {self.source} are {show_list(headers, 30)}"
        return ValueError(printable(f"{problem}; {listing}{next(filter(None, hints), '')}"))

    def _place(self, column: str | int) -> int:
        if isinstance(column, int):
            return column
        header = self._header(column)
        if self.names.count(header) > 1:
            raise ValueError(f"{self.source} has more than one column called {header!r}")
        return self.names.index(header)

    def _parse(self, cells: Sequence[Any], place: int) -> Array:
        mark = self._decimal_mark(cells, place)
        with suppress(ValueError, TypeError):  # the usual column, at the speed of `float`
            if mark == "." and "_" not in "".join(cells):
                return np.array([float(cell) if cell else math.nan for cell in cells])
        values = [cell_number(cell, mark) for cell in cells]
        if mark == "." and self._sheet.separator == ";":  # there, 1,234 is never a thousand
            values = [
                None if "," in c and "." not in c else v for c, v in zip(cells, values, strict=True)
            ]
        for k in self._summary_rows:
            values[k] = math.nan if _is_summary(cells[k]) else values[k]
        if None in values:
            k = values.index(None)
            mixed = decimal_marks(cell_text(cells[k]))
            problem = f"has another decimal mark than the {mark!r} of its column"
            raise self._bad_cell(k, place, problem if mixed else "is not a number")
        return np.array(values, dtype=np.float64)

    def _decimal_mark(self, cells: Sequence[Any], place: int) -> str:
        """The column's own cells decide if they can, then the other columns, then the separator."""
        doubtful = None
        for k, cell in enumerate(cells):
            if isinstance(cell, str) and ("," in cell or "." in cell or not cell.isascii()):
                marks = decimal_marks(cell.strip())
                if len(marks) == 1:
                    return marks
                if doubtful is None and marks and cell_number(cell, ".") != cell_number(cell, ","):
                    doubtful = k
        if doubtful is None:
            return "."
        others = certain_marks(chain.from_iterable(column[:SAMPLE] for column in self._body[1]))
        has_point = "." in cells[doubtful]
        if has_point and "," not in others:
            return "."
        if not has_point and len(others) == 1:
            return others.pop()
        if self._sheet.separator == ";" and "." not in others:
            return ","
        value = cell_number(cells[doubtful], "." if has_point else ",")
        assert value is not None
        readings = f"{value:g} or {value * 1000:.0f}"
        fix = "save the numbers without thousands separators, or with a fourth decimal"
        raise self._bad_cell(doubtful, place, f"may be {readings}; {fix}")

    def _without_totals(self, values: Array, place: int) -> Array:
        """Empty the cell of a closing row called Total or Mean, once it is seen to be that."""
        for k in self._summary_rows:
            above = values[: self._summary_rows[0]]
            total, count = np.nansum(above), max(int(np.isfinite(above).sum()), 1)
            sums_up = np.isclose(values[k], [total, total / count], rtol=1e-3, atol=0).any()
            if not (sums_up or math.isnan(values[k])):
                raise self._bad_cell(k, place, "seems to sum up the rows above; remove that row")
            values = np.where(np.arange(len(values)) == k, np.nan, values)
        return values

    @cached_property
    def _summary_rows(self) -> list[int]:
        """The closing rows whose first cell is a label such as Total, which no earlier row has."""
        columns, start = self._body[1], max(len(self) - SUMMARY_ROWS, 1)
        for column in columns:
            if len(self) and cell_text(column[-1]):
                labelled = [k for k in range(start, len(self)) if _is_summary(column[k])]
                closing = labelled and labelled == list(range(labelled[0], len(self)))
                return labelled if closing and not any(map(_is_summary, column[:start])) else []
        return []

    def _bad_cell(self, k: int, place: int, problem: str) -> ValueError:
        text = shorten(cell_text(self._body[1][place][k]), 40)
        where = f"{self.source}, row {self.rows[k]}, column {shorten(self.names[place], 40)}"
        return ValueError(printable(f"{where}: {text!r} {problem}"))


def _is_summary(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_SUMMARY.fullmatch(cell.strip()))


def read_table(
    source: Any, *, wanted: Collection[str] = (), sheet: str | None = None, lenient: bool = False
) -> Table:
    """Read a path, a mapping of columns, a pandas or polars frame, or a structured array.

    `wanted` names columns that may be there. It helps to find the header and the worksheet.
    If `lenient`, a row that cannot be divided keeps only its first cell, and is listed in `faults`.

    >>> len(read_table({"t": [0, 1, 2], "y": [5.0, 3.1, 1.8]}))
    3
    """
    if isinstance(source, Table):
        return source
    if isinstance(source, str | os.PathLike):
        return Table(read_file(Path(source), wanted, sheet, lenient))
    if isinstance(source, Mapping):
        keys = list(source)
    elif isinstance(source, np.ndarray) and source.dtype.names:
        keys = list(source.dtype.names)
    elif hasattr(type(source), "columns") and hasattr(source, "__len__"):
        keys = list(source.columns)
    else:
        raise ValueError(
            f"data is a path, a mapping of columns or a data frame, not {type(source).__name__}"
        )
    names = [cell_text(key) for key in keys]
    columns = [_column(source[key], name) for key, name in zip(keys, names, strict=True)]
    if len({len(column) for column in columns}) > 1:
        lengths = [f"{name} has {len(c)}" for name, c in zip(names, columns, strict=True)]
        raise ValueError(printable(f"the columns differ in length: {show_list(lengths)}"))
    rows = range(1, len(columns[0]) + 1 if columns else 1)
    return Table(Sheet("the data", names, lambda: (rows, columns, {})))


def _column(given: Any, name: str) -> Any:
    if np.ma.isMaskedArray(given):
        given = given.tolist()  # None where masked
    is_mixed = isinstance(given, list | tuple) and {*map(type, given)} - {float, int}
    column = np.asarray(given, dtype=object if is_mixed else None)
    if column.ndim != 1:
        raise ValueError(f"column {name!r} must be one sequence, not of shape {column.shape}")
    return column.astype(str) if column.dtype.kind in "mM" else column  # times are not numbers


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
    columns: Mapping[str, str] | None = None,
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
