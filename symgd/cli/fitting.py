"""`symgd fit`."""

from typing import Any

import click

import symgd
from symgd.cli import options, values
from symgd.cli.commands import command
from symgd.cli.runs import conclude


def _alias(text: str) -> tuple[str, str]:
    name, equals, header = text.partition("=")
    if not equals:
        raise ValueError('give a name and a header, as in "t=Time (s)"')
    return name.strip(), header.strip()


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@command("fit")
@options.together(
    click.argument("model", type=values.read_formula),
    click.argument("data"),
    options.x0,
    options.method,
    options.bounds,
    options.params,
    click.option(
        "--columns",
        "--column",
        multiple=True,
        type=_alias,
        callback=lambda ctx, param, pairs: dict(pairs) or None,
        metavar="NAME=HEADER",
        help='A name for a header, as in "t=Time (s)". Repeat it for each.',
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
    options.count("--batch-size", "For an update rule: the rows in each step."),
    options.count("--epochs", "Pass over the data exactly this many times."),
    click.option("--shuffle/--no-shuffle", default=None, help="By default, batches are shuffled."),
    options.stopping,
    options.seed,
    options.settings,
    options.outputs,
    options.progress,
)
def fit(model: str, data: str, **keywords: Any) -> None:
    """Fit a model to the columns of a text file or a workbook.

    Names in the MODEL that are columns of DATA are data, and the rest are parameters.

    \b
    Examples:
      symgd fit "y = a*exp(-k*t) + c" run7.csv
      symgd fit "v = g*t" drop.xlsx --column "t=Time (s)" --sigma 0.05 --plot drop.png
      symgd fit "y = a + b*x" line.csv --method adam --lr 0.01 --batch-size 32 --epochs 50
    """
    conclude(symgd.fit, model, data, **keywords)
