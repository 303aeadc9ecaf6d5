"""The command line. Each module holds a group of commands, and none holds logic of its own."""

import io
import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from symgd import __version__
from symgd.cli.commands import Command
from symgd.report import printable, suggestion

# Each command's module, which is imported only when the command is used.
_HOMES = {
    "minimize": "optimize",
    "maximize": "optimize",
    "fit": "fit",
    "compare": "optimize",
    "sweep": "sweep",
    "derive": "exercises",
    "explain": "exercises",
    "analyze": "exercises",
    "check": "exercises",
    "grade": "exercises",
    "plot": "plot",
    "methods": "plot",
}
BAD_INPUT, BUG, INTERRUPTED, PIPE_CLOSED = 2, 70, 130, 141


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Command | None:
        if cmd_name not in _HOMES:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"there is no command {cmd_name!r}{suggestion(cmd_name, _HOMES)}")
        found = vars(import_module(f"symgd.cli.{_HOMES[cmd_name]}")).values()
        return next(c for c in found if isinstance(c, Command) and c.name == cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would exit with 1, which means a failed run
            _drop_output()
            ctx.exit(PIPE_CLOSED)

    def main(self, *args: Any, **options: Any) -> NoReturn:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        options["standalone_mode"] = False
        options["windows_expand_args"] = False  # 2*x is a formula, not a pattern of file names
        try:
            sys.exit(super().main(*args, **options) or 0)
        except click.exceptions.NoArgsIsHelpError as error:
            _quit(error.format_message(), BAD_INPUT)
        except click.ClickException as error:
            ctx = getattr(error, "ctx", None)
            hint = f"\nSee '{ctx.command_path} --help'." if ctx else ""
            _quit(f"error: {error.format_message()}{hint}", BAD_INPUT)
        except (click.Abort, KeyboardInterrupt):
            _quit("interrupted", INTERRUPTED)
        except OSError as error:
            _drop_output()
            where = f"{error.filename}: " if error.filename else ""
            _quit(f"error: {where}{error.strerror or error}", BAD_INPUT)
        except ValueError as error:
            _quit(f"error: {error}", BAD_INPUT)
        except MemoryError:
            _quit("error: there is not enough memory for a problem of this size", BAD_INPUT)
        except Exception as error:
            _quit(f"error: a bug in symgd: {type(error).__name__}: {error}", BUG)


def _quit(message: str, code: int) -> NoReturn:
    click.echo("\n".join(map(printable, message.split("\n"))), err=True)
    sys.exit(code)


def _drop_output() -> None:
    """Discard output that cannot be written, or Python would try again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(cls=_Program, name="symgd", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="symgd %(version)s")
def main() -> None:
    """Minimize, fit and check formulas, with gradients derived and compiled for you.

    \b
    Example:
      symgd minimize "(x+5)^2"

    The exit code is 0 on success, 1 for a failed run or check, and 2 for bad input.
    """
