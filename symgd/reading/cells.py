"""One cell of a table, as text or as a number."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

_MINUS = str.maketrans("−–‒‐‑", "-----")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", group + " '’") for mark, group in (".,", ",.")}
_MISSING = ("", "nan", "na", "<na>", "#n/a", "null")
_REMARK = re.compile(r"\s#.*")
COMMENT_MARKS = ("#", "%", "!", "//")
_COMMENT_MARK = re.compile(rf"\A(?:{'|'.join(COMMENT_MARKS)})+\s*")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_WITH_UNIT = re.compile(r"(\w+) ?(?:\(.*\)|\[(?!\d+\]).*\]|/ .+)")


def without_unit(header: str) -> str:
    """The name in a header that ends with a unit.

    >>> [without_unit(header) for header in ("t (s)", "v[m/s]", "T / K", "x[0]", "x/y")]
    ['t', 'v', 'T', 'x[0]', 'x/y']
    """
    found = _WITH_UNIT.fullmatch(header)
    return found[1] if found else header


def cell_text(cell: Any) -> str:
    """A cell as it was typed, without the spaces around it. An empty cell is ""."""
    if isinstance(cell, str):
        text = cell.strip()
        return text if text.isascii() else unicodedata.normalize("NFC", text)
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    return "" if cell is None or str(cell) in ("<NA>", "NaT") else str(cell)


def is_marked(text: str) -> bool:
    """Whether a row that starts with this cell may be a comment.

    >>> [is_marked(text) for text in ("# note", "%5", "#N/A", "#DIV/0!")]
    [True, True, False, False]
    """
    return text.startswith(COMMENT_MARKS) and not _SPREADSHEET_ERROR.fullmatch(text)


def is_comment(text: str) -> bool:
    """Whether text starts with a comment mark that stands apart, and so is no label such as #12."""
    return text.startswith(COMMENT_MARKS) and not without_mark(text.split()[0])


def without_mark(text: str) -> str:
    return _COMMENT_MARK.sub("", text) if is_marked(text) else text


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def _plain(text: str) -> str:
    """Text with ASCII digits, spaces and minus signs. Superscripts stay, since 10² is not 102."""
    if "#" in text:
        text = _REMARK.sub("", text).rstrip()
    if text.isascii():
        return text
    narrow = re.sub(r"[！-～\s]", lambda c: unicodedata.normalize("NFKC", c[0]), text)
    return narrow.translate(_MINUS)


def decimal_marks(text: str) -> str:
    """The decimal marks with which this text is a number: "1,234" is one with either."""
    text = _plain(text)
    return "".join(mark for mark, form in _NUMBERS.items() if form.fullmatch(text))


def looks_numeric(text: str) -> bool:
    return bool(decimal_marks(text))


def is_text(text: str) -> bool:
    """Whether a cell is neither a number nor missing."""
    return not (is_missing(text) or looks_numeric(text))


def certain_marks(cells: Iterable[Any]) -> set[str]:
    """The decimal marks that some cell cannot do without."""
    return {decimal_marks(cell.strip()) for cell in cells if isinstance(cell, str)} & {".", ","}


def cell_number(cell: Any, mark: str) -> float | None:
    """A cell's value: NaN if it is missing, and None if it is no number with this decimal mark."""
    if isinstance(cell, Real | Decimal | np.bool_):
        try:
            return float(cell)
        except OverflowError:
            return math.inf
    text = _plain(cell_text(cell))
    if _NUMBERS[mark].fullmatch(text):
        return float(text.translate(_TO_PYTHON[mark]))
    return math.nan if is_missing(text) else None
