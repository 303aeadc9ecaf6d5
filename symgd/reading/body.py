"""The body of a table: the rows below its header, less comments, units and a footer."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice, pairwise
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
SET_OFF = 15  # rows at most, in a closing block that may be no part of the data

UNQUOTED = "a cell that holds the separator needs quotation marks"
UNIT = re.compile(r"-+|[(\[]\D.{0,20}[)\]]")
_STARTS_AS_NUMBER = re.compile(r"\W{0,2}\d(?!/)")  # as "<0.5" and "5 kg" do, and "1/s" does not
_MAY_START_A_LABEL = re.compile(r"[%!]|#\d")  # as in %Fat, !Kung and #1 A
_DESCRIPTOR = re.compile(r'\{".*\}')  # a column's description in JSON
_REMARK = re.compile(rf"\s(?:{'|'.join(COMMENT_MARKS)})")


class Body(NamedTuple):
    rows: Sequence[int]  # their numbers in the file
    columns: Sequence[Sequence[Any]]
    skipped: Mapping[str, int] = {}  # how many rows are not among them, by cause
    faults: Mapping[int, str] = {}  # what is wrong with any rows that could not be divided
    set_off: int = 0  # how many closing rows a blank row sets off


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
    skipped = dict.fromkeys(_comments(found, marked, source, lenient), "commented")
    skipped |= dict.fromkeys(_more_headers(found, header.names, lenient), "of the header")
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
    apart = len(lists[0]) - bisect_left(lists[0], set_off_from(found.numbers, lists[0]))
    return Body(lists[0], lists[1:], Counter(skipped.values()), set_off=apart)


def set_off_from(filled: Sequence[int], rows: Sequence[int]) -> float:
    """The row that starts a few closing `rows`, below a longer block and a blank row; or inf.

    `filled` numbers all the rows that are not blank.

    >>> [set_off_from(rows, rows) for rows in ([1, 2, 3, 5, 6], [1, 2, 4, 5], [1, 3, 5])]
    [5, inf, inf]
    """
    tail = rows[-2 * SET_OFF - 1 :]
    blanks_above = [row - bisect_left(filled, row) for row in tail]
    starts = [k for k in range(1, len(tail)) if blanks_above[k] > blanks_above[k - 1]]
    blocks = pairwise([0, *starts])
    return next((tail[k] for j, k in blocks if len(tail) - k < min(k - j, SET_OFF + 1)), math.inf)


def _more_headers(found: _Rows, names: list[str], lenient: bool) -> list[int]:
    """Repeats of the header, and further rows of it that end with JSON, as a survey's do."""
    lasts = enumerate(found.flat[found.width - 1 :: found.width])
    repeats = [k for k, last in lasts if last == names[-1] and found.texts(k) == names]
    if not lenient:  # below a blank row, a header may start another table
        repeats = [k for k in repeats if found.numbers[k - 1] + 1 >= found.numbers[k]]
    top = range(min(len(found.numbers), 2))
    described = (k + 1 for k in top if all(map(_DESCRIPTOR.fullmatch, found.texts(k))))
    return [*range(next(described, 0)), *repeats]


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


def _comments(found: _Rows, marked: list[int], source: str, lenient: bool) -> list[int]:
    """The marked rows, other than those whose mark is part of a label such as #12."""
    firsts = {k: cell_text(found.flat[k * found.width]) for k in marked}
    joined = {k for k in marked if not is_comment(firsts[k]) and (lenient or k not in found.uneven)}
    if lenient or not marked:
        return [k for k in marked if k not in joined]
    if 0 in found.number_columns(k for k in range(len(found.numbers)) if k not in firsts):
        return marked
    is_usual = len(joined) > len(found.numbers) - len(marked)  # this is how labels are written
    labels = {k for k in joined if is_usual or re.fullmatch(r"#\d+", firsts[k])}
    comments = [k for k in marked if k not in labels]
    for k in comments:
        is_full = k not in found.uneven and any(map(looks_numeric, found.texts(k)))
        if is_full and _MAY_START_A_LABEL.match(firsts[k]):
            raise ValueError(
                f"{source}, row {found.numbers[k]} may be a comment, or data; put '# ' before "
                f"it, or if it is data, remove the {firsts[k][0]} that starts its label"
            )
    return comments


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
