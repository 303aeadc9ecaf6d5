"""`symgd minimize` and `symgd maximize`."""

from typing import Any

import symgd
from symgd.cli import options
from symgd.cli.commands import command
from symgd.cli.runs import conclude

_run_options = options.together(
    options.formula,
    options.x0,
    options.method,
    options.bounds,
    options.constraints,
    options.params,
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
