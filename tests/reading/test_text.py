import json
import pickle
import sys
from pathlib import Path

import pytest

from symgd.arithmetic.floats import on_scalars
from symgd.graph import ops
from symgd.graph.nodes import ADD, DIV, LOG, MUL, NEG, POW, SYMBOL, number, symbol, walk
from symgd.graph.tape import Tape
from symgd.reading.text import (
    FormulaError,
    canonical_name,
    read_constraint,
    read_formula,
    read_model,
    read_number,
)
from symgd.reading.tokens import DEEPEST, LONGEST

CASES = json.loads((Path(__file__).parents[1] / "cases/formulas.json").read_text("utf-8"))
x, y, i = map(symbol, "xyi")


def read(text, declared=(), **options):
    return read_formula(text, declared, **options).root


def refusal(reader, *args, **options):
    with pytest.raises(FormulaError) as caught:
        reader(*args, **options)
    return caught.value


def pairs(table):
    return [
        tuple(side.strip() for side in row.split("  ->  ")) for row in table.strip().split("\n")
    ]


@pytest.mark.parametrize("case", CASES, ids=lambda case: ascii(case["text"]))
def test_reference_case(case):
    if "error" in case:
        message = str(refusal(read, case["text"], case.get("variables", ()))).lower()
        assert all(word.lower() in message for word in case["mention"])
        return
    root = read(case["text"], case.get("variables", ()))
    assert {node.data for node in walk([root]) if node.op is SYMBOL} == set(case["at"])
    evaluate = on_scalars(Tape([*map(symbol, case["at"])], [root]))
    assert evaluate([*map(float, case["at"].values())])[0] == pytest.approx(case["value"], 1e-12)


@pytest.mark.parametrize(
    ("text", "graph"),
    [
        ("0*log(x) + 0", ADD(MUL(0, LOG(x)), 0)),
        ("-x^2", NEG(POW(x, 2))),
        ("-2^2", NEG(POW(2, 2))),
        ("0.1 x", MUL(number(1) / 10, x)),
        ("e + e^x", ADD(ops.EXP(1), ops.EXP(x))),
        ("x^(1/3)", ops.ODD_POWER(x, number(1) / 3)),
        ("x^(-2/3)", ops.EVEN_POWER(x, number(-2) / 3)),
        ("x^0.4", POW(x, 0.4)),
        ("x^(1.0/3)", POW(x, DIV(1, 3))),
        ("x^(0/3)", POW(x, DIV(0, 3))),
        ("log(x, y)", DIV(LOG(x), LOG(y))),
        ("relu(x)", ops.RELU(x)),
        ("min(x, y, 1)", ops.MIN(ops.MIN(x, y), 1)),
        ("x[007]", symbol("x[7]")),
        ("sum(x[i+1], i, 0, 9)", ops.SUM(ops.ELEMENT(x, ADD(i, 1)), i, 0, 9)),
        ("Vmax s", MUL(symbol("Vmax"), symbol("s"))),
        ("Re^0.8", POW(symbol("Re"), 0.8)),
        ("log_10", symbol("log_10")),
    ],
)
def test_the_graph_is_as_written(text, graph):
    assert read(text) is graph


