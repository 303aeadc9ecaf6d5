"""The body of a table: the rows below its header, less comments, units and a footer."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from typing import Any, NamedTuple

from symgd.arithmetic.floats import Array
from symgd.reading.cells import (
    COMMENT_MARKS,
    cell_text,
    is_comment,
    is_marked,
    is_text,
    looks_numeric,
)
from symgd.reading.headers import Header, Row, unnamed

SAMPLE = 100  # rows that show which columns hold numbers

UNQUOTED = "a cell that holds the separator needs quotation marks"
UNIT = re.compile(r"-+|[(\[]\D.{0,20}[)\]]")
_STARTS_AS_NUMBER = re.compile(r"\W{0,2}\d(?!/)")  # as "<0.5" and "5 kg" do, and "1/s" does not
_REMARK = re.compile(rf"\s(?:{'|'.join(COMMENT_MARKS)})")


class Body(NamedTuple):
    rows: Sequence[int]  # their numbers in the file
    columns: Sequence[Sequence[Any]]
    skipped: Mapping[str, int] = {}  # how many rows are not among them, by cause
    faults: Mapping[int, str] = {}  # what is wrong with any rows that could not be divided


@dataclass(frozen=True)
class Sheet:
    """A table's header, and its body on demand. `matrix` is the body if it is all numbers."""

    source: str
    header: Header
    body: Callable[[], Body]
    separator: str = ""
    matrix: Array | None = None


def number_columns(rows: Iterable[Sequence[str]]) -> list[int]:
    """The columns that hold more numbers than text, in the rows that hold any number."""
    votes: Counter[int] = Counter()
    for cells in rows:
        if any(numeric := [*map(looks_numeric, cells)]):
            votes.update({k: numeric[k] or -is_text(cell) for k, cell in enumerate(cells)})
    return sorted(+votes)


@dataclass
class _Rows:
    """Rows in one list of cells, since a million small lists would keep the collector busy."""

    width: int
    numbers: list[int] = field(default_factory=list)
    flat: list[Any] = field(default_factory=list)
    uneven: dict[int, list[Any]] = field(default_factory=dict)  # rows of another width, as given

    def texts(self, k: int) -> list[str]:
        return [*map(cell_text, self.flat[k * self.width : (k + 1) * self.width])]

    def number_columns(self, among: Iterable[int]) -> list[int]:
        """Rows of another width have a say only if there are no others."""
        sample = list(islice(among, SAMPLE))
        even = [k for k in sample if k not in self.uneven]
        return number_columns(map(self.texts, even or sample))


def body_below(
    rows: Iterable[Row], header: Header, source: str, spaced: bool = False, lenient: bool = False
) -> Body:
    """The rows below the header. Where only spaces divide cells, none may be left out.

    A `lenient` table may be all text, so none of its text is taken for units or a footer.
    """
    found, marked = _gather(islice(rows, header.number, None), len(header.names))
    skipped = dict.fromkeys(_comments(found, marked, lenient), "commented")
    kept: Sequence[int] = range(len(found.numbers))
    if skipped:
        kept = [k for k in kept if k not in skipped]
    if kept and _is_units(found.texts(kept[0])):
        skipped[kept[0]], kept = "of units", kept[1:]
    if not lenient:
        start, end = _extent(found, kept)
        if header.names[0] != unnamed(0):  # only a header has units
            skipped |= dict.fromkeys(kept[:start], "of units")
        skipped |= dict.fromkeys(kept[end:], "below the table")
    for k, cells in found.uneven.items():
        if k not in skipped and (spaced or len(cells) > found.width):
            raise ValueError(
                f"{source}, row {found.numbers[k]}: the table has {found.width} columns and this "
                f"row has {len(cells)}" + f"; {UNQUOTED}" * (len(cells) > found.width)
            )
    lists = [found.numbers, *(found.flat[k :: found.width] for k in range(found.width))]
    if skipped:
        wanted = [k not in skipped for k in range(len(found.numbers))]
        lists = [list(compress(cells, wanted)) for cells in lists]
    return Body(lists[0], lists[1:], Counter(skipped.values()))


def _gather(rows: Iterable[Row], width: int) -> tuple[_Rows, list[int]]:
    """The rows that are not blank, and which of them start with a comment mark."""
    found, marked = _Rows(width), []
    numbers, flat = found.numbers, found.flat
    for number, cells in rows:
        first = str(cells[0]).strip() if cells else ""
        if not first and not any(map(cell_text, cells)):
            continue
        if first.startswith(COMMENT_MARKS) and is_marked(first):
            marked.append(len(numbers))
        if len(cells) != width:
            remark = _REMARK.search(" ".join(cells[width - 1 : width + 1]))
            if len(cells) < width or (any(map(cell_text, cells[width:])) and not remark):
                found.uneven[len(numbers)] = cells
            cells = (cells + [""] * width)[:width]
        numbers.append(number)
        flat += cells
    return found, marked


def _comments(found: _Rows, marked: list[int], lenient: bool) -> list[int]:
    """The marked rows, other than those whose mark is part of a label such as #12."""
    firsts = {k: cell_text(found.flat[k * found.width]) for k in marked}
    joined = {k for k in marked if not is_comment(firsts[k]) and (lenient or k not in found.uneven)}
    plain = (k for k in range(len(found.numbers)) if k not in firsts)
    if lenient or not joined:
        labels = joined
    elif 0 in found.number_columns(plain):
        labels = set()
    elif len(joined) > len(found.numbers) - len(marked):  # this is how the labels are written
        labels = joined
    else:
        labels = {k for k in joined if re.fullmatch(r"#\d+", firsts[k])}
    return [k for k in marked if k not in labels]


def _is_units(cells: list[str]) -> bool:
    """Whether every cell is a unit in brackets, or the dash that stands for none."""
    texts = list(filter(None, cells))
    return len(texts) > 1 and all(map(UNIT.fullmatch, texts))


def _extent(found: _Rows, kept: Sequence[int]) -> tuple[int, int]:
    """Where the data start and end among these rows. Above are units, and below is a footer."""
    if not (places := found.number_columns(kept)):
        return 0, len(kept)

    def has_numbers(k: int) -> bool:
        cells = [found.texts(k)[place] for place in places]
        return any(map(looks_numeric, cells)) or all(map(_STARTS_AS_NUMBER.match, cells))

    def is_note(k: int) -> bool:
        has_text = any(is_text(found.texts(k)[place]) for place in places)
        return not has_numbers(k) and (has_text or k in found.uneven)

    def is_data(k: int) -> bool:
        return has_numbers(k) and not (places[0] == 0 and is_text(found.texts(k)[0]))

    start = next(j for j, k in enumerate(kept) if not is_note(k))
    end = next((j + 1 for j in reversed(range(len(kept))) if is_data(kept[j])), len(kept))
    # A full row right below the data may be mistyped, so it stays, to be refused by name.
    while end < len(kept) and not is_note(k := kept[end]) and k not in found.uneven:
        if has_numbers(k) and found.numbers[k] > found.numbers[k - 1] + 1:
            break
        end += 1
    return start, end
