import datetime
from math import nan

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from symgd.reading.tables import match_columns, read_table

CLEAN = "t,y,note\n0.5,1.25,café\n1,-2.5,ok\n2,1234.5,ok\n"


@pytest.fixture
def file(tmp_path):
    def write(content, encoding="utf-8", **options):
        (tmp_path / "run.csv").write_bytes(content.encode(encoding))
        return read_table(tmp_path / "run.csv", **options)

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(sheets, **options):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "run.xlsx")
        return read_table(tmp_path / "run.xlsx", **options)

    return write


def assert_clean(table):
    assert table.numbers("t").tolist() == [0.5, 1, 2]
    assert table.numbers("y").tolist() == [1.25, -2.5, 1234.5]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(file, encoding):
    table = file(CLEAN, encoding)
    assert_clean(table)
    assert table.text("note")[0] == "café"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-", "−"),
        CLEAN.replace(",ok", ""),
        CLEAN.replace("note\n", "note\n(s),[mV],\n"),
        "Run 7, Monday, lab B, bench 2\n\n" + CLEAN,
        "Operator,Bo\nRate,5\n" + CLEAN,
        "sep=,\n" + CLEAN,
        "```csv\n" + CLEAN + "```\n",
        "# " + CLEAN + "# the end\n",
        "Decay of the sample\n# t y\n 0.5  1.25\n# paused here\n 1\t-2.5\n 2 1234.5\n",
        "Run 7\nt y\n0.5 1.25\n1 -2.5\n2 1234.5\n",
        ",t,y\n0,0.5,1.25\n1,1,-2.5\n2,2,1234.5\n",
        "t;y\n0,5;1,25\n1;-2,5\n2;1.234,5\n",
        "t,y,1,2\n0.5,1.25,a,b\n1,-2.5,c,d\n2,1234.5,e,f\n",
    ],
)
def test_layouts(file, content):
    assert_clean(file(content))


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("t,y\n1,1.234\n", [1.234]),
        ("t;y\n1;1,234\n", [1.234]),
        ("t;y\n0,5;1.234\n", [1234]),
        ('t,y\n0.5,"1,234"\n', [1234]),
        ("t\ty\n0,5\t1,234\n", [1.234]),
        ("y\n1,5\n2,25\n3\n", [1.5, 2.25, 3]),
        ("y\n1\n2\n", [1, 2]),
        ("t,y\n1,\n2,NaN\n3, \n4,5\n", [nan, nan, nan, 5]),
        ("id,y\na,1\nb,2\nTotal,3\n", [1, 2, nan]),
        ("y,t\n1,1\n2,2\nTotal,3\nMean,1.5\n", [1, 2, nan, nan]),
        ("y,grade\n1,good\n2,poor\n3,average\n", [1, 2, 3]),
        ("Time (s)  y\n1  2\n3  4\n", [2, 4]),
        ("#y t\n1 2\n3 4\n", [1, 3]),
        ("id,y\ntotal,1\nfree,2\ntotal,4\n", [1, 2, 4]),
    ],
)
def test_numbers(file, content, values):
    assert_array_equal(file(content).numbers("y"), values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nt,y\n1,2\n\n2,n/a\n", "row 6, column y: 'n/a' is not a number"),
        ("t,y\n1,inf\n", "row 2, column y"),
        ("t,y\n1,1e999\n", "not finite"),
        ("t,y\n1,1_0\n", "not a number"),
        ("t,y\n1,10²\n", "not a number"),
        ("t\ty\n1\t1,234\n", "may be 1.234 or 1234"),
        ("t;y\n1;1,5\n2;2.5\n", "decimal mark"),
        ("t;y\n1;1.5\n2;1,234\n", "decimal mark"),
        ("t,y\n1,2\n2,2,5\n3,4\n", "row 3"),
        ("t y z\n1 2 3\n2 3\n4 5 6\n", "row 3"),
        ('t,y\n1,"2\n2,3\n', "quotation mark"),
        ("id,y\na,1\nb,2\nTotal,7\n", "remove that row"),
        ("y,y\n1,2\n", "more than one"),
        ("1,2\n3,4\n", "no header"),
        ("\n", "empty"),
    ],
)
def test_refusals(file, content, message):
    with pytest.raises(ValueError, match=message):
        file(content).numbers("y")


@pytest.mark.parametrize("above", ["Operator,Bo,B\n", "Some words of prose\n" * 30, "t,5\n"])
def test_wanted_names_find_the_header(file, above):
    assert_clean(file(above + CLEAN, wanted=["T", "y", "a"]))


def test_a_repeated_header_hides_no_rows(file):
    table = file("t,y\n\n1,2\nt,y\n3,4\n", wanted="ty")
    assert (table.numbers("y").tolist(), table.skipped) == ([2, 4], {"of the header": 1})
    with pytest.raises(ValueError, match="row 4"):  # it may start another table
        file("t,y\n1,2\n\nt,y\n3,4\n", wanted="ty").numbers("y")


@pytest.mark.parametrize(("note", "encoding"), [("Ђорђе ЃЌ", "cp1251"), ("温度、時間", "cp932")])
def test_numbers_survive_other_code_pages(file, note, encoding):
    assert_clean(file(CLEAN.replace("café", note), encoding))


