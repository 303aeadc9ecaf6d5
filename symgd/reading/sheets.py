"""Where a table is among rows of cells: its header, and the body below it."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

from symgd.arithmetic.floats import Array
from symgd.reading.cells import cell_text, looks_numeric, without_unit

TOP = 100  # the header is among this many rows

Row: TypeAlias = tuple[int, list[Any]]  # its number in the file, and its cells
# Row numbers, columns, and what is wrong with any rows that could not be divided.
Body: TypeAlias = tuple[Sequence[int], Sequence[Sequence[Any]], Mapping[int, str]]

UNQUOTED = "a cell that holds the separator needs quotation marks"
UNIT = re.compile(r"-+|[(\[]\D.{0,20}[)\]]")


@dataclass(frozen=True)
class Sheet:
    """A table's header, and its body on demand. `matrix` is the body if it is all numbers."""

    source: str
    header: list[str]
    body: Callable[[], Body]
    separator: str = ""
    matrix: Array | None = None


def top_rows(rows: Iterable[Row]) -> list[Row]:
    """The first rows that are not blank, as text."""
    texts = ((number, [cell_text(cell) for cell in cells]) for number, cells in rows)
    return list(islice((row for row in texts if any(row[1])), TOP))


def count_labels(cells: list[str]) -> int:
    """How many cells could name a column. The corner above row labels may be empty."""
    return len({cell for cell in cells if cell and not looks_numeric(cell)}) + (not cells[0])


def count_wanted(cells: list[str], wanted: Collection[str]) -> int:
    names = {cell.casefold() for cell in cells}
    return len({name for name in names if name in wanted or without_unit(name) in wanted})


def find_header(top: list[Row], wanted: Collection[str], source: str) -> Row:
    """The row that looks most like the names of columns, below any title."""
    if not top:
        raise ValueError(f"{source} is empty")

    # Two numbers in a row make data, or a header of numbers. Either way the search ends there.
    numeric = [sum(map(looks_numeric, cells)) for _, cells in top]
    end = next((k + 1 for k, count in enumerate(numeric) if count > 1), len(top))
    if any(count_wanted(cells, wanted) > 1 for _, cells in top):
        end = len(top)

    def likeness(k: int) -> tuple[int, ...]:
        (number, cells), below = top[k], top[k + 1 :]
        hits = count_wanted(cells, wanted)
        if not any(numeric):
            return hits, count_labels(cells)
        fits = any(len(other) == len(cells) for _, other in below)
        touches = bool(below) and below[0][0] == number + 1
        return hits if fits else min(hits, 2), not numeric[k], fits, count_labels(cells), touches

    cells = top[max(range(end), key=likeness)][1]
    number = next(number for number, same in top if same == cells)  # skip no data above a repeat
    if all(looks_numeric(cell) for cell in cells if cell):
        raise ValueError(f"{source} has no header; add a first row that names the columns")
    return number, [cells[0].removeprefix("#").strip() or cells[0], *cells[1:]]


def body_below(
    rows: Iterator[Row], header: int, width: int, source: str, spaced: bool = False
) -> Body:
    """The rows below the header. Where only spaces divide cells, none may be left out."""
    numbers: list[int] = []
    flat: list[Any] = []
    for number, cells in islice(rows, header, None):
        first = str(cells[0]).strip() if cells else ""
        if not first and not any(map(cell_text, cells)):
            continue
        if len(cells) != width:
            if first.startswith("# "):
                continue
            if spaced or any(map(cell_text, cells[width:])):
                raise ValueError(
                    f"{source}, row {number}: the header has {width} cells and this row has "
                    f"{len(cells)}" + f"; {UNQUOTED}" * (len(cells) > width)
                )
            cells = (cells + [""] * width)[:width]
        if numbers or not _is_units(cells):
            numbers.append(number)
            flat += cells
    return numbers, [flat[k::width] for k in range(width)], {}


def _is_units(cells: list[Any]) -> bool:
    """Whether every cell is a unit in brackets, or the dash that stands for none."""
    texts = list(filter(None, map(cell_text, cells)))
    return len(texts) > 1 and all(map(UNIT.fullmatch, texts))
