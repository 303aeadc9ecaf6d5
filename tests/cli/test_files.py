"""What the commands read and write."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pytest
from click.testing import CliRunner

from symgd.cli import main

DATA = "x,y\n1,2\n2,4\n3,6\n"
FIT = "fit y=a*x"


@pytest.fixture(autouse=True)
def beside_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d.csv").write_text(DATA)


def run(line, **options):
    runner = CliRunner(charset="cp1252")  # as on Windows
    return runner.invoke(main, shlex.split(line), catch_exceptions=False, **options)


@pytest.mark.skipif(os.name != "posix", reason="needs links")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FIT} d.csv --history d.csv", "is an input"),
        (f"{FIT} d.csv --history folder/../d.csv", "is an input"),
        (f"{FIT} d.csv --plot soft.png", "is an input"),
        (f"{FIT} soft.png --animate hard.gif", "is an input"),
        ("grade d.csv --out hard.gif", "is an input"),
        ("minimize x^2 --history new.png --plot ./folder/../new.png", "two outputs"),
        ("compare x^2 --plot soft.png --animate hard.gif", "two outputs"),
    ],
)
def test_nothing_is_written_over_and_no_work_is_done(line, message):
    os.mkdir("folder")
    os.symlink("d.csv", "soft.png")
    os.link("d.csv", "hard.gif")
    ran = run(line)
    assert (ran.exit_code, ran.stdout, Path("d.csv").read_text()) == (2, "", DATA)
    assert message in ran.stderr


def test_a_file_on_standard_input_is_an_input():
    command = [sys.executable, "-m", "symgd", *FIT.split(), "-", "--history", "d.csv"]
    with open("d.csv") as data:
        ran = subprocess.run(command, stdin=data, capture_output=True, text=True, timeout=60)
    assert "is an input" in ran.stderr and Path("d.csv").read_text() == DATA


def test_standard_input_is_utf8():
    formula = "\ufeff(θ − 3)²".encode()
    assert json.loads(run("minimize - --json", input=formula).stdout)["x"] == pytest.approx([3])
    data = DATA.replace("x", "θ").encode()
    assert json.loads(run("fit y=a*θ - --json", input=data).stdout)["x"] == pytest.approx([2])
    assert "must be UTF-8" in run("minimize -", input="x²".encode("cp1252")).stderr
    assert "not both" in run("fit - -", input="y = a*x").stderr


def test_answers_may_be_piped_in():
    Path("sheet.toml").write_text('q1 = {ask = "derivative", formula = "x^3"}')
    ran = run("grade sheet.toml - --json", input="name,q1\nZoë,3x²\n".encode())
    (row,) = json.loads(ran.stdout)["rows"]
    assert (row["student"], row["verdict"]) == ("Zoë", "correct")


@pytest.mark.parametrize("columns", ["--columns x=1,y=0", "--column x=-1 --column y=0"])
def test_columns_by_position(columns):
    found = json.loads(run(f"{FIT} - {columns} --json", input="1 2\n2 4\n3 6\n").stdout)
    assert (found["x"], found["rows"]) == (pytest.approx([0.5]), 3)


def test_windows_does_not_take_a_formula_for_a_pattern(monkeypatch, capsys):
    Path("2024.xlsx").touch()
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["symgd", "derive", "2*x", "--json"])
    with pytest.raises(SystemExit):
        main(prog_name="symgd")
    assert json.loads(capsys.readouterr().out)["gradient"] == {"x": "2"}


def test_arrays_come_from_files_which_are_never_written_over():
    np.save("b.npy", [3, 6, 9])
    line = 'minimize "||AW - b||^2 + ||W||^2" --params A=d.csv,b=b.npy --shapes W=2x1'
    rows = np.array([[1, 2], [2, 4], [3, 6]])
    best = np.linalg.solve(rows.T @ rows + np.eye(2), rows.T @ [3, 6, 9])
    assert json.loads(run(f"{line} --json").stdout)["x"] == pytest.approx(best)
    assert (run(f"{line} --history d.csv").exit_code, Path("d.csv").read_text()) == (2, DATA)