def test_a_class_sheet_keeps_what_was_typed(file):
    huge = "x+" * 200_000
    table = file(f'name,q1,q2\nZoë,"0.80, 0.9",√(x²+1)·θ\n007,=1+1\nBo,{huge},"a\n```b"\n')
    assert table.text(0) == ["Zoë", "007", "Bo"]
    assert table.text("q1") == ["0.80, 0.9", "=1+1", huge]
    assert table.text("q2") == ["√(x²+1)·θ", "", "a\n```b"]


@pytest.mark.parametrize(
    "content",
    [
        "name,q1\nAnn Lee,2 x\nBo Ek,3 x\n",
        ",q1\nAnn Lee,2 x\nBo Ek,3 x\n",
        "name,q1\nA,2 x\n\nB,3 x",
    ],
)
def test_the_header_of_a_table_of_text(file, content):
    assert file(content).text("q1") == ["2 x", "3 x"]


@pytest.mark.parametrize("ending", ["", "1,\n"])
def test_a_large_file(file, ending):
    values = np.random.default_rng(0).normal(size=(5000, 2)).tolist()
    table = file("Title\n\nt,y\n" + "".join(f"{t},{y}\n" for t, y in values) + ending)
    assert table.numbers("y")[:5000].tolist() == [y for _, y in values]
    assert (len(table), table.rows[0]) == (5000 + bool(ending), 4)


def test_workbook(workbook):
    day = datetime.date(2024, 1, 2)
    rows = [["Title"], [], [None, "t", "y", "day", "bad"], [None, 0.5, "1.25", day, "#DIV/0!"]]
    rows += [[None, 1, -2.5], [], [None, 2, 1234.5]]
    sheets = {"notes": [["by", "Bo"], ["lab", "B"]], "data": rows}
    table = workbook(sheets, wanted=["t", "y"])
    assert_clean(table)
    assert table.text("t") == ["0.5", "1", "2"]
    for name in ("day", "bad"):
        with pytest.raises(ValueError, match=f"sheet data, row 4, column {name}"):
            table.numbers(name)
    assert workbook({"new": [["t", "y"], [1, "=A2*2"]]}).text("y") == [""]
    assert workbook(sheets, sheet="notes").names == ("by", "Bo")


def test_arrays():
    given = np.arange(3.0)
    table = read_table(
        {"a": given, "b": given.astype("f4"), "c": [1, None, 3], "d": np.ma.masked_equal(given, 1)}
    )
    assert np.shares_memory(table.numbers("a"), given)
    assert table.numbers("b").dtype == np.float64
    assert_array_equal([table.numbers("c"), table.numbers("d")], [[1, nan, 3], [0, nan, 2]])


@pytest.mark.parametrize(
    "data",
    [
        {"y": [1, 2], "t": [1]},
        {"y": [[1, 2]]},
        {"y": [1j]},
        {"y": np.array([1j])},
        {"y": np.array([1], "M8[ns]")},
        {"y": [10**400]},
        [1, 2],
        "no such file.csv",
    ],
)
def test_bad_data(data):
    with pytest.raises(ValueError):
        read_table(data).numbers("y")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames(library):
    frame = pytest.importorskip(library).DataFrame({"y": [1, None, 3], "note": ["a", None, "c"]})
    table = read_table(frame.convert_dtypes() if library == "pandas" else frame)
    assert_array_equal(table.numbers("y"), [1, nan, 3])
    assert table.text("note") == ["a", "", "c"]


def match(headers, left, right, **options):
    table = read_table(dict.fromkeys(headers.split(","), (1,)))
    return match_columns(table, [left.split(), right.split()], **options)


def test_letter_case_folds_only_where_it_is_safe():
    assert match("Y,Time,C", "y", "c time") == {"y": "Y", "time": "Time"}
    assert match("y,t,RATE", "y", "rate t", reserved=["rate"]) == {"y": "y", "t": "t"}
    assert match("y,T,C", "y", "c t", reserved=["c"]) == {"y": "y", "t": "T"}
    assert match("y,Km", "y", "Km km") == {"y": "y", "Km": "Km"}
    assert match("y,θ", "y", "theta") == {"y": "y", "theta": "θ"}
    assert match("y,Time (s)", "y", "t", columns={"t": "time (s)"})["t"] == "Time (s)"


@pytest.mark.parametrize(
    ("headers", "right", "options", "message"),
    [
        ("y,T,C", "c t", {}, "c may be the column C"),
        ("y,TIME,Time", "time", {}, "may be the column"),
        ("y,weight", "a wieght", {}, "are y, weight; did you mean weight"),
        ("y,t,c", "c t", {"reserved": ["c"]}, "c is a column"),
        ("y,t", "t", {"columns": {"t": "Time"}}, "no column Time"),
    ],
)
def test_doubtful_columns(headers, right, options, message):
    with pytest.raises(ValueError, match=message):
        match(headers, "y", right, **options)


def test_a_text_file_has_no_sheets(tmp_path):
    (tmp_path / "run.csv").write_text("t,y\n1,2\n")
    with pytest.raises(ValueError, match="no sheet to choose"):
        read_table(tmp_path / "run.csv", sheet="Run 2")