SAME = r"""
    ||x|-1|  ->  abs(abs(x)-1)
    |x|y|z|  ->  abs(x)*y*abs(z)
    |x|+2|-y|  ->  abs(x)+2*abs(-y)
    ln|x|/2  ->  log(abs(x))/2
    sin x cos x  ->  sin(x)*cos(x)
    sin x / cos x  ->  sin(x)/cos(x)
    sin²x + sin^2 2x  ->  sin(x)^2+sin(2*x)^2
    sin⁻¹x  ->  asin(x)
    xsin x  ->  x*sin(x)
    Sin[x] + LOG(x, 2)  ->  sin(x)+log(x)/log(2)
    x^2y^3z  ->  x^2*y^3*z
    xye^-x  ->  x*y*exp(-x)
    Ae^{-k t}  ->  A*exp(-k*t)
    e^x(x+1)  ->  exp(x)*(x+1)
    x²eˣ  ->  x^2*exp(x)
    cos(x^2)2x  ->  cos(x^2)*2*x
    a^2 - 3ab + b^2  ->  a^2-3*a*b+b^2
    3/4 πr³  ->  3/4*pi*r^3
    1½x  ->  (1+1/2)*x
    3 ⋅ 10⁻³ x  ->  3*10^(-3)*x
    𝐬𝐢𝐧(𝑥) – ｙ  ->  sin(x)-y
    θ(1-θ) + Γ(x)  ->  theta*(1-theta)+gamma(x)
    θ₀+θ₁x₁x₂  ->  theta_0+theta_1*x_1*x_2
    √2 x + ∛x  ->  sqrt(2)*x+x^(1/3)
    log₁₀x  ->  log(x, 10)
    \frac12 x + \frac1x  ->  1/2*x+1/x
    1/2 \left(x+1\right)  ->  1/2*(x+1)
    x^\frac{2}{3} + \sqrt[n]{x}  ->  x^(2/3)+x^(1/n)
    \sin2x + \ln2 + \log_b x  ->  sin(2*x)+log(2)+log(x,b)
    \left|x\right| \left\lfloor y\right\rfloor  ->  abs(x)*floor(y)
    x\mathrm{e}^{x} + \text{cost}x  ->  x*exp(x)+cost*x
    \max\{x_{\text{top}}, x_\alpha\}  ->  max(x_top, x_alpha)
    \[ \theta_0+\theta_1x \]  ->  theta_0+theta_1*x
    math.e**x * np.pi  ->  exp(x)*pi
    w[0]x[1] + x[y+1]  ->  w[0]*x[1]+x*(y+1)
"""


@pytest.mark.parametrize(("text", "spelled_out"), pairs(SAME))
def test_shorthand(text, spelled_out):
    assert read(text) is read(spelled_out)


def test_invisible_characters_and_odd_spaces():
    assert read("\ufeff2\u200bx\u00a0+\u2009sin\u2061y\n") is read("2*x + sin(y)")
    assert read("gro\u0308ße") is symbol("größe")


REFUSED = r"""
    |2|x|-1|  ->  two ways
    sin 2*x  ->  sin(2*x) or sin(2)*x
    sin x e^x  ->  sin(x*e^x) or sin(x)*e^x
    sinxcosx  ->  sin(x)*cos(x)
    rcosθ  ->  r*cos(θ)
    x ln2  ->  ln(2)
    e^-2x  ->  e^(-2*x)
    2^xy  ->  2^(x*y)
    x/2y  ->  (x/2)*y or x/(2*y)
    1/2(x+1)  ->  1/(2*(x+1))
    √2x  ->  √(2*x) or √(2)*x
    2\frac{1}{2}  ->  2 + 1/2
    ln^-1(x)  ->  inverse or a reciprocal
    a*b + ab  ->  a*b
    LOG(x)  ->  log10
    J0(x)  ->  unknown function
    np.sum(x)  ->  unknown function
    max(x)  ->  2 or more
    polygamma(x, 1)  ->  whole number
    x if y else z  ->  Python
    x 2  ->  operator
    1,000x  ->  1000
    (x]  ->  cannot close
    x_{i+1}  ->  subscript
    x[i]  ->  index of a sum
    x[0][y]  ->  subscript
    sum(x[i], i, 0, 3) + x[i]  ->  index of a sum
    sum(x[i+m], i, 0, 3)  ->  m is neither
    \sum_i x  ->  both limits
    y = y^2  ->  equation
    f(x, x) = x  ->  twice
    x/log(1)  ->  zero
    1/(0.1+0.2-0.3)  ->  zero
    0^-1  ->  zero
    sqrt(-pi)  ->  not a real number
    9e307 e  ->  too large
    (-8)^0.5  ->  not a real number
    x*1e999999999  ->  too large
    x*1e-999999999  ->  too small
    gamma(10^8)*x  ->  too large
    floor(exp(10^7))  ->  too large
"""


