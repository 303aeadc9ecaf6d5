"""What a command does with the result of a run: print it, save it, draw it, and exit."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from symgd.cli.commands import finish, show
from symgd.report import as_text, plain

if TYPE_CHECKING:
    from symgd.result import Result

TABLE_ROWS = 1001  # a thousand steps, and the start


def conclude(
    run: Callable[..., "Result"],
    *arguments: Any,
    as_json: bool,
    table: bool,
    history: Path | None = None,
    plot: Path | None = None,
    kind: str | None = None,
    animate: Path | None = None,
    **keywords: Any,
) -> NoReturn:
    """Call `run` with every keyword that is not one of `options.outputs`, and see to those."""
    check_pictures(plot, kind, animate)
    result = run(*arguments, **keywords)
    if table and as_json:
        steps = {name: getattr(result.history, name) for name in ("step", "x", "fun", "jac")}
        click.echo(json.dumps(result.to_dict() | {"history": plain(steps)}, allow_nan=False))
    else:
        if table:
            click.echo(as_text([result.history.table(TABLE_ROWS)]) + "\n")
        show(result, as_json)
    if history:
        result.history.to_csv(history)
    draw(result, plot, kind, animate)
    finish(went_well(result, keywords))


def went_well(result: "Result", keywords: Mapping[str, Any]) -> bool:
    """Steps and epochs ask for a length of run, rather than for a minimum."""
    complete = "epochs" in keywords or result.nit == keywords.get("steps")
    return result.success or (complete and result.status != "diverged")


def check_pictures(plot: Path | None, kind: str | None, animate: Path | None = None) -> None:
    """Refuse a picture that cannot be made before the run, which may be long."""
    if kind and not (plot or animate):
        raise ValueError("--kind chooses the picture for --plot FILE, which is missing")
    if plot or animate:
        from symgd.plots import check_request

        check_request(kind, plot, animate)


def draw(thing: Any, plot: Path | None, kind: str | None, animate: Path | None = None) -> None:
    if plot or animate:
        from symgd import plots

        if plot:
            plots.save(plot, thing, kind=kind)
        if animate:
            plots.animate(thing, kind=kind).save(animate)
