"""`symgd sweep`."""

from pathlib import Path
from typing import Any

import symgd
from symgd.cli import options, values
from symgd.cli.commands import command, finish, show
from symgd.cli.runs import check_pictures, draw, went_well


@command("sweep")
@options.formula
@options.listed(
    "--x0",
    read=values.read_values,
    metavar="POINTS",
    help='One start, or several: "(1,2),(3,4)" or x=1,3,y=2,4.',
)
@options.count("--starts", "Draw this many starts inside the bounds.")
@options.method
@options.bounds
@options.names
@options.shapes
@options.stopping
@options.seed
@options.settings
@options.count("--workers", "The number of threads.")
@options.plot
@options.kind
@options.progress
def sweep(
    formula: str, as_json: bool, plot: Path | None = None, kind: str | None = None, **keywords: Any
) -> None:
    """Run a method from many starts, and over a grid of settings.

    A setting with several values, joined by commas, is an axis of the grid. The exit code is that
    of the best run.

    \b
    Examples:
      symgd sweep "x^2 + 10y^2" --x0 3,1 --lr 0.001,0.01,0.09,0.2 --steps 100
      symgd sweep "(x^2-1)^2 + y^2" --starts 2000 --bounds -2:2 --lr 0.01 --plot basins.png
    """
    check_pictures(plot, kind)
    runs = symgd.sweep(formula, **{name: _numbers(name, value) for name, value in keywords.items()})
    show(runs, as_json)
    draw(runs, plot, kind)
    finish(went_well(runs.best, keywords))


def _numbers(name: str, value: Any) -> Any:
    """An axis as numbers where it can be, since only numbers share one compiled loop."""
    from symgd.engine.trace import checked_number

    if isinstance(value, list) and name not in ("x0", "bounds", "eps_placement"):
        return [checked_number(name, item) for item in value]
    return value
