"""Named parts: each stands for its formula, wherever it is used."""

import random

import numpy as np
import pytest
import sympy

from symgd import Formula, FormulaError, check_derivative, fit, minimize


@pytest.mark.parametrize("seed", range(20))
def test_parts_read_as_sympy_substitutes_them(seed):
    rng, known, texts = random.Random(seed), {n: sympy.Symbol(n, real=True) for n in "xy"}, []
    last = "x"
    for name in rng.choices(["u", "v", "h1", "loss"], k=4):
        form = rng.choice(["{} + {}", "-{}^2 - {}", "sin({}*{})", "{}/(2 + cos({}))"])
        text = form.format(last, rng.choice(list(known)))
        known[name], last = sympy.sympify(text, dict(known)), name
        texts.append(f"{name} = {text}")
    formula, at = Formula("; ".join([*texts, last]), "x y"), {known["x"]: 0.7, known["y"]: -0.4}
    expected = [float(known[last].diff(symbol).subs(at)) for symbol in at]
    assert formula.jac(at) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "variables", "value"),
    [
        ("z = w x; L(x, w) = z^2", ("x", "w"), 16),
        ("u = x^3; d/dx (u)", ("x",), 12),
        ("u = d/dx x^3; u + d/dx x", ("x",), 13),
        ("n = 2; sum(x[i], i, 0, n - 1) + x[n - 1]", ("x[0]", "x[1]"), 6),
        ("θ = x + 1; θ(θ + 2)", ("x",), 15),
    ],
)
def test_parts_beside_other_notation(text, variables, value):
    assert (Formula(text).variables, Formula(text).fun(2)) == (variables, value)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Z = w*x; sigmoid(z)", "Z is never used"),
        ("a = z + 1; z = 2x; a + z", "z names a part"),
        ("x = x + 1; x^2", "x names a part"),
        ("u = x^2; d/du (u)", "no variable"),
        ("f(x) = x^2; f(x) + 1", "no arguments"),
        ("R = 9q - q^2; R(q) - q", "takes no arguments"),
        ("a = 3\nx^2", "may be a factor"),
        ("c = 0; x/c", "division by zero"),
        ("max(x; y)", "separated by commas"),
        ("z = 2x;", "must follow"),
        pytest.param("z = x; " * 1001 + "z", "1,000 named parts", id="too many"),
    ],
)
def test_what_would_mislead_is_refused(text, reason):
    with pytest.raises(FormulaError, match=reason):
        Formula(text)


def test_constraints_answers_and_models_share_the_parts():
    assert minimize(Formula("z = x - 1; z^2"), constraints="z >= 1").point == {"x": 2}
    loss = "z = w x + b; a = sigmoid(z); (a - y)^2"
    assert check_derivative(loss, "2(a - y) a (1 - a) x", wrt="w").correct
    assert check_derivative(loss, "2(a - y) a x", wrt="w").correct is False
    data = {"x": np.arange(4), "y": np.exp(1 - np.arange(4) / 2)}
    assert fit("z = a + b*x; y = exp(z)", data).x == pytest.approx([1, -0.5])
    with pytest.raises(FormulaError, match="a column"):
        fit("x = 2*t; y = a*x", data)
