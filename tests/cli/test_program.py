import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import symgd
from symgd.cli import main
from symgd.cli.values import read_bounds, read_values
from symgd.methods.method import SOLVERS
from symgd.rules import RULES


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, **options):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, **options)


def answer(line, **options):
    return json.loads(run(f"{line} --json", **options).stdout, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("line", "x"),
    [
        ("minimize (x+5)^2", [-5]),
        ("maximize -x^2+4x", [2]),
        ("maximize --x0 -3 '-h^2 + h'", [0.5]),
        ("minimize x^2 --x0 8 --method gd --lr 1/4 --steps 2", [2]),
        ("minimize x^2 --x0=8 --method gd --lr 0.25/t --max_steps 2e0", [3]),
        ("minimize x^2+y^2 --x0 -1,2 --steps 0", [-1, 2]),
        ("minimize x^2+y^2 --x0 y=1 --x0 'x=max(2,3)' --steps 0", [3, 1]),
        ("minimize x-y --bounds -1:2", [-1, 2]),
        ("minimize x-y --bounds x=3:,y=:-4", [3, -4]),
        ("minimize x^2+y^2 --constraints 'x + y = 4, x >= 3'", [3, 1]),
        ("minimize 'sum((x[i]-a*w[i])^2, i, 0, n-1)' --params w=1,2,n=2,a=3", [3, 6]),
    ],
)
def test_options_reach_the_library(line, x):
    assert answer(line)["x"] == pytest.approx(x)


def test_json_is_to_dict_and_a_formula_may_be_piped_in():
    assert answer("minimize -", input="(x-3)^4\n") == symgd.minimize("(x-3)^4").to_dict()


@pytest.mark.parametrize(
    ("line", "code", "status"),
    [
        ("minimize x^2", 0, "converged"),
        ("minimize x^2 --x0 1 --method adam --steps 3", 0, "step_limit"),
        ("minimize x^2 --x0 1 --method adam --max-steps 3", 1, "step_limit"),
        ("minimize (9x+2)^2 --x0 3 --method gd --lr 0.05", 1, "diverged"),
        ("minimize (9x+2)^2 --x0 3 --method gd --lr 0.05 --steps 9", 1, "diverged"),
        ("minimize -x^2", 1, "unbounded"),
    ],
)
def test_the_exit_code_says_how_the_run_went(line, code, status):
    ran = run(line)
    assert (ran.exit_code, ran.stdout.split(":")[0], ran.stderr) == (code, status, "")
    assert answer(line)["status"] == status


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("minimise x", "did you mean minimize?"),
        ("minimize", "Missing argument"),
        ("minimize (x", "never closed"),
        ("minimize x^2 + y", "in quotes"),
        ("minimize x --metod gd", "did you mean --method?"),
        ("minimize x --method gd --lr -1", "must not be negative"),
        ("minimize x --x0 1,2", "has 2 values"),
        ("minimize x --x0 x=1,x=2", "twice"),
        ("minimize x --bounds 2:1", "reversed"),
        ("minimize x --bounds 3", "LOW:HIGH"),
        ("minimize x --steps 1.5", "whole number"),
        ("minimize x --params 3", "name every value"),
        ("minimize x --history missing/a.csv", "no folder"),
        ("minimize x --history .", "is a directory"),
        ("minimize x --plot a.doc", "must end in .png"),
        ("minimize x --animate a.png", "must end in .gif"),
        ("minimize x --kind curve", "--plot FILE"),
        ("minimize x '\x1b[2J'", r"\x1b[2J"),
        ("minimize x --history '\x1b[2J/a'", r"\x1b[2J"),
        ("methods adma", "did you mean adam"),
        ("compare x --methods 'gd(0.1)'", "name every value"),
    ],
)
def test_bad_input_exits_with_2_and_says_why(line, message):
    ran = run(line, color=True)
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert message in ran.stderr and "\x1b" not in ran.stderr


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (KeyboardInterrupt(), 130, "interrupted"),
        (MemoryError(), 2, "not enough memory"),
        (PermissionError(13, "Permission denied", "a.png"), 2, "a.png: Permission denied"),
        (KeyError("k"), 70, "a bug in symgd"),
    ],
)
def test_nothing_ends_in_a_traceback(monkeypatch, error, code, message):
    def fail(*args, **keywords):
        raise error

    monkeypatch.setattr(symgd, "minimize", fail)
    ran = run("minimize x")
    assert ran.exit_code == code and message in ran.stderr


