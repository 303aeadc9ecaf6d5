"""Where the table is in a text file or a workbook: its separator, its header and its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.reading.cells import cell_text, looks_numeric, without_unit
from symgd.report import printable, shorten, show_list

TOP = 100  # the header is among this many rows
LARGE = 100_000  # characters; a longer file is first tried as nothing but numbers
SPACES = " "  # as a separator, any run of white space
SEPARATORS = ("\t", ";", ",", "|", SPACES)  # a tie goes to the earlier, which is rarer in cells
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx, .ods and .xls files start
# One code page only: a table has too few words to tell several apart.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")

Row: TypeAlias = tuple[int, list[Any]]  # its number in the file, and its cells
# Row numbers, columns, and what is wrong with any rows that could not be divided.
Body: TypeAlias = tuple[Sequence[int], Sequence[Sequence[Any]], Mapping[int, str]]

_UNMATCHED = "a quotation mark is unmatched"
_UNQUOTED = "a cell that holds the separator needs quotation marks"
_UNIT = re.compile(r"-+|[(\[]\D.{0,20}[)\]]")


@dataclass(frozen=True)
class Sheet:
    """A table's header, and its body on demand. `matrix` is the body if it is all numbers."""

    source: str
    header: list[str]
    body: Callable[[], Body]
    separator: str = ""
    matrix: Array | None = None


def read_file(path: Path, wanted: Collection[str], sheet: str | None, lenient: bool) -> Sheet:
    source = printable(path.name)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {printable(str(path))}: {error.strerror}") from error
    wanted = {name.casefold() for name in wanted}
    if data.startswith(WORKBOOKS):
        return _read_workbook(data, source, wanted, sheet)
    return _read_text(_decode(data, source), source, wanted, lenient)


def _decode(data: bytes, source: str) -> str:
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)[
        "encoding"
    ]
    if encoding is None:
        raise ValueError(f"{source} is neither text nor a workbook")
    return data.decode(encoding, errors="replace")


def _read_text(text: str, source: str, wanted: Collection[str], lenient: bool) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a cell may be enormous
    if text.startswith("```"):  # copied with its code fence
        text = re.sub(r"(?m)^```.*", "", text)
    start = text[:LARGE]
    separator = max(SEPARATORS, key=lambda candidate: _regularity(start, candidate, wanted))
    top = _top(_split(start, separator, source, strict=False))
    number, header = _header(top, wanted, source)
    spaced = separator == SPACES and len(header) > 1

    def body() -> Body:
        if lenient and separator != SPACES:
            return _salvage(text, separator, number, len(header), source)
        return _body(_split(text, separator, source), number, len(header), source, spaced)

    matrix = _matrix(text, separator, number, len(header)) if len(text) > LARGE else None
    return Sheet(source, header, body, separator, matrix)


def _split(text: str, separator: str, source: str, strict: bool = True) -> Iterator[Row]:
    """The rows of a text. A first look is not `strict`: it forgives quotes, and sees comments."""
    lines: Iterable[str] = io.StringIO(text, newline="")
    if separator == SPACES:
        lines = (" ".join(line.split()) for line in lines)
    number = 0
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        for number, cells in enumerate(reader, 1):
            if separator == SPACES and cells[:1] == ["#"]:  # a comment, which may be the header
                cells = [] if strict else cells[1:]
            yield number, _with_units(cells) if separator == SPACES and not strict else cells
    except csv.Error as error:
        raise ValueError(f"{source}, row {number + 1}: {_UNMATCHED}") from error


