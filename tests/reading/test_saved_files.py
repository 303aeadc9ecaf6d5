"""Files as programs and people write them. Each holds the same four points."""

import csv
import gzip
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from symgd import fit
from symgd.reading import delimited, sources
from symgd.reading.tables import read_table

X, Y = [1, 2, 3, 5], [2.1, 3.9, 6.2, 9.7]
ROWS = "1,2.1\n2,3.9\n3,6.2\n5,9.7\n"
SPACED, TABBED = ROWS.replace(",", " "), ROWS.replace(",", "\t")
NAMED = "name,x,y\nAnn,1,2.1\nBo,2,3.9\nCarla,3,6.2\nDev,5,9.7\n"
FRAME = pd.DataFrame({"x": X, "y": Y})
ABOVE, BELOW, GAP = "above the header", "below the table", "with an empty cell"


@pytest.fixture
def fitted(tmp_path):
    def read(content, **options):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "run.csv").write_bytes(data)
        return fit("y = a*x + b", tmp_path / "run.csv", **options)

    return read


def assert_points(result):
    assert (result.data["x"].tolist(), result.data["y"].tolist()) == (X, Y)


def prefixed(form, rows):
    return "".join(form.format(k) + row for k, row in enumerate(rows.splitlines(True), 1))


@pytest.mark.parametrize(
    ("content", "skipped"),
    [
        (NAMED + "# Eve,6,99\n", {"commented": 1}),
        (NAMED + "#Eve,6,99\n# %Fay,7,99\n// Gus,8,99\n% by Bo\n", {"commented": 4}),
        ("x,y\n" + ROWS + "%6,99\n! 7,99\n", {"commented": 2}),
        ("x,y\n" + ROWS + "\x1a", {}),
        ("x,y\n" + ROWS.rstrip() + "\x1a", {}),
        ("x,y\n#0,99\n" + ROWS + "#6,99\n", {"commented": 2}),
        ('x,y\n# the 5, "long pipe\n' + ROWS + '# and the 6" one\n', {"commented": 2}),
        ("x,y\n" + ROWS.replace("3.9", "3.9 # again, slowly"), {}),
        ("x y\n" + SPACED.replace("3.9", "3.9 % again"), {}),
        (NAMED.replace("Bo", "#12").replace("Dev", "#N/A"), {}),
        ("colour,x,y\n" + prefixed("#ff000{},", ROWS), {}),
        ("#,x,y\n" + prefixed("{},", ROWS), {}),
        ("#\tx\ty\n" + TABBED, {}),
        ("# y = a*x + b\n# y x\nx y\n" + SPACED, {ABOVE: 2}),
        ("% Model: beam.mph\n% Nodes: 4\n% x   y\n" + SPACED, {ABOVE: 2}),
        ("# x y\n# s mV\n" + SPACED, {"commented": 1}),
        ("# setting: on\n" * 20_000 + "x,y\n" + ROWS, {ABOVE: 20_000}),
        (prefixed("Channel {},", "5,0.25\n" * 700) + "[Data]\nx,y\n" + ROWS, {ABOVE: 701}),
        ("y against x\n" + "gain is high\n" * 300 + "x;y\n" + ROWS.replace(",", ";"), {ABOVE: 301}),
        ("x,y\n" + ROWS + "6,NA\n#N/A,7\n8,NULL\n9,null\n", {GAP: 4}),
        ("x,y\nNA,NA\n" + ROWS, {GAP: 1}),
        ("x,y\n1/s,µV\n" + ROWS, {"of units": 1}),
        ('"TOA5","CR1000"\n"x","y"\n"s","mV"\n"","Avg"\n' + ROWS, {ABOVE: 1, "of units": 2}),
        ("x y\n(s) (m / s)\n" + SPACED, {"of units": 1}),
        ("x,y\n" + ROWS + "Source: lab B, bench 2, Monday\nPoints,4\n", {BELOW: 2}),
        ("x,y\n" + ROWS + "\nTemperature,25\n", {BELOW: 1}),
        ("x y\n" + SPACED + "End of run 7\n", {BELOW: 1}),
        (
            " x | y\n---+-----\n" + ROWS.replace(",", " | ") + "(4 rows)\n",
            {"of units": 1, BELOW: 1},
        ),
        (
            "|x|y|\n|-|-|\n" + prefixed("|", ROWS.replace(",", "|").replace("\n", "|\n")),
            {"of units": 1},
        ),
        ('"x" "y"\n' + prefixed('"{}" ', SPACED), {}),
        ('"x"\t"y"\n' + prefixed('"{}"\t', TABBED), {}),
        ('"x";"y"\n' + prefixed('"{}";', ROWS.replace(",", ";").replace(".", ",")), {}),
        ('"","x","y"\n' + prefixed('"{}",', ROWS) + '"5",6,NA\n', {GAP: 1}),
        ("x\ty\n" + prefixed("gene{}\t", TABBED), {}),
        (FRAME.to_string(), {}),
        (FRAME.to_csv(), {}),
        (gzip.compress(NAMED.encode("utf-16"), mtime=0), {}),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_only_the_data_are_fitted_and_the_rest_is_counted(fitted, content, skipped):
    result = fitted(content)
    assert_points(result)
    assert result.skipped == skipped


def test_the_report_gives_each_cause(fitted):
    result = fitted("Run 7\n" + NAMED + "# Eve,6,99\nFay,7,NA\nTotal,18,21.9\nby Bo\n")
    causes = "1 commented, 1 below the table, 1 with an empty cell, 1 of summary"
    report = " ".join(repr(result).split())
    assert (
        f"4 rows of run.csv ({causes} left out); columns y, x; 1 above the header skipped" in report
    )
    assert (result.left_out, sum(result.to_dict()["skipped"].values())) == (4, 5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n" + ROWS + "6a,12\n", "row 6, column x"),
        ("x,y\n" + ROWS + "six,12\n", "row 6, column x"),
        ("x,y\n" + ROWS + "6 s,12 mV\n", "row 6, column y"),
        ("x,y\n0 s,<0.1\n" + ROWS, "row 2, column y"),
        ("x,y\n" + ROWS + "Run 2\n" + ROWS, "row 6, column x"),
        ("x,y\n" + ROWS + "#DIV/0!,12\n", "row 6, column x"),
        ("x,y\n" + ROWS.replace(".", ","), "row names, or the last may lack a header"),
        ("x y\n" + prefixed("{} ", SPACED), "row names, or the last may lack a header"),
        ("x;y\n1;500\n2;1.000\n3;1.500\n", "row 3, column y: '1.000' may be 1 or 1000"),
        ("x\ty\n1\t2.250\n2\t750\n", "may be 2.25 or 2250"),
        ("x;y\n1;500\n2;1,000\n", "may be 1 or 1000"),
        *[
            (NAMED.replace("Bo", label), "row 3 may be a comment, or data")
            for label in ("%Fat", "% Protein", "!Kung", "#1 A")
        ],
        (ROWS, "no header.*--columns x=0,y=1"),
        (gzip.compress(NAMED.encode(), mtime=0)[:-12], "damaged gzip"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_what_may_be_data_is_refused_and_not_skipped(fitted, content, message):
    with pytest.raises(ValueError, match=message):
        fitted(content)


@pytest.mark.parametrize("separator", ";\t,")
@pytest.mark.parametrize(
    "rows",
    [
        ["1,500", "2,1.000"],
        ["1,1.500", "2,2.250"],
        ["0.5,500", "2,1.000"],
        ["1,1.250"] * 1500 + ["2,500"],
        ["1,500"] * 1500 + ["2,1.000", "3,2.25"],
        ["1,500", "2,1000"],
        [f"{k},{k * k}" for k in range(1, 21)] + ["", "10.5,143.5", "5.92,127.9"],
        [f"{k},{k * k}" for k in range(1, 21)] + ["210,2870"],
    ],
    ids=range(8),
)
def test_the_fast_path_agrees_with_the_slow_one(tmp_path, monkeypatch, separator, rows):
    (tmp_path / "run.csv").write_text("\n".join(["Run 7", "x,y", *rows]).replace(",", separator))

    def outcome(large):
        monkeypatch.setattr(delimited, "LARGE", large)
        try:
            table = read_table(tmp_path / "run.csv", wanted=["x", "y"])
            return table.numbers("y").tolist(), table.skipped
        except ValueError as error:
            return str(error)

    assert outcome(0) == outcome(10**9)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (SPACED, {"x": 0, "y": 1}),
        ("My data\n" + ROWS, {"x": 0, "y": -1}),
        ("Probe A\nGain 5\n" * 60 + TABBED, {"x": 0, "y": 1}),
        ("# run 7\n#0,99\n" + ROWS, {"x": "0", "y": "1"}),
        (prefixed("a,b{},", ROWS), {"x": 2, "y": 3}),
        (ROWS.replace(",", ";").replace(".", ","), {"x": 0, "y": 1}),
        ("a,b\ns,mV\n" + ROWS, {"x": 0, "y": 1}),
        ("v,v\n" + ROWS, {"x": 0, "y": 1}),
        ("x,signal\n" + ROWS, {"y": 1}),
        ("y,x\n" + ROWS, {"x": 0, "y": 1}),
        ("t,400\n" + ROWS, {"x": "t", "y": "400"}),
        ("t,400,500\n" + prefixed("{},", ROWS), {"x": "400", "y": "500"}),
        ("x,400\n" + ROWS, {"y": 1}),
        (prefixed("{},", ROWS).replace("1", "blank", 1), {"x": 1, "y": 2}),
        (pd.DataFrame(FRAME.to_numpy()).to_csv(), {"x": "0", "y": "1"}),
    ],
)
def test_columns_by_position(fitted, content, columns):
    assert_points(fitted(content, columns=columns))


def test_a_file_with_no_header_gives_sigma_and_predictions(fitted, tmp_path):
    result = fitted(ROWS.replace("\n", ",0.5\n"), columns={"x": 0, "y": 1, "s": 2}, sigma="s")
    assert result.sigma.tolist() == [0.5] * 4
    assert result.predict(tmp_path / "run.csv").tolist() == result.predict().tolist()


def test_doubtful_positions_are_refused(fitted):
    with pytest.raises(ValueError, match="no column 2, counting from 0"):
        fitted("t,y\n" + ROWS, columns={"x": 2})
    with pytest.raises(ValueError, match="may be data, or a header"):
        fitted("0,1\n" + ROWS, columns={"x": 0, "y": 1})
    with pytest.raises(ValueError, match="may be data, or a header of numbers"):
        fitted("t,400,500\n" + prefixed("{},", ROWS), columns={"x": 1, "y": 2})
    with pytest.raises(ValueError, match="1 may be a position or a header"):
        fit("y = a*x", {1: X, "y": Y}, columns={"x": 1})


def test_tables_in_memory():
    assert_points(fit("y = a*x", FRAME.set_index("x")))
    assert_points(fit("y = a*x", FRAME.assign(run="A").set_index(["run", "x"])))
    assert_points(fit("y = a*x", FRAME.set_index("x", drop=False)))
    assert_points(fit("y = a*x", FRAME.to_numpy(), columns={"x": 0, "y": 1}))


def test_a_pyarrow_table():
    table = pytest.importorskip("pyarrow").table({"x": [*X, 6], "y": [*Y, None]})
    result = fit("y = a*x", table)
    assert_points(result)
    assert result.predict(table)[:4].tolist() == result.predict().tolist()
    assert_points(fit("y = a*x", table.to_batches()[0]))


def test_a_workbook_has_the_same_layouts(tmp_path):
    book = openpyxl.Workbook()
    rows = [*[["Setting", 5]] * 150, ["x", "y"], ["s", "mV"], *zip(X, Y, strict=True)]
    for row in [*rows, ["# 6", 99], [7, "#N/A"], ["Moyenne", np.mean(Y)], ["by Bo"]]:
        book.active.append(row)
    book.save(tmp_path / "run.xlsx")
    result = fit("y = a*x", tmp_path / "run.xlsx")
    assert_points(result)
    assert result.left_out == 5


def test_standard_input_is_read_as_bytes(monkeypatch):
    piped = io.BytesIO(("θ,y\n" + ROWS).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped, "cp1252"))
    assert fit("y = a*θ", "-").data["theta"].tolist() == X


def test_gzip_has_a_limit(fitted, monkeypatch):
    monkeypatch.setattr(sources, "LARGEST_UNPACKED", 1000)
    with pytest.raises(ValueError, match="more than 1,000 bytes"):
        fitted(gzip.compress(b"1,2\n" * 10**6)[:-12])  # the damaged end is never reached


def test_a_long_cell_leaves_the_limit_of_the_process_alone(fitted, monkeypatch):
    limit = csv.field_size_limit
    before = limit()
    monkeypatch.setattr(csv, "field_size_limit", pytest.fail)
    assert_points(fitted(NAMED.replace("Bo", "o" * (before + 1))))
    assert limit() == before
