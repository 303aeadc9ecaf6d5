import json
from fractions import Fraction

import numpy as np
import pytest
import sympy

from symgd import Formula, analyze, derive, explain, minimize
from symgd.exercises import closed_forms
from symgd.rules import RULES


@pytest.mark.parametrize("method", [*RULES, "steepest", "cg", "newton"])
def test_worked_steps_are_those_that_run(method):
    given = "(x-1)^4 + x*y + cosh(y)", [2, 1.5], method
    settings = {"lr": 0.05} if method in RULES else {}
    solution = explain(*given, steps=6, **settings)
    run = minimize(*given, steps=6, **settings).history.x
    np.testing.assert_allclose(np.array(solution.points, float), run, rtol=1e-7)
    assert "x_next" in repr(solution)
    assert r"x_{\mathrm{next}}" in solution.to_latex()
    assert "| t |" in solution.to_markdown()
    assert json.loads(json.dumps(solution.to_dict(), allow_nan=False))["method"] == method


def test_fractions_give_way_to_decimals():
    solution = explain("(1-x)^2 + 100(y-x^2)^2", [-1.2, 1], lr=0.001, steps=40)
    assert solution.points[1] == (Fraction("-0.9844"), Fraction("1.088"))
    assert not isinstance(solution.points[-1][0], Fraction)
    assert "decimals are rounded" in repr(solution)


def test_conjugate_gradients_end_exactly():
    solution = explain("2x^2 + x*y + 1.5y^2 - x - 2y", [2, 1], "cg", steps=2)
    assert solution.points[-1] == (Fraction(1, 11), Fraction(7, 11))


@pytest.mark.parametrize("method", ["gd", "momentum", "nesterov"])
@pytest.mark.parametrize(("formula", "x0"), [("(9x+2)^2", 1), ("(5x-4)^4", 9), ("1e5 x^2", 1)])
def test_a_chosen_rate_is_stable(formula, x0, method):
    solution = explain(formula, x0, method)
    assert "no lr was given" in solution.notes[0]
    end = minimize(formula, x0, method, steps=2000, lr=solution.method.settings["lr"])
    assert end.fun < 1e-4 * Formula(formula).fun(x0)


def test_trouble_is_said():
    assert "lr < 1/81" in explain("(9x+2)^2", 1, lr=0.05).notes[0]
    assert "singular" in explain("x^3 + x", 0, "newton").notes[0]
    assert "keeps falling" in explain("x^3", -1, "steepest").notes[0]
    assert "overflows" in explain("(5x-4)^4", 9, lr=1, steps=50).notes[0]


@pytest.mark.parametrize(
    "text",
    ["x^2 sin(3x)/(x+1) + 2^x - 1/x", "x^x - sqrt(1+x^2)/3", "-(2-x)^-3 ln(0.5x)", "x^(2/3) e^-x"],
)
def test_the_printed_derivative_is_the_derivative(text):
    x, printed = sympy.Symbol("x"), Formula(derive(text).to_dict()["gradient"]["x"])
    true = sympy.diff(sympy.sympify(str(Formula(text))), x)
    assert printed.fun(0.7) == pytest.approx(float(true.subs(x, 0.7)))


def test_rules_are_named():
    working = derive("x^2 sin(3x)/(x+1)", steps=True).to_dict()["working"]["x"]
    rules = {line["rule"] for line in working}
    assert {"power rule", "product rule", "quotient rule", "derivative of sin, chain rule"} < rules


def test_closed_forms():
    analysis = analyze("x^3 - 6x")
    found = [(point.forms[0].text, point.kind) for point in analysis.points]
    assert found == [("-sqrt(2)", "maximum"), ("sqrt(2)", "minimum")]
    assert analysis.complete
    assert float(analysis.points[1].rates.limit) == pytest.approx(2 / (6 * 2**0.5))


def test_without_sympy_in_time_points_are_found_numerically(monkeypatch):
    monkeypatch.setattr(closed_forms, "PATIENCE", 0.001)
    analysis = analyze("(x^2+y-11)^2+(x+y^2-7)^2")
    kinds = sorted(point.kind for point in analysis.points)
    assert kinds == ["maximum"] + ["minimum"] * 4 + ["saddle"] * 4
    assert "may be incomplete" in repr(analysis)
    assert [point.kind for point in analyze("(x-pi)^3").points] == ["inflection"]
    assert not analyze("exp(-x^2) + exp(x)").complete
    assert not analyze("exp(x)").points
    assert analyze("|x| + x^2", 1).limit is None
    # One step of 4(x-3)^3 lr from 5 lands on 1, the mirror image, at lr = 1/8.
    assert float(analyze("(x-3)^4", 5).limit) == pytest.approx(1 / 8, rel=0.01)


@pytest.mark.parametrize("text", ["x^2 + x*y + y^2 - x", "x^2 + x*y + 2y^2", "(9x+2)^2 - y^2"])
@pytest.mark.parametrize("x0", [None, [1, 2]])
def test_the_kth_iterate(text, x0):
    run = minimize(text, [1, 2], "gd", lr=0.01, steps=7).x
    known = {"lr": 0.01, "k": 7, "x_0": 1, "y_0": 2}
    for line, value in zip(analyze(text, x0).iterates, run, strict=True):
        closed = Formula(line.text, list(known))
        assert closed.fun(known) == pytest.approx(value, rel=1e-6)


def test_a_singular_quadratic():
    assert "whole line" in repr(analyze("(x-y-1)^2"))
    assert not analyze("x^2 + y").points


def test_fractions_in_two_variables_are_also_shown_as_decimals():
    assert "0.8, 1.6" in repr(explain("x^2 + y^2", (1, 2), lr=0.1, steps=1))