@pytest.mark.parametrize(("text", "mention"), pairs(REFUSED))
def test_refusal(text, mention):
    assert mention in refusal(read, text).reason


def test_constants_are_judged_exactly():
    assert read("sqrt(0.3 - 0.1 - 0.2) + 1/(1e20 + 1 - 1e20)").constant


def test_declared_names_win():
    assert read("ab + e^x", ["ab", "a", "b", "e"]) is ADD(symbol("ab"), POW(symbol("e"), x))
    assert read("Vmaxs", ["Vmax", "s"]) is read("Vmax*s")
    assert read("Δx + θ", ["Δx", "θ"]) is read("Deltax + theta")
    assert read("ax[0]", ["a", "x"]) is read("a*x[0]")
    assert read("x[n-1]", constants=["n"]).op is ops.ELEMENT
    assert "a*bc or ab*c" in refusal(read, "abc", ["a", "bc", "ab", "c"]).reason


def test_heading_orders_and_declares():
    reading = read_formula("f(x, a) = ax^2")
    assert reading.heading == ("x", "a")
    assert reading.root is read("a*x^2")
    assert read_formula("y = x").heading is None


def test_models():
    assert read_model("log(y) = a*x") == (LOG(y), read("a*x"))
    assert read_model("y(x) = a*x", columns="xy") == (y, read("a*x"))
    assert read_model("a*exp(x)", columns=["x", "exp"]) == (None, read("a*exp(x)"))
    assert "k*t" in str(refusal(read_model, "y = exp(-kt)", columns="ty"))
    assert "exp(" in str(refusal(read_model, "y = e^x", columns="exy"))
    assert "left = right" in str(refusal(read_model, "y = x = 1"))


def test_constraints():
    assert read_constraint("1 ≥ x > y") == [(number(1), ">=", x), (x, ">=", y)]
    assert read_constraint("x == y") == [(x, "=", y)]
    refusal(read_constraint, "x + y")
    refusal(read_constraint, "x != y")


def test_numbers():
    assert read_number("−2/9") is DIV(-2, 9)
    assert refusal(read_number, "2 + x").position == 4


def test_canonical_names():
    assert {canonical_name(name) for name in ("θ₁", r"\theta_{1}", "theta_1")} == {"theta_1"}


@pytest.mark.parametrize(
    "text", ["x + )", r"\frac{1}{2}\theta + )", "x² + ½𝑦\u200b + )", "$x + )$", "x + " * 500 + ")"]
)
def test_the_caret_points_into_the_typed_text(text):
    error = pickle.loads(pickle.dumps(refusal(read, text)))
    _, quote, caret = str(error).split("\n")
    assert text[error.position] == quote[caret.index("^")] == ")"
    assert len(quote) < 100


def test_a_message_cannot_drive_a_terminal():
    assert "\x1b" not in str(refusal(read, "x + \x1b[2J"))


@pytest.mark.parametrize("form", ["(%s)", "sin(%s)", "e^(-%s)", r"\frac{1}{1+%s}", "|1+%s|"])
def test_deep_nesting_needs_no_stack(form):
    text = "x"
    for _ in range(200):
        text = form % text

    def read_at_depth(frames):
        return read_at_depth(frames - 1) if frames else read(text)

    assert read_at_depth(sys.getrecursionlimit() - 150) is read(text)


@pytest.mark.parametrize("step", ["(", "x^", "sin ", "√", "|"])
def test_nesting_past_the_limit(step):
    assert "nested" in refusal(read, step * (DEEPEST + 2) + "x").reason


def test_length():
    assert read("x" + " " * 2_000_000 + "+ y") is ADD(x, y)
    assert read("-" * 10_001 + "x") is NEG(x)
    assert "longer" in refusal(read, "x" * (LONGEST + 1)).reason
    assert "digits" in refusal(read, "0." + "1" * 5000).reason
