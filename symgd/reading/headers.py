"""Where a table starts among rows of cells, and what its columns are called."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from symgd.reading.cells import (
    cell_number,
    cell_text,
    is_comment,
    is_marked,
    is_text,
    looks_numeric,
    without_mark,
    without_unit,
)

# The header is sought among this many rows that are not comments: first a few, then many.
SEARCHED = (100, 10_000)

Row: TypeAlias = tuple[int, list[Any]]  # its number in the file, and its cells


class Header(NamedTuple):
    number: int  # of the last row that is above the data
    names: list[str]
    above: int  # how many rows were passed over to reach it
    passed_numbers: bool = False  # whether one of those starts with a number


class TopRow(NamedTuple):
    """A row that may be the header, as text and without any comment mark."""

    number: int
    cells: list[str]
    marked: bool


def unnamed(place: int) -> str:
    """What a column is called if it has no header of its own."""
    return f"column {place}"


def position(column: str | int) -> int | None:
    """The place that a column may stand for.

    >>> position(2), position("-1"), position(unnamed(0)), position("t")
    (2, -1, 0, None)
    """
    found = re.fullmatch(r"(?:column )?(-?\d{1,9})", str(column))
    return int(found[1]) if found else None


@dataclass(frozen=True)
class Wanted:
    """The names and places of columns that may be there."""

    names: frozenset[str]
    places: frozenset[int]

    @classmethod
    def of(cls, columns: Iterable[str | int], by_place: bool) -> "Wanted":
        names = frozenset(without_mark(str(column)).casefold() for column in columns)
        places = frozenset(k for k in map(position, names) if k is not None and by_place)
        return cls(frozenset(n for n in names if position(n) not in places), places)

    def count(self, cells: list[str]) -> int:
        """How many of the names a row has."""
        folded = {cell.casefold() for cell in cells}
        return sum(name in self.names or without_unit(name) in self.names for name in folded)

    def fills_places(self, cells: list[str]) -> bool:
        """Whether a row has numbers where columns are wanted by place."""
        end = len(cells) - (not cells[-1])  # a row may end with a separator
        held = [cells[k if k >= 0 else end + k] for k in self.places if -end <= k < len(cells)]
        whole = len(held) == len(self.places)
        return whole and any(map(looks_numeric, held)) and not any(map(is_text, held))


def top_rows(rows: Iterable[Row], most: int, spaced: bool = False) -> list[TopRow]:
    """The first rows that are not blank: `most` of them, and the comments among them."""
    top = []
    for number, cells in rows:
        if not any(texts := [cell_text(cell) for cell in cells]):
            continue
        if not is_comment(texts[0]) and (most := most - 1) < 0:
            break
        name = without_mark(texts[0])
        first = [] if spaced and not name and texts[1:] else [name or texts[0]]
        top.append(TopRow(number, first + texts[1:], is_marked(texts[0])))
    return top


def rows_below(top: list[TopRow], k: int) -> Iterator[list[str]]:
    """The next rows that are not comments: enough to pass any units and reach the data."""
    return islice((row.cells for row in top[k + 1 : k + SEARCHED[0]] if not row.marked), 3)


def cover(top: list[TopRow], k: int) -> int:
    """How well a row lies on those below: 2 if they are as wide and have numbers, 1 if as wide."""
    widths = len(top[k].cells), len(top[k].cells) + 1  # R's row names have no header
    covered = (cells for cells in rows_below(top, k) if len(cells) in widths)
    return max((1 + (sum(map(looks_numeric, cells)) > 1) for cells in covered), default=0)


def has_table(top: list[TopRow], wanted: Wanted) -> bool:
    """Whether these rows reach the data, so that no more need be searched."""
    if len(top) < SEARCHED[0] or not any(map(is_text, top[-1].cells)):
        return True
    return any(wanted.count(row.cells) > 1 and cover(top, k) > 1 for k, row in enumerate(top))


def count_labels(cells: list[str]) -> int:
    """How many cells could name a column. The corner above row labels may be empty."""
    return len({cell for cell in cells if cell and not looks_numeric(cell)}) + (not cells[0])


def find_header(top: list[TopRow], wanted: Wanted, source: str) -> Header:
    """The names of the columns. They need none if they are wanted by place."""
    if not top:
        raise ValueError(f"{source} is empty")
    k = _likeliest(top, wanted)
    number, names, _ = top[k]
    below = next(rows_below(top, k), names)
    if not without_mark(names[0]) and len(names) == len(below) + 1 and names[0]:
        names = names[1:]  # a comment mark in a cell of its own
    if wanted.count(names) < 2 and (start := _first_data(top, wanted, source)) is not None:
        first = top[start]
        between = (cell for row in top[k + 1 : start] if not row.marked for cell in row.cells)
        if k >= start or len(names) != len(first.cells) or any(map(looks_numeric, between)):
            passed = any(looks_numeric(row.cells[0]) for row in top[:start] if not row.marked)
            return _without_header(first, start, source)._replace(passed_numbers=passed)
    if all(looks_numeric(cell) for cell in names if cell) and (names[0] or not wanted.places):
        raise ValueError(
            f"{source} has no header; add a first row that names the columns, or give their "
            'positions, as in columns={"x": 0, "y": 1} or --columns x=0,y=1'
        )
    return Header(number, names, k)


def _likeliest(top: list[TopRow], wanted: Wanted) -> int:
    """The row that looks most like the names of columns, below any title."""
    hits = [wanted.count(row.cells) for row in top]
    numeric = [sum(map(looks_numeric, row.cells)) for row in top]
    last_of_width = {len(row.cells): k for k, row in enumerate(top)}
    # Two numbers in a row make data, or a header of numbers. Either way the search ends there.
    data = (k + 1 for k, row in enumerate(top) if numeric[k] > 1 and not row.marked)
    end = len(top) if max(hits) > 1 else next(data, len(top))

    def likeness(k: int) -> tuple[int, ...]:
        number, cells, marked = top[k]
        if not any(numeric):
            return hits[k], not marked, count_labels(cells)
        fits = max(last_of_width[len(cells)] > k, cover(top, k) if hits[k] > 1 else 0)
        touches = k + 1 < len(top) and top[k + 1].number == number + 1
        plausible = min(hits[k], 2), not numeric[k], fits, not marked
        return *plausible, hits[k], count_labels(cells), touches

    best = top[max(range(end), key=likeness)]
    return next(k for k, row in enumerate(top) if row[1:] == best[1:])  # lose no data to a repeat


def _first_data(top: list[TopRow], wanted: Wanted, source: str) -> int | None:
    """The first row with numbers at the wanted places, unless it is a header of numbers."""
    for k, (number, cells, marked) in enumerate(top):
        corner = not cells[0] and cells[1:] == [*map(str, range(len(cells) - 1))]
        if marked or corner or not wanted.fills_places(cells):
            continue
        below = [row for row in rows_below(top, k) if wanted.fills_places(row)]
        if below and is_text(cells[0]) and looks_numeric(below[0][0]):
            if len(wanted.places) < 2 and wanted.count(cells):  # the other column is wanted by name
                continue
            if all(_is_far(cells[p], [row[p] for row in below]) for p in wanted.places):
                raise ValueError(
                    f"{source}, row {number} may be data, or a header of numbers; remove that "
                    "row, or if it is data, write a number in its first cell"
                )
        return k
    return None


def _is_far(cell: str, below: list[str]) -> bool:
    """Whether a number is of a higher order than those below, as a wavelength over readings is."""
    size, *sizes = (abs(cell_number(c, ".") or cell_number(c, ",") or 0) for c in [cell, *below])
    return size > 10 * max(sizes)


def _without_header(first: TopRow, above: int, source: str) -> Header:
    places = range(len(first.cells))
    if len(places) > 1 and first.cells == [*map(str, places)]:
        raise ValueError(
            f"{source}, row {first.number} may be data, or a header that numbers the columns; "
            "write its 0 as 0.0, or remove it"
        )
    return Header(first.number - 1, [*map(unnamed, places)], above)
