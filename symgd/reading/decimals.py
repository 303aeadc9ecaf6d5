"""A column of cells as numbers, with the decimal mark that the table shows it to have."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.reading.cells import cell_number, cell_text, certain_marks, decimal_marks

SAMPLE = 1000  # cells of each other column that are asked for the decimal mark
COMMA_FREE = (";", "\t", "|")  # separators that leave the comma free to be the decimal mark


def is_numeric_array(cells: Any) -> bool:
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "fiub"


def parse_column(
    columns: Sequence[Sequence[Any]], place: int, separator: str
) -> tuple[Array, dict[int, str]]:
    """The numbers of one column, and what is wrong with each cell that cannot be read."""
    cells = columns[place]
    if is_numeric_array(cells):
        return np.asarray(cells, np.float64), {}
    mark, doubt = _decimal_mark(columns, cells, separator)
    with suppress(ValueError, TypeError):  # the usual column, at the speed of `float`
        if mark == "." and "_" not in "".join(cells):
            return np.array([float(c) if c and c != "NA" else math.nan for c in cells]), doubt
    values = [cell_number(cell, mark) for cell in cells]
    if mark == "." and separator == ";":  # there, 1,234 is never a thousand
        values = [
            None if "," in c and "." not in c else v for c, v in zip(cells, values, strict=True)
        ]
    mixed = f"has another decimal mark than the {mark!r} of its column"
    problems = {
        k: mixed if decimal_marks(cell_text(cells[k])) else "is not a number"
        for k, value in enumerate(values)
        if value is None
    }
    return np.array([math.nan if v is None else v for v in values], np.float64), problems | doubt


def _decimal_mark(
    columns: Sequence[Sequence[Any]], cells: Sequence[Any], separator: str
) -> tuple[str, dict[int, str]]:
    """The column's own cells decide if they can, then the other columns, then the separator.

    If none does, a cell that has two readings comes with the mark.
    """
    doubtful = None
    for k, cell in enumerate(cells):
        if isinstance(cell, str) and ("," in cell or "." in cell or not cell.isascii()):
            marks = decimal_marks(cell.strip())
            if len(marks) == 1:
                return marks, {}
            if doubtful is None and marks and cell_number(cell, ".") != cell_number(cell, ","):
                doubtful = k
    if doubtful is None:
        return ".", {}
    others = certain_marks(chain.from_iterable(column[:SAMPLE] for column in columns))
    mark = "." if "." in cells[doubtful] else ","
    if others == {mark} or (others == {"."} and mark == ","):
        return others.pop(), {}
    if others == {","} and separator == ";":
        return ",", {}
    is_usual = mark == "." or separator == ";"
    if not others and is_usual and not (separator in COMMA_FREE and any(map(_is_whole, cells))):
        return mark, {}
    value = cell_number(cells[doubtful], mark)
    assert value is not None
    fix = "save the numbers without thousands separators, or with a fourth decimal"
    return mark, {doubtful: f"may be {value:g} or {value * 1000:.0f}; {fix}"}


def _is_whole(cell: str) -> bool:
    """Beside 500, 1.000 is no longer a column written to three decimals."""
    return cell.strip().lstrip("+-−").isdecimal()
