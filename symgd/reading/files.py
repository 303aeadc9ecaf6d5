"""A table from a file. Text is decoded, and cut at the separator that suits it best."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.reading.cells import cell_text
from symgd.reading.sheets import (
    UNIT,
    UNQUOTED,
    Body,
    Row,
    Sheet,
    body_below,
    count_labels,
    count_wanted,
    find_header,
    top_rows,
)
from symgd.reading.workbooks import read_workbook
from symgd.report import printable, shorten

LARGE = 100_000  # characters; a longer file is first tried as nothing but numbers
SPACES = " "  # as a separator, any run of white space
SEPARATORS = ("\t", ";", ",", "|", SPACES)  # a tie goes to the earlier, which is rarer in cells
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx, .ods and .xls files start
# One code page only: a table has too few words to tell several apart.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")

_UNMATCHED = "a quotation mark is unmatched"


def read_file(path: Path, wanted: Collection[str], sheet: str | None, lenient: bool) -> Sheet:
    source = printable(path.name)
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {printable(str(path))}: {error.strerror}") from error
    wanted = {name.casefold() for name in wanted}
    if data.startswith(WORKBOOKS):
        return read_workbook(data, source, wanted, sheet)
    if sheet is not None:
        raise ValueError(f"{source} is a text file, so it has no sheet to choose")
    return _read_text(_decode(data, source), source, wanted, lenient)


def _decode(data: bytes, source: str) -> str:
    import chardet

    guess = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
    if (encoding := guess["encoding"]) is None:
        raise ValueError(f"{source} is neither text nor a workbook")
    return data.decode(encoding, errors="replace")


def _read_text(text: str, source: str, wanted: Collection[str], lenient: bool) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a cell may be enormous
    if text.startswith("```"):  # copied with its code fence
        text = re.sub(r"(?m)^```.*", "", text)
    start = text[:LARGE]
    separator = max(SEPARATORS, key=lambda candidate: _regularity(start, candidate, wanted))
    top = top_rows(_split(start, separator, source, strict=False))
    number, header = find_header(top, wanted, source)
    spaced = separator == SPACES and len(header) > 1

    def body() -> Body:
        if lenient and separator != SPACES:
            return _salvage(text, separator, number, len(header), source)
        return body_below(_split(text, separator, source), number, len(header), source, spaced)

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
            cause = _UNMATCHED if cells is None else UNQUOTED
            faults[number] = f"row {number}: {cause}: {shorten(line, 200)}"
            first = (cells or next(_split(line, separator, source, strict=False))[1])[0]
            cells = [first.strip() or f"row {number}"]
        rows.append((number, cells))
    return *body_below(iter(rows), 0, width, source)[:2], faults


def _with_units(words: list[str]) -> list[str]:
    """`Time (s)` is one header, even where spaces divide cells."""
    cells = words[:1]
    for word in words[1:]:
        if word[:1] in ("(", "[") and UNIT.fullmatch(word):
            word = f"{cells.pop()} {word}"
        cells.append(word)
    return cells


def _regularity(text: str, separator: str, wanted: Collection[str]) -> tuple[bool, float]:
    """Whether a separator brings out the wanted names, and how evenly it cuts the first rows."""
    if separator not in text and separator != SPACES:
        return False, -1
    rows = [cells for _, cells in top_rows(_split(text, separator, "", strict=False))]
    named = any(count_wanted(a, wanted) > 1 and len(a) == len(b) for a, b in pairwise(rows))
    lengths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not lengths:
        return named, 0
    width, count = lengths.most_common(1)[0]
    if any(len(cells) == width and count_labels(cells) > width / 2 for cells in rows):
        # Rows may stop short where cells have a separator, but not where spaces divide them.
        return named, count if separator == SPACES else (count + lengths.total()) / 2
    return named, -1 if len(rows[0]) == 1 else 0.5  # one column, with commas in its cells


def _matrix(text: str, separator: str, header: int, width: int) -> Array | None:
    """A body of nothing but finite numbers, read in C."""
    delimiter = None if separator == SPACES else separator
    with suppress(ValueError):
        lines = io.StringIO(text, newline=None)
        matrix = np.loadtxt(lines, delimiter=delimiter, comments=None, skiprows=header, ndmin=2)
        if matrix.shape[1] == width and np.isfinite(matrix).all():
            return matrix
    return None
