"""Checking and grading answers, beside sympy's simplify.

`python benchmarks/exercises.py` prints the median over the reference answers.
"""

import json
import tempfile
from pathlib import Path
from statistics import median

import sympy
from case import Case
from sympy.core.cache import clear_cache

from symgd import Formula, check_derivative, grade

X = sympy.Symbol("x")


def by_simplify(formula: sympy.Expr, answer: sympy.Expr, variable: sympy.Symbol = X) -> bool:
    return sympy.simplify(formula.diff(variable) - answer) == 0


def checking(work: str, formula: str, answer: str) -> Case:
    """Both texts hold {k}. symgd reads text, and sympy is handed expressions."""
    texts = [(formula.format(k=k + 2), answer.format(k=k + 2)) for k in range(8)]
    exprs = [[Formula(text).expr for text in pair] for pair in texts]
    return Case(
        work,
        "sympy.simplify",
        lambda k: check_derivative(*texts[k]),
        lambda k: by_simplify(*exprs[k]),
    )


def grading() -> Case:
    """No two answers are alike, so that none is served from a cache."""
    folder = tempfile.TemporaryDirectory()

    def answers(k: int) -> list[str]:
        forms = ["{n}*cos({a}*x)*{a}/{n}", "{n}*cos({a}*x)", "{a} - 2*{a}*sin({a}*x/2)^2*{n}/{n}"]
        return [forms[n % 3].format(n=n + 9, a=k + 2) for n in range(1000)]

    def ours(k: int) -> object:
        sheet = Path(folder.name, "sheet.toml")
        sheet.write_text(f'[q1]\nask = "derivative"\nformula = "sin({k + 2}x)"\n')
        return grade(sheet, {"name": [f"s{n}" for n in range(1000)], "q1": answers(k)})

    def theirs(k: int) -> object:
        return [by_simplify(sympy.sin((k + 2) * X), sympy.sympify(text)) for text in answers(k)]

    return Case("grade 1,000 derivatives", "sympy.simplify", ours, theirs, rounds=1)


def cases() -> list[Case]:
    return [
        checking("check an expanded derivative", "(x-{k})^3", "3x^2 - 6*{k}x + 3*{k}^2"),
        checking("check a trigonometric identity", "sin({k}x)^2", "{k}sin(2*{k}x)"),
        checking(
            "check a wrong derivative, and name the slip", "x^{k} sin(x)", "{k}x^({k}-1) cos(x)"
        ),
        grading(),
    ]


def reference_case(case: dict[str, str]) -> Case:
    given = case["formula"], case["answer"], case["variable"]
    exprs = [Formula(text).expr for text in given]
    return Case(
        case["answer"],
        "sympy.simplify",
        lambda _: check_derivative(*given),
        lambda _: (clear_cache(), by_simplify(*exprs)),
        rounds=3,
    )


if __name__ == "__main__":
    listed = json.loads((Path(__file__).parents[1] / "tests/cases/derivatives.json").read_text())
    ours, theirs = zip(*(reference_case(case).measure() for case in listed), strict=True)
    print(f"Median of {len(listed)}: symgd {median(ours):.4f} s, simplify {median(theirs):.4f} s")
