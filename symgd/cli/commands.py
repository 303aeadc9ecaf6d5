"""What every command shares: how its words are parsed, and how it ends."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import click

from symgd.cli.values import is_file, with_arrays
from symgd.output import STDIN, check_outputs
from symgd.report import suggestion

# The types of parameters that name files. Every command checks its outputs against its inputs.
INPUT = click.Path(readable=False, allow_dash=True)
OUTPUT = click.Path(readable=False, path_type=Path)


class Command(click.Command):
    """A command with long options only, so that any word such as -x^2 can be an argument.

    Options that were not given are left out of the call, so the defaults are the library's.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.ignore_unknown_options, ctx.help_option_names = True, ["--help"]
        ctx.token_normalize_func = _hyphenated
        options = {
            name: option
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
            for name in option.opts + option.secondary_opts
        }
        words = iter(args)
        for word in words:
            name = _hyphenated(word.partition("=")[0])
            if word == "--":
                break
            if word == "-h":
                return super().parse_args(ctx, ["--help"])
            if name not in options and re.fullmatch(r"--[a-zA-Z][\w-]+", name):
                meant = {"--learning-rate": "--lr", "--start": "--x0"}.get(name, name)
                near = suggestion(meant[2:], (option[2:] for option in options))
                ctx.fail(f"there is no option {name}{near.replace('mean ', 'mean --')}")
            if name in options and not options[name].is_flag and "=" not in word:
                next(words, None)
        ctx.allow_extra_args = True
        if (extra := super().parse_args(ctx, args)) and not ctx.resilient_parsing:
            ctx.fail(
                f"unexpected {' '.join(extra)!r}; put a formula in quotes, "
                "and join values with commas, as in --x0 1,2"
            )
        return extra

    def invoke(self, ctx: click.Context) -> Any:
        arguments = {param.name for param in self.params if isinstance(param, click.Argument)}
        ctx.params = {k: v for k, v in ctx.params.items() if v is not None or k in arguments}
        given = {name: ctx.params[name] for name in ("params", "x0") if name in ctx.params}
        named = (
            v
            for some in given.values()
            for v in (some.values() if isinstance(some, dict) else [some])
        )
        inputs = [*self._files(ctx, INPUT), *filter(is_file, named), STDIN]
        check_outputs(self._files(ctx, OUTPUT), inputs)
        ctx.params |= with_arrays(given)
        return super().invoke(ctx)

    def _files(self, ctx: click.Context, kind: click.Path) -> list[Any]:
        names = {param.name for param in self.params if param.type is kind}
        return [path for name, path in ctx.params.items() if name in names and path]


def _hyphenated(name: str) -> str:
    return name.replace("_", "-")


def command(name: str) -> Callable[[Callable[..., Any]], Command]:
    """Declare a command, and give it `--json`, which arrives as the keyword `as_json`."""

    def declare(function: Callable[..., Any]) -> Command:
        made = click.command(name, cls=Command)(function)
        made.params.append(
            click.Option(["--json", "as_json"], is_flag=True, help="Print strict JSON.")
        )
        return made

    return declare


def show(thing: Any, as_json: bool) -> None:
    """Print a report, or its `to_dict()`."""
    click.echo(json.dumps(thing.to_dict(), allow_nan=False) if as_json else repr(thing))


def finish(succeeded: bool) -> NoReturn:
    """Exit with 0 or 1."""
    click.get_current_context().exit(0 if succeeded else 1)