def _records(text: str, separator: str) -> Iterator[tuple[str, list[str] | None]]:
    """The first line of each row, and its cells. An unmatched quotation mark spoils one line."""
    lines, start = io.StringIO(text, newline="").readlines(), 0
    while start < len(lines):
        rest = (lines[k] for k in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            cells = None
        yield lines[start].strip(), cells
        start += 1 if cells is None else reader.line_num


def _salvage(text: str, separator: str, header: int, width: int, source: str) -> Body:
    """The body, in which a row that cannot be divided keeps only its first cell."""
    records = list(_records(text, separator))[header:]
    # Some programs end every row with a separator. In any other file, that is a cell too many.
    lengths = [len(cells) for _, cells in records if cells and len(cells) > 1]
    usual = max(width, min(lengths, default=0))
    rows: list[Row] = []
    faults = {}
    for number, (line, cells) in enumerate(records, header + 1):
        if line.startswith("# ") or not line.strip(separator + " "):
            continue
        if cells is None or len(cells) > usual or any(map(cell_text, cells[width:])):
            cause = _UNMATCHED if cells is None else _UNQUOTED
            faults[number] = f"row {number}: {cause}: {shorten(line, 200)}"
            first = (cells or next(_split(line, separator, source, strict=False))[1])[0]
            cells = [first.strip() or f"row {number}"]
        rows.append((number, cells))
    return *_body(iter(rows), 0, width, source)[:2], faults


def _with_units(words: list[str]) -> list[str]:
    """`Time (s)` is one header, even where spaces divide cells."""
    cells = words[:1]
    for word in words[1:]:
        if word[:1] in ("(", "[") and _UNIT.fullmatch(word):
            word = f"{cells.pop()} {word}"
        cells.append(word)
    return cells


def _regularity(text: str, separator: str, wanted: Collection[str]) -> tuple[bool, float]:
    """Whether a separator brings out the wanted names, and how evenly it cuts the first rows."""
    if separator not in text and separator != SPACES:
        return False, -1
    rows = [cells for _, cells in _top(_split(text, separator, "", strict=False))]
    named = any(_hits(a, wanted) > 1 and len(a) == len(b) for a, b in pairwise(rows))
    lengths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not lengths:
        return named, 0
    width, count = lengths.most_common(1)[0]
    if any(len(cells) == width and _labels(cells) > width / 2 for cells in rows):
        # Rows may stop short where cells have a separator, but not where spaces divide them.
        return named, count if separator == SPACES else (count + lengths.total()) / 2
    return named, -1 if len(rows[0]) == 1 else 0.5  # one column, with commas in its cells


def _top(rows: Iterable[Row]) -> list[Row]:
    """The first rows that are not blank, as text."""
    texts = ((number, [cell_text(cell) for cell in cells]) for number, cells in rows)
    return list(islice((row for row in texts if any(row[1])), TOP))


def _labels(cells: list[str]) -> int:
    """How many cells could name a column. The corner above row labels may be empty."""
    return len({cell for cell in cells if cell and not looks_numeric(cell)}) + (not cells[0])


def _hits(cells: list[str], wanted: Collection[str]) -> int:
    names = {cell.casefold() for cell in cells}
    return len({name for name in names if name in wanted or without_unit(name) in wanted})


def _header(top: list[Row], wanted: Collection[str], source: str) -> Row:
    """The row that looks most like the names of columns, below any title."""
    if not top:
        raise ValueError(f"{source} is empty")

    # Two numbers in a row make data, or a header of numbers. Either way the search ends there.
    numeric = [sum(map(looks_numeric, cells)) for _, cells in top]
    end = next((k + 1 for k, count in enumerate(numeric) if count > 1), len(top))
    if any(_hits(cells, wanted) > 1 for _, cells in top):
        end = len(top)

    def likeness(k: int) -> tuple[int, ...]:
        (number, cells), below = top[k], top[k + 1 :]
        hits = _hits(cells, wanted)
        if not any(numeric):
            return hits, _labels(cells)
        fits = any(len(other) == len(cells) for _, other in below)
        touches = bool(below) and below[0][0] == number + 1
        return hits if fits else min(hits, 2), not numeric[k], fits, _labels(cells), touches

    cells = top[max(range(end), key=likeness)][1]
    number = next(number for number, same in top if same == cells)  # skip no data above a repeat
    if all(looks_numeric(cell) for cell in cells if cell):
        raise ValueError(f"{source} has no header; add a first row that names the columns")
    return number, [cells[0].removeprefix("#").strip() or cells[0], *cells[1:]]


def _matrix(text: str, separator: str, header: int, width: int) -> Array | None:
    """A body of nothing but finite numbers, read in C."""
    delimiter = None if separator == SPACES else separator
    with suppress(ValueError):
        lines = io.StringIO(text, newline=None)
        matrix = np.loadtxt(lines, delimiter=delimiter, comments=None, skiprows=header, ndmin=2)
        if matrix.shape[1] == width and np.isfinite(matrix).all():
            return matrix
    return None


def _body(rows: Iterator[Row], header: int, width: int, source: str, spaced: bool = False) -> Body:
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
                    f"{len(cells)}" + f"; {_UNQUOTED}" * (len(cells) > width)
                )
            cells = (cells + [""] * width)[:width]
        if numbers or not _is_units(cells):
            numbers.append(number)
            flat += cells
    return numbers, [flat[k::width] for k in range(width)], {}


def _is_units(cells: list[Any]) -> bool:
    """Whether every cell is a unit in brackets, or the dash that stands for none."""
    texts = list(filter(None, map(cell_text, cells)))
    return len(texts) > 1 and all(map(_UNIT.fullmatch, texts))


def _read_workbook(data: bytes, source: str, wanted: Collection[str], name: str | None) -> Sheet:
    sheets = {name: rows for name, rows in _worksheets(data, source, name).items() if _top(rows)}
    if not sheets:
        raise ValueError(f"{source} is empty")

    def likeness(name: str) -> tuple[int, bool]:
        top = _top(sheets[name])
        is_table = sum(sum(map(bool, cells)) > 1 for _, cells in top) > 1
        return max(_hits(cells, wanted) for _, cells in top), is_table

    name = max(sheets, key=likeness)
    source += f", sheet {printable(name)}" * (len(sheets) > 1)
    number, header = _header(_top(sheets[name]), wanted, source)
    body = _body(iter(sheets[name]), number, len(header), source)
    return Sheet(source, header, lambda: body)


def _worksheets(data: bytes, source: str, name: str | None) -> dict[str, list[Row]]:
    """The rows of the named sheet, or of each visible one."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            if name is not None and name not in book.sheet_names:
                known = printable(show_list(book.sheet_names))
                raise ValueError(f"{source} has no sheet {name!r}; it has {known}")
            visible = [
                s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
            ]
            chosen = visible if name is None else [name]
            return {
                n: _sheet_rows(book.get_sheet_by_name(n, load_merged_cells=False)) for n in chosen
            }
    except CalamineError as error:
        raise ValueError(f"{source} cannot be read as a workbook: {error}") from error


def _sheet_rows(sheet: Any) -> list[Row]:
    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # An error such as #DIV/0! has a value, its text. It must not pass for an empty cell.
    return list(enumerate(([getattr(cell, "value", cell) for cell in row] for row in grid), 1))
