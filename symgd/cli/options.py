"""Options that commands share. Each has the name of its keyword in Python."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from symgd.cli import values
from symgd.cli.commands import OUTPUT

F = TypeVar("F", bound=Callable[..., Any])


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    """Several options as one decorator."""

    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def listed(*names: str, read: Callable[[str], Any], metavar: str, help: str) -> Callable[[F], F]:
    """An option whose values are joined by commas, or given by repeating it."""

    def parse(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> Any:
        try:
            return read(",".join(given)) if given else None
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return click.option(*names, multiple=True, callback=parse, metavar=metavar, help=help)


def count(name: str, help: str) -> Callable[[F], F]:
    return click.option(name, type=values.read_count, metavar="N", help=help)


def output(name: str, help: str) -> Callable[[F], F]:
    return click.option(name, type=OUTPUT, metavar="FILE", help=help)


def _setting(name: str, help: str, metavar: str = "NUMBER") -> Callable[[F], F]:
    return listed(name, read=values.read_values, metavar=metavar, help=help)


def _switch(name: str, help: str) -> Callable[[F], F]:
    return click.option(name, is_flag=True, default=None, help=help)


formula = click.argument("formula", type=values.read_formula)
x0 = listed(
    "--x0", read=values.read_values, metavar="POINT", help="The start: 3, 1,2, x=1,y=2 or W=w.npy."
)
method = click.option("--method", metavar="NAME", help="One of those in 'symgd methods'.")
bounds = listed(
    "--bounds",
    read=values.read_bounds,
    metavar="RANGES",
    help="-1:1 for every variable, or x=0:1,y=2: by name. An empty end is open.",
)
constraints = click.option(
    "--constraints",
    "--constraint",
    multiple=True,
    metavar="RELATIONS",
    help='Such as "x + y <= 1, x = 2y".',
)
# What is known about the names in a formula.
names = together(
    listed(
        "--params",
        "--param",
        read=values.read_named,
        metavar="VALUES",
        help="Named constants: a=2,b=pi/2, an array w=1,2,3, or a file A=data.csv.",
    ),
    listed(
        "--assume",
        read=values.read_named,
        metavar="FACTS",
        help="What holds of a name: x=positive, or n=positive,integer.",
    ),
)
shapes = listed(
    "--shapes",
    "--shape",
    read=values.read_shapes,
    metavar="SIZES",
    help="Arrays among the variables: x=3,W=4x3.",
)
steps = count("--steps", "Take exactly this many steps.")
seed = count("--seed", "The seed of anything drawn at random.")
tol = click.option("--tol", metavar="NUMBER", help="How close to the minimum is close enough.")
progress = click.option(
    "--progress/--no-progress",
    default=None,
    help="By default, slow work shows a bar on a terminal.",
)
stopping = together(steps, count("--max-steps", "Give up after this many steps."), tol)

settings = together(
    _setting("--lr", "The learning rate: a number, or a formula in the step number t.", "RATE"),
    _setting("--momentum", "For momentum and nesterov."),
    _switch("--lookahead", "For nesterov: report the look-ahead point, as PyTorch does."),
    _setting("--rho", "For rmsprop and adadelta."),
    _setting("--beta1", "For adam and its kin."),
    _setting("--beta2", "For adam and its kin."),
    _setting("--eps", "What keeps a rule from dividing by zero."),
    _setting("--eps-placement", "Whether eps goes under the root.", "inside|outside"),
    _switch("--amsgrad", "For adam and adamw."),
    _setting("--weight-decay", "For adamw."),
    _setting("--momentum-decay", "For nadam."),
    _setting("--grow", "For rprop."),
    _setting("--shrink", "For rprop."),
    _setting("--min-step", "For rprop: the size of its smallest step."),
    _setting("--max-step", "For rprop: the size of its largest step."),
)

plot = output("--plot", "Save a picture, as .png, .svg or .pdf.")
kind = click.option(
    "--kind", metavar="NAME", help="curve, contour, surface, convergence, fit, outcomes or basins."
)
animate = output("--animate", "Save an animation, as .gif.")
# What `runs.conclude` does with a result.
outputs = together(
    click.option("--table", is_flag=True, help="Print the steps."),
    output("--history", "Save the steps, as CSV."),
    plot,
    kind,
    animate,
)
