"""A table from text, cut at the separator that suits it best."""

import importlib.util
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.reading.body import UNIT, UNQUOTED, Body, Sheet, body_below, set_off_from
from symgd.reading.cells import cell_text, certain_marks, is_comment, is_text, looks_numeric
from symgd.reading.decimals import COMMA_FREE
from symgd.reading.headers import (
    SEARCHED,
    Header,
    Row,
    TopRow,
    Wanted,
    count_labels,
    cover,
    find_header,
    has_table,
    top_rows,
)
from symgd.report import shorten

HEAD = 1_000_000  # characters, among which the header is
TAIL = 20_000  # characters, among which any closing rows are
LARGE = 100_000  # characters; a longer file is first tried as nothing but numbers
SPACES = " "  # as a separator, any run of white space
SEPARATORS = ("\t", ";", ",", "|", SPACES)  # a tie goes to the earlier, which is rarer in cells

_UNMATCHED = "a quotation mark is unmatched"


def _private_csv() -> Any:
    """A second instance of Python's CSV parser, whose limit on a cell is not the process's."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


_csv = _private_csv()


def read_delimited(text: str, source: str, wanted: Wanted, lenient: bool) -> Sheet:
    if text.startswith("```"):  # copied with its code fence
        text = re.sub(r"(?m)^```.*", "", text)
    head = _lines(text[:HEAD])
    for most in SEARCHED:
        tops = {s: _top(head, s, most) for s in SEPARATORS if s == SPACES or s in text[:HEAD]}
        separator = max(tops, key=lambda s: _suitability(tops[s], s, wanted))
        if has_table(top := tops[separator], wanted):
            break
    header = find_header(top, wanted, source)
    below = [row for row in top if row.number > header.number and not row.marked]
    if not lenient and _has_row_names(head, separator, header, below, wanted, source):
        header = header._replace(names=["", *header.names])
    spaced = separator == SPACES and len(header.names) > 1

    def body() -> Body:
        if lenient and separator != SPACES:
            return _salvage(_lines(text), separator, header, source)
        return body_below(_rows(text, separator, source), header, source, spaced, lenient)

    matrix = _matrix(text, separator, header, below) if len(text) > LARGE and not lenient else None
    return Sheet(source, header, body, separator, matrix)


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _records(lines: list[str], separator: str) -> Iterator[tuple[str, list[str] | None]]:
    """The first line of each row, and its cells. An unmatched quotation mark spoils one line."""
    start = 0
    while start < len(lines):
        offset, rest = start, map(lines.__getitem__, range(start, len(lines)))
        reader = _reader(rest, separator, strict=True)
        with suppress(_csv.Error):
            for cells in reader:
                end = offset + reader.line_num
                if end > start + 1 and is_comment(lines[start].lstrip()):
                    break
                yield lines[start], cells
                start = end
        if start < len(lines):
            line, start = lines[start], start + 1
            yield line, [line] if is_comment(line.lstrip()) else None


def _reader(lines: Iterator[str], separator: str, strict: bool) -> Any:
    if separator == SPACES:
        lines = (" ".join(line.split()) for line in lines)
    return _csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _forgiven(line: str, separator: str) -> list[str]:
    """The cells of a line with an unmatched quotation mark."""
    return list(next(_reader(iter([line]), separator, strict=False)))


def _rows(text: str, separator: str, source: str) -> Iterator[Row]:
    if '"' not in text:  # then each line is a row, and this is faster
        return enumerate(_reader(io.StringIO(text, newline=""), separator, strict=True), 1)

    def refuse(number: int) -> NoReturn:
        raise ValueError(f"{source}, row {number}: {_UNMATCHED}")

    records = enumerate(_records(_lines(text), separator), 1)
    return ((number, refuse(number) if cells is None else cells) for number, (_, cells) in records)


def _top(lines: list[str], separator: str, most: int) -> list[TopRow]:
    rows = (
        _forgiven(line, separator) if c is None else c for line, c in _records(lines, separator)
    )
    spaced = separator == SPACES
    return top_rows(enumerate(map(_with_units, rows) if spaced else rows, 1), most, spaced)


def _with_units(words: list[str]) -> list[str]:
    """`Time (s)` is one header, even where spaces divide cells."""
    cells = words[:1]
    for word in words[1:]:
        if word[:1] in ("(", "[") and UNIT.fullmatch(word):
            word = f"{cells.pop()} {word}"
        cells.append(word)
    return cells


def _suitability(top: list[TopRow], separator: str, wanted: Wanted) -> tuple[int, float]:
    """How well a separator brings out the wanted columns, and how evenly it cuts the rows."""
    named = [cover(top, k) for k, row in enumerate(top) if wanted.count(row.cells) > 1]
    placed = any(not row.marked and wanted.fills_places(row.cells) for row in top)
    found = max(named, default=int(placed))
    plain = [row.cells for row in top if not row.marked] or [row.cells for row in top]
    lengths = Counter(len(cells) for cells in plain if len(cells) > 1)
    if not lengths:
        return found, 0 if separator == SPACES else -1
    width, count = lengths.most_common(1)[0]
    if any(len(cells) == width and count_labels(cells) > width / 2 for _, cells, _ in top):
        # Rows may stop short where cells have a separator, but not where spaces divide them.
        return found, count if separator == SPACES else (count + lengths.total()) / 2
    return found, -1 if len(top[0].cells) == 1 else 0.5  # one column, with commas in its cells


def _has_row_names(
    head: list[str],
    separator: str,
    header: Header,
    below: list[TopRow],
    wanted: Wanted,
    source: str,
) -> bool:
    """Whether each row starts with a name that has no header, as R writes a table."""
    rows = [row.cells for row in below if any(map(looks_numeric, row.cells))]
    if not rows or any(len(cells) != len(header.names) + 1 for cells in rows):
        return False
    if not any(cells[-1] for cells in rows):  # each row ends with a separator
        return False
    lines = [line for line, _ in islice(_records(head, separator), below[0].number)]
    quoted = lines[header.number - 1].startswith('"') and lines[-1].startswith('"')
    indented = separator == SPACES and lines[header.number - 1].startswith(" ")
    names = [cells[0] for cells in rows]
    if indented and not lines[-1].startswith(" "):  # as a frame is printed
        return True
    if quoted or (wanted.count(header.names[:1]) and all(map(is_text, names))):
        return True
    raise ValueError(
        f"{source}, row {below[0].number}: every row has one cell more than the header, so the "
        f"first column may hold row names, or the last may lack a header; name that column "
        f"({UNQUOTED})"
    )


def _salvage(lines: list[str], separator: str, header: Header, source: str) -> Body:
    """The body, in which a row that cannot be divided keeps only its first cell."""
    records, width = list(_records(lines, separator))[header.number :], len(header.names)
    # Some programs end every row with a separator. In any other file, that is a cell too many.
    lengths = [len(cells) for _, cells in records if cells and len(cells) > 1]
    usual = max(width, min(lengths, default=0))
    rows: list[Row] = []
    faults = {}
    for number, (line, cells) in enumerate(records, header.number + 1):
        if not (line := line.strip()).strip(separator + " "):
            continue
        if is_comment(line):
            cells = [line]
        elif cells is None or len(cells) > usual or any(map(cell_text, cells[width:])):
            cause = _UNMATCHED if cells is None else UNQUOTED
            faults[number] = f"row {number}: {cause}: {shorten(line, 200)}"
            cells = [(cells or _forgiven(line, separator))[0].strip() or f"row {number}"]
        rows.append((number, cells))
    return body_below(rows, header._replace(number=0), source, lenient=True)._replace(faults=faults)


def _matrix(text: str, separator: str, header: Header, below: list[TopRow]) -> Array | None:
    """A body of nothing but finite numbers, read in C, unless a point may mark thousands."""
    filled = [k for k, line in enumerate(_lines(text[-TAIL:])) if line.strip()]
    if set_off_from(filled, filled) in filled:  # such rows need a closer look
        return None
    data, delimiter = text.encode(), None if separator == SPACES else separator
    lines, above = io.TextIOWrapper(io.BytesIO(data), "utf-8"), header.number
    try:
        matrix = np.loadtxt(lines, delimiter=delimiter, comments=None, skiprows=above, ndmin=2)
    except ValueError:
        return None
    if matrix.shape[1] != len(header.names) or not np.isfinite(matrix).all():
        return None
    sample = (cell for row in below[: SEARCHED[0]] for cell in row.cells)
    if separator not in COMMA_FREE or b"." not in data or "." in certain_marks(sample):
        return matrix
    # Rows of one shape have no column in which only some cells have a point.
    shapes = b"\n" + data.translate(None, b"0123456789+- \r").rstrip(b"\n")
    return matrix if shapes.endswith(shapes[shapes.rindex(b"\n") :] * len(matrix)) else None
