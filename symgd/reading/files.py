"""A table from a file, which is a workbook or text."""

import os

from symgd.reading.body import Sheet
from symgd.reading.delimited import read_delimited
from symgd.reading.headers import Wanted
from symgd.reading.sources import read_bytes
from symgd.reading.workbooks import read_workbook

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx, .ods and .xls files start
# One code page only: a table has too few words to tell several apart.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
END_OF_FILE = b"\x1a"  # Ctrl-Z, with which DOS programs end a file


def read_file(
    path: str | os.PathLike[str], wanted: Wanted, sheet: str | None, lenient: bool
) -> Sheet:
    data, source = read_bytes(path)
    if data.startswith(WORKBOOKS):
        return read_workbook(data, source, wanted, sheet, lenient)
    if sheet is not None:
        raise ValueError(f"{source} is a text file, so it has no sheet to choose")
    return read_delimited(_decode(data.removesuffix(END_OF_FILE), source), source, wanted, lenient)


def _decode(data: bytes, source: str) -> str:
    import chardet

    guess = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
    if (encoding := guess["encoding"]) is None:
        raise ValueError(f"{source} is neither text nor a workbook")
    return data.decode(encoding, errors="replace")
