"""The commands that run methods on a formula."""

from pathlib import Path
from typing import Any

import click

import symgd
from symgd.cli import options, values
from symgd.cli.commands import command, finish, show
from symgd.cli.runs import check_pictures, conclude, draw, went_well

_run_options = options.together(
    options.formula,
    options.x0,
    options.method,
    options.bounds,
    options.constraints,
    options.names,
    options.shapes,
    options.stopping,
    options.seed,
    options.settings,
    options.count("--max-boxes", "For global: the most boxes to search."),
    options.outputs,
    options.progress,
)


@command("minimize")
@_run_options
def minimize(formula: str, **keywords: Any) -> None:
    """Find a minimum of a formula, or say why there is none.

    A FORMULA of - is read from standard input.

    \b
    Examples:
      symgd minimize "(x+5)^2"
      symgd minimize "(x+5)^2" --x0 3 --method gd --lr 0.05 --steps 10 --table
      symgd minimize "x^2 + y^2" --constraints "x + 2y >= 5" --plot bowl.png
      symgd minimize "||Ax - b||^2" --params "A=[[1,0],[1,1],[1,2]],b=1,2,4"
    """
    conclude(symgd.minimize, formula, **keywords)


@command("maximize")
@_run_options
def maximize(formula: str, **keywords: Any) -> None:
    """Find a maximum of a formula, or say why there is none.

    A FORMULA of - is read from standard input.

    \b
    Examples:
      symgd maximize "-x^2 + 4x"
      symgd maximize "x*y" --constraints "x + y = 10" --bounds 0:
    """
    conclude(symgd.maximize, formula, **keywords)


@command("compare")
@options.formula
@options.x0
@options.listed(
    "--methods",
    "--method",
    read=values.read_methods,
    metavar="NAMES",
    help='Each may have settings of its own, as in "gd,adam(lr=0.1)".',
)
@options.bounds
@options.names
@options.shapes
@click.option("--maximize", is_flag=True, help="Climb, rather than descend.")
@options.stopping
@options.seed
@options.settings
@options.plot
@options.kind
@options.animate
@options.progress
def compare(
    formula: str,
    as_json: bool,
    plot: Path | None = None,
    kind: str | None = None,
    animate: Path | None = None,
    **keywords: Any,
) -> None:
    """Run several methods from the same start.

    A setting such as --lr goes to each update rule that has it. The exit code is 1 only if every
    run fails.

    \b
    Example:
      symgd compare "x^2 + 10y^2" --x0 3,1 --methods gd,adam --lr 0.05 --plot race.png
    """
    check_pictures(plot, kind, animate)
    comparison = symgd.compare(formula, **keywords)
    show(comparison, as_json)
    draw(comparison, plot, kind, animate)
    finish(any(went_well(result, keywords) for result in comparison.values()))
