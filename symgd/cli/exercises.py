"""The commands for study and teaching."""

from pathlib import Path
from typing import Any

import click

import symgd
from symgd.cli import options, values
from symgd.cli.commands import INPUT, command, finish, show

_wrt = options.together(
    click.option(
        "--wrt", metavar="NAMES", help="A variable, or xy for a mixed partial; by default, each."
    ),
    options.count("--order", "Differentiate this many times."),
)
_style = click.option(
    "--format", "style", type=click.Choice(["text", "markdown", "latex"]), help="How to print."
)
# The options that each kind of check takes, beside --params and --assume.
_CHECKS = {"derivative": ("wrt", "order"), "gradient": ("at", "bounds"), "minimum": ("bounds",)}


def _print(report: Any, as_json: bool, style: str) -> None:
    if as_json or style == "text":
        show(report, as_json)
    else:
        click.echo(report.to_markdown() if style == "markdown" else report.to_latex())


@command("derive")
@options.formula
@_wrt
@click.option("--steps", is_flag=True, help="Show the working, and name each rule.")
@options.names
@_style
def derive(formula: str, as_json: bool, style: str = "text", **keywords: Any) -> None:
    """Differentiate a formula.

    \b
    Examples:
      symgd derive "x^2 y + sin(3x)"
      symgd derive "(5x-4)^4" --steps
    """
    _print(symgd.derive(formula, **keywords), as_json, style)


@command("explain")
@options.formula
@options.x0
@options.method
@options.count("--steps", "How many steps to work; 3 by default.")
@options.names
@options.settings
@_style
def explain(
    formula: str, as_json: bool, x0: Any = None, style: str = "text", **keywords: Any
) -> None:
    """Work the first steps of a method, in exact numbers.

    \b
    Examples:
      symgd explain "(x-3)^4" --x0 5 --lr 0.05
      symgd explain "x^2 + 2y^2" --x0 2,1 --method cg --steps 2 --format latex
    """
    _print(symgd.explain(formula, x0, **keywords), as_json, style)


@command("analyze")
@options.formula
@options.x0
@options.names
@_style
def analyze(formula: str, as_json: bool, style: str = "text", **keywords: Any) -> None:
    """List the stationary points, and the learning rates that converge.

    \b
    Example:
      symgd analyze "(9x+2)^2" --x0 1
    """
    _print(symgd.analyze(formula, **keywords), as_json, style)


@command("check")
@options.formula
@click.argument("answer", required=False)
@click.option("--derivative", metavar="ANSWER", help='A derivative, or a gradient as "2x, 2y".')
@click.option("--steps", metavar="POINTS", help='Iterates, as "3.4, 3.39" or "(1, 2), (3, 4)".')
@click.option("--minimum", metavar="POINT", help="The point where the formula is least.")
@click.option("--gradient", metavar="FORMULAS", help="A gradient, to test by finite differences.")
@_wrt
@options.listed("--at", read=values.read_values, metavar="POINT", help="Test --gradient near here.")
@options.bounds
@options.names
@options.x0
@options.method
@options.settings
def check(formula: str, answer: str | None, as_json: bool, **keywords: Any) -> None:
    """Say whether an answer is right, and if not, where it goes wrong.

    A bare ANSWER is a derivative. With no answer, symgd's own gradient is tested by finite
    differences. The exit code is 0 only for a right answer.

    \b
    Examples:
      symgd check "(x-3)^4" "4(x-3)^3"
      symgd check "(x-3)^4" --steps "3.4, 3.387" --x0 5 --lr 0.05
      symgd check "(9x+2)^2" --minimum -2/9
      symgd check "x^2 y" --gradient "2x y, x^2"
    """
    given = [(kind, keywords.pop(kind)) for kind in (*_CHECKS, "steps") if kind in keywords]
    given += [("derivative", answer)] * (answer is not None)
    if len(given) > 1:
        raise click.UsageError("give one answer: a derivative, --steps, --minimum or --gradient")
    kind, text = given[0] if given else ("gradient", None)
    known = {name: keywords.pop(name) for name in ("params", "assume") if name in keywords}
    for name in keywords.keys() - _CHECKS.get(
        kind, keywords.keys() - {"wrt", "order", "at", "bounds"}
    ):
        raise click.UsageError(
            f"--{name.replace('_', '-')} does not apply to a check of the {kind}"
        )
    if kind == "steps":
        x0 = keywords.pop("x0", None)
        verdict = symgd.check_steps(formula, text, x0, **known, **keywords)
    elif kind == "gradient":
        from symgd.formula import as_formula

        named = keywords.get("at"), keywords.get("bounds")
        source = as_formula(formula, *named, **known) if known else formula
        verdict = symgd.check_gradient(source, text and values.read_values(text), **keywords)
    else:
        checker: Any = symgd.check_minimum if kind == "minimum" else symgd.check_derivative
        verdict = checker(formula, text, **known, **keywords)
    show(verdict, as_json)
    finish(bool(verdict))


@command("grade")
@click.argument("sheet", type=INPUT)
@click.argument("answers", type=INPUT, required=False)
@click.option("--student", metavar="COLUMN", help="The header or position of the students' names.")
@options.output("--out", "Save the marks as CSV, and print only a summary.")
@options.progress
def grade(
    sheet: str, answers: str | None, as_json: bool, out: Path | None = None, **keywords: Any
) -> None:
    """Mark a class's answers to a sheet. Without answers, print the key.

    SHEET is TOML, with a table for each question. ANSWERS is a CSV file or a workbook, or - for
    standard input, with a row for each student and a column for each question.

    \b
    Examples:
      symgd grade examples/exercises.toml
      symgd grade examples/exercises.toml examples/answers.csv --out marks.csv
    """
    marks = symgd.grade(sheet, answers, out=out, **keywords)
    if out and answers and not as_json:
        click.echo("\n".join(marks.summary()))
    else:
        show(marks, as_json)
