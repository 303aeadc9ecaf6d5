"""Tables in .xlsx, .ods and .xls files."""

import io
from typing import Any

from symgd.reading.body import Sheet, body_below
from symgd.reading.headers import SEARCHED, Row, TopRow, Wanted, find_header, has_table, top_rows
from symgd.report import printable, show_list


def read_workbook(
    data: bytes, source: str, wanted: Wanted, name: str | None, lenient: bool
) -> Sheet:
    sheets = _worksheets(data, source, name)
    tops = {name: top for name, rows in sheets.items() if (top := _top(rows, wanted))}
    if not tops:
        raise ValueError(f"{source} is empty")

    def likeness(name: str) -> tuple[int, bool]:
        is_table = sum(sum(map(bool, row.cells)) > 1 for row in tops[name]) > 1
        return max(wanted.count(row.cells) for row in tops[name]), is_table

    name = max(tops, key=likeness)
    source += f", sheet {printable(name)}" * (len(tops) > 1)
    header = find_header(tops[name], wanted, source)
    body = body_below(sheets[name], header, source, lenient=lenient)
    return Sheet(source, header, lambda: body)


def _top(rows: list[Row], wanted: Wanted) -> list[TopRow]:
    few, many = SEARCHED
    return top if has_table(top := top_rows(rows, few), wanted) else top_rows(rows, many)


def _worksheets(data: bytes, source: str, name: str | None) -> dict[str, list[Row]]:
    """The rows of the named sheet, or of each visible one."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            if name is not None and name not in book.sheet_names:
                known = printable(show_list(book.sheet_names))
                raise ValueError(f"{source} has no sheet {name!r}; it has {known}")
            visible = (s for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
            chosen = [sheet.name for sheet in visible] if name is None else [name]
            return {title: _sheet_rows(book, title) for title in chosen}
    except CalamineError as error:
        raise ValueError(f"{source} cannot be read as a workbook: {error}") from error


def _sheet_rows(book: Any, name: str) -> list[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # An error such as #DIV/0! has a value, its text. It must not pass for an empty cell.
    return list(enumerate(([getattr(cell, "value", cell) for cell in row] for row in grid), 1))
