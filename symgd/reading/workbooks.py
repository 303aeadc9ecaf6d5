"""Tables in .xlsx, .ods and .xls files."""

import io
from collections.abc import Collection
from typing import Any

from symgd.reading.sheets import Row, Sheet, body_below, count_wanted, find_header, top_rows
from symgd.report import printable, show_list


def read_workbook(data: bytes, source: str, wanted: Collection[str], name: str | None) -> Sheet:
    sheets = {
        name: rows for name, rows in _worksheets(data, source, name).items() if top_rows(rows)
    }
    if not sheets:
        raise ValueError(f"{source} is empty")

    def likeness(name: str) -> tuple[int, bool]:
        top = top_rows(sheets[name])
        is_table = sum(sum(map(bool, cells)) > 1 for _, cells in top) > 1
        return max(count_wanted(cells, wanted) for _, cells in top), is_table

    name = max(sheets, key=likeness)
    source += f", sheet {printable(name)}" * (len(sheets) > 1)
    number, header = find_header(top_rows(sheets[name]), wanted, source)
    body = body_below(iter(sheets[name]), number, len(header), source)
    return Sheet(source, header, lambda: body)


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
