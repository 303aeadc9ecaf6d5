"""`plot`: from what it is given to the picture that suits it."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path as FilePath
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from symgd.comparison import labels
from symgd.fitting.result import Fit
from symgd.formula import Formula, as_formula
from symgd.output import write_whole
from symgd.plots import style
from symgd.plots.convergence import draw_convergence
from symgd.plots.fits import draw_fits
from symgd.plots.landscapes import draw_contour, draw_curve, draw_surface
from symgd.plots.sweeps import draw_basins, draw_outcomes
from symgd.plots.trails import Path, Trail
from symgd.plots.windows import choose_window
from symgd.report import Math, show_list, suggestion
from symgd.result import History, Result
from symgd.sweeps import Sweep
from symgd.variables import Bounds

_LANDSCAPES = {"curve": (1, draw_curve), "contour": (2, draw_contour), "surface": (2, draw_surface)}
_OF_SWEEPS = {"outcomes": draw_outcomes, "basins": draw_basins}
KINDS = (*_LANDSCAPES, "convergence", "fit", *_OF_SWEEPS)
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
    picture = choose_picture(things, kind, bounds)
    if ax is not None:
        picture.draw(ax)
        return ax
    from matplotlib import pyplot

    figure = pyplot.figure(**style.FIGURE)
    try:
        picture.draw(ax := picture.axes_in(figure))
    except BaseException:  # or a notebook would show half a picture
        pyplot.close(figure)
        raise
    return ax


def save(
    path: str | PathLike[str], *things: Any, kind: str | None = None, bounds: Bounds | None = None
) -> None:
    """Write what `plot` draws to a file, with no use of pyplot.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     save(f"{folder}/parabola.svg", "x^2", bounds=(-1, 1))
    """
    check_request(kind, path)
    picture, figure = choose_picture(things, kind, bounds), Figure(**style.FIGURE)
    picture.draw(picture.axes_in(figure))
    image = io.BytesIO()
    figure.savefig(image, format=FilePath(path).suffix[1:].lower(), dpi=150)
    write_whole(path, image.getvalue())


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


@dataclass(frozen=True)
class Picture:
    """What to draw, checked before any figure is made."""

    kind: str
    title: Math | None
    paint: Callable[[Axes], list[Trail] | None]

    def axes_in(self, figure: Figure) -> Axes:
        return figure.add_subplot(projection="3d" if self.kind == "surface" else None)

    @np.errstate(all="ignore")
    def draw(self, ax: Axes) -> list[Trail]:
        if not isinstance(ax, Axes) or (ax.name == "3d") != (self.kind == "surface"):
            made = "add_subplot(projection='3d')" if self.kind == "surface" else "add_subplot()"
            raise ValueError(f"for kind {self.kind}, ax must be one Axes, as from figure.{made}")
        if self.title:
            style.entitle(ax, self.title)
        return self.paint(ax) or []


@np.errstate(all="ignore")
def choose_picture(
    things: Sequence[Any], kind: str | None, bounds: Bounds | None, moving: bool = False
) -> Picture:
    """A picture that is to be `moving` shows the steps, even those of a fit or a sweep."""
    check_request(kind)
    named = list(_flattened(things))
    if not named:
        raise ValueError("there is nothing to draw; give a formula or a Result")
    items = [item for _, item in named]
    if moving and kind in ("fit", *_OF_SWEEPS):
        raise ValueError(f"a picture of kind {kind} has no steps to animate")
    fitted = all(isinstance(item, Fit) and item.response for item in items)
    swept = len(items) == 1 and isinstance(items[0], Sweep)
    if kind == "fit" or (fitted and not (kind or moving)):
        if not fitted:
            raise ValueError("kind fit is for a Fit whose model has a left side")
        picture = _of_fits(named)
    elif kind in _OF_SWEEPS or (swept and not (kind or moving)):
        if not swept:
            raise ValueError(f"kind {kind} is for one Sweep")
        picture = _of_sweep(items[0], kind)
    else:
        picture = _of_runs(named, kind, bounds, moving)
    if bounds is not None and picture.kind not in _LANDSCAPES:
        raise ValueError(f"bounds do not apply to a picture of kind {picture.kind}")
    return picture


def _of_fits(named: Sequence[tuple[str | None, Fit]]) -> Picture:
    fits = [fit for _, fit in named]
    if len({(fit.predictors, fit.response and fit.response.text) for fit in fits}) > 1:
        raise ValueError("fits in one picture must have the same left side and predictors")
    models = [fit.math.text for fit in fits]
    if len(fits) == 1:
        usual = ["fit"]
    elif len({*models}) == len(fits):
        usual = models
    else:
        usual = labels(fits, [f"{fit.loss}, {fit.method}" for fit in fits])
    names = [label or name for (label, _), name in zip(named, usual, strict=True)]
    title = fits[0].math if len({*models}) == 1 else None
    return Picture("fit", title, partial(draw_fits, fits=fits, labels=names))


def _of_sweep(sweep: Sweep, kind: str | None) -> Picture:
    mappable = sweep.formula.layout.size <= 2 and len(sweep.starts) > 1
    if kind == "basins" and not mappable:
        raise ValueError("basins need several starts, in one or two variables")
    kind = kind or ("basins" if mappable and not sweep.axes else "outcomes")
    return Picture(kind, sweep.formula.math, partial(_OF_SWEEPS[kind], sweep=sweep))


def _of_runs(
    named: Sequence[tuple[str | None, Any]], kind: str | None, bounds: Bounds | None, moving: bool
) -> Picture:
    named = [(label, item.best if isinstance(item, Sweep) else item) for label, item in named]
    runs = [(label, item) for label, item in named if isinstance(item, Result)]
    usual = labels([run for _, run in runs])
    paths = [Path(run, label or name) for (label, run), name in zip(runs, usual, strict=True)]
    if not paths and (moving or kind == "convergence"):
        raise ValueError("this picture needs a run, such as the Result of minimize")
    formula, *others = (
        item.formula if isinstance(item, Result) else as_formula(item, bounds) for _, item in named
    )
    alike, size = all(_same(formula, other) for other in others), formula.layout.size
    landscape = "curve" if size == 1 else "contour"
    kind = kind or ("convergence" if paths and (size > 2 or not alike) else landscape)
    if not alike and (len(runs) < len(named) or kind != "convergence"):
        raise ValueError("a picture shows one formula; only convergence takes runs of several")
    title = getattr(named[0][1], "math", formula.math) if alike else None
    if kind == "convergence":
        return Picture(kind, title, partial(draw_convergence, paths=paths))
    needed, draw = _LANDSCAPES[kind]
    if size != needed:
        raise ValueError(
            f"a {kind} needs {'one variable' if needed == 1 else 'two variables'}, but the formula "
            f"has {formula.layout.summary() or 'none'}" + "; fix some with params" * (size > needed)
        )
    window = choose_window(formula, paths, bounds)
    return Picture(kind, title, partial(draw, formula=formula, paths=paths, window=window))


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


def _equal(a: Any, b: Any) -> bool:
    """Whether two arrays are, dense or sparse."""
    return a is b or (a.shape == b.shape and not (a != b).sum())


def _same(one: Formula, other: Formula) -> bool:
    return one is other or (
        one.root is other.root
        and list(one.layout.blocks.items()) == list(other.layout.blocks.items())
        and all(_equal(array, other.arrays[name]) for name, array in one.arrays.items())
    )
