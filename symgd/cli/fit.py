"""`symgd fit`."""

from typing import Any

import click

import symgd
from symgd.cli import options, values
from symgd.cli.commands import INPUT, command
from symgd.cli.runs import conclude


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@command("fit")
@options.together(
    click.argument("model"),
    click.argument("data", type=INPUT),
    options.x0,
    options.method,
    options.bounds,
    options.names,
    click.option(
        "--columns",
        "--column",
        multiple=True,
        metavar="NAME=COLUMN",
        help='A name for a header, as in "t=Time (s)", or for a position from 0, as in x=0,y=1.',
    ),
    click.option("--sheet", metavar="NAME", help="The worksheet of a workbook."),
    click.option(
        "--sigma",
        type=_number_or_name,
        metavar="COLUMN|NUMBER",
        help="The standard deviation of each row.",
    ),
    click.option(
        "--absolute-sigma/--no-absolute-sigma",
        default=None,
        help="Take sigma as given (the default), or only as relative weights.",
    ),
    click.option(
        "--loss", metavar="NAME", help="squares, mean-squares, absolute, huber or formula."
    ),
    click.option("--delta", metavar="NUMBER", help="For huber: the largest residual to square."),
    click.option("--errors", metavar="NAME", help="The standard errors: hessian or sandwich."),
    options.count("--batch-size", "For an update rule: the rows in each step."),
    options.count("--epochs", "Pass over the data exactly this many times."),
    click.option("--shuffle/--no-shuffle", default=None, help="By default, batches are shuffled."),
    options.stopping,
    options.seed,
    options.settings,
    options.outputs,
    options.progress,
)
def fit(model: str, data: str, columns: tuple[str, ...], **keywords: Any) -> None:
    """Fit a model to the columns of a text file or a workbook.

    Names in the MODEL that are columns of DATA are data, and the rest are parameters. Either
    may be -, for standard input.

    \b
    Examples:
      symgd fit "y = a*exp(-k*t) + c" run7.csv
      symgd fit "v = g*t" drop.xlsx --column "t=Time (s)" --sigma 0.05 --plot drop.png
      symgd fit "y = a*x^n" bare.dat --columns x=0,y=1
      symgd fit "y = a + b*x" line.csv --method adam --lr 0.01 --batch-size 32 --epochs 50
    """
    if model == data == "-":
        raise ValueError("standard input can give the model or the data, but not both")
    named = values.read_columns(columns)
    conclude(symgd.fit, values.read_formula(model), data, columns=named, **keywords)
