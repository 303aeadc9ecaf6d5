"""`symgd plot` and `symgd methods`."""

import json
from pathlib import Path
from typing import Any

import click

from symgd.cli import options
from symgd.cli.commands import OUTPUT, command, show


@command("plot")
@options.formula
@click.argument("file", type=OUTPUT)
@options.bounds
@options.names
@options.shapes
@options.kind
def plot(formula: str, file: Path, as_json: bool, **keywords: Any) -> None:
    """Draw a formula of one or two variables.

    To draw a run over it, use minimize with --plot.

    \b
    Example:
      symgd plot "x^2 + y^2" bowl.png --kind surface --bounds -1:1
    """
    from symgd import plots
    from symgd.formula import as_formula

    known = {name: keywords.pop(name, None) for name in ("params", "shapes", "assume")}
    read = as_formula(formula, keywords.get("bounds"), **known)
    plots.save(file, read, **keywords)
    if as_json:
        click.echo(json.dumps({"formula": str(read), "file": str(file)}))


@command("methods")
@click.argument("names", nargs=-1)
def methods(names: tuple[str, ...], as_json: bool) -> None:
    """List the methods, with their equations and defaults.

    \b
    Examples:
      symgd methods
      symgd methods adadelta adam
    """
    from symgd.methods.catalogue import Catalogue

    show(Catalogue(names), as_json)
