import random
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest

from symgd.arithmetic.floats import on_arrays
from symgd.graph import ops
from symgd.graph.nodes import ADD, DIV, MUL, NEG, OPS, POW, SUB, WHERE, Op, number, symbol
from symgd.graph.printing import as_math, to_latex, to_text
from symgd.graph.tape import Tape
from symgd.reading.functions import FUNCTIONS
from symgd.reading.text import FormulaError, read_formula

x, y = symbol("x"), symbol("y")
CALLS = [op for op in OPS.values() if op.name in FUNCTIONS and len(op.partials) in (1, 2)]
AWKWARD_NAMES = ["cost_$", r"\input{x}", "a}b", "50%", "a&b#c", "x^~", "a b", "größe", "", "x__1"]


def read(text):
    return read_formula(text).root


def call(op, a, b):
    return op(1, a) if op is ops.POLYGAMMA else op(*[a, b][: len(op.partials)])


def random_graph(chance, depth):
    if depth == 0:
        return chance.choice([x, y, x, y, *map(number, [2, -3, 0.25, Fraction(-1, 3), 1e-7])])
    a, b = (random_graph(chance, chance.randrange(depth)) for _ in range(2))
    match chance.randrange(8):
        case 0:
            return call(chance.choice(CALLS), a, b)
        case 1:
            return ops.real_power(a, Fraction(chance.choice([-2, 1, 3]), chance.choice([2, 5])))
        case 2:
            return WHERE(chance.choice([x < a, (x >= b) & ~(y < 1), (x < 0) | (y > 0)]), a, b)
    return call(chance.choice([ADD, SUB, MUL, DIV, POW, NEG]), a, b)


@pytest.mark.parametrize(
    "text",
    [
        "(1 - x)^2 + 100*(y - x^2)^2",
        "x - (y - 1) - 2",
        "x/(y*z)/2",
        "-x^2 + (-x)^2 - (-2*y)",
        "(x^y)^z + x^(y^z)",
        "x^(2/3) + x^0.4 + x^(1.0/3)",
        "0.001*x + 1e-7 + 1200 + 6.02e30",
        "sum(x[i + 1]^2, i, 0, n - 2)",
        "where(and(x > 0, not(y == 1)), pi, undefined())",
    ],
)
def test_tidy_text_prints_as_itself(text):
    assert to_text(read(text)) == text


@pytest.mark.parametrize("op", CALLS, ids=repr)
def test_every_function_reads_back(op):
    assert read(to_text(call(op, x, y))) is call(op, x, y)


def test_random_graphs_read_back_as_the_same_function():
    chance, points = random.Random(0), np.random.default_rng(0).uniform(-2, 2, (2, 20))
    compared = 0
    for _ in range(1000):
        graph = random_graph(chance, 4)
        try:
            again = read(to_text(graph))
        except FormulaError as error:
            assert "constant" in error.reason or "zero" in error.reason
            continue
        np.testing.assert_allclose(*on_arrays(Tape([x, y], [graph, again]))(points), rtol=1e-9)
        compared += 1
    assert compared > 800


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("2x^2/(x+1)", r"\frac{2 \, x^{2}}{x + 1}"),
        ("x*2^y", r"x \cdot 2^{y}"),
        ("2*(1/3)", r"2 \cdot \frac{1}{3}"),
        ("(x/2)^2", r"\left(\frac{x}{2}\right)^{2}"),
        ("(e^x)^2", r"\left(e^{x}\right)^{2}"),
        ("2.5e-9 slope", r"2.5 \cdot 10^{-9} \cdot \mathrm{slope}"),
        ("|theta1| + x[2]", r"\left|\theta_{1}\right| + x_{2}"),
        ("sum(x[i] + 1, i, 0, 9)", r"\sum_{i=0}^{9} \left({x}_{i} + 1\right)"),
    ],
)
def test_latex(text, latex):
    assert to_latex(read(text)) == latex


def latex_samples():
    chance = random.Random(1)
    graphs = [call(op, x, y) for op in CALLS] + [random_graph(chance, 3) for _ in range(20)]
    graphs += [POW(symbol(name), 2) for name in AWKWARD_NAMES]
    return [to_latex(graph) for graph in [*graphs, Op("my_$f")(x), read("sum(x[i], i, 0, 9)")]]


def test_matplotlib_typesets_the_latex():
    from matplotlib.mathtext import MathTextParser

    parser = MathTextParser("path")
    assert all(parser.parse(f"${latex}$").width > 0 for latex in latex_samples())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_typesets_the_latex(tmp_path):
    body = "\n\n".join(f"${latex}$" for latex in latex_samples())
    start = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
    (tmp_path / "all.tex").write_text(start + body + r"\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "all.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert run.returncode == 0, run.stdout


def test_deep_and_shared_graphs():
    deep = shared = x
    for _ in range(5000):
        deep, shared = ops.SIN(deep), MUL(shared, shared)
    assert to_text(deep) == "sin(" * 5000 + "x" + ")" * 5000
    for graph in (deep, shared):
        shown = as_math(graph)
        assert len(shown.text) < 400 and " ... " in shown.text
        assert shown.latex() is None and to_latex(graph) is None


def test_a_long_formula_shows_both_ends():
    text = " + ".join(f"x{k}^2" for k in range(500))
    head, tail = as_math(read(text)).text.split(" ... ")
    assert text.startswith(head) and text.endswith(tail)