@pytest.mark.skipif(os.name != "posix", reason="pipes differ")
def test_a_closed_pipe_ends_the_program_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "symgd", "minimize", "x^2"]
    ran = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("words", "output", "unwanted"),
    [
        (["--version"], f"symgd {symgd.__version__}", ["numpy"]),
        (["--help"], "minimize", ["numpy"]),
        (["minimize", "(x+5)^2"], "x = -5", ["sympy", "scipy", "matplotlib", "llvmlite", "tqdm"]),
    ],
)
def test_a_command_imports_only_what_it_needs(words, output, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "symgd", *words]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    imported = {line.split()[-1] for line in ran.stderr.splitlines()}
    assert output in ran.stdout and "click" in imported and not imported & set(unwanted)


@pytest.mark.parametrize("name", main.list_commands(click.Context(main)))
def test_every_command_has_an_example_and_json(name):
    text = run(f"{name} -h").stdout
    assert f"  symgd {name} " in text.partition("Example")[2] and "--json" in text


def test_the_examples_in_the_manual_succeed():
    manual = (Path(__file__).parents[2] / "docs/command-line.md").read_text(encoding="utf-8")
    lines = [line[6:] for line in manual.splitlines() if line.startswith("symgd ")]
    assert lines and [line for line in lines if run(line).exit_code] == []


def test_every_setting_has_an_option_of_the_same_name():
    options = {param.name for param in main.get_command(click.Context(main), "minimize").params}
    for settings in [*SOLVERS.values(), *(rule.defaults() for rule in RULES.values())]:
        assert set(settings) <= options


def test_the_steps_go_to_a_table_and_to_files(tmp_path):
    line = "minimize x^2 --x0 8 --method gd --lr 0.25 --steps 2 --table"
    ran = run(f"{line} --history h.csv --plot p.svg --animate a.gif")
    assert ran.stdout.splitlines()[3].split() == ["2", "2", "4", "4"]
    assert (tmp_path / "h.csv").read_text().splitlines()[-1] == "2,2.0,4.0,4.0"
    assert "gd(lr=0.25): 2 steps" in (tmp_path / "p.svg").read_text()
    assert (tmp_path / "a.gif").read_bytes().startswith(b"GIF89a")
    assert answer(line)["history"]["fun"] == [64, 16, 4]


def test_compare_and_sweep():
    runs = answer("compare x^2 --x0 8 --methods 'gd,gd(lr=0.5)' --lr 0.25 --steps 1")
    assert {name: run["x"] for name, run in runs.items()} == {"gd(lr=0.25)": [4], "gd(lr=0.5)": [0]}
    runs = answer("sweep x^2+y^2 --x0 (8,4),(2,0) --lr 1/4,0.5 --steps 1")
    assert runs["axes"] == {"lr": [0.25, 0.5]}
    assert runs["x"] == [[[4, 2], [0, 0]], [[1, 0], [0, 0]]]
    assert run("sweep x^2 --x0 1 --lr 2,3").exit_code == 1


def test_plot_draws_a_formula(tmp_path):
    assert answer("plot a*x^2 p.svg --params a=2")["file"] == "p.svg"
    assert "x^{2}" in (tmp_path / "p.svg").read_text()


def test_methods_lists_equations_and_defaults():
    listed = answer("methods")
    assert set(listed) == {*SOLVERS, *RULES} and listed["adam"]["defaults"]["beta2"] == 0.999
    assert "  v = momentum*v_prev + g\n" in run("methods momentum").stdout


def test_brackets_group_values_only_when_they_enclose_them():
    assert read_values("(1+2)*(3), [4]") == ["(1+2)*(3)", "4"]
    assert read_bounds("(0,1),2:") == [("0", "1"), ("2", None)]


def test_check_keeps_declared_names_beside_params():
    options = "--steps x=0,y=0,xy=0.2 --x0 x=0.2,y=0.2,xy=1 --lr 0.2"
    assert answer(f"check 'c*xy^2 + x + y' --params c=2 {options}")["correct"] is True
