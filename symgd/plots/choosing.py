"""`plot`: from what it is given to the picture that suits it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path as FilePath
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symgd.comparing import labels
from symgd.formula import Formula, as_formula
from symgd.plots import style
from symgd.plots.convergence import draw_convergence
from symgd.plots.landscapes import draw_contour, draw_curve, draw_surface
from symgd.plots.trails import Path, Trail
from symgd.plots.windows import choose_window
from symgd.report import show_list, suggestion
from symgd.result import History, Result
from symgd.variables import Bounds

_LANDSCAPES = {"curve": (1, draw_curve), "contour": (2, draw_contour), "surface": (2, draw_surface)}
KINDS = (*_LANDSCAPES, "convergence")
_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp", ".tif", ".tiff")


def plot(
    *things: Any, kind: str | None = None, ax: Axes | None = None, bounds: Bounds | None = None
) -> Axes:
    """Draw a formula, one or more Results, a Comparison, a Fit or a Sweep, and return the Axes.

    `kind` picks another picture than the usual one, and `bounds` the part of the function to show.
    A mapping of Results gives their labels. Without `ax`, the figure is a new one from pyplot.

    >>> from symgd import minimize
    >>> ax = plot(minimize("(x+5)^2", 3, "gd", lr=0.25, steps=3))
    >>> ax.get_legend().get_texts()[0].get_text()
    'gd(lr=0.25): 3 steps'
    """
    picture = Picture(things, kind, bounds)
    if ax is None:
        from matplotlib import pyplot

        ax = picture.axes_in(pyplot.figure(**style.FIGURE))
    picture.draw(ax)
    return ax


def save(
    path: str | PathLike[str], *things: Any, kind: str | None = None, bounds: Bounds | None = None
) -> None:
    """Write what `plot` draws to a file, with no use of pyplot.

    >>> save("bowl.png", "x^2 + y^2", kind="surface")  # doctest: +SKIP
    """
    check_request(kind, path)
    picture, figure = Picture(things, kind, bounds), Figure(**style.FIGURE)
    picture.draw(picture.axes_in(figure))
    figure.savefig(path, dpi=150)


def check_request(
    kind: str | None,
    picture: str | PathLike[str] | None = None,
    animation: str | PathLike[str] | None = None,
) -> None:
    """Raise a ValueError for an unknown kind, or for a file of a type that cannot be written.

    >>> check_request("countour")
    Traceback (most recent call last):
    ValueError: there is no kind of picture 'countour' (...); did you mean contour?
    """
    if kind is not None and kind not in KINDS:
        raise ValueError(
            f"there is no kind of picture {kind!r} (the kinds are {show_list(KINDS)})"
            + suggestion(str(kind), KINDS)
        )
    for path, endings in ((picture, _FORMATS), (animation, (".gif",))):
        if path is not None and FilePath(path).suffix.lower() not in endings:
            raise ValueError(f"the name of the file {path} must end in {show_list(endings)}")


class Picture:
    """What to draw, checked before any figure is made."""

    @np.errstate(all="ignore")
    def __init__(self, things: Sequence[Any], kind: str | None, bounds: Bounds | None) -> None:
        check_request(kind)
        named = list(_flattened(things))
        if not named:
            raise ValueError("there is nothing to draw; give a formula or a Result")
        results = [thing for _, thing in named if isinstance(thing, Result)]
        given = [label for label, thing in named if isinstance(thing, Result)]
        self.paths = [
            Path(result, label or usual)
            for result, label, usual in zip(results, given, labels(results), strict=True)
        ]
        self.formula, *others = (
            thing.formula if isinstance(thing, Result) else as_formula(thing, bounds)
            for _, thing in named
        )
        self.alike = all(_same(self.formula, other) for other in others)
        usual = {1: "curve", 2: "contour"}.get(self.formula.layout.size) if self.alike else None
        self.kind = kind or usual or "convergence"
        self._check(len(results) < len(named), bounds)
        if self.kind in _LANDSCAPES:
            self.window = choose_window(self.formula, self.paths, bounds)

    def _check(self, bare: bool, bounds: Bounds | None) -> None:
        layout = self.formula.layout
        has = f"{self.formula} has {layout.size:,} ({layout.summary() or 'none'})"
        if not self.alike and (bare or self.kind in _LANDSCAPES):
            raise ValueError("a picture shows one formula; runs of several fit kind convergence")
        if self.kind in _LANDSCAPES and (needed := _LANDSCAPES[self.kind][0]) != layout.size:
            count = "one variable" if needed == 1 else "two variables"
            raise ValueError(f"a {self.kind} needs {count}, but {has}")
        if not self.paths and layout.size not in (1, 2):
            raise ValueError(
                f"a formula is drawn in one or two variables, but {has}; "
                "fix the others with params, or plot a run"
            )
        if not self.paths and self.kind == "convergence":
            raise ValueError("convergence is a picture of a run; plot the Result of minimize")
        if bounds is not None and self.kind not in _LANDSCAPES:
            raise ValueError(f"bounds do not apply to a picture of kind {self.kind}")

    def axes_in(self, figure: Figure) -> Axes:
        return figure.add_subplot(projection="3d" if self.kind == "surface" else None)

    @np.errstate(all="ignore")
    def draw(self, ax: Axes) -> list[Trail]:
        if not isinstance(ax, Axes) or (ax.name == "3d") != (self.kind == "surface"):
            made = "add_subplot(projection='3d')" if self.kind == "surface" else "add_subplot()"
            raise ValueError(f"for a {self.kind}, ax must be one Axes, as from figure.{made}")
        if self.alike:
            style.entitle(ax, self.formula.math)
        if self.kind == "convergence":
            return draw_convergence(ax, self.paths)
        return _LANDSCAPES[self.kind][1](ax, self.formula, self.paths, self.window)


def _flattened(things: Iterable[Any]) -> Iterator[tuple[str | None, Any]]:
    """Each thing with its label, if it was given one."""
    for thing in things:
        if isinstance(thing, History):
            raise ValueError("plot the Result itself, not its history")
        if isinstance(thing, Mapping):
            yield from ((str(label), item) for label, item in thing.items())
        elif isinstance(thing, list | tuple | Iterator):
            yield from _flattened(thing)
        else:
            yield None, thing


def _same(one: Formula, other: Formula) -> bool:
    return one is other or (
        one.root is other.root
        and list(one.layout.blocks.items()) == list(other.layout.blocks.items())
        and all(np.array_equal(array, other.arrays[name]) for name, array in one.arrays.items())
    )
