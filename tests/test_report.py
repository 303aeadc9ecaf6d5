import json
from html.parser import HTMLParser

import numpy as np
import pytest
import sympy

from symgd import Formula, Verdict, compare, explain, fit, minimize
from symgd.report import Fields, Math, Reportable, Table, plain, spreadsheet_text

MARKUP = r"<b>bold</b> & $5 \(q\)"


class Page(HTMLParser):
    def __init__(self, thing):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(thing._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


class Sample(Reportable):
    def report(self):
        square = Math("x^2", lambda: "x^{2}")
        return [Fields([("formula", square)]), Table(["n", "name"], [["10", "a|b_%\x1b"]])]


def test_one_report_shows_in_every_form():
    assert repr(Sample()) == "  formula  x^2\n\n  n   name\n  10  a|b_%\\x1b"
    assert r"| 10 | a\|b\_%\\x1b |" in Sample().to_markdown()
    assert r"10 & a\textbar{}b\_\%\textbackslash{}x1b \\" in Sample().to_latex()
    assert r"\(x^{2}\)" in Page(Sample()).texts


def test_wide_letters_keep_columns_in_line():
    class Names(Reportable):
        def report(self):
            return [Table(["name", "mark"], [["李雷", "1"], ["Zoe\u0308", "2"]])]

    assert repr(Names()).split("\n") == ["  name  mark", "  李雷  1", "  Zoe\u0308   2"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Formula(sympy.Symbol(MARKUP) ** 2),
        lambda: minimize(sympy.Symbol(MARKUP) ** 2, 1),
        lambda: minimize(sympy.Symbol(MARKUP) ** 2, 1).history,
        lambda: compare(sympy.Symbol(MARKUP) ** 2, 1, ["newton"]),
        lambda: fit("y = a*x", {MARKUP: [1, 2], "y": [2, 5]}, columns={"x": MARKUP}),
        lambda: explain(sympy.Symbol(MARKUP) ** 2, 1, lr=0.1, steps=1),
        lambda: Verdict(False, MARKUP),
    ],
)
def test_a_users_text_stays_text_in_a_notebook(make):
    page = Page(make())
    assert "b" not in page.tags and MARKUP in "".join(page.texts)
    assert not any(r"\(q" in text for text in page.texts)  # MathJax would take that for a formula


def test_a_result_shows_its_formula_as_mathematics():
    texts = Page(minimize("(x+5)^2")).texts
    assert r"\(\left(x + 5\right)^{2}\)" in texts and "x = -5" in texts


def test_a_long_formula_is_text_that_a_browser_can_wrap():
    formula = Formula(" + ".join(f"sin({k}x)" for k in range(2, 22)))
    assert str(formula) in Page(formula).texts


def test_a_history_becomes_a_frame_and_csv():
    history = minimize("x^2", 8, "gd", lr=0.25, steps=1).history
    assert history.to_csv() == "step,x,fun,df/dx\n0,8.0,64.0,16.0\n1,4.0,16.0,8.0\n"
    assert history.to_dataframe()["fun"].tolist() == [64, 16]


def test_values_for_other_programs():
    assert json.dumps(plain({"a": np.array([1.5, np.nan, np.inf])})) == '{"a": [1.5, null, null]}'
    assert (spreadsheet_text("=1+1"), spreadsheet_text("x")) == ("'=1+1", "x")
